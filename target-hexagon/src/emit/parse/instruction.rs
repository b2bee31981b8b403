//! Matches a statement against the syntax of every row and alias.

use hexweave_mir::machine::{Opcode, PhysReg};

use super::cursor::{Constants, Cursor, Value};
use crate::isa::{
    self, Alias, Argument, Class, FieldKind, Instruction, Kind, MAX_OPERANDS, Role, op, reg, register_value,
};

/// An instruction, and the operand that holds a symbol.
pub struct Parsed {
    pub instruction: Instruction,
    pub symbolic: Option<(usize, Value)>,
}

#[derive(Clone)]
enum Operand {
    Register(PhysReg),
    /// With whether it is written after `##`.
    Number(Value, bool),
}

type Operands = [Option<Operand>; MAX_OPERANDS];

fn number(value: i64) -> Option<Operand> {
    Some(Operand::Number(Value::number(value), false))
}

/// The parts of a syntax that may be left out, and whether they end in an operand, which is then 0.
const OPTIONAL: [(&str, bool); 3] = [("+#$", true), ("<<#$", true), (":nt ", false)];

/// The operands of `text` if it has this syntax. `class_of` gives the class of a register operand.
fn operands(
    syntax: &str,
    text: &str,
    class_of: impl Fn(usize) -> Option<Class>,
    constants: Constants,
) -> Option<Operands> {
    let (mut cursor, mut syntax, mut found) = (Cursor(text), syntax, Operands::default());
    let index_at = |letter: &str| usize::from(letter.as_bytes()[0] - b'a');
    while !syntax.is_empty() {
        let omitted = OPTIONAL.iter().find(|(part, has_operand)| {
            let marker = if *has_operand { ')' } else { ':' };
            syntax.starts_with(part) && cursor.rest().starts_with(marker) == *has_operand
        });
        if let Some(&(part, has_operand)) = omitted.filter(|(_, has_operand)| *has_operand || !syntax.contains('=')) {
            syntax = &syntax[part.trim_end().len()..];
            if has_operand {
                (found[index_at(syntax)], syntax) = (number(0), &syntax[1..]);
            }
        } else if let Some(rest) = syntax.strip_prefix('$').or_else(|| syntax.strip_prefix("#$")) {
            let index = index_at(rest);
            let operand = match class_of(index) {
                Some(class) => Operand::Register(
                    cursor.register().filter(|&found| class.encode(found).is_some() || found == reg::VTMP)?,
                ),
                None => immediate(&mut cursor, syntax.starts_with('#'), constants)?,
            };
            (found[index], syntax) = (Some(operand), &rest[1..]);
        } else if let Some(rest) = syntax.strip_prefix(' ') {
            // `call x` is not `callx`.
            let is_word = |character: char| character.is_alphanumeric() || character == '_';
            if cursor.0.starts_with(is_word) && text[..text.len() - cursor.0.len()].ends_with(is_word) {
                return None;
            }
            syntax = rest;
        } else {
            cursor.expect(&syntax[..1])?;
            syntax = &syntax[1..];
        }
    }
    cursor.is_done().then_some(found)
}

fn immediate(cursor: &mut Cursor, needs_hash: bool, constants: Constants) -> Option<Operand> {
    let extended = cursor.eat("##");
    if !extended && !cursor.eat("#") && needs_hash {
        return None;
    }
    let shift = [("hi(", 16), ("lo(", 0)].into_iter().find(|(half, _)| cursor.eat(half));
    let mut value = cursor.expression(constants)?;
    if let Some((_, shift)) = shift {
        cursor.expect(")")?;
        // The half of a symbol is taken by the relocation that its instruction implies.
        value.number = value.as_number().map_or(value.number, |number| number >> shift & 0xffff);
    }
    Some(Operand::Number(value, extended))
}

