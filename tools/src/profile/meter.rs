//! Follows a trace packet by packet. Its memory grows with the program's code, not with the length of the run.

use hexweave_hexagon::Hexagon;
use hexweave_hexagon::isa::{self, Flags, Instruction, Kind, Role, op, reg};
use hexweave_hexagon::packet::{self, Author};
use hexweave_mir::machine::{RegUnits, Timing};
use rustc_hash::FxHashMap;

use super::{Cost, Executable};

const TAKEN_JUMP_CYCLES: u64 = 1;
const VEXTRACT_CYCLES: u64 = 15;
const VECTOR_STORE_TO_LOAD_CYCLES: u64 = 15;
const VECTOR_BYTES: u32 = 128;
/// More lines than the stores of [`VECTOR_STORE_TO_LOAD_CYCLES`] can touch.
const RECENT_LINES: usize = 32;
/// Accepts every packet that some processor runs.
const ANY_PROCESSOR: Hexagon = Hexagon {
    version: u8::MAX,
    hvx: Some(u8::MAX),
    audio: true,
    pic: false,
    environment: hexweave_hexagon::Environment::Musl,
};

/// A packet that ran, with its counts.
#[derive(Default)]
pub(super) struct Site {
    pub address: u32,
    pub bytes: u32,
    pub cost: Cost,
    pub ends_loop: bool,
    pub returns: bool,
    pub calls: bool,
    /// What is wrong with the packet itself.
    pub violation: Option<String>,
    /// The first misaligned access, and how many there were.
    pub misaligned: Option<(String, u64)>,
    instructions: u64,
    extra_cycles: u64,
    loads_vector: bool,
    stores_vector: bool,
    /// Register units, with the stage at which each is read or written.
    reads: Vec<(usize, Timing)>,
    writes: Vec<(usize, Timing)>,
}

fn each_unit(units: RegUnits, timing: Timing) -> impl Iterator<Item = (usize, Timing)> {
    (0..reg::UNIT_COUNT).filter(move |unit| units >> unit & 1 != 0).map(move |unit| (unit, timing))
}

impl Site {
    fn decode(address: u32, bytes: &[u8]) -> Self {
        let Some(packet::Decoded { packet, bytes }) = packet::decode(bytes) else {
            let violation = Some("a packet that hexweave cannot decode, counted as one cycle".into());
            return Self { address, bytes: 4, violation, ..Self::default() };
        };
        let checked = packet.check(&ANY_PROCESSOR, Author::User);
        let violation = checked.err().map(|violation| format!("an illegal packet: {violation}"));
        let ends_loop = packet.ends_loop.contains(&true);
        let mut site = Self { address, bytes: bytes as u32, ends_loop, violation, ..Self::default() };
        let forwarding =
            packet.instructions.iter().filter(|load| load.row().is(Flags::CUR) || load.row().is(Flags::TMP));
        let forwarded = forwarding.fold(0, |units, load| units | reg::units(load.reg(0)));
        for instruction in &packet.instructions {
            site.add(instruction, forwarded);
        }
        site
    }

    /// `forwarded` holds the registers that a load hands to its own packet.
    fn add(&mut self, instruction: &Instruction, forwarded: RegUnits) {
        let row = instruction.row();
        self.instructions += u64::from(instruction.opcode != op::A2_nop);
        self.extra_cycles += if instruction.opcode == op::V6_extractw { VEXTRACT_CYCLES } else { 0 };
        self.returns |= row.is(Flags::RETURN) || row.is(Flags::INDIRECT) && !row.is(Flags::CALL);
        self.calls |= row.is(Flags::CALL);
        self.loads_vector |= row.kind == Kind::HvxLoad;
        self.stores_vector |= row.kind == Kind::HvxStore;
        for access in instruction.accesses() {
            // Of the registers that no operand names, only those that carry data are timed.
            if access.operand.is_none() && !reg::name(access.reg).starts_with(['r', 'p']) || access.reg == reg::PC {
                continue;
            }
            let units = reg::units(access.reg);
            match access.role {
                Role::Def if row.is(Flags::TMP) && access.operand == Some(0) => {}
                Role::Def => self.writes.extend(each_unit(units, access.timing)),
                Role::New => {}
                _ => self.reads.extend(each_unit(units & !forwarded, access.timing)),
            }
        }
    }
}

