//! Finds the rows that are forms of one another, by editing the shape of their syntax.

use std::collections::HashMap;

use crate::table::Row;

/// In the order of `AddressMode`.
pub const ADDRESS_MODES: [(&str, &str); 11] = [
    ("Offset", "(R+#)"),
    ("PostIncrement", "(R++#)"),
    ("PostModifier", "(R++M)"),
    ("Indexed", "(R+R<<#)"),
    ("LongOffset", "(R<<#+#)"),
    ("Absolute", "(#)"),
    ("AbsoluteSet", "(R=#)"),
    ("Circular", "(R++#:circ(M))"),
    ("CircularModifier", "(R++I:circ(M))"),
    ("BitReversed", "(R++M:brev)"),
    ("GlobalPointer", "(gp+#)"),
];

pub struct Relations {
    shapes: Vec<String>,
    by_shape: HashMap<String, usize>,
}

fn replaced(shape: &str, from: &str, to: &str) -> Option<String> {
    shape.contains(from).then(|| shape.replacen(from, to, 1))
}

fn toggled(shape: &str, longer: &str, shorter: &str) -> Option<String> {
    replaced(shape, longer, shorter).or_else(|| replaced(shape, shorter, longer))
}

fn changes_flow(shape: &str) -> bool {
    shape.contains("jump") || shape.contains("return")
}

fn without_hint(shape: &str) -> String {
    if changes_flow(shape) { shape.replace(":nt", "").replace(":t", "") } else { shape.into() }
}

impl Relations {
    pub fn new(rows: &[Row]) -> Relations {
        let shapes: Vec<String> = rows.iter().map(Row::shape).collect();
        let whole = (0..rows.len()).filter(|&index| rows[index].kind != "sub");
        Relations { by_shape: whole.rev().map(|index| (shapes[index].clone(), index)).collect(), shapes }
    }

    /// Looks a shape up, giving it the hint "not taken" or no hint where it exists only so.
    fn find(&self, shape: &str) -> Option<usize> {
        let plain = without_hint(shape);
        let hinted = [("jump ", "jump:nt "), ("jumpr ", "jumpr:nt "), ("(R):raw", "(R):nt:raw")];
        let hinted = hinted.iter().filter_map(|(from, to)| replaced(&plain, from, to));
        [shape.into(), plain.clone()].into_iter().chain(hinted).find_map(|shape| self.by_shape.get(&shape).copied())
    }

    /// The related rows, in the order of `Relation`.
    pub fn of(&self, index: usize) -> [Option<usize>; 10] {
        let shape = &self.shapes[index];
        let guards = ["if (P) ", "if (!P) ", "if (P.new) ", "if (!P.new) "];
        let stored = ["R", "V"].iter().any(|class| shape.ends_with(&format!(" = {class}")));
        let load = shape.replace(".cur", "").replace(".tmp", "");
        let shapes = [
            Some(format!("if (P) {shape}")),
            Some(format!("if (!P) {shape}")),
            guards.iter().find_map(|guard| shape.strip_prefix(guard)).map(String::from),
            toggled(shape, "(R==#0)", "(R!=#0)").or_else(|| toggled(shape, "if (!", "if (")),
            shape.starts_with("if (").then(|| toggled(shape, "P.new) ", "P) ")).flatten(),
            changes_flow(shape).then(|| toggled(shape, ":nt", ":t")).flatten(),
            shape.strip_suffix(".new").map(String::from).or_else(|| stored.then(|| format!("{shape}.new"))),
            replaced(&load, "V = vmem(", "V.cur = vmem("),
            replaced(&load, "V = vmem(", "V.tmp = vmem("),
            Some(load.clone()).filter(|load| load != shape),
        ];
        shapes.map(|shape| self.find(&shape?))
    }

    /// The position of the row's address mode in `ADDRESS_MODES`, and the same access in every mode.
    pub fn addressing(&self, index: usize) -> Option<(usize, [Option<usize>; 11])> {
        let shape = &self.shapes[index];
        let access = &shape[shape.find("mem").or_else(|| shape.find("dcfetch"))?..];
        let address = &access[access.find('(')?..];
        let mode = ADDRESS_MODES.iter().position(|(_, pattern)| address.starts_with(pattern))?;
        let (before, after) = (&shape[..shape.len() - address.len()], &address[ADDRESS_MODES[mode].1.len()..]);
        Some((mode, ADDRESS_MODES.map(|(_, other)| self.by_shape.get(&format!("{before}{other}{after}")).copied())))
    }
}
