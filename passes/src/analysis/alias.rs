//! Which accesses can touch the same bytes, from `noalias`, distinct objects, slots that never escape, types, and
//! the scopes of run-time checks.

use cranelift_entity::EntitySet;
use hexweave_mir::ir::{
    Access, BinaryOp, Dfg, Flags, Function, GlobalKind, Intrinsic, Linkage, Module, Op, Signature, Value, sign_extend,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// How many phis and selects are searched for the objects behind a pointer.
const SEARCH_LIMIT: usize = 32;

type Objects = SmallVec<[Value; 2]>;

/// An address as `base + index * scale + offset`. Two with equal `base` and `index` lie a known distance apart, as
/// long as neither value is computed anew between the two uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub base: Value,
    pub index: Option<(Value, u32)>,
    pub offset: i64,
}

impl Place {
    pub fn of(dfg: &Dfg, address: Value) -> Self {
        let mut place = Self { base: dfg.resolve(address), index: None, offset: 0 };
        for _ in 0..8 {
            let Op::PtrAdd(scale) = dfg[place.base].op else { break };
            let (index, number) = split_constant(dfg, dfg.resolve(dfg[place.base].args[1]));
            if index.is_some() && place.index.is_some() {
                break;
            }
            place.index = place.index.or(index.map(|index| (index, scale)));
            place.offset = place.offset.wrapping_add(number.wrapping_mul(scale.into()));
            place.base = dfg.resolve(dfg[place.base].args[0]);
        }
        Self { offset: sign_extend(place.offset, dfg.ty(address).bits()), ..place }
    }

    /// How many bytes further `other` lies, if that is known.
    pub fn distance_to(self, other: Self) -> Option<i64> {
        (self.base == other.base && self.index == other.index).then(|| other.offset.wrapping_sub(self.offset))
    }
}

/// An integer as a variable part plus a constant.
fn split_constant(dfg: &Dfg, value: Value) -> (Option<Value>, i64) {
    let inst = &dfg[value];
    let adds = inst.op == Op::Binary(BinaryOp::Add)
        || (inst.op == Op::Binary(BinaryOp::Or) && inst.flags.contains(Flags::DISJOINT));
    match (inst.op, adds.then(|| dfg.as_const(inst.args[1])).flatten()) {
        (Op::Const(number), _) => (None, number),
        (_, Some(number)) => (Some(dfg.resolve(inst.args[0])), number),
        _ => (Some(value), 0),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// A stack slot, or a `noalias` or by-value parameter: only pointers derived from it here can reach it.
    Local,
    Global,
    /// Any other pointer that existed when the function was entered.
    Incoming,
    /// A pointer that was loaded, returned or made from an integer.
    Fetched,
}

/// Answers are found on demand. It borrows no function, so a pass may move and add instructions between queries,
/// as long as no pointer newly escapes.
pub struct Alias<'m> {
    module: &'m Module,
    /// For each parameter: whether it is local, and how many bytes can be read there.
    params: Vec<(bool, u64)>,
    objects: FxHashMap<Value, Option<Objects>>,
    escaped: Option<EntitySet<Value>>,
}

impl<'m> Alias<'m> {
    pub fn new(function: &Function, module: &'m Module) -> Self {
        let Signature { params, .. } = &function.signature;
        let params = params.iter().map(|param| {
            (param.no_alias || param.by_value.is_some(), param.by_value.map_or(param.dereferenceable, |by| by.size))
        });
        Self { module, params: params.collect(), objects: FxHashMap::default(), escaped: None }
    }

    /// The one parameter, slot, global or fetched pointer that a pointer is always derived from.
    pub fn object(&mut self, dfg: &Dfg, pointer: Value) -> Option<Value> {
        self.objects(dfg, pointer).filter(|objects| objects.len() == 1).map(|objects| objects[0])
    }

    /// Whether any execution of one load or store can touch a byte that any execution of the other touches.
    pub fn may_alias(&mut self, dfg: &Dfg, a: Value, b: Value) -> bool {
        let (Some(first), Some(second)) = (dfg[a].op.access(), dfg[b].op.access()) else { return true };
        let is_fixed =
            |place: Place| place.index.is_none() && dfg.block_of(place.base).is_none_or(|home| home.as_u32() == 0);
        let place = Place::of(dfg, dfg[a].args[0]);
        match is_fixed(place).then(|| overlap(dfg, a, place, b)).flatten() {
            Some(overlaps) => overlaps,
            None => !self.are_tagged_apart(first, second) && !self.are_distinct(dfg, dfg[a].args[0], dfg[b].args[0]),
        }
    }

    /// The same for two executions with no back edge between them.
    pub fn may_overlap(&mut self, dfg: &Dfg, a: Value, b: Value) -> bool {
        overlap(dfg, a, Place::of(dfg, dfg[a].args[0]), b).unwrap_or_else(|| self.may_alias(dfg, a, b))
    }

