//! Expressions as people read them: `(n - 1) / 4 + 1`, `{x + 2,+,2}<inner>`.

use super::{Expr, Kind};
use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, CastOp, Function, Inst, IntPredicate, Module, Op, UnaryOp, Value, zero_extend};
use hexweave_mir::trip_count::Condition;

/// Prints expressions with the names that a function's input gave to its values and blocks.
#[derive(Clone, Copy)]
pub struct Printer<'f> {
    pub function: &'f Function,
    pub module: &'f Module,
}

/// An unsigned comparison ends in `u`.
pub fn predicate_sign(predicate: IntPredicate) -> &'static str {
    ["==", "!=", "<", "<=", ">", ">=", "<u", "<=u", ">u", ">=u"][predicate as usize]
}

impl Printer<'_> {
    /// A value by its name or, if the input only numbers it, by how it is computed.
    pub fn value(self, value: Value) -> String {
        self.describe(value, 3)
    }

    fn describe(self, value: Value, depth: u32) -> String {
        use BinaryOp::*;
        let (inst, name) = (&self.function.dfg[value], self.name(value));
        let arg = |index: usize| self.describe(inst.args[index], depth - 1);
        let signs =
            [(Add, "+"), (Sub, "-"), (Mul, "*"), (SDiv, "/"), (UDiv, "/"), (SRem, "%"), (URem, "%"), (And, "&")];
        let mut signs = signs.into_iter().chain([(Or, "|"), (Xor, "^"), (Shl, "<<"), (LShr, ">>"), (AShr, ">>")]);
        match inst.op {
            _ if depth == 0 || !name.starts_with('%') => name,
            Op::Binary(op) => {
                signs.find(|sign| sign.0 == op).map_or(name, |sign| format!("({} {} {})", arg(0), sign.1, arg(1)))
            }
            Op::Cast(CastOp::SExt | CastOp::ZExt) | Op::Unary(UnaryOp::Freeze) => arg(0),
            Op::PtrAdd(1) => format!("({} + {})", arg(0), arg(1)),
            Op::Load(_) => match self.function.dfg[inst.args[0]] {
                Inst { op: Op::PtrAdd(scale), ref args, .. } if scale == inst.ty.bytes() => {
                    format!("{}[{}]", self.describe(args[0], depth - 1), self.describe(args[1], depth - 1))
                }
                _ => format!("*{}", arg(0)),
            },
            _ => name,
        }
    }

    pub fn name(self, value: Value) -> String {
        match (self.function.names.get(&value), self.function.dfg[value].op) {
            (Some(name), _) if name.starts_with(|first: char| first.is_ascii_digit()) => format!("%{name}"),
            (Some(name), _) => name.to_string(),
            (None, Op::GlobalAddress(global)) => self.module.globals[global].name.clone(),
            (None, Op::Const(number)) => number.to_string(),
            (None, _) => format!("%{value}"),
        }
    }

    pub fn block(self, block: Block) -> String {
        self.function.dfg.blocks[block].name.as_deref().map_or_else(|| block.to_string(), str::to_owned)
    }

    pub fn condition(self, condition: Condition<Expr>) -> String {
        let Condition { predicate, a, b } = condition;
        let operand =
            |expr| if predicate_sign(predicate).ends_with('u') { self.unsigned(expr) } else { self.expr(expr) };
        format!("{} {} {}", operand(a), predicate_sign(predicate), operand(b))
    }

    /// Like [`Printer::expr`], but a constant is never negative.
    pub fn unsigned(self, expr: Expr) -> String {
        expr.as_constant().map_or_else(|| self.expr(expr), |number| zero_extend(number, expr.bits()).to_string())
    }

    pub fn expr(self, expr: Expr) -> String {
        let trips = expr.terms().flat_map(|term| term.product.factors());
        let headers = trips.filter_map(|atom| if let Kind::Trip(header) = atom.kind() { Some(header) } else { None });
        if let Some(header) = headers.max_by_key(|&header| self.function.cfg.loops().block_depth(header))
            && let Some((start, step)) = expr.split(header)
        {
            return format!("{{{},+,{}}}<{}>", self.expr(start), self.expr(step), self.block(header));
        }
        let is_alone = expr.terms().count() == 1 && expr.terms().all(|term| term.coefficient == 1);
        let mut parts: Vec<(bool, String)> = Vec::new();
        for term in expr.terms() {
            let size = term.coefficient.unsigned_abs();
            let is_bare = (is_alone || size == 1) && term.product.factors().count() == 1;
            let atoms = term.product.factors().map(|atom| self.atom(atom, is_bare));
            let factors: Vec<String> = (size != 1).then(|| size.to_string()).into_iter().chain(atoms).collect();
            parts.push((term.coefficient < 0, factors.join(" * ")));
        }
        parts.sort_by_key(|part| (part.0, expr.base().is_none_or(|base| part.1 != self.value(base))));
        if expr.offset() != 0 || parts.is_empty() {
            let leads = expr.offset() > 0 && parts.first().is_some_and(|part| part.0);
            parts.insert(
                if leads { 0 } else { parts.len() },
                (expr.offset() < 0, expr.offset().unsigned_abs().to_string()),
            );
        }
        let signed = parts.iter().enumerate().map(|(index, (negative, text))| {
            [["", "-"], [" + ", " - "]][usize::from(index > 0)][usize::from(*negative)].to_owned() + text
        });
        signed.collect()
    }

    fn atom(self, atom: Expr, is_bare: bool) -> String {
        match atom.kind() {
            Kind::Value(value) | Kind::Pointer(value) => self.value(value),
            Kind::Trip(header) => format!("{{0,+,1}}<{}>", self.block(header)),
            Kind::Resize(inner, true) if matches!(inner.kind(), Kind::Value(_)) => self.expr(inner),
            Kind::Resize(inner, signed) => {
                let sign = if signed || inner.bits() > atom.bits() { 'i' } else { 'u' };
                format!("({sign}{}){}", inner.bits().min(atom.bits()), self.atom(inner, false))
            }
            Kind::Binary(op @ (BinaryOp::UDiv | BinaryOp::URem), a, b) => {
                let operand = |expr: Expr| match expr.kind() {
                    Kind::Sum(_, [_, ..]) | Kind::Product(_) => format!("({})", self.expr(expr)),
                    Kind::Sum(..) => self.unsigned(expr),
                    _ => self.atom(expr, false),
                };
                let text = format!("{} {} {}", operand(a), if op == BinaryOp::UDiv { '/' } else { '%' }, operand(b));
                if is_bare { text } else { format!("({text})") }
            }
            Kind::Binary(op, a, b) => {
                let name = format!("{op:?}").to_lowercase();
                format!("{}({}, {})", name.trim_start_matches('s'), self.expr(a), self.expr(b))
            }
            Kind::Sum(..) | Kind::Product(_) => format!("({})", self.expr(atom)),
        }
    }
}
