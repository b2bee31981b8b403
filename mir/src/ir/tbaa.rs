//! Type-based alias analysis on struct-path tags.

use super::{Module, TbaaTag};

/// A scalar type has one field, its parent. The root has none.
#[derive(Clone, Debug)]
pub struct TbaaType {
    pub name: String,
    /// An offset and the index of an earlier type.
    pub fields: Vec<(u64, u32)>,
}

/// An access of the scalar type `access`, at `offset` in the type `base`.
#[derive(Clone, Copy, Debug)]
pub struct TbaaPath {
    pub base: u32,
    pub access: u32,
    pub offset: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Tbaa {
    pub types: Vec<TbaaType>,
    /// Tag `n` stands at `n - 1`.
    pub paths: Vec<TbaaPath>,
}

impl Tbaa {
    /// The types that enclose an access, from its base to the root, each with the access's offset in it.
    fn walk(&self, ty: u32, offset: u64) -> impl Iterator<Item = (u32, u64)> {
        std::iter::successors(Some((ty, offset)), |&(ty, offset)| {
            let fields = &self.types[ty as usize].fields;
            let (start, inner) = fields[fields.partition_point(|field| field.0 <= offset).checked_sub(1)?];
            Some((inner, offset - start))
        })
    }

    /// If `inner` may be a part of what `outer` accesses: whether it can be the same part.
    fn as_subobject(&self, outer: TbaaPath, inner: TbaaPath, common: u32) -> Option<bool> {
        if outer.access == outer.base && outer.access == common {
            return Some(true);
        }
        let (ty, offset) = self.walk(outer.base, outer.offset).find(|&(ty, _)| ty == inner.base)?;
        Some(offset == inner.offset || ty == outer.access || inner.base == inner.access)
    }
}

impl Module {
    /// Whether the language lets two accesses with these tags touch one byte.
    pub fn tags_may_alias(&self, a: TbaaTag, b: TbaaTag) -> bool {
        if a == b || a.0 == 0 || b.0 == 0 {
            return true;
        }
        let tbaa = &self.tbaa;
        let (a, b) = (tbaa.paths[a.0 as usize - 1], tbaa.paths[b.0 as usize - 1]);
        let ancestors = |path: TbaaPath| tbaa.walk(path.access, 0).map(|(ty, _)| ty);
        let Some(common) = ancestors(a).find(|&ty| ancestors(b).any(|other| other == ty)) else { return true };
        tbaa.as_subobject(a, b, common).or_else(|| tbaa.as_subobject(b, a, common)).unwrap_or(false)
    }
}