    /// Whether any execution of any instruction can change what a load or store touches.
    pub fn may_write(&mut self, dfg: &Dfg, inst: Value, access: Value) -> bool {
        let address = dfg[access].args[0];
        let writes = match dfg[inst].op {
            op if op.access().is_some_and(|own| own.atomic) => !self.is_private(dfg, address),
            Op::Store(_) | Op::StoreIf(_) => self.may_alias(dfg, inst, access),
            Op::Call(call) => {
                dfg.calls[call].returns_twice || (dfg.calls[call].writes_memory && !self.is_private(dfg, address))
            }
            Op::Intrinsic(
                Intrinsic::MemCopy { .. }
                | Intrinsic::MemMove { .. }
                | Intrinsic::MemSet { .. }
                | Intrinsic::LifetimeStart
                | Intrinsic::LifetimeEnd,
            ) => !self.are_distinct(dfg, dfg[inst].args[0], address),
            _ => writes_memory(dfg, inst),
        };
        (writes || (dfg[inst].op.is_store() && self.may_alias(dfg, inst, access))) && !self.is_constant(dfg, address)
    }

    /// Whether any execution of any instruction can read or change what a load or store touches.
    pub fn may_touch(&mut self, dfg: &Dfg, inst: Value, access: Value) -> bool {
        let address = dfg[access].args[0];
        self.may_write(dfg, inst, access)
            || match dfg[inst].op {
                Op::Load(_) | Op::LoadIf(_) => self.may_alias(dfg, inst, access),
                Op::Call(call) => dfg.calls[call].reads_memory && !self.is_private(dfg, address),
                Op::Intrinsic(Intrinsic::MemCopy { .. } | Intrinsic::MemMove { .. }) => {
                    !self.are_distinct(dfg, dfg[inst].args[1], address)
                }
                _ => false,
            }
    }

    /// Whether types or run-time checks keep two accesses apart.
    pub fn are_tagged_apart(&self, a: Access, b: Access) -> bool {
        a.scope.is_apart_from(b.scope) || !self.module.tags_may_alias(a.tbaa, b.tbaa)
    }

    /// Whether two pointers always lead into different objects.
    pub fn are_distinct(&mut self, dfg: &Dfg, a: Value, b: Value) -> bool {
        let (Some(first), Some(second)) = (self.objects(dfg, a), self.objects(dfg, b)) else { return false };
        first.iter().all(|&a| second.iter().all(|&b| a != b && self.objects_differ(dfg, a, b)))
    }

    /// Whether a pointer leads to memory that no call can reach.
    pub fn is_private(&mut self, dfg: &Dfg, pointer: Value) -> bool {
        self.objects(dfg, pointer).is_some_and(|objects| {
            objects.iter().all(|&object| self.origin(dfg, object) == Origin::Local && !self.escapes(dfg, object))
        })
    }

    /// Whether a pointer leads to memory that never changes.
    pub fn is_constant(&mut self, dfg: &Dfg, pointer: Value) -> bool {
        let kind = self.object(dfg, pointer).and_then(|object| match dfg[object].op {
            Op::GlobalAddress(global) => Some(&self.module.globals[global].kind),
            _ => None,
        });
        matches!(kind, Some(GlobalKind::Variable { constant: true, .. }))
    }

    /// Whether a load can run where the program would not have run it: it is aligned and inside a known object.
    pub fn is_dereferenceable(&self, dfg: &Dfg, load: Value) -> bool {
        let (place, bytes) = (Place::of(dfg, dfg[load].args[0]), dfg.accessed_type(load).bytes());
        let (size, align) = match dfg[place.base].op {
            Op::Alloca { align_log2 } => (dfg.as_const(dfg[place.base].args[0]).unwrap_or(0) as u64, 1 << align_log2),
            Op::Param(index) => (self.params[index as usize].1, 1),
            Op::GlobalAddress(global) => match &self.module.globals[global] {
                data if data.linkage == Linkage::Weak => return false,
                data => (if let GlobalKind::Variable { size, .. } = data.kind { size } else { 0 }, data.align),
            },
            _ => return false,
        };
        let wanted = dfg[load].op.access().map_or(1, Access::align);
        let is_inside = u64::try_from(place.offset).is_ok_and(|offset| offset + u64::from(bytes) <= size);
        place.index.is_none() && is_inside && wanted <= align.max(1) && place.offset % i64::from(wanted) == 0
    }

    fn objects_differ(&mut self, dfg: &Dfg, a: Value, b: Value) -> bool {
        let mut pair = [(self.origin(dfg, a), a), (self.origin(dfg, b), b)];
        pair.sort();
        match pair {
            [(Origin::Local, local), (Origin::Fetched, _)] => !self.escapes(dfg, local),
            [(Origin::Local, _), _] | [(Origin::Global, _), (Origin::Global, _)] => true,
            _ => false,
        }
    }

