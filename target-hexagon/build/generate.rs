//! Writes the Rust source of the tables. Equal lists are written once and shared.

use std::collections::HashMap;

use crate::relations::{ADDRESS_MODES, Relations};
use crate::table::{Operand, Row, operand_index};

const IMPORTS: &str = "
use hexweave_mir::machine::{Immediate, InstrDesc, InstrFlags, Opcode, OperandDesc, OperandKind, PhysReg, Timing};
use super::alias::{Alias, Argument};
use super::field::{Class, Field, FieldKind, Role};
use super::row::{ABSENT, AddressMode, Flags, Kind, Row, Span, Units};
use super::{class, reg};
";

const CONTROL_NAMES: &str = "sa0 lc0 sa1 lc1 p3:0 c5 m0 m1 usr pc ugp gp cs0 cs1 upcyclelo upcyclehi framelimit \
    framekey pktcountlo pktcounthi c20 c21 c22 c23 c24 c25 c26 c27 c28 c29 utimerlo utimerhi";

/// The table's name of each class, its `Class` and its class in the machine IR.
const CLASSES: [(&str, &str, &str); 12] = [
    ("R", "General", "GENERAL"),
    ("R8", "Low", "LOW"),
    ("R16", "Short", "GENERAL"),
    ("RR", "Pair", "PAIR"),
    ("RR8", "ShortPair", "PAIR"),
    ("P", "Predicate", "PREDICATE"),
    ("M", "Modifier", "MODIFIER"),
    ("C", "Control", "CONTROL"),
    ("CC", "ControlPair", "CONTROL_PAIR"),
    ("V", "Vector", "VECTOR"),
    ("VV", "VectorPair", "VECTOR_PAIR"),
    ("Q", "VectorPredicate", "VECTOR_PREDICATE"),
];

/// A static array that is filled with lists of expressions.
#[derive(Default)]
struct Pool {
    items: Vec<String>,
    starts: HashMap<Vec<String>, usize>,
}

impl Pool {
    fn start(&mut self, list: Vec<String>) -> usize {
        *self.starts.entry(list).or_insert_with_key(|list| {
            self.items.extend_from_slice(list);
            self.items.len() - list.len()
        })
    }

    fn span(&mut self, list: Vec<String>) -> String {
        let length = list.len();
        format!("Span({}, {length})", self.start(list))
    }
}

fn array(name: &str, element: &str, items: &[String]) -> String {
    format!("pub static {name}: [{element}; {}] = [\n{}\n];\n", items.len(), items.join(",\n"))
}

/// `both-multiply` as `BothMultiply`.
fn variant(word: &str) -> String {
    word.split('-').map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}

fn classes(name: &str) -> (&'static str, &'static str) {
    let (_, class, machine) = CLASSES.iter().find(|entry| entry.0 == name).unwrap_or_else(|| panic!("no class {name}"));
    (class, machine)
}

fn role(text: &str) -> String {
    match text.strip_prefix('=').and_then(|letter| letter.chars().next()) {
        Some(letter) => format!("Role::Tied({})", operand_index(letter)),
        None => format!("Role::{}", variant(text)),
    }
}

fn register(name: &str) -> String {
    match (&name[..1], name[1..].parse::<u8>(), name.split_once(':')) {
        (file, Ok(number), _) => format!("reg::{file}({number})"),
        ("r", _, Some((_, low))) => format!("reg::pair({low})"),
        ("v", _, Some((_, low))) => format!("reg::vpair({low})"),
        _ => format!("reg::{}", name.to_uppercase()),
    }
}

/// Leaves out the status register, whose sticky flags order nothing.
fn implicit(row: &Row, key: &str) -> Vec<String> {
    let names = row.implicit(key).into_iter().filter(|name| !name.starts_with("usr"));
    names.flat_map(|name| if name == "cs" { vec!["cs0", "cs1"] } else { vec![name] }).map(register).collect()
}

fn timing(operand: &Operand) -> String {
    format!("Timing {{ stage: {}, bypass: {} }}", operand.stage, operand.bypass)
}

