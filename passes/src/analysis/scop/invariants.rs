//! What a region would leave unchanged if no store reached its loads of invariant addresses.
//!
//! Loads of one address form a class. A bound that is loaded again after each trip is merged by phis that are trivial
//! only once the class is one value, so the numbering is optimistic: it assumes each phi trivial until shown otherwise.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{Args, Dfg, Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many instructions before the region are searched for a load that already has a class's value.
const LOOK_BACK: usize = 64;
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Debug)]
pub struct LoadClass {
    /// The first load of the class, or one before the region.
    pub leader: Value,
    /// The members inside the region.
    pub loads: Vec<Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Invariants {
    /// Each comes after the classes that its address needs.
    pub classes: Vec<LoadClass>,
    /// For each instruction of the region: the value that stands for it, or none if it varies.
    leaders: FxHashMap<Value, Option<Value>>,
}

/// An address without its constant offset, and that offset.
pub fn split_address(dfg: &Dfg, mut address: Value) -> (Value, i64) {
    let mut offset = 0i64;
    while let Op::PtrAdd(scale) = dfg[address].op
        && let Some(index) = dfg.as_const(dfg[address].args[1])
    {
        offset = offset.wrapping_add(index.wrapping_mul(scale.into()));
        address = dfg[address].args[0];
    }
    (address, offset)
}

type Place = (Value, i64, Type);

impl Invariants {
    /// `blocks` is the region in reverse postorder, and `before` the block that alone leads to it, if one does.
    /// Loads in `varying` join no class, nor do those that a store of the region plainly writes.
    pub fn find(function: &Function, blocks: &[Block], before: Option<Block>, varying: &mut FxHashSet<Value>) -> Self {
        let dfg = &function.dfg;
        let insts: Vec<Value> = blocks.iter().flat_map(|&block| dfg.insts(block)).copied().collect();
        let available = before.map(|block| loads_before(function, block)).unwrap_or_default();
        for _ in 0..MOST_ROUNDS {
            let mut found = Self::default();
            found.leaders.reserve(insts.len());
            found.number(function, &insts, &available, varying);
            let known = varying.len();
            varying.extend(found.refuted(dfg, &insts));
            if varying.len() == known {
                return found;
            }
        }
        Self { classes: Vec::new(), leaders: insts.into_iter().map(|inst| (inst, None)).collect() }
    }

    /// The value that stands for an invariant one. Outside the region each value stands for itself.
    pub fn leader(&self, value: Value) -> Option<Value> {
        self.leaders.get(&value).copied().unwrap_or(Some(value))
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.leaders.contains_key(&value)
    }

    pub fn class_of(&self, value: Value) -> Option<usize> {
        let leader = self.leader(value)?;
        self.classes.iter().position(|class| class.leader == leader)
    }

    /// The classes that a value is computed from, directly or through their addresses.
    pub fn classes_behind(&self, dfg: &Dfg, value: Value) -> Vec<usize> {
        let (mut classes, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![value]);
        while let Some(value) = pending.pop() {
            let Some(leader) = self.leader(value).filter(|&leader| seen.insert(leader)) else { continue };
            if dfg[leader].op.is_load() {
                classes.extend(self.class_of(leader));
            }
            if self.is_inside(leader) {
                pending.extend(&dfg[leader].args);
            }
        }
        classes
    }

    fn place(&self, dfg: &Dfg, access: Value) -> Option<Place> {
        let (root, offset) = split_address(dfg, dfg[access].args[0]);
        let (root, further) = split_address(dfg, self.leader(root)?);
        Some((self.leader(root)?, offset.wrapping_add(further), dfg.accessed_type(access)))
    }

