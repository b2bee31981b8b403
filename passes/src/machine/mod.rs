//! Passes over the machine IR.
