//! The registers: their numbers, names and units.

use hexweave_mir::machine::{PhysReg, RegUnits};

const PAIRS: u8 = 32;
const PREDICATES: u8 = 48;
const VECTOR_PREDICATES: u8 = 52;
const CONTROLS: u8 = 56;
const CONTROL_PAIRS: u8 = 88;
const VECTORS: u8 = 104;
const VECTOR_PAIRS: u8 = 136;
const GATHERED: u8 = 152;
/// One more than the highest register number.
pub const COUNT: usize = 153;

/// `rN`.
pub const fn r(number: u8) -> PhysReg {
    PhysReg(number)
}

/// The pair whose low half is the even register `r(low)`.
pub const fn pair(low: u8) -> PhysReg {
    PhysReg(PAIRS + low / 2)
}

/// `pN`.
pub const fn p(number: u8) -> PhysReg {
    PhysReg(PREDICATES + number)
}

/// `qN`.
pub const fn q(number: u8) -> PhysReg {
    PhysReg(VECTOR_PREDICATES + number)
}

/// `cN`.
pub const fn c(number: u8) -> PhysReg {
    PhysReg(CONTROLS + number)
}

/// The pair whose low half is the even register `c(low)`.
pub const fn cpair(low: u8) -> PhysReg {
    PhysReg(CONTROL_PAIRS + low / 2)
}

/// `vN`.
pub const fn v(number: u8) -> PhysReg {
    PhysReg(VECTORS + number)
}

/// The pair whose low half is the even register `v(low)`.
pub const fn vpair(low: u8) -> PhysReg {
    PhysReg(VECTOR_PAIRS + low / 2)
}

pub const SP: PhysReg = r(29);
pub const FP: PhysReg = r(30);
pub const LR: PhysReg = r(31);
pub const SA0: PhysReg = c(0);
pub const LC0: PhysReg = c(1);
pub const SA1: PhysReg = c(2);
pub const LC1: PhysReg = c(3);
/// `p3:0`, the four predicates as one word.
pub const ALL_PREDICATES: PhysReg = c(4);
pub const M0: PhysReg = c(6);
pub const M1: PhysReg = c(7);
pub const USR: PhysReg = c(8);
pub const PC: PhysReg = c(9);
pub const UGP: PhysReg = c(10);
pub const GP: PhysReg = c(11);
pub const CS0: PhysReg = c(12);
pub const CS1: PhysReg = c(13);
/// `vtmp`, which carries a gather to the store in its packet.
pub const VTMP: PhysReg = PhysReg(GATHERED);

/// A register file, or the aligned pairs of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    General,
    GeneralPair,
    Predicate,
    VectorPredicate,
    Control,
    ControlPair,
    Vector,
    VectorPair,
    Gathered,
}

/// The register's file and its number there. A pair has the number of its low half.
pub const fn locate(reg: PhysReg) -> (File, u8) {
    match reg.0 {
        n @ ..PAIRS => (File::General, n),
        n @ PAIRS..PREDICATES => (File::GeneralPair, (n - PAIRS) * 2),
        n @ PREDICATES..VECTOR_PREDICATES => (File::Predicate, n - PREDICATES),
        n @ VECTOR_PREDICATES..CONTROLS => (File::VectorPredicate, n - VECTOR_PREDICATES),
        n @ CONTROLS..CONTROL_PAIRS => (File::Control, n - CONTROLS),
        n @ CONTROL_PAIRS..VECTORS => (File::ControlPair, (n - CONTROL_PAIRS) * 2),
        n @ VECTORS..VECTOR_PAIRS => (File::Vector, n - VECTORS),
        n @ VECTOR_PAIRS..GATHERED => (File::VectorPair, (n - VECTOR_PAIRS) * 2),
        _ => (File::Gathered, 0),
    }
}

/// The low and high halves of a pair.
pub const fn halves(reg: PhysReg) -> Option<[PhysReg; 2]> {
    match locate(reg) {
        (File::GeneralPair, n) => Some([r(n), r(n + 1)]),
        (File::ControlPair, n) => Some([c(n), c(n + 1)]),
        (File::VectorPair, n) => Some([v(n), v(n + 1)]),
        _ => None,
    }
}

/// How many register units there are.
pub const UNIT_COUNT: usize = 105;

/// The indivisible pieces of state that the register covers, one bit each. Registers overlap where these do.
pub const fn units(reg: PhysReg) -> RegUnits {
    match locate(reg) {
        (File::General, n) => 1 << n,
        (File::GeneralPair, n) => 3 << n,
        (File::Vector, n) => 1 << (32 + n),
        (File::VectorPair, n) => 3 << (32 + n),
        (File::Predicate, n) => 1 << (64 + n),
        (File::VectorPredicate, n) => 1 << (68 + n),
        (File::Control, 4) => 15 << 64,
        (File::Control, n) => 1 << (72 + n),
        (File::ControlPair, n) => units(c(n)) | units(c(n + 1)),
        (File::Gathered, _) => 1 << 104,
    }
}

const OTHER_NAMES: [(PhysReg, &str); 12] = [
    (SP, "sp"),
    (FP, "fp"),
    (LR, "lr"),
    (pair(30), "lr:fp"),
    (cpair(0), "lc0:sa0"),
    (cpair(2), "lc1:sa1"),
    (cpair(6), "m1:0"),
    (cpair(12), "cs1:0"),
    (cpair(12), "cs"),
    (cpair(14), "upcycle"),
    (cpair(18), "pktcount"),
    (cpair(30), "utimer"),
];

/// The register as assembly text.
pub fn name(reg: PhysReg) -> &'static str {
    super::INFO.register(reg).name
}

/// The register with this name, in either case.
pub fn parse(name: &str) -> Option<PhysReg> {
    let named = (0..32).map(c).chain([VTMP]).map(|reg| (reg, self::name(reg)));
    if let Some((reg, _)) = named.chain(OTHER_NAMES).find(|(_, text)| text.eq_ignore_ascii_case(name)) {
        return Some(reg);
    }
    let number = |digits: &str| digits.parse::<u8>().ok().filter(|&n| n < 32 && !digits.starts_with('+'));
    let (file, numbers) = (name.bytes().next()?.to_ascii_lowercase(), name.get(1..)?);
    if let Some((high, low)) = numbers.split_once(':') {
        let low = number(low).filter(|&low| low % 2 == 0 && number(high) == Some(low + 1))?;
        return match file {
            b'r' => Some(pair(low)),
            b'c' => Some(cpair(low)),
            b'v' => Some(vpair(low)),
            _ => None,
        };
    }
    match (file, number(numbers)?) {
        (b'r', n) => Some(r(n)),
        (b'c', n) => Some(c(n)),
        (b'v', n) => Some(v(n)),
        (b'p', n @ ..4) => Some(p(n)),
        (b'q', n @ ..4) => Some(q(n)),
        _ => None,
    }
}
