//! Removes every instruction that no side effect depends on, cycles of phis included.

use cranelift_entity::EntityRef;
use hexweave_mir::ir::{Dfg, Value};

pub fn remove_dead_code(dfg: &mut Dfg) {
    dfg.apply_replacements();
    let mut is_live = vec![false; dfg.values.len()];
    let listed = dfg.blocks.values().flat_map(|block| &block.insts);
    let mut pending: Vec<Value> = listed.copied().filter(|&value| dfg.has_side_effects(value)).collect();
    for value in &pending {
        is_live[value.index()] = true;
    }
    while let Some(value) = pending.pop() {
        for &arg in &dfg[value].args {
            if !std::mem::replace(&mut is_live[arg.index()], true) {
                pending.push(arg);
            }
        }
    }
    let listed = dfg.blocks.values().flat_map(|block| &block.insts);
    pending.extend(listed.filter(|value| !is_live[value.index()]));
    for value in pending {
        dfg.remove(value);
    }
    dfg.apply_replacements();
}
