//! Puts the operands of an inline-assembly statement into its text, and lists the result.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::machine::{MachineInst, Operand, Reg};

use super::function::{Lister, block_symbol};
use super::{parse, text};
use crate::isa::reg;

impl Lister<'_> {
    pub(super) fn inline_assembly(&mut self, inst: &MachineInst) -> Result<(), Diagnostic> {
        let index = inst.operands.first().and_then(|operand| operand.imm());
        let statement = index.and_then(|index| self.function.assembly.get(index as usize));
        let template =
            statement.ok_or_else(|| self.internal_error(inst.loc, "inline assembly has no text"))?.text.as_str();
        let unique = format!("{}0{:06}", self.function.global.as_u32() + 1, self.listing.items.len());
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('$') {
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let (field, after) = match after.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
                Some(parts) => parts,
                None => after.split_at_checked(digits.max(1)).unwrap_or(("", after)),
            };
            text += before;
            match field {
                "$" | "|" => text += field,
                "(" => text += "{",
                ")" => text += "}",
                ":uid" => text += &unique,
                ":comment" => text += "//",
                _ => {
                    let message = || format!("in inline assembly, the operand `${field}` cannot be printed");
                    text += &self.operand(inst, field).ok_or_else(|| Diagnostic::at(inst.loc.offset, message()))?;
                }
            }
            rest = after;
        }
        parse::append(&mut self.listing, &mut self.scope, self.section, &(text + rest), inst.loc, self.target)
    }

    /// The text for `1` or `1:H`.
    fn operand(&mut self, inst: &MachineInst, field: &str) -> Option<String> {
        let (number, modifier) = field.split_once(':').unwrap_or((field, ""));
        let operand = *inst.operands[1..].get(number.parse::<usize>().ok()?)?;
        let (symbol, offset) = match (operand, modifier) {
            (Operand::Imm(_), "I") => return Some("i".into()),
            (_, "I") => return Some(String::new()),
            (Operand::Imm(number), "" | "c") => return Some(number.to_string()),
            (Operand::Imm(number), "n") => return Some(number.wrapping_neg().to_string()),
            (Operand::Label { label, offset, .. }, "" | "c" | "l") => (self.label_symbol(label), offset),
            (Operand::Block(block), "" | "c" | "l") => (block_symbol(block), 0),
            _ => {
                let Reg::Phys(register) = operand.reg()? else { return None };
                let [low, high] = reg::halves(register).unwrap_or([register; 2]);
                return match modifier {
                    "" => Some(reg::name(register).into()),
                    "L" => Some(reg::name(low).into()),
                    "H" => Some(reg::name(high).into()),
                    "m" | "a" => Some(format!("{}+#0", reg::name(register))),
                    _ => None,
                };
            }
        };
        let symbol = text::symbol(&self.listing, symbol);
        Some(if offset == 0 { symbol.to_string() } else { format!("{symbol}{offset:+}") })
    }
}
