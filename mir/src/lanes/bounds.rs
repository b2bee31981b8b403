//! Intervals of unbounded integers.

/// The numbers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn exactly(number: i128) -> Self {
        Self::new(number, number)
    }

    /// The numbers of an integer type.
    pub const fn of_type(bits: u32, signed: bool) -> Self {
        if signed { Self::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { Self::new(0, (1 << bits) - 1) }
    }

    /// The least interval that holds all the numbers.
    pub fn around(numbers: impl IntoIterator<Item = i128>) -> Self {
        numbers.into_iter().map(Self::exactly).reduce(Self::union).unwrap_or(Self::exactly(0))
    }

    pub fn within(self, outer: Self) -> bool {
        outer.low <= self.low && self.high <= outer.high
    }

    pub fn fits(self, bits: u32, signed: bool) -> bool {
        bits < i128::BITS && self.within(Self::of_type(bits, signed))
    }

    /// Whether `bits` hold every number as signed, or else as unsigned. `None` if neither.
    pub fn signedness_in(self, bits: u32) -> Option<bool> {
        [true, false].into_iter().find(|&signed| self.fits(bits, signed))
    }

    /// The narrowest lane of 8, 16, 32, 64 or 128 bits that holds every number.
    pub fn lane_bits(self) -> u32 {
        [8, 16, 32, 64].into_iter().find(|&bits| self.signedness_in(bits).is_some()).unwrap_or(128)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What the numbers become when clamped to `limits`.
    pub fn clamped(self, limits: Self) -> Self {
        Self::new(self.low.clamp(limits.low, limits.high), self.high.clamp(limits.low, limits.high))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.low.saturating_add(other.low), self.high.saturating_add(other.high))
    }

    pub fn times(self, other: Self) -> Self {
        Self::around(
            [self.low, self.high].into_iter().flat_map(|a| [other.low, other.high].map(|b| a.saturating_mul(b))),
        )
    }

    pub fn as_constant(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// The number in this interval, which is that of a type, with the same low bits as `number`.
    pub fn wrap(self, number: i128) -> i128 {
        (number.wrapping_sub(self.low) & (self.high - self.low)) + self.low
    }
}
