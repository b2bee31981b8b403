//! The instruction table, the encoder, the decoder and the assembly parser, against `llvm-mc`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use hexweave_hexagon::Hexagon;
use hexweave_hexagon::emit::{self, Format, Settings};
use hexweave_hexagon::isa::{self, Class, FieldKind, Instruction, Kind, Role, op, reg, register_value};
use hexweave_hexagon::packet::{Author, Packet, decode};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::Module;
use hexweave_mir::machine::{Immediate, Opcode, PhysReg};
use hexweave_tests::{Scratch, run};
use object::{Object, ObjectSection};
use pretty_assertions::assert_eq;

pub fn target() -> Hexagon {
    Hexagon { hvx: Some(67), audio: true, ..Hexagon::default() }
}

pub fn llvm_mc() -> Command {
    let mut command = Command::new("llvm-mc-22");
    command.args(["-triple=hexagon", "-mcpu=hexagonv67", "-mattr=+hvxv67,+hvx-length128b,+audio", "--no-warn"]);
    command
}

pub fn assemble_with_llvm(scratch: &Scratch, source: &str) -> PathBuf {
    run(llvm_mc().arg("-filetype=obj").arg(scratch.write("llvm.s", source)).arg("-o").arg(scratch.path("llvm.o")));
    scratch.path("llvm.o")
}

/// What hexweave makes of module-level assembly.
pub fn assemble(source: &str, format: Format) -> Result<Vec<u8>, Diagnostic> {
    let module = Module { assembly: source.into(), ..Module::default() };
    emit::module(&module, Vec::new(), &target(), &Settings { format, ..Settings::default() })
}

pub fn section(object: &Path, name: &str) -> Vec<u8> {
    let bytes = fs::read(object).unwrap();
    object::File::parse(&*bytes).unwrap().section_by_name(name).unwrap().data().unwrap().to_vec()
}

/// The packets of a `.text` section, each with its bytes.
pub fn packets_of(object: &Path) -> Vec<(Packet, Vec<u8>)> {
    let (text, mut packets) = (section(object, ".text"), Vec::new());
    let mut rest = &text[..];
    while !rest.is_empty() {
        let decoded = decode(rest).unwrap_or_else(|| panic!("cannot decode {:02x?}", &rest[..rest.len().min(16)]));
        packets.push((decoded.packet, rest[..decoded.bytes].to_vec()));
        rest = &rest[decoded.bytes..];
    }
    packets
}

pub fn random_register(class: Class, random: &mut Rng) -> PhysReg {
    match class {
        // The assembler knows only some control registers, and writes fewer.
        Class::Control => random.choice([reg::SA0, reg::LC1, reg::M1, reg::UGP, reg::CS0, reg::c(17)]).unwrap(),
        Class::ControlPair => reg::cpair(random.choice([0, 2, 6, 12, 16]).unwrap()),
        _ => {
            let members = (0..reg::COUNT).map(|index| PhysReg(index as u8)).filter(|&reg| class.encode(reg).is_some());
            random.choice(members.collect::<Vec<_>>()).unwrap()
        }
    }
}

fn range(field: Immediate) -> (i32, i32) {
    let least = if field.signed { -1 << (field.bits - 1) } else { 0 };
    (least << field.shift, (least + (1 << field.bits) - 1) << field.shift)
}

pub fn random_number(field: Immediate, random: &mut Rng) -> i32 {
    let (least, greatest) = range(field);
    random.i32(least..=greatest) >> field.shift << field.shift
}

pub fn sample(
    opcode: Opcode,
    random: &mut Rng,
    register: impl Fn(Class, &mut Rng) -> PhysReg,
    number: impl Fn(Immediate, &mut Rng) -> i32,
) -> Instruction {
    let mut values = Vec::new();
    for field in isa::row(opcode).fields() {
        values.push(match field.kind {
            FieldKind::Register { role: Role::Tied(def), .. } => values[usize::from(def)],
            FieldKind::Register { class, .. } => register_value(register(class, random)),
            FieldKind::Immediate(field) => number(field, random),
        });
    }
    Instruction::new(opcode, &values)
}

