//! The Hexagon target of the hexweave compiler.