fn build(opcode: Opcode, operands: &Operands) -> Option<Parsed> {
    let row = isa::row(opcode);
    let (mut values, mut symbolic, mut extended) = ([0; MAX_OPERANDS], None, false);
    for (index, field) in row.fields().iter().enumerate() {
        values[index] = match (field.kind, &operands[index]) {
            (FieldKind::Register { role: Role::Tied(def), .. }, _) => values[usize::from(def)],
            (FieldKind::Register { .. }, Some(Operand::Register(found))) => register_value(*found),
            (FieldKind::Immediate(immediate), Some(Operand::Number(value, forced))) => {
                if value.as_number().is_none() {
                    let takes_symbol = immediate.extendable || immediate.pc_relative || immediate.bits == 16;
                    if !takes_symbol || symbolic.replace((index, value.clone())).is_some() {
                        return None;
                    }
                    extended |= immediate.extendable && !immediate.pc_relative;
                }
                if *forced && !immediate.extendable || !(i32::MIN.into()..=u32::MAX.into()).contains(&value.number) {
                    return None;
                }
                extended |= forced;
                value.number as i32
            }
            _ => return None,
        };
    }
    let mut instruction = Instruction::new(opcode, &values);
    instruction.extended |= extended;
    let mut checked = instruction;
    if let Some((index, _)) = symbolic {
        checked.values[index] = 0;
    }
    checked.bad_operand().is_none().then_some(Parsed { instruction, symbolic })
}

fn expand(alias: &Alias, given: &Operands) -> Option<Parsed> {
    let register =
        |index: u8| if let Operand::Register(found) = given[usize::from(index)].clone()? { Some(found) } else { None };
    let constant = |index: u8| {
        if let Operand::Number(value, _) = given[usize::from(index)].as_ref()? { value.as_number() } else { None }
    };
    let half = |index, which: usize| Some(Operand::Register(reg::halves(register(index)?)?[which]));
    let (mut opcode, mut real) = (alias.opcode, Operands::default());
    for (operand, &argument) in real.iter_mut().zip(alias.arguments()) {
        *operand = match argument {
            Argument::Operand(index) => given[usize::from(index)].clone(),
            Argument::Less(index, amount) => number(constant(index)?.checked_sub(amount.into())?),
            Argument::Low(index) => half(index, 0),
            Argument::High(index) => half(index, 1),
            Argument::Pair(index) => {
                let position = reg::locate(register(index)?).1;
                opcode.0 += u16::from(position.is_multiple_of(2));
                Some(Operand::Register(reg::pair(position)))
            }
            Argument::Number(value) => number(value.into()),
            Argument::Register(fixed) => Some(Operand::Register(fixed)),
        };
    }
    // Which instruction these stand for depends on their number.
    match (alias.opcode, constant(1), constant(2)) {
        (op::A2_combineii, Some(value), _) => {
            (real[1], real[2]) = (number(value >> 32), number((value as i32).into()));
            build(op::A2_combineii, &real).or_else(|| build(op::A4_combineii, &real))
        }
        (op::A2_combineii, None, _) => build(op::A4_combineii, &real),
        (op::C2_cmpgtui, _, Some(0)) => {
            real[2] = real[1].clone();
            build(op::C2_cmpeq, &real)
        }
        (op::M2_mpysip, _, Some(value @ -255..0)) => {
            real[2] = number(-value);
            build(op::M2_mpysin, &real)
        }
        _ => build(opcode, &real),
    }
}

/// A quick test that spares most rows the full match: the statement holds the first word of the syntax.
fn may_match(syntax: &str, lowercase: &str) -> bool {
    let mut words = syntax.split(|character: char| !character.is_ascii_alphabetic());
    words.find(|word| word.len() > 2).is_none_or(|word| lowercase.contains(word))
}

/// The instruction that `text` spells, without an extender if some row can do without.
pub fn parse(text: &str, constants: Constants) -> Result<Parsed, &'static str> {
    let lowercase = text.to_ascii_lowercase();
    let rows = isa::opcodes().filter_map(|opcode| {
        let row = isa::row(opcode);
        let is_written = !matches!(row.kind, Kind::Sub | Kind::Compound) && may_match(row.syntax(), &lowercase);
        let found =
            is_written.then(|| operands(row.syntax(), text, |index| row.fields()[index].class(), constants))??;
        Some(build(opcode, &found))
    });
    let aliases = isa::aliases().iter().filter(|alias| may_match(alias.syntax(), &lowercase)).filter_map(|alias| {
        let class_of = |index: usize| alias.operands()[index].map(|(_, class)| class);
        Some(expand(alias, &operands(alias.syntax(), text, class_of, constants)?))
    });
    let mut best = Err("unknown instruction");
    for candidate in rows.chain(aliases) {
        match candidate {
            Some(parsed) if !parsed.instruction.extended => return Ok(parsed),
            _ if best.is_ok() => {}
            candidate => best = candidate.ok_or("an operand is out of range"),
        }
    }
    best
}