/// The instruction after those that produce its `.new` operands. None of them has a short form.
fn with_producers(instruction: Instruction) -> Packet {
    let mut packet = Packet::default();
    for fresh in instruction.accesses().filter(|access| access.role == Role::New && access.operand.is_some()) {
        let (opcode, source) = match reg::locate(fresh.reg).0 {
            reg::File::Predicate => (op::C2_cmpeqp, reg::pair(8)),
            reg::File::Vector => (op::V6_vor, reg::v(0)),
            _ => (op::A2_or, reg::r(8)),
        };
        packet.instructions.push(Instruction::new(opcode, &[fresh.reg, source, source].map(register_value)));
    }
    packet.instructions.push(instruction);
    packet
}

/// A legal packet around one instruction.
fn legal_sample(opcode: Opcode, random: &mut Rng, number: impl Fn(Immediate, &mut Rng) -> i32) -> Packet {
    let mut packets = (0..100).map(|_| with_producers(sample(opcode, random, random_register, &number)));
    packets.find(|packet| packet.check(&target(), Author::Compiler).is_ok()).expect("some registers make it legal")
}

fn whole_opcodes() -> impl Iterator<Item = Opcode> {
    isa::opcodes().filter(|&opcode| isa::row(opcode).kind != Kind::Sub)
}

/// The words without their parse bits and their order, in which two assemblers may differ.
fn words(bytes: &[u8]) -> BTreeSet<String> {
    bytes.as_chunks().0.iter().map(|word| format!("{:08x}", u32::from_le_bytes(*word) & !0xc000)).collect()
}

fn encoded(packet: &Packet) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.arrange().unwrap().encode(&mut bytes);
    bytes
}

fn lines(packets: &[Packet]) -> String {
    packets.iter().map(|packet| format!("{packet}\n")).collect()
}

#[test]
fn every_row_encodes_and_decodes_as_in_llvm() {
    let numbers: [fn(Immediate, &mut Rng) -> i32; 5] = [
        |field, _| range(field).0,
        |field, _| range(field).1,
        random_number,
        |field, random| {
            if field.extendable { range(field).1 + (1 << field.shift) } else { random_number(field, random) }
        },
        |field, random| if field.extendable { random.i32(..) >> 2 << 2 } else { random_number(field, random) },
    ];
    let mut random = Rng::with_seed(1);
    let samples = whole_opcodes().flat_map(|opcode| numbers.map(|number| legal_sample(opcode, &mut random, number)));
    let mut packets: Vec<_> = samples.collect();
    // The assembler forms a compound from its parts, and does not extend it on request.
    packets.retain(|packet| !(packet.instructions[0].row().kind == Kind::Compound && packet.instructions[0].extended));
    // Without an extender, this row has the text and the meaning of `A2_combineii`.
    packets.retain(|packet| packet.instructions[0].opcode != op::A4_combineii || packet.instructions[0].extended);
    let theirs = packets_of(&assemble_with_llvm(&Scratch::new(), &lines(&packets)));
    assert_eq!(theirs.len(), packets.len());
    let mut differences = Vec::new();
    for (packet, (decoded, bytes)) in packets.iter().zip(&theirs) {
        let instruction = packet.instructions.last().unwrap();
        if words(&encoded(packet)) != words(bytes) || !decoded.instructions.contains(instruction) {
            differences.push(format!("{}: {packet} became {decoded}", instruction.row().name()));
        }
    }
    assert_eq!(differences, Vec::<String>::new());
}

#[test]
fn the_parser_reads_every_row() {
    let mut random = Rng::with_seed(2);
    let opcodes = whole_opcodes().filter(|&opcode| isa::row(opcode).kind != Kind::Compound);
    let packets: Vec<_> = opcodes.map(|opcode| legal_sample(opcode, &mut random, random_number)).collect();
    let scratch = Scratch::new();
    let parsed = packets_of(&scratch.write("ours.o", assemble(&lines(&packets), Format::Object).unwrap()));
    assert_eq!(parsed.len(), packets.len());
    for (packet, (decoded, _)) in packets.iter().zip(&parsed) {
        assert_eq!(packet.to_string(), decoded.to_string());
    }
}

