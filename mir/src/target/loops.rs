//! What machine loops, hardware loops and the modulo scheduler ask of a target.

pub trait LoopHooks {}
