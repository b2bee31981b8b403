//! The target-independent analyses and passes of the hexweave compiler.
