//! What IR operations cost on Hexagon.

use crate::Hexagon;
use hexweave_mir::target::costs::Costs;

impl Costs for Hexagon {}