fn immediate(operand: &Operand) -> String {
    let (bits, shift) = (operand.bits, operand.scale.trailing_zeros());
    let (signed, extendable, relative) = (operand.class != "u", !operand.extension.is_empty(), operand.class == "pc");
    format!(
        "Immediate {{ bits: {bits}, shift: {shift}, signed: {signed}, extendable: {extendable}, \
         pc_relative: {relative} }}"
    )
}

fn field(operand: &Operand) -> String {
    let kind = if operand.is_register() {
        let (class, role, timing) = (classes(&operand.class).0, role(&operand.role), timing(operand));
        format!("Register {{ class: Class::{class}, role: {role}, timing: {timing} }}")
    } else {
        format!("Immediate({})", immediate(operand))
    };
    format!("Field {{ kind: FieldKind::{kind}, mask: {:#x} }}", operand.mask)
}

fn operand_descriptor(operand: &Operand) -> String {
    let class = || format!("class::{}", classes(&operand.class).1);
    let kind = match (operand.role.as_str(), operand.tied_to()) {
        ("", _) => format!("Imm({})", immediate(operand)),
        ("def", _) => format!("Def({})", class()),
        (_, Some(def)) => format!("Tied({}, {def})", class()),
        _ => format!("Use({})", class()),
    };
    let (timing, new) = (timing(operand), operand.role == "new");
    format!("OperandDesc {{ kind: OperandKind::{kind}, timing: {timing}, reads_new: {new} }}")
}

fn changes_flow(row: &Row) -> bool {
    ["branch", "call", "return"].iter().any(|flag| row.has(flag))
}

/// The row's own flags and those that its syntax shows, by their names in `Flags`.
fn flags(row: &Row) -> Vec<String> {
    let shape = row.shape();
    let guard = shape.strip_prefix("if (").map_or("", |rest| rest.trim_start_matches('!'));
    let predicated = guard.starts_with('P') || guard.starts_with("p0");
    let shown = [
        ("SATURATES", row.implicit("writes").contains(&"usr_ovf")),
        ("PREDICATED", predicated),
        ("NEGATED", shape.contains("if (!")),
        ("NEW_PREDICATE", predicated && shape.contains(".new) ")),
        ("CONDITIONAL", changes_flow(row) && shape.contains("if (")),
        ("TAKEN", changes_flow(row) && shape.contains(":t")),
        ("CUR", shape.contains("V.cur")),
        ("TMP", shape.contains("V.tmp")),
        ("LOOP_SETUP", shape.contains("loop")),
        ("ALWAYS_EXTENDED", row.operands.iter().any(|operand| operand.extension == "always")),
    ];
    let shown = shown.into_iter().filter(|&(_, set)| set).map(|(name, _)| name.to_string());
    row.flags().map(|flag| flag.to_uppercase().replace('-', "_")).chain(shown).collect()
}

fn descriptor_flags(row: &Row, flags: &[String]) -> Vec<String> {
    let has = |flag: &str| flags.iter().any(|name| name == flag);
    let (conditional, accesses) = (has("PREDICATED") || has("CONDITIONAL"), row.value("bytes").is_some());
    let vector = row.name.starts_with("V6_");
    let ordered = has("EFFECTS") || has("SOLO_AX") || has("SOLO") && !vector || row.syntax.contains("vtmp.");
    let described = [
        ("LOAD", has("LOADS") && (accesses || has("EFFECTS"))),
        ("STORE", has("STORES")),
        ("BRANCH", has("BRANCH") || has("RETURN")),
        ("CALL", has("CALL")),
        ("RETURN", has("RETURN")),
        ("INDIRECT", has("INDIRECT") || row.syntax.contains("callr")),
        ("PREDICATED", conditional),
        ("PREDICATE_FALSE", conditional && has("NEGATED")),
        ("SIDE_EFFECTS", ordered && !has("CALL")),
        ("POST_INCREMENT", row.syntax.contains("++")),
        ("VECTOR", vector),
        ("SOLO", has("SOLO")),
    ];
    described.into_iter().filter(|&(_, set)| set).map(|(name, _)| name.to_string()).collect()
}