    fn number(
        &mut self,
        function: &Function,
        insts: &[Value],
        available: &[(Place, Value)],
        varying: &FxHashSet<Value>,
    ) {
        let (dfg, dominators) = (&function.dfg, function.cfg.dominators());
        let mut computations = FxHashMap::<(Op, Type, Args), Value>::default();
        let mut places = FxHashMap::<(Place, Option<Value>), usize>::default();
        for &inst in insts {
            let data = &dfg[inst];
            let leaders = || data.args.iter().map(|&arg| self.leader(arg)).collect::<Option<Args>>();
            let leader = match data.op {
                _ if varying.contains(&inst) => None,
                Op::Phi => {
                    let block = dfg.block_of(inst).expect("a phi stands in a block");
                    let is_earlier = |&pred: &Block| dominators.position(pred) < dominators.position(block);
                    let edges = function.cfg.preds(block).iter().zip(&data.args);
                    let mut earlier = edges.filter(|edge| is_earlier(edge.0)).map(|edge| self.leader(*edge.1));
                    earlier.next().flatten().filter(|&first| earlier.all(|other| other == Some(first)))
                }
                Op::Load(access) | Op::LoadIf(access) if access.is_plain() => {
                    let guard = data.args.get(1).map(|&condition| self.leader(condition));
                    self.place(dfg, inst).filter(|_| guard != Some(None)).map(|place| {
                        let class = *places.entry((place, guard.flatten())).or_insert(self.classes.len());
                        if class == self.classes.len() {
                            let earlier = available.iter().find(|known| known.0 == place);
                            self.classes
                                .push(LoadClass { leader: earlier.map_or(inst, |known| known.1), loads: Vec::new() });
                        }
                        self.classes[class].loads.push(inst);
                        self.classes[class].leader
                    })
                }
                op if op.is_pure() => leaders().map(|args| *computations.entry((op, data.ty, args)).or_insert(inst)),
                _ => None,
            };
            self.leaders.insert(inst, leader);
        }
    }

    /// The phis whose back edges bring another value, and the loads that a store of the same place overlaps.
    fn refuted(&self, dfg: &Dfg, insts: &[Value]) -> Vec<Value> {
        let mut refuted = Vec::new();
        for &inst in insts {
            if dfg[inst].op == Op::Phi {
                let leader = self.leader(inst);
                if leader.is_some() && dfg[inst].args.iter().any(|&arg| self.leader(arg) != leader) {
                    refuted.push(inst);
                }
            }
        }
        // While a counter passes for its first value, so does every address made from it.
        if !refuted.is_empty() {
            return refuted;
        }
        let stores = insts.iter().filter(|&&inst| dfg[inst].op.is_store());
        for (root, start, ty) in stores.filter_map(|&store| self.place(dfg, store)) {
            let is_hit = |(other_root, other_start, other_ty): Place| {
                let gap = other_start.wrapping_sub(start);
                other_root == root && -i64::from(other_ty.bytes()) < gap && gap < i64::from(ty.bytes())
            };
            let hit = self.classes.iter().filter(|class| self.place(dfg, class.loads[0]).is_some_and(is_hit));
            refuted.extend(hit.flat_map(|class| &class.loads));
        }
        refuted
    }
}

/// The loads that still hold what memory holds at the end of `block`.
fn loads_before(function: &Function, block: Block) -> Vec<(Place, Value)> {
    let dfg = &function.dfg;
    let only_pred = |&block: &Block| if let &[pred] = function.cfg.preds(block) { Some(pred) } else { None };
    let earlier = std::iter::successors(Some(block), only_pred).flat_map(|block| dfg.insts(block).iter().rev());
    let quiet = earlier
        .copied()
        .take(LOOK_BACK)
        .take_while(|&inst| dfg[inst].op.is_terminator() || !dfg.has_side_effects(inst));
    let place = |load: Value| {
        let (root, offset) = split_address(dfg, dfg[load].args[0]);
        ((root, offset, dfg.ty(load)), load)
    };
    quiet.filter(|&inst| matches!(dfg[inst].op, Op::Load(_))).map(place).collect()
}