pub struct Meter<'a> {
    pub(super) executable: &'a Executable,
    pub(super) sites: Vec<Site>,
    /// How often control went from one site to another that does not follow it.
    pub(super) jumps: FxHashMap<(usize, usize), u64>,
    pub(super) current: Option<usize>,
    site_at: FxHashMap<u32, usize>,
    now: u64,
    packets: u64,
    /// For each register unit, when its last writer issued.
    written: [Option<(u64, Timing)>; reg::UNIT_COUNT],
    /// The lines that vector stores wrote last, and when.
    stored_lines: [Option<(u32, u64)>; RECENT_LINES],
    next_stored_line: usize,
    /// An access whose address is the next word.
    pending_access: Option<u32>,
}

impl<'a> Meter<'a> {
    pub fn new(executable: &'a Executable) -> Self {
        Self {
            executable,
            sites: Vec::new(),
            jumps: FxHashMap::default(),
            current: None,
            site_at: FxHashMap::default(),
            now: 0,
            packets: 0,
            written: [None; reg::UNIT_COUNT],
            stored_lines: [None; RECENT_LINES],
            next_stored_line: 0,
            pending_access: None,
        }
    }

    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// Takes the next word of the trace, in the format of `runtime/trace_plugin.rs`.
    pub fn feed(&mut self, word: u32) {
        match self.pending_access.take() {
            Some(access) => self.access(access & 2 != 0, 1 << (access >> 2 & 15), word),
            None if word & 1 != 0 => self.pending_access = Some(word),
            None => self.packet(word),
        }
    }

    fn site_index(&mut self, address: u32) -> usize {
        *self.site_at.entry(address).or_insert_with(|| {
            let mut sections = self.executable.code.iter();
            let holding = |(start, code): &'a (u32, Vec<u8>)| code.get(address.checked_sub(*start)? as usize..);
            let bytes = sections.find_map(|section| holding(section).filter(|bytes| !bytes.is_empty()));
            self.sites.push(Site::decode(address, bytes.unwrap_or_default()));
            self.sites.len() - 1
        })
    }

    fn packet(&mut self, address: u32) {
        let index = self.site_index(address);
        let mut earliest = self.now + 1;
        if let Some(previous) = self.current.replace(index) {
            let from = &mut self.sites[previous];
            if from.address.wrapping_add(from.bytes) != address {
                let delay = if from.ends_loop { 0 } else { TAKEN_JUMP_CYCLES };
                earliest += delay;
                // The caller pays for the call, as it does for the return.
                if from.calls {
                    from.cost.cycles += delay;
                    self.now += delay;
                }
                *self.jumps.entry((previous, index)).or_default() += 1;
            }
        }
        let site = &mut self.sites[index];
        let mut issue = earliest;
        for &(unit, read) in &site.reads {
            if let Some((issued, write)) = self.written[unit] {
                issue = issue.max(issued + u64::from(isa::latency(write, read)));
            }
        }
        issue += site.extra_cycles;
        for &(unit, write) in &site.writes {
            self.written[unit] = Some((issue, write));
        }
        site.cost +=
            Cost { packets: 1, cycles: issue - self.now, instructions: site.instructions, stalls: issue - earliest };
        self.now = issue;
        self.packets += 1;
    }

    fn access(&mut self, is_store: bool, bytes: u32, address: u32) {
        let Some(site) = self.current.map(|index| &mut self.sites[index]) else { return };
        let line = address / VECTOR_BYTES;
        // QEMU stores a vector byte by byte, and loads it eight bytes at a time.
        if is_store && site.stores_vector && bytes == 1 {
            self.stored_lines[self.next_stored_line] = Some((line, self.now));
            self.next_stored_line = (self.next_stored_line + 1) % RECENT_LINES;
        } else if !is_store && site.loads_vector && bytes == 8 {
            let stores = self.stored_lines.iter().flatten().filter(|&&(stored, _)| stored == line);
            let Some(ready) = stores.map(|&(_, time)| time + VECTOR_STORE_TO_LOAD_CYCLES).max() else { return };
            let stalls = ready.saturating_sub(self.now);
            site.cost += Cost { cycles: stalls, stalls, ..Cost::default() };
            self.now += stalls;
            for &(unit, write) in &site.writes {
                self.written[unit] = Some((self.now, write));
            }
        } else if !address.is_multiple_of(bytes) {
            let kind = if is_store { "store to" } else { "load from" };
            site.misaligned.get_or_insert_with(|| (format!("a misaligned {bytes}-byte {kind} {address:#x}"), 0)).1 += 1;
        }
    }
}
