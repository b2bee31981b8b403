//! Hexagon's hardware loops.

use crate::Hexagon;
use hexweave_mir::target::loops::LoopHooks;

impl LoopHooks for Hexagon {}
