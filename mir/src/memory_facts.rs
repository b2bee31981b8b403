//! The memory dependences that cross instruction selection, so that the schedulers need not rediscover them.

/// Names one access in its function's [`MemoryFacts`]. The default names none, and depends on every access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccessTag(pub u32);

#[derive(Clone, Debug, Default)]
pub struct MemoryFacts {}

impl MemoryFacts {
    /// Whether two accesses can touch one byte when no back edge is taken between them.
    pub fn may_overlap(&self, _first: AccessTag, _second: AccessTag) -> bool {
        true
    }

    /// For two accesses of one innermost loop: the least `d >= 1` such that `later`, `d` trips on, may touch a
    /// byte that `earlier` touched.
    pub fn carried_distance(&self, _earlier: AccessTag, _later: AccessTag) -> Option<u32> {
        Some(1)
    }
}
