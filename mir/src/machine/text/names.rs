//! The keywords that stand for enumerations, shared by the printer and the parser.

use crate::ir::Linkage;
use crate::loop_facts::{LoopRole, Request};
use crate::machine::{Relocation, Stage};

pub type Names<T> = &'static [(T, &'static str)];

pub const STAGES: Names<Stage> = &[(Stage::Ssa, "ssa"), (Stage::Allocated, "allocated"), (Stage::Packets, "packets")];

pub const LINKAGES: Names<Linkage> =
    &[(Linkage::Internal, "internal"), (Linkage::Private, "private"), (Linkage::Weak, "weak")];

pub const ROLES: Names<LoopRole> = &[(LoopRole::Remainder, "remainder"), (LoopRole::Fallback, "fallback")];

pub const REQUESTS: Names<Request> = &[(Request::Never, "never"), (Request::Always, "always"), (Request::Full, "full")];

pub const RELOCATIONS: Names<Relocation> = &[
    (Relocation::PcRelative, "pcrel"),
    (Relocation::Plt, "plt"),
    (Relocation::Got, "got"),
    (Relocation::ThreadRelative, "tprel"),
    (Relocation::InitialExec, "ie"),
    (Relocation::InitialExecGot, "iegot"),
    (Relocation::GeneralDynamicGot, "gdgot"),
    (Relocation::GeneralDynamicPlt, "gdplt"),
];

/// The keyword for a value. A default has none.
pub fn name_of<T: PartialEq>(names: Names<T>, value: T) -> Option<&'static str> {
    names.iter().find(|(each, _)| *each == value).map(|&(_, name)| name)
}

/// Whether a byte may stand in a name without quotes.
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}
