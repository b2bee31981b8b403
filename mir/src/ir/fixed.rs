//! Fixed-point and lane operations that LLVM lacks.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FixedOp {
    /// `[a]`: the absolute value, the least number giving the greatest.
    AbsSat,
}

impl FixedOp {
    /// The text after `@hexweave.` in the call that stands for the operation.
    pub fn name(self) -> String {
        "abs.sat".to_owned()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        (name == "abs.sat").then_some(Self::AbsSat)
    }

    /// The result's lanes, from each argument's type and lanes. Lanes are sign-extended.
    pub fn evaluate(self, result: super::Type, args: &[(super::Type, &[i64])]) -> Vec<i64> {
        let most = i64::MAX >> (64 - result.lane_bits());
        args[0].1.iter().map(|lane| lane.saturating_abs().min(most)).collect()
    }
}
