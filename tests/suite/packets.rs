//! The packet rules, compounds and duplexes.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use fastrand::Rng;
use hexweave_hexagon::Hexagon;
use hexweave_hexagon::emit::Format;
use hexweave_hexagon::isa::{self, Class, Flags, Instruction, Kind, Role, op, reg, register_value};
use hexweave_hexagon::packet::{Author, Packet, Violation};
use hexweave_mir::machine::{Immediate, Opcode, PhysReg};
use hexweave_tests::{Scratch, run};
use pretty_assertions::assert_eq;

use crate::instructions::{
    assemble, assemble_with_llvm, llvm_mc, packets_of, random_number, random_register, sample, target,
};

#[test]
fn each_rule_is_enforced() {
    use Violation::*;
    let cases = [
        ("{ r8 = ##1000; r9 = ##2000; r10 = ##3000 }", Words),
        ("{ r0 = mpyi(r1,r1); r2 = mpyi(r1,r1); r3 = asl(r1,#1) }", Slots),
        ("{ r0 = memw(r1); r2 = memw(r1); memw(r1) = r3 }", Slots),
        ("{ v0 = vmemu(r1); r2 = memw(r1) }", Slots),
        ("{ dczeroa(r0); r2 = memw(r1) }", Slots),
        ("{ v1:0.w = vmpy(v2.h,v3.h); v4.w = vmpyi(v2.w,r0.b) }", VectorUnits),
        ("{ v0 = valign(v1,v2,#1); v3 = vror(v1,r0) }", VectorUnits),
        ("{ v0 = vmem(r0); v1 = vmem(r1) }", VectorMemory),
        ("{ trap0(#1); r0 = #1 }", Solo),
        ("{ r0 = memw_locked(r1); r2 = sfadd(r3,r3) }", Solo),
        ("{ memw(r0) += #1; memw(r1) = r2 }", Stores),
        ("{ r2 = #1; memw(r0) = r2.new; memw(r1) = r3 }", Stores),
        ("{ jump .; jump . }", Branches),
        ("{ if (p0) jump .; jumpr r31 }", Branches),
        ("{ if (p0) call .; jump . }", Branches),
        ("{ if (p0) jump .; if (p1) jump .; jump . }", Branches),
        ("{ loop0(.,#2); dealloc_return }", LoopSetupCompanion),
        ("{ loop0(.,#2); call . }", LoopSetupCompanion),
        ("{ loop0(.,#2); r0 = #1; if (cmp.eq(r0.new,r1)) jump:t . }", LoopSetupCompanion),
        ("{ loop0(.,#2); p0 = cmp.eq(r0,r1); if (p0.new) jumpr:t r2 }", LoopSetupCompanion),
        ("{ if (p0) jump . }:endloop0", BranchAtLoopEnd),
        ("{ loop0(.,#2) }:endloop0", LoopRegisterAtLoopEnd),
        ("{ lc1 = r0 }:endloop1", LoopRegisterAtLoopEnd),
        ("{ p3 = cmp.eq(r0,r1); p3 = cmp.gt(r0,r2) }:endloop0", P3AtLoopEnd),
        ("{ r0 = #1; r1:0 = combine(r2,r3) }", DoubleWrite),
        ("{ r0 = memw(r0++#4) }", DoubleWrite),
        ("{ p0 = cmp.eq(r0,r1); p0 = sfcmp.eq(r2,r3) }", DoubleWrite),
        ("{ p0 = cmp.eq(r0,r1); p0 = r2 }", DoubleWrite),
        ("{ pc = r0 }", ReadOnly),
        ("{ usr = r0; r1 = sfadd(r2,r3) }", StatusWrite),
        ("{ if (p0.new) r0 = #1 }", NewPredicate),
        ("{ r1:0 = add(r3:2,r5:4,p0):carry; if (p0.new) r6 = #1 }", NewPredicate),
        ("{ r1:0 = combine(r2,r3); memw(r4) = r0.new }", NewValue),
        ("{ r0 = memw(r1++#4); memw(r4) = r1.new }", NewValue),
        ("{ r0 = sfadd(r1,r2); if (cmp.eq(r0.new,r1)) jump:t . }", NewValue),
        ("{ p0 = cmp.eq(r1,r2); if (p0.new) r0 = #1; if (p0) memw(r4) = r0.new }", NewValue),
        ("{ v0.tmp = vmem(r0); v0.w += vmpyi(v1.w,r1.b) }", AccumulatedTemporary),
    ];
    for (source, violation) in cases {
        let message = assemble(source, Format::Object).expect_err(source).message;
        assert!(message.ends_with(&violation.to_string()), "{source}: {message}");
    }
}

fn set_if(opcode: Opcode, predicate: u8) -> Instruction {
    Instruction::new(opcode, &[register_value(reg::r(0)), register_value(reg::p(predicate)), 1])
}

