//! Lists the module's variables, aliases and constructors, and decides the names and sections of all globals.

use cranelift_entity::EntityRef;
use hexweave_mir::cfg::Block;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Global, GlobalData, GlobalKind, InitializerPiece, Linkage, Module, Visibility};
use object::elf;
use rustc_hash::FxHashSet;

use super::listing::{Expression, Fact, Item, Listing, PRIVATE_PREFIX, Section};
use super::{Fragment, Settings};
use crate::Hexagon;
use crate::isa::Symbol;

/// The priority of a constructor that was given none.
const DEFAULT_PRIORITY: u32 = 65535;

pub(super) fn symbol(listing: &mut Listing, global: &GlobalData) -> Symbol {
    // LLVM marks a name that is to be taken literally with a first byte of 1.
    let name = global.name.trim_start_matches('\u{1}');
    match global.linkage {
        Linkage::Private => listing.name(&format!("{PRIVATE_PREFIX}{name}")),
        _ => listing.name(name),
    }
}

/// The name by which data refers to a block.
pub(super) fn block_label(listing: &mut Listing, function: Global, block: Block) -> Symbol {
    listing.name(&format!("{PRIVATE_PREFIX}$address{}_{}", function.index(), block.index()))
}

/// The global's own section, or one of `family`, which is `separate` from that of other globals if asked.
pub(super) fn section_of(global: &GlobalData, family: &str, separate: bool) -> Section {
    let mut section = match &global.section {
        Some(name) => Section::named(name),
        None if separate || global.comdat.is_some() => Section::named(&format!("{family}.{}", global.name)),
        None => Section::named(family),
    };
    section.flags |= Section::named(family).flags & (elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_TLS);
    section.group.clone_from(&global.comdat);
    section
}

/// Lists the binding, visibility and type of a global that the module defines.
pub(super) fn declare(listing: &mut Listing, global: &GlobalData, kind: u8) -> Symbol {
    let symbol = symbol(listing, global);
    if global.linkage == Linkage::External {
        listing.push(Item::Fact(symbol, Fact::Global));
    }
    qualify(listing, global);
    listing.push(Item::Fact(symbol, Fact::Kind(kind)));
    symbol
}

/// Lists what must be said even of a global that another module defines.
fn qualify(listing: &mut Listing, global: &GlobalData) {
    let weak = (global.linkage == Linkage::Weak).then_some(Fact::Weak);
    let visibility = (global.visibility != Visibility::Default).then_some(Fact::Visibility(global.visibility));
    for fact in weak.into_iter().chain(visibility) {
        let symbol = symbol(listing, global);
        listing.push(Item::Fact(symbol, fact));
    }
}

struct Lister<'a> {
    module: &'a Module,
    listing: Listing,
    labelled_blocks: FxHashSet<(Global, Block)>,
}

pub(super) fn list(
    module: &Module,
    functions: &[Fragment],
    target: &Hexagon,
    settings: &Settings,
) -> Result<Listing, Diagnostic> {
    let labelled =
        functions.iter().flat_map(|function| function.labelled_blocks.iter().map(|&block| (function.global, block)));
    let mut lister = Lister { module, listing: Listing::new("data"), labelled_blocks: labelled.collect() };
    for global in module.globals.values().filter(|global| !global.name.starts_with("llvm.")) {
        match &global.kind {
            GlobalKind::Function { defined: true, .. } => {}
            GlobalKind::Function { .. } | GlobalKind::Variable { initializer: None, .. } => {
                qualify(&mut lister.listing, global);
            }
            GlobalKind::Variable { size, tls: None, .. } if global.linkage == Linkage::Common => {
                let symbol = declare(&mut lister.listing, global, elf::STT_OBJECT);
                lister.listing.push(Item::Fact(symbol, Fact::Common { size: *size, align: global.align.max(1) }));
            }
            GlobalKind::Variable { size, constant, tls, initializer: Some(pieces) } => {
                if *size > u32::MAX.into() {
                    return Err(Diagnostic::at(global.offset, format!("`{}` does not fit in 4 GiB", global.name)));
                }
                let family = family(pieces, *constant, tls.is_some(), target.pic);
                let section = section_of(global, family, settings.data_sections);
                lister.variable(global, section, *size, pieces);
            }
            GlobalKind::Alias { global: aliased, offset } => lister.alias(global, *aliased, *offset),
        }
    }
    lister.table(".init_array", &module.constructors);
    lister.table(".fini_array", &module.destructors);
    lister.listing.switch_to(Section { kind: elf::SHT_PROGBITS, ..Section::named(".note.GNU-stack") });
    Ok(lister.listing)
}

