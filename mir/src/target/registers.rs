//! What register allocation, layout and scheduling ask of a target.

pub trait RegisterHooks {}