#[test]
fn the_compiler_writes_one_register_twice_only_under_opposite_conditions() {
    let compare = Instruction::new(op::C2_cmpeqi, &[register_value(reg::p(0)), 1, 1]);
    let check = |first, second| Packet::of(&[compare, first, second]).check(&target(), Author::Compiler);
    assert_eq!(check(set_if(op::C2_cmoveit, 0), set_if(op::C2_cmoveif, 0)), Ok(()));
    assert_eq!(check(set_if(op::C2_cmoveit, 0), set_if(op::C2_cmoveif, 1)), Err(Violation::DoubleWrite));
    assert_eq!(check(set_if(op::C2_cmovenewit, 0), set_if(op::C2_cmoveif, 0)), Err(Violation::DoubleWrite));
}

#[test]
fn operands_and_versions_are_checked() {
    let check = |opcode, values: &[i32], target| {
        Packet::of(&[Instruction::new(opcode, values)]).check(&target, Author::Compiler)
    };
    assert_eq!(check(op::L2_loadri_pi, &[0, 1, 1, 6], target()), Err(Violation::Operand));
    assert_eq!(check(op::L2_loadri_pi, &[0, 1, 2, 4], target()), Err(Violation::Operand));
    assert!(Instruction::new(op::L2_loadri_io, &[0, 1, 6]).extended);
    assert_eq!(check(op::M2_mnaci, &[0, 0, 1, 2], Hexagon { version: 65, ..target() }), Err(Violation::Unavailable));
    assert_eq!(check(op::V6_vassign, &[register_value(reg::v(0)); 2], Hexagon::default()), Err(Violation::Unavailable));
    let writes_p3 = Packet::of(&[Instruction::new(op::C2_cmpeqi, &[register_value(reg::p(3)), 1, 1])]);
    assert_eq!(writes_p3.check_pipelined_end(), Err(Violation::P3AtLoopEnd));
}

/// The instructions that have a short form, and the jumps that join them.
const COMMON: &str = "A2_addi A2_add A2_andir A2_tfr A2_tfrsi A2_sxtb A2_sxth A2_zxth C2_cmpeqi A2_combineii \
    A4_combineir A4_combineri C2_cmoveit C2_cmoveif C2_cmovenewit C2_cmovenewif L2_loadri_io L2_loadrd_io \
    L2_loadrub_io L2_loadrb_io L2_loadrh_io L2_loadruh_io L2_deallocframe L4_return L4_return_t L4_return_f \
    L4_return_tnew_pnt L4_return_fnew_pnt J2_jumpr J2_jumprt J2_jumprf J2_jumprtnew J2_jumprfnew S2_storeri_io \
    S2_storerd_io S2_storerb_io S2_storerh_io S4_storeiri_io S4_storeirb_io S2_allocframe C2_cmpeq C2_cmpgti \
    C2_cmpgtui S2_tstbit_i J2_jump J2_jumpt J2_jumptnew J2_jumpfnewpt J2_call";

fn common_instruction(opcode: Opcode, random: &mut Rng) -> Instruction {
    let register = |class, random: &mut Rng| match class {
        Class::General => reg::r(random.choice([0, 1, 2, 7, 16, 23, 29]).unwrap()),
        Class::Pair => reg::pair(random.choice([4, 18]).unwrap()),
        _ => reg::p(u8::from(random.u8(..4) == 0)),
    };
    let number = |field: Immediate, random: &mut Rng| {
        let number = random.choice([-1, 0, 0, 0, 1, 1, 2, 3, 7, 31, 255]).unwrap() << field.shift;
        if field.pc_relative || !field.extendable && !field.holds(number.into()) { 0 } else { number }
    };
    let mut instruction = sample(opcode, random, register, number);
    let (row, count) = (instruction.row(), instruction.row().fields().len());
    let mut set = |operand: usize, reg: PhysReg| instruction.values[operand] = register_value(reg);
    if row.syntax().contains("dealloc") {
        set(0, reg::pair(30));
        set(count - 1, reg::FP);
    } else if row.is(Flags::INDIRECT) {
        set(count - 1, reg::LR);
    } else if opcode == op::S2_allocframe {
        (0..2).for_each(|operand| set(operand, reg::SP));
    }
    instruction
}

