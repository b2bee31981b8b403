//! What an assembly file says, as data.

use hexweave_mir::ir::{Loc, Visibility};
use object::elf;
use rustc_hash::FxHashMap;

use crate::isa::Symbol;
use crate::packet::{Arrangement, Packet};

/// Names with this prefix stay out of the symbol table.
pub const PRIVATE_PREFIX: &str = ".L";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    /// ELF's `SHT_` type and `SHF_` flags.
    pub kind: u32,
    pub flags: u32,
    /// The name of its COMDAT group.
    pub group: Option<String>,
}

impl Section {
    /// A section with the type and flags that its name implies.
    pub fn named(name: &str) -> Self {
        let (read, write) = (elf::SHF_ALLOC, elf::SHF_ALLOC | elf::SHF_WRITE);
        let families = [
            (".text", elf::SHT_PROGBITS, read | elf::SHF_EXECINSTR),
            (".rodata", elf::SHT_PROGBITS, read),
            (".data", elf::SHT_PROGBITS, write),
            (".bss", elf::SHT_NOBITS, write),
            (".tdata", elf::SHT_PROGBITS, write | elf::SHF_TLS),
            (".tbss", elf::SHT_NOBITS, write | elf::SHF_TLS),
            (".init_array", elf::SHT_INIT_ARRAY, write),
            (".fini_array", elf::SHT_FINI_ARRAY, write),
            (".preinit_array", elf::SHT_PREINIT_ARRAY, write),
            (".note", elf::SHT_NOTE, 0),
        ];
        let belongs =
            |family: &str| name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let family = families.into_iter().find(|family| belongs(family.0));
        let (kind, flags) = family.map_or((elf::SHT_PROGBITS, 0), |(_, kind, flags)| (kind, flags));
        Self { name: name.into(), kind, flags, group: None }
    }

    pub fn is_code(&self) -> bool {
        self.flags & elf::SHF_EXECINSTR != 0
    }
}

/// The letters of a section's flags in assembly text, and the names of its types.
pub const SECTION_FLAGS: [(char, u32); 4] =
    [('a', elf::SHF_ALLOC), ('w', elf::SHF_WRITE), ('x', elf::SHF_EXECINSTR), ('T', elf::SHF_TLS)];
pub const SECTION_KINDS: [(&str, u32); 6] = [
    ("progbits", elf::SHT_PROGBITS),
    ("nobits", elf::SHT_NOBITS),
    ("init_array", elf::SHT_INIT_ARRAY),
    ("fini_array", elf::SHT_FINI_ARRAY),
    ("preinit_array", elf::SHT_PREINIT_ARRAY),
    ("note", elf::SHT_NOTE),
];
/// The names of ELF's `STT_` symbol types in assembly text.
pub const SYMBOL_KINDS: [(&str, u8); 4] = [
    ("function", elf::STT_FUNC),
    ("object", elf::STT_OBJECT),
    ("tls_object", elf::STT_TLS),
    ("notype", elf::STT_NOTYPE),
];

/// `plus - minus + offset`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expression {
    pub plus: Option<Symbol>,
    pub minus: Option<Symbol>,
    pub offset: i64,
}

impl Expression {
    pub fn number(offset: i64) -> Self {
        Self { plus: None, minus: None, offset }
    }

    pub fn address(symbol: Symbol, offset: i64) -> Self {
        Self { plus: Some(symbol), minus: None, offset }
    }

    pub fn distance(to: Symbol, from: Symbol) -> Self {
        Self { plus: Some(to), minus: Some(from), offset: 0 }
    }
}

/// Something said of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Global,
    Weak,
    Visibility(Visibility),
    /// An `STT_` type.
    Kind(u8),
    Size(Expression),
    Equals(Expression),
    Common {
        size: u64,
        align: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Code {
    pub packet: Packet,
    /// Its words. Relaxation fills them in.
    pub arranged: Arrangement,
    pub loc: Loc,
}

/// A step of the call-frame information. Offsets count from the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStep {
    Start,
    End,
    /// The caller's stack pointer is this general register plus this much.
    Base(u8, i32),
    Saved(u8, i32),
    /// The register holds its caller's value again.
    Restored(u8),
}

// Nearly every item is a packet, so boxing those would only add allocations.
#[allow(clippy::large_enum_variant)]
#[derive(Clone, Debug)]
pub enum Item {
    /// An index into [`Listing::sections`].
    Section(usize),
    Align(u32),
    Label(Symbol),
    Code(Code),
    Bytes(Vec<u8>),
    Zeros(u64),
    /// A number of so many bytes.
    Value(u8, Expression),
    Fact(Symbol, Fact),
    Frame(FrameStep),
    Comment(String),
    /// The next packet starts a loop that is worth aligning.
    HotLoop,
}

/// Where a label stands: the index of a section, and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
}

