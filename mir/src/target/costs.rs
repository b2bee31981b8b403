//! What operations of the SSA IR cost on a target, before selection.

use crate::ir::{Dfg, Value};
use crate::machine::RegBank;
use cranelift_entity::SecondaryMap;
use std::ops::{Add, Mul};

/// How many cycles of each of the target's resources some work takes. Only the target knows which is which.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand(pub [f32; 8]);

impl Demand {
    /// The cycles of the busiest resource. They may be a fraction.
    pub fn cycles(self) -> f32 {
        self.0.into_iter().fold(0.0, f32::max)
    }
}

impl Add for Demand {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|resource| self.0[resource] + other.0[resource]))
    }
}

impl Mul<f32> for Demand {
    type Output = Self;

    fn mul(self, times: f32) -> Self {
        Self(self.0.map(|cycles| cycles * times))
    }
}

/// What one instruction adds to the code that is selected.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub demand: Demand,
    /// Cycles from its arguments to its result.
    pub latency: u8,
    /// Machine instructions. One that folds into another has none.
    pub size: u8,
}

pub trait Costs {
    /// `uses` is [`Dfg::use_counts`], which decides what can fold.
    fn cost(&self, dfg: &Dfg, uses: &SecondaryMap<Value, u32>, value: Value) -> Cost;

    /// The demand of one plain addition or register move.
    fn move_demand(&self) -> Demand;

    /// The register file that holds a value, and how many of its registers.
    fn registers_for(&self, dfg: &Dfg, value: Value) -> (RegBank, u32);

    /// How many registers of a file a loop can use.
    fn register_count(&self, bank: RegBank) -> u32;

    /// The bytes of the widest scalar access.
    fn widest_access(&self) -> u32;
}
