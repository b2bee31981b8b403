//! Passes that leave only the types and operations that a target selects.
