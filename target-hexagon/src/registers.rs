//! Hexagon's registers, copies and spills.

use crate::Hexagon;
use hexweave_mir::target::registers::RegisterHooks;

impl RegisterHooks for Hexagon {}