fn optional(index: Option<usize>) -> String {
    index.map_or("ABSENT".into(), |index| index.to_string())
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(", "))
}

fn slots(row: &Row) -> u8 {
    row.value("slots").expect("every row has slots").bytes().map(|digit| 1 << (digit - b'0')).sum()
}

#[derive(Default)]
struct Tables {
    text: String,
    fields: Pool,
    implicit: Pool,
    families: Pool,
    alias_operands: Pool,
    alias_arguments: Pool,
    /// Named constants, by their type and value.
    constants: HashMap<String, usize>,
    declarations: String,
}

impl Tables {
    fn text(&mut self, text: &str) -> String {
        self.text += text;
        format!("Span({}, {})", self.text.len() - text.len(), text.len())
    }

    fn constant(&mut self, ty: &str, value: String) -> String {
        let next = self.constants.len();
        let index = *self.constants.entry(format!("{ty} = {value}")).or_insert_with_key(|declaration| {
            self.declarations += &format!("const C{next}: {declaration};\n");
            next
        });
        format!("C{index}")
    }

    fn flags(&mut self, ty: &str, names: &[String]) -> String {
        let union: String = names.iter().map(|name| format!(".union({ty}::{name})")).collect();
        self.constant(ty, format!("{ty}::empty(){union}"))
    }

    fn row(&mut self, row: &Row, index: usize, relations: &Relations) -> String {
        let position = |wanted: &dyn Fn(&Operand) -> bool| row.operands.iter().position(wanted);
        let flags = flags(row);
        let predicated = flags.iter().any(|flag| flag == "PREDICATED");
        let addressing = relations.addressing(index);
        let family = addressing.map(|(_, family)| self.families.start(vec![list(family.map(optional))]));
        let mode =
            addressing.map_or("None".into(), |(mode, _)| format!("Some(AddressMode::{})", ADDRESS_MODES[mode].0));
        let fields = row.operands.iter().map(|operand| self.constant("Field", field(operand))).collect();
        let members = [
            ("name", self.text(&row.name)),
            ("syntax", self.text(&row.syntax)),
            ("fields", self.fields.span(fields)),
            ("reads", self.implicit.span(implicit(row, "reads"))),
            ("writes", self.implicit.span(implicit(row, "writes"))),
            ("related", list(relations.of(index).map(|other| optional(other.filter(|_| row.kind != "sub"))))),
            ("family", optional(family)),
            ("bits", format!("{:#x}", row.bits)),
            ("fixed_mask", format!("{:#x}", row.fixed_mask)),
            ("flags", self.flags("Flags", &flags)),
            ("kind", format!("Kind::{}", variant(&row.kind))),
            ("slots", slots(row).to_string()),
            ("units", format!("Units::{}", variant(row.value("units").unwrap_or("none")))),
            ("since", row.value("since").unwrap_or("60").into()),
            ("until", row.value("until").unwrap_or("255").into()),
            ("mode", mode),
            ("bytes", row.value("bytes").unwrap_or("0").into()),
            ("extendable", format!("{:?}", position(&|operand| !operand.extension.is_empty()))),
            ("guard", format!("{:?}", position(&|operand| predicated && operand.class == "P"))),
            ("new_value_operand", format!("{:?}", position(&|operand| operand.role == "new" && operand.class != "P"))),
        ];
        format!("Row {{ {} }}", members.map(|(name, value)| format!("{name}: {value}")).join(", "))
    }

    fn descriptor(&mut self, row: &Row) -> String {
        let operands =
            list(row.operands.iter().map(|operand| self.constant("OperandDesc", operand_descriptor(operand))));
        let operands = self.constant("&[OperandDesc]", format!("&{operands}"));
        let [defs, uses] =
            ["writes", "reads"].map(|key| self.constant("&[PhysReg]", format!("&{}", list(implicit(row, key)))));
        let flags = self.flags("InstrFlags", &descriptor_flags(row, &flags(row)));
        let (name, slots) = (&row.name, slots(row));
        format!(
            "InstrDesc {{ name: {name:?}, operands: {operands}, implicit_defs: {defs}, implicit_uses: {uses}, \
             flags: {flags}, slots: {slots} }}"
        )
    }

