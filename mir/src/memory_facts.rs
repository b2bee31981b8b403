//! The memory dependences that cross instruction selection, so that the schedulers need not rediscover them.

use crate::cfg::Block;

/// What a run-time check proved about an access. It holds within one run of the checked nest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AliasScope {
    /// Names the check; 0 is none.
    pub domain: u16,
    /// Less than [`AliasScope::GROUPS`].
    pub group: u16,
    /// A bit for each group that never touches a byte which this one touches.
    pub apart: u16,
    /// A bit for each group whose earlier stores never wrote a byte that this one touches.
    pub not_written_by: u16,
}

impl AliasScope {
    pub const GROUPS: usize = 16;
    /// The low bits of a domain hold the depth of the checked loop. The greatest stands for any deeper too.
    pub const DEPTHS: u16 = 8;

    /// Whether it holds between all trips of the loop of this depth around the access, and not only within each.
    pub fn holds_throughout(self, depth: u32) -> bool {
        let checked = self.domain % Self::DEPTHS;
        checked < Self::DEPTHS - 1 && u32::from(checked) <= depth
    }

    /// Whether the two never touch the same byte.
    pub fn is_apart_from(self, other: Self) -> bool {
        self.domain == other.domain && (self.apart >> other.group | other.apart >> self.group) & 1 == 1
    }

    /// Whether this access never touches a byte that an earlier store in the scope `store` wrote.
    pub fn is_untouched_by_earlier(self, store: Self) -> bool {
        self.is_apart_from(store) || self.domain == store.domain && self.not_written_by >> store.group & 1 == 1
    }
}

/// Names one access in its function's [`MemoryFacts`]. The default names none, and depends on every access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccessTag(pub u32);

impl AccessTag {
    const ANY_TRIP: u32 = 1 << 31;

    /// The tag for a copy of the access that may stand beside accesses of other trips, as in an unrolled kernel or
    /// a prologue. It keeps only what holds between all trips.
    pub fn in_any_trip(self) -> Self {
        if self == Self::default() { self } else { Self(self.0 | Self::ANY_TRIP) }
    }
}

/// Accesses that alias alike. Those on different pages may always alias, which keeps the tables linear in size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AliasClass {
    pub page: u32,
    /// Less than 64.
    pub index: u8,
    /// A bit for each class of the page, up to this one, that this one never overlaps.
    pub apart: u64,
}

