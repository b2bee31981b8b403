//! The SSA and machine IRs of the hexweave compiler.