    fn alias(&mut self, columns: &[&str], rows: &[Row]) -> String {
        let &[name, syntax, operands, real, arguments] = columns else {
            panic!("the alias {} does not have five columns", columns[0]);
        };
        let operands = operands.split_whitespace().map(|operand| match operand.split_once(':') {
            Some((text, class)) => format!("Some(({}, Class::{}))", role(text), classes(class).0),
            None => "None".into(),
        });
        let operands = self.alias_operands.span(operands.collect());
        let arguments = self.alias_arguments.span(arguments.split_whitespace().map(argument).collect());
        let opcode = rows.iter().position(|row| row.name == real).unwrap_or_else(|| panic!("no row {real}"));
        let (name, syntax) = (self.text(name), self.text(syntax));
        format!(
            "Alias {{ name: {name}, syntax: {syntax}, operands: {operands}, arguments: {arguments}, \
             opcode: Opcode({opcode}) }}"
        )
    }
}

fn argument(text: &str) -> String {
    let Some(reference) = text.strip_prefix('$') else {
        return match text.parse::<i32>() {
            Ok(number) => format!("Argument::Number({number})"),
            Err(_) => format!("Argument::Register({})", register(text)),
        };
    };
    let index = operand_index(reference.chars().next().expect("a letter follows `$`"));
    match reference[1..].split_at_checked(1) {
        None => format!("Argument::Operand({index})"),
        Some(("-", amount)) => format!("Argument::Less({index}, {amount})"),
        Some((_, part)) => format!("Argument::{}({index})", variant(part)),
    }
}

/// In the order of the numbers in `reg`.
fn register_names() -> Vec<String> {
    let singles = |file: char, count: u8| (0..count).map(move |n| format!("{file}{n}"));
    let pairs = |file: char| (0..32).step_by(2).map(move |n| format!("{file}{}:{n}", n + 1));
    let scalar = singles('r', 32).chain(pairs('r')).chain(singles('p', 4)).chain(singles('q', 4));
    let control = CONTROL_NAMES.split_whitespace().map(String::from).chain(pairs('c'));
    let vector = singles('v', 32).chain(pairs('v')).chain(["vtmp".into()]);
    scalar.chain(control).chain(vector).map(|name| format!("{name:?}")).collect()
}

pub fn opcodes(rows: &[Row]) -> String {
    let constant = |(index, row): (usize, &Row)| {
        format!("/// `{}`\npub const {}: Opcode = Opcode({index});\n", row.syntax, row.name)
    };
    "use hexweave_mir::machine::Opcode;\n".to_string() + &rows.iter().enumerate().map(constant).collect::<String>()
}

pub fn tables(rows: &[Row], aliases: &[Vec<&str>]) -> String {
    let (mut tables, relations) = (Tables::default(), Relations::new(rows));
    let row_items: Vec<_> = rows.iter().enumerate().map(|(index, row)| tables.row(row, index, &relations)).collect();
    let descriptors: Vec<_> = rows.iter().map(|row| tables.descriptor(row)).collect();
    let aliases: Vec<_> = aliases.iter().map(|columns| tables.alias(columns, rows)).collect();
    [
        IMPORTS.into(),
        tables.declarations,
        format!("pub static TEXT: &str = {:?};\n", tables.text),
        array("ROWS", "Row", &row_items),
        array("DESCRIPTORS", "InstrDesc", &descriptors),
        array("FIELDS", "Field", &tables.fields.items),
        array("IMPLICIT", "PhysReg", &tables.implicit.items),
        array("FAMILIES", "[u16; 11]", &tables.families.items),
        array("ALIASES", "Alias", &aliases),
        array("ALIAS_OPERANDS", "Option<(Role, Class)>", &tables.alias_operands.items),
        array("ALIAS_ARGUMENTS", "Argument", &tables.alias_arguments.items),
        array("REGISTER_NAMES", "&str", &register_names()),
    ]
    .concat()
}