#[test]
fn aliases_mean_what_they_do_in_llvm() {
    let mut source = String::new();
    // The assembler picks the sources of `v1:0 = #0` from any registers.
    let aliases = isa::aliases().iter().filter(|alias| !alias.syntax().contains(".new") && alias.name() != "V6_vdd0");
    for (alias, first) in aliases.flat_map(|alias| [(alias, 0), (alias, 1)]) {
        let mut text = alias.syntax().to_string();
        for ((operand, letter), index) in alias.operands().iter().zip('a'..).zip(0..) {
            let spelled = match operand {
                Some((_, class)) => {
                    let members =
                        (0..reg::COUNT).map(|index| PhysReg(index as u8)).filter(|&reg| class.encode(reg).is_some());
                    reg::name(members.cycle().nth(first + index).unwrap()).to_string()
                }
                None if alias.syntax().contains("jump") => ".+8".into(),
                None if alias.opcode == op::S2_allocframe => "16".into(),
                None => if alias.name().starts_with("V6") { "1" } else { "5" }.into(),
            };
            text = text.replace(&format!("${letter}"), &spelled);
        }
        source += &format!("{text}\n");
    }
    source += "r1:0 = #-5\nr1:0 = #100000\np0 = cmp.geu(r1,#0)\nr0 = mpyi(r1,#-5)\nr0 = memw(r1)\nmemb(r2) += #1\n";
    source += "{ vtmp.h = vgather(r0,m0,v1.h).h; vmem(r2+#0) = vtmp.new }\n";
    source += "v0 = vmem(r1)\nif (!p0) vmem(r1):nt = v2\nR0 = ADD(SP, #(3 + 1) << 2)\nr0.h = #hi(0x12345678)\n";
    let scratch = Scratch::new();
    let ours = packets_of(&scratch.write("ours.o", assemble(&source, Format::Object).unwrap()));
    let theirs = packets_of(&assemble_with_llvm(&scratch, &source));
    assert_eq!(ours.len(), theirs.len());
    for ((line, ours), theirs) in source.lines().zip(ours).zip(theirs) {
        assert_eq!(ours.0.to_string(), theirs.0.to_string(), "{line}");
    }
}

#[test]
fn rows_that_take_a_symbol_link_to_its_address() {
    const ADDRESS: i32 = 0x1234_56f8;
    let mut random = Rng::with_seed(3);
    let takes_symbol = |opcode: &Opcode| {
        let row = isa::row(*opcode);
        row.extendable
            .and_then(|operand| row.immediate(operand.into()))
            .is_some_and(|field| !field.pc_relative && field.bits != 7)
    };
    let number =
        |field: Immediate, random: &mut Rng| if field.extendable { ADDRESS } else { random_number(field, random) };
    let packets: Vec<_> = whole_opcodes()
        .filter(|&opcode| opcode != op::C4_addipc)
        .filter(takes_symbol)
        .map(|opcode| legal_sample(opcode, &mut random, number))
        .collect();
    let scratch = Scratch::new();
    let source = lines(&packets).replace(&ADDRESS.to_string(), "somewhere+8");
    let ours = scratch.write("ours.o", assemble(&source, Format::Object).unwrap());
    for object in [ours, assemble_with_llvm(&scratch, &source)] {
        let mut linker = Command::new("ld.lld-22");
        linker.arg(format!("--defsym=somewhere={}", ADDRESS - 8)).args(["--threads=1", "-e0"]);
        run(linker.arg(object).arg("-o").arg(scratch.path("linked")));
        let linked = packets_of(&scratch.path("linked"));
        assert_eq!(linked.len(), packets.len());
        for (packet, (decoded, _)) in packets.iter().zip(linked) {
            assert!(decoded.instructions.contains(packet.instructions.last().unwrap()), "{packet} became {decoded}");
        }
    }
}
