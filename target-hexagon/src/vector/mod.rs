//! Hexagon's SIMD and HVX operations.

use crate::Hexagon;
use hexweave_mir::target::vectors::VectorHooks;

impl VectorHooks for Hexagon {}
