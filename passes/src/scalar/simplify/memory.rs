//! Loads whose value is already known, and stores that change nothing or are overwritten unread.

use crate::analysis::alias::{Alias, Place, writes_memory};
use cranelift_entity::SecondaryMap;
use hexweave_mir::cfg::{Block, Cfg};
use hexweave_mir::ir::{Dfg, Function, GlobalKind, InitializerPiece, Linkage, Module, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// How many writes and blocks one search may pass.
const SEARCH_LIMIT: usize = 96;

/// The latest plain access to a place, and how many writes and reads had been seen just after it.
#[derive(Clone, Copy)]
struct Latest {
    access: Value,
    writes: usize,
    reads: usize,
}

pub(super) struct Memory<'m> {
    module: &'m Module,
    alias: Alias<'m>,
    block: Block,
    writes: Vec<Value>,
    /// Everything else that touches memory.
    reads: Vec<Value>,
    /// Each visited block's part of `writes`.
    spans: SecondaryMap<Block, Option<Range<usize>>>,
    latest: FxHashMap<(Place, Type), Latest>,
}

impl<'m> Memory<'m> {
    pub fn new(function: &Function, module: &'m Module) -> Self {
        Self {
            module,
            alias: Alias::new(function, module),
            block: function.cfg.entry(),
            writes: Vec::new(),
            reads: Vec::new(),
            spans: SecondaryMap::new(),
            latest: FxHashMap::default(),
        }
    }

    pub fn enter(&mut self, block: Block) {
        self.block = block;
        self.spans[block] = Some(self.writes.len()..self.writes.len());
    }

    /// Returns what a load gives, if that is known. Removes needless stores itself.
    pub fn visit(&mut self, dfg: &mut Dfg, cfg: &Cfg, value: Value) -> Option<Value> {
        let op = dfg[value].op;
        if !op.access().is_some_and(|access| access.is_plain()) {
            self.record(dfg, value);
            return None;
        }
        let key = (Place::of(dfg, dfg[value].args[0]), dfg.accessed_type(value));
        let latest = self.latest.get(&key).copied();
        let content = |dfg: &Dfg, access: Value| if dfg[access].op.is_store() { dfg[access].args[1] } else { access };
        if op.is_load() {
            let known = latest.filter(|&latest| self.is_intact(dfg, cfg, latest, value));
            let known = known.map(|latest| content(dfg, latest.access)).or_else(|| self.read_constant(dfg, key));
            if known.is_some() {
                return known;
            }
        } else if let Some(latest) = latest {
            if content(dfg, latest.access) == dfg[value].args[1] && self.is_intact(dfg, cfg, latest, value) {
                dfg.remove(value);
                return None;
            }
            if matches!(op, Op::Store(_)) && self.is_unread_store(dfg, latest) {
                dfg.remove(latest.access);
            }
        }
        self.record(dfg, value);
        if matches!(op, Op::Load(_) | Op::Store(_)) {
            self.latest.insert(key, Latest { access: value, writes: self.writes.len(), reads: self.reads.len() });
        }
        None
    }

    fn record(&mut self, dfg: &Dfg, value: Value) {
        if writes_memory(dfg, value) {
            self.writes.push(value);
            if let Some(span) = &mut self.spans[self.block] {
                span.end += 1;
            }
        }
        if !dfg[value].op.is_store() || dfg[value].op.access().is_some_and(|access| !access.is_plain()) {
            self.reads.push(value);
        }
    }

    /// Whether `latest` dominates `access`, and nothing on any path between them writes their place.
    fn is_intact(&mut self, dfg: &Dfg, cfg: &Cfg, latest: Latest, access: Value) -> bool {
        let home = dfg.block_of(latest.access).filter(|&home| cfg.dominators().dominates(home, self.block));
        let Some(home) = home else { return false };
        let (mut blocks, mut next, mut work): (SmallVec<[Block; 8]>, _, _) = (smallvec![self.block], 0, 0);
        while let Some(&block) = blocks.get(next) {
            let Some(span) = self.spans[block].clone() else { return false };
            let writes = &self.writes[if block == home { latest.writes } else { span.start }..span.end];
            let preds = if block == home { &[] } else { cfg.preds(block) };
            work += writes.len() + 4 * preds.len();
            let mut clobbers = |&write: &Value| match dfg[write].op.access() {
                Some(own) if !own.atomic => self.alias.may_overlap(dfg, write, access),
                _ => self.alias.may_write(dfg, write, access),
            };
            // The rest of the current block is not known yet.
            if work > SEARCH_LIMIT || preds.contains(&self.block) || writes.iter().any(&mut clobbers) {
                return false;
            }
            for pred in preds {
                if !blocks.contains(pred) {
                    blocks.push(*pred);
                }
            }
            next += 1;
        }
        true
    }

    fn is_unread_store(&mut self, dfg: &Dfg, latest: Latest) -> bool {
        let (store, reads) = (latest.access, &self.reads[latest.reads..]);
        let is_plain_load = |read: Value| dfg[read].op.access().is_some_and(|access| access.is_plain());
        dfg[store].op.is_store()
            && dfg.block_of(store) == Some(self.block)
            && reads.len() <= SEARCH_LIMIT
            && reads.iter().all(|&read| is_plain_load(read) && !self.alias.may_overlap(dfg, read, store))
    }

    fn read_constant(&self, dfg: &mut Dfg, (place, ty): (Place, Type)) -> Option<Value> {
        let (Op::GlobalAddress(global), None) = (dfg[place.base].op, place.index) else { return None };
        let data = &self.module.globals[global];
        let GlobalKind::Variable { constant: true, initializer: Some(pieces), .. } = &data.kind else { return None };
        let is_final = data.linkage != Linkage::Weak && (data.dso_local || data.linkage != Linkage::External);
        if !is_final || !(ty.is_int() || ty.is_float()) || !matches!(ty.bits(), 8 | 16 | 32 | 64) {
            return None;
        }
        let (mut offset, size) = (usize::try_from(place.offset).ok()?, ty.bytes() as usize);
        for piece in pieces.iter().take(SEARCH_LIMIT) {
            let (length, bytes) = match piece {
                InitializerPiece::Bytes(bytes) => (bytes.len(), bytes.get(offset..offset + size)),
                &InitializerPiece::Zeros(length) => {
                    (length as usize, (offset + size <= length as usize).then_some(&[][..]))
                }
                _ => return None,
            };
            if let Some(bytes) = bytes {
                return Some(dfg.int(ty, bytes.iter().rev().fold(0, |number, &byte| number << 8 | i64::from(byte))));
            }
            offset = offset.checked_sub(length)?;
        }
        None
    }
}