fn is_zero(piece: &InitializerPiece) -> bool {
    match piece {
        InitializerPiece::Zeros(_) => true,
        InitializerPiece::Bytes(bytes) => bytes.iter().all(|&byte| byte == 0),
        _ => false,
    }
}

fn family(pieces: &[InitializerPiece], constant: bool, thread_local: bool, pic: bool) -> &'static str {
    let is_address =
        |piece: &_| matches!(piece, InitializerPiece::Address { .. } | InitializerPiece::BlockAddress { .. });
    match (thread_local, constant, pieces.iter().all(is_zero)) {
        (true, _, true) => ".tbss",
        (true, _, false) => ".tdata",
        (_, true, _) if pic && pieces.iter().any(is_address) => ".data.rel.ro",
        (_, true, _) => ".rodata",
        (_, _, true) => ".bss",
        _ => ".data",
    }
}

impl Lister<'_> {
    /// A block that was found unreachable has no address of its own.
    fn block(&mut self, function: Global, block: Block) -> Symbol {
        match self.labelled_blocks.contains(&(function, block)) {
            true => block_label(&mut self.listing, function, block),
            false => self.global(function),
        }
    }

    fn global(&mut self, global: Global) -> Symbol {
        symbol(&mut self.listing, &self.module.globals[global])
    }

    fn variable(&mut self, global: &GlobalData, section: Section, size: u64, pieces: &[InitializerPiece]) {
        let kind = if section.flags & elf::SHF_TLS != 0 { elf::STT_TLS } else { elf::STT_OBJECT };
        self.listing.switch_to(section);
        self.listing.push(Item::Align(global.align.max(1)));
        let symbol = declare(&mut self.listing, global, kind);
        if global.linkage == Linkage::Common {
            self.listing.push(Item::Fact(symbol, Fact::Weak));
        }
        self.listing.push(Item::Label(symbol));
        let mut listed = 0;
        for piece in pieces {
            let item = match *piece {
                InitializerPiece::Bytes(ref bytes) if is_zero(piece) => Item::Zeros(bytes.len() as u64),
                InitializerPiece::Bytes(ref bytes) => Item::Bytes(bytes.clone()),
                InitializerPiece::Zeros(count) => Item::Zeros(count),
                InitializerPiece::Address { global, offset } => {
                    Item::Value(4, Expression::address(self.global(global), (offset as i32).into()))
                }
                InitializerPiece::BlockAddress { function, block } => {
                    Item::Value(4, Expression::address(self.block(function, block), 0))
                }
                InitializerPiece::BlockDistance { function, to, from } => {
                    let ends = [to, from].map(|block| self.labelled_blocks.contains(&(function, block)));
                    let distance = Expression::distance(self.block(function, to), self.block(function, from));
                    Item::Value(4, if ends == [false; 2] { Expression::number(0) } else { distance })
                }
            };
            listed += item.size_at(0);
            self.listing.push(item);
        }
        // An empty object still gets an address of its own.
        if listed < size.max(1) {
            self.listing.push(Item::Zeros(size.max(1) - listed));
        }
        self.listing.push(Item::Fact(symbol, Fact::Size(Expression::number(size as i64))));
    }

    fn alias(&mut self, alias: &GlobalData, aliased: Global, offset: i64) {
        let globals = &self.module.globals;
        let next = |global: &Global| {
            if let GlobalKind::Alias { global, .. } = globals[*global].kind { Some(global) } else { None }
        };
        let base = std::iter::successors(Some(aliased), next).take(globals.len()).last().unwrap_or(aliased);
        let (kind, size) = match globals[base].kind {
            GlobalKind::Variable { size, tls, .. } => (tls.map_or(elf::STT_OBJECT, |_| elf::STT_TLS), Some(size)),
            _ => (elf::STT_FUNC, None),
        };
        let symbol = declare(&mut self.listing, alias, kind);
        let value = Expression::address(self.global(aliased), offset);
        self.listing.push(Item::Fact(symbol, Fact::Equals(value)));
        if let Some(size) = size {
            self.listing.push(Item::Fact(symbol, Fact::Size(Expression::number((size as i64 - offset).max(0)))));
        }
    }

    fn table(&mut self, family: &str, entries: &[(u32, Global)]) {
        for &(priority, function) in entries {
            let name = if priority == DEFAULT_PRIORITY { family.into() } else { format!("{family}.{priority}") };
            self.listing.switch_to(Section::named(&name));
            let address = Expression::address(self.global(function), 0);
            self.listing.items.extend([Item::Align(4), Item::Value(4, address)]);
        }
    }
}