/// A table with an entry for each symbol of one listing.
#[derive(Clone, Debug)]
pub struct BySymbol<T> {
    pub locals: Vec<T>,
    pub named: Vec<T>,
}

impl<T> std::ops::Index<Symbol> for BySymbol<T> {
    type Output = T;

    fn index(&self, symbol: Symbol) -> &T {
        match symbol {
            Symbol::Local(index) => &self.locals[index as usize],
            Symbol::Named(index) => &self.named[index as usize],
        }
    }
}

impl<T> std::ops::IndexMut<Symbol> for BySymbol<T> {
    fn index_mut(&mut self, symbol: Symbol) -> &mut T {
        match symbol {
            Symbol::Local(index) => &mut self.locals[index as usize],
            Symbol::Named(index) => &mut self.named[index as usize],
        }
    }
}

#[derive(Debug)]
pub struct Listing {
    /// Makes the names of its local labels unique in the file.
    pub tag: String,
    pub items: Vec<Item>,
    pub sections: Vec<Section>,
    pub names: Vec<String>,
    local_count: u32,
    name_indices: FxHashMap<String, u32>,
    section_indices: FxHashMap<(String, Option<String>), usize>,
}

impl Listing {
    pub fn new(tag: impl Into<String>) -> Self {
        let (name_indices, section_indices) = Default::default();
        let (items, sections, names) = Default::default();
        Self { tag: tag.into(), items, sections, names, local_count: 0, name_indices, section_indices }
    }

    pub fn push(&mut self, item: Item) {
        self.items.push(item);
    }

    pub fn name(&mut self, name: &str) -> Symbol {
        if let Some(&index) = self.name_indices.get(name) {
            return Symbol::Named(index);
        }
        let index = self.names.len() as u32;
        self.names.push(name.into());
        self.name_indices.insert(name.into(), index);
        Symbol::Named(index)
    }

    /// Makes `count` local labels, and returns the number of the first.
    pub fn reserve_locals(&mut self, count: u32) -> u32 {
        self.local_count += count;
        self.local_count - count
    }

    pub fn new_local(&mut self) -> Symbol {
        Symbol::Local(self.reserve_locals(1))
    }

    /// The local label that assembly text calls `name`.
    pub fn local_named(&self, name: &str) -> Option<Symbol> {
        let number = name.strip_prefix(PRIVATE_PREFIX)?.strip_prefix(&self.tag)?.strip_prefix('_')?.parse().ok()?;
        (number < self.local_count).then_some(Symbol::Local(number))
    }

    /// A new label for the current place.
    pub fn label_here(&mut self) -> Symbol {
        let label = self.new_local();
        self.push(Item::Label(label));
        label
    }

    /// Continues in a section, which gains the flags given here.
    pub fn switch_to(&mut self, section: Section) -> usize {
        let next = self.sections.len();
        let index = *self.section_indices.entry((section.name.clone(), section.group.clone())).or_insert(next);
        match self.sections.get_mut(index) {
            Some(known) => known.flags |= section.flags,
            None => self.sections.push(section),
        }
        self.push(Item::Section(index));
        index
    }

    pub fn table<T: Clone>(&self, value: T) -> BySymbol<T> {
        BySymbol { locals: vec![value.clone(); self.local_count as usize], named: vec![value; self.names.len()] }
    }

    /// The place of every item, and of each label that this listing defines.
    pub fn lay_out(&self) -> (Vec<Place>, BySymbol<Option<Place>>) {
        let (mut labels, mut ends) = (self.table(None), vec![0u64; self.sections.len().max(1)]);
        let mut section = 0;
        let places = self.items.iter().map(|item| {
            let place = Place { section, offset: ends[section] };
            match item {
                Item::Section(index) => section = *index,
                Item::Label(symbol) => labels[*symbol] = Some(place),
                _ => ends[section] += item.size_at(place.offset),
            }
            place
        });
        (places.collect(), labels)
    }

    /// The labels that branches can reach without the linker, which may replace a global symbol.
    pub fn fixed_labels(&self, mut labels: BySymbol<Option<Place>>) -> BySymbol<Option<Place>> {
        for item in &self.items {
            if let Item::Fact(symbol, Fact::Global | Fact::Weak) = item {
                labels[*symbol] = None;
            }
        }
        labels
    }
}

impl Item {
    pub fn code(packet: Packet, loc: Loc) -> Self {
        Self::Code(Code { packet, arranged: Arrangement::default(), loc })
    }

    pub fn size_at(&self, offset: u64) -> u64 {
        match self {
            Self::Align(align) => offset.next_multiple_of((*align).into()) - offset,
            Self::Code(code) => 4 * code.arranged.words() as u64,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Zeros(count) => *count,
            Self::Value(size, _) => (*size).into(),
            Self::Section(_) | Self::Label(_) | Self::Fact(..) | Self::Frame(_) | Self::Comment(_) | Self::HotLoop => 0,
        }
    }
}