/// How an address moves from one trip of an innermost loop to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Unknown,
    Bytes(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessFacts {
    pub class: AliasClass,
    pub scope: AliasScope,
    pub is_store: bool,
    /// The header of the innermost loop around the access.
    pub header: Option<Block>,
    /// Within one trip, the addresses of a stream differ by their offsets alone.
    pub stream: u32,
    pub offset: i32,
    pub bytes: u32,
    pub step: Step,
}

impl AccessFacts {
    fn is_apart_from(&self, other: &Self) -> bool {
        let (low, high) = if self.class.index <= other.class.index { (self, other) } else { (other, self) };
        low.class.page == high.class.page && high.class.apart >> low.class.index & 1 == 1
    }
}

#[derive(Clone, Debug, Default)]
pub struct MemoryFacts {
    accesses: Vec<AccessFacts>,
    /// Sorted.
    uncarried: Vec<(u32, u32)>,
    domains: u16,
}

impl MemoryFacts {
    /// An [`AliasScope::domain`] that the function has not used. They count down, away from those of hand-written IR.
    pub fn new_scope_domain(&mut self) -> Option<u16> {
        self.domains = self.domains.checked_add(AliasScope::DEPTHS)?;
        Some(self.domains.wrapping_neg())
    }

    /// Forgets every tag.
    pub fn clear(&mut self) {
        *self = Self { domains: self.domains, ..Self::default() };
    }

    pub fn add(&mut self, facts: AccessFacts) -> AccessTag {
        self.accesses.push(facts);
        AccessTag(self.accesses.len() as u32)
    }

    /// Records the pairs of streams, earlier then later, between which their loop carries no dependence.
    pub fn set_uncarried(&mut self, mut streams: Vec<(u32, u32)>) {
        streams.sort_unstable();
        self.uncarried = streams;
    }

    pub fn get(&self, tag: AccessTag) -> Option<&AccessFacts> {
        self.accesses.get(((tag.0 & !AccessTag::ANY_TRIP) as usize).checked_sub(1)?)
    }

    /// Whether two accesses can touch one byte when no back edge is taken between them.
    pub fn may_overlap(&self, first: AccessTag, second: AccessTag) -> bool {
        let (Some(a), Some(b)) = (self.get(first), self.get(second)) else { return true };
        if a.stream == b.stream && a.header == b.header && (first.0 | second.0) & AccessTag::ANY_TRIP == 0 {
            let gap = i64::from(b.offset.wrapping_sub(a.offset));
            return -i64::from(b.bytes) < gap && gap < i64::from(a.bytes);
        }
        !a.is_apart_from(b)
    }

    /// As [`MemoryFacts::may_overlap`], for a caller that knows which of the two comes first in the program.
    pub fn must_follow(&self, earlier: AccessTag, later: AccessTag) -> bool {
        let accesses =
            self.get(earlier).zip(self.get(later)).filter(|_| (earlier.0 | later.0) & AccessTag::ANY_TRIP == 0);
        let is_unread = accesses.is_some_and(|(a, b)| a.is_store && b.scope.is_untouched_by_earlier(a.scope));
        !is_unread && self.may_overlap(earlier, later)
    }

    /// For two accesses of one innermost loop: the least `d >= 1` such that `later`, `d` trips on, may touch a
    /// byte that `earlier` touched.
    pub fn carried_distance(&self, earlier: AccessTag, later: AccessTag) -> Option<u32> {
        let (Some(a), Some(b)) = (self.get(earlier), self.get(later)) else { return Some(1) };
        if (earlier.0 | later.0) & AccessTag::ANY_TRIP != 0 || a.header != b.header {
            return (!a.is_apart_from(b)).then_some(1);
        }
        if a.is_apart_from(b) || a.is_store && b.scope.is_untouched_by_earlier(a.scope) {
            return None;
        }
        match a.step {
            Step::Bytes(step) if a.stream == b.stream => {
                let gap = b.offset.wrapping_sub(a.offset);
                least_overlapping_trip(gap.into(), step.into(), a.bytes.into(), b.bytes.into(), 1)
                    .map(|trips| trips.try_into().unwrap_or(u32::MAX))
            }
            _ => self.uncarried.binary_search(&(a.stream, b.stream)).is_err().then_some(1),
        }
    }
}

/// The least `d >= least` for which `moving` bytes at `gap + d * step` meet `fixed` bytes at 0.
pub fn least_overlapping_trip(gap: i64, step: i64, fixed: i64, moving: i64, least: i64) -> Option<i64> {
    if step < 0 {
        return least_overlapping_trip(-gap, -step, moving, fixed, least);
    }
    let trips = if step == 0 { least } else { least.max((-moving - gap).div_euclid(step) + 1) };
    let start = gap + trips * step;
    (-moving < start && start < fixed).then_some(trips)
}

#[cfg(test)]
mod tests {
    use super::least_overlapping_trip;

    #[test]
    fn the_least_overlapping_trip_agrees_with_enumeration() {
        for (gap, step) in (-20..20).flat_map(|gap| (-9..9).map(move |step| (gap, step))) {
            for (fixed, moving) in [(1, 1), (1, 4), (8, 2)] {
                let meets = |trips: &i64| (0..moving).any(|byte| (0..fixed).contains(&(gap + trips * step + byte)));
                assert_eq!(least_overlapping_trip(gap, step, fixed, moving, 1), (1..99).find(meets));
            }
        }
    }
}