/// Packets of two to four instructions, legal or not. Every kind of instruction is as likely as any other.
fn random_packets(count: usize) -> Vec<Packet> {
    let mut groups = BTreeMap::<String, Vec<Opcode>>::new();
    for opcode in isa::opcodes().filter(|&opcode| !matches!(isa::row(opcode).kind, Kind::Sub | Kind::Compound)) {
        let row = isa::row(opcode);
        let flags = row.flags & (Flags::SOLO | Flags::SOLO_AX | Flags::CHANGES_FLOW | Flags::LOOP_SETUP | Flags::LATE);
        groups.entry(format!("{:?}", (row.kind, row.slots, row.units, flags))).or_default().push(opcode);
    }
    let groups: Vec<_> = groups.into_values().collect();
    let common: Vec<_> = COMMON.split_whitespace().map(|name| isa::by_name(name).unwrap()).collect();
    let mut random = Rng::with_seed(4);
    let packet = |index: usize| {
        let mut packet = Packet { ends_loop: [random.u8(..8) == 0, random.u8(..16) == 0], ..Packet::default() };
        for _ in 0..random.u8(2..=4) {
            let mut instruction = if random.usize(..4) < index % 5 {
                common_instruction(*random.choice(&common).unwrap(), &mut random)
            } else {
                let group = random.choice(&groups).unwrap();
                sample(*random.choice(group).unwrap(), &mut random, random_register, random_number)
            };
            for (operand, field) in instruction.row().fields().iter().enumerate() {
                let fits =
                    |&reg: &PhysReg| field.role() == Some(Role::New) && field.class().unwrap().encode(reg).is_some();
                let results = packet.instructions.iter().flat_map(Instruction::defs);
                let parts = results.map(|result| reg::halves(result).map_or(result, |halves| halves[index % 2]));
                parts.filter(fits).for_each(|result| instruction.values[operand] = register_value(result));
            }
            packet.instructions.push(instruction);
        }
        packet
    };
    (0..count).map(packet).collect()
}

fn lines<'a>(packets: impl IntoIterator<Item = &'a Packet>) -> String {
    packets.into_iter().map(|packet| format!("{packet}\n")).collect()
}

/// The text of each instruction, in an order that keeps that of the branches and of the memory accesses.
fn meaning(packet: &Packet) -> Vec<String> {
    let stores = packet.instructions.iter().any(|instruction| instruction.row().is(Flags::STORES));
    let mut texts = Vec::new();
    for instruction in packet.instructions.iter().filter(|instruction| instruction.opcode != op::A2_nop) {
        let row = instruction.row();
        for text in instruction.to_string().replace("##.", ".").replace(":nt ", " ").split(';').map(str::trim) {
            let order = match () {
                () if text.contains("jump") || text.contains("call") => "branch",
                () if stores && row.is(Flags::LOADS | Flags::STORES) => "memory",
                () => text,
            };
            texts.push((order.to_string(), text.to_string()));
        }
    }
    texts.sort_by(|a, b| a.0.cmp(&b.0));
    texts.into_iter().map(|(_, text)| text).chain([packet.suffix().to_string()]).collect()
}

#[test]
fn legal_packets_assemble_alike_in_llvm() {
    let mut packets = random_packets(8_000);
    packets.retain(|packet| packet.check(&target(), Author::Compiler).is_ok());
    let (scratch, source) = (Scratch::new(), lines(&packets));
    let object = scratch.write("ours.o", assemble(&source, Format::Object).unwrap());
    let listing = run(Command::new("llvm-objdump-22").arg("-d").arg(&object));
    assert!(!listing.contains("<unknown>") && !listing.contains("<invalid>"), "LLVM's disassembler refuses a packet");

    let text = String::from_utf8(assemble(&source, Format::Assembly).unwrap()).unwrap();
    let (ours, theirs) = (packets_of(&object), packets_of(&assemble_with_llvm(&scratch, &text)));
    assert_eq!([ours.len(), theirs.len()], [packets.len(); 2]);
    let (mut differences, mut halves) = (Vec::new(), BTreeSet::new());
    for (packet, (ours, theirs)) in packets.iter().zip(ours.iter().zip(&theirs)) {
        let comparable = theirs.1.len() == ours.1.len() && theirs.0.instructions.len() == ours.0.instructions.len();
        // Relaxation relies on LLVM's packets being no longer than ours.
        if theirs.1.len() > ours.1.len() || comparable && meaning(&ours.0) != meaning(&theirs.0) {
            differences.push(format!("{packet}: {} here, {} in LLVM", ours.0, theirs.0));
        }
        halves.extend(ours.0.instructions.iter().filter(|half| half.row().kind == Kind::Sub).map(|half| half.opcode));
    }
    assert_eq!(differences, Vec::<String>::new());
    assert!(
        packets.len() > 2_000 && halves.len() > 45,
        "{} packets with {} kinds of half",
        packets.len(),
        halves.len()
    );
}

#[test]
fn no_packet_is_refused_for_room_that_llvm_finds() {
    let lacks_room = |packet: &&Packet| {
        let outcome = packet.check(&target(), Author::Compiler);
        matches!(outcome, Err(Violation::Slots | Violation::VectorUnits | Violation::VectorMemory | Violation::Stores))
    };
    let packets = random_packets(5_000);
    let refused: Vec<_> = packets.iter().filter(lacks_room).collect();
    assert!(refused.len() > 500);
    let scratch = Scratch::new();
    let output = llvm_mc()
        .args(["-mno-compound", "-mno-pairing"])
        .arg(scratch.write("refused.s", lines(refused.iter().copied())))
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let failed = errors.lines().filter(|line| line.contains(": error:"));
    let failed: BTreeSet<usize> = failed.filter_map(|line| line.split(':').nth(1)?.parse().ok()).collect();
    let accepted = refused.iter().zip(1..).filter(|(_, line)| !failed.contains(line)).map(|(packet, _)| *packet);
    assert_eq!(lines(accepted), "");
}