    fn origin(&self, dfg: &Dfg, object: Value) -> Origin {
        match dfg[object].op {
            Op::Alloca { .. } => Origin::Local,
            Op::Param(index) if self.params[index as usize].0 => Origin::Local,
            Op::GlobalAddress(global) if !matches!(self.module.globals[global].kind, GlobalKind::Alias { .. }) => {
                Origin::Global
            }
            Op::Param(_) | Op::GlobalAddress(_) => Origin::Incoming,
            _ => Origin::Fetched,
        }
    }

    /// Every object that a pointer may be derived from, unless there are too many.
    fn objects(&mut self, dfg: &Dfg, pointer: Value) -> Option<Objects> {
        let pointer = dfg.resolve(pointer);
        if let Some(known) = self.objects.get(&pointer) {
            return known.clone();
        }
        let mut offsets: SmallVec<[Value; 8]> = smallvec![pointer];
        let mut root = pointer;
        while matches!(dfg[root].op, Op::PtrAdd(_)) && !self.objects.contains_key(&root) {
            root = dfg.resolve(dfg[root].args[0]);
            offsets.push(root);
        }
        let found = self.objects.get(&root).cloned().unwrap_or_else(|| self.search(dfg, root));
        self.objects.extend(offsets.into_iter().map(|value| (value, found.clone())));
        found
    }

    fn search(&self, dfg: &Dfg, root: Value) -> Option<Objects> {
        let (mut pending, mut found): (SmallVec<[Value; 8]>, Objects) = (smallvec![root], Objects::new());
        let mut merges: SmallVec<[Value; 8]> = SmallVec::new();
        for _ in 0..16 * SEARCH_LIMIT {
            let Some(value) = pending.pop().map(|value| dfg.resolve(value)) else {
                found.sort_unstable();
                found.dedup();
                return (found.len() <= 4).then_some(found);
            };
            match (self.objects.get(&value), derived_from(dfg, value)) {
                (Some(known), _) => found.extend_from_slice(known.as_ref()?),
                (_, []) => found.push(value),
                (_, &[only]) => pending.push(only),
                _ if merges.contains(&value) => {}
                _ if merges.len() == SEARCH_LIMIT => break,
                (_, inputs) => {
                    merges.push(value);
                    pending.extend_from_slice(inputs);
                }
            }
        }
        None
    }

    fn escapes(&mut self, dfg: &Dfg, object: Value) -> bool {
        self.escaped.get_or_insert_with(|| escaped_pointers(dfg)).contains(object)
    }
}

/// Whether an instruction can change memory, or let this thread see another's changes.
pub fn writes_memory(dfg: &Dfg, inst: Value) -> bool {
    match dfg[inst].op {
        Op::Load(access) | Op::LoadIf(access) => access.atomic,
        Op::Call(call) => dfg.calls[call].writes_memory || dfg.calls[call].returns_twice,
        Op::Intrinsic(Intrinsic::Assume | Intrinsic::Prefetch) => false,
        op => !op.is_terminator() && dfg.has_side_effects(inst),
    }
}

/// Whether two accesses at a known distance overlap.
fn overlap(dfg: &Dfg, a: Value, place: Place, b: Value) -> Option<bool> {
    let distance = sign_extend(place.distance_to(Place::of(dfg, dfg[b].args[0]))?, dfg.ty(place.base).bits());
    Some(-i64::from(dfg.accessed_type(b).bytes()) < distance && distance < dfg.accessed_type(a).bytes().into())
}

/// The pointers whose object a pointer shares.
fn derived_from(dfg: &Dfg, pointer: Value) -> &[Value] {
    let args = &dfg[pointer].args[..];
    match dfg[pointer].op {
        Op::PtrAdd(_) | Op::Replaced => &args[..1],
        Op::Select => &args[1..],
        Op::Phi => args,
        _ => &[],
    }
}

/// The pointers that are used for more than addressing and comparing, and those that they are derived from.
fn escaped_pointers(dfg: &Dfg) -> EntitySet<Value> {
    let (mut escaped, mut pending) = (EntitySet::new(), Vec::new());
    // Not by blocks: a pass may have taken a block's list out to rewrite it.
    for inst in dfg.values.values() {
        let leaked = match inst.op {
            Op::PtrAdd(_) | Op::Select | Op::Phi | Op::Replaced if inst.ty.is_ptr() => continue,
            Op::ICmp(_) | Op::Intrinsic(_) => continue,
            op => &inst.args[usize::from(op.access().is_some())..],
        };
        pending.extend(leaked.iter().filter(|&&arg| dfg.ty(arg).is_ptr()));
    }
    while let Some(pointer) = pending.pop() {
        if escaped.insert(pointer) {
            pending.extend_from_slice(derived_from(dfg, pointer));
        }
    }
    escaped
}
