//! A module: its globals, types and debug positions. Function bodies stand apart, so that they compile in parallel.

use super::{AggregateId, AggregateLayout, DataLayout, Tbaa, Type};
use crate::cfg::Block;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

/// A named function, variable or alias.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Global(u32);
entity_impl!(Global, "global");

/// A type-based alias tag. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TbaaTag(pub u32);

/// One more than an index into [`Module::debug_positions`]. The default is no position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DebugLoc(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugPosition {
    /// An index into [`Module::debug_files`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugFile {
    pub directory: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extension {
    #[default]
    None,
    Sign,
    Zero,
}

/// A size and an alignment in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub align: u32,
}

/// A parameter or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub ty: Type,
    pub extension: Extension,
    pub by_value: Option<Layout>,
    pub struct_return: bool,
    pub no_alias: bool,
    /// What a pointer is known to be aligned to, and how many bytes can be read there.
    pub align: u32,
    pub dereferenceable: u64,
}

impl Param {
    pub fn new(ty: Type) -> Self {
        let extension = Extension::None;
        Self { ty, extension, by_value: None, struct_return: false, no_alias: false, align: 1, dereferenceable: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<Param>,
    pub result: Param,
    /// For a variadic function, how many parameters are named.
    pub variadic_after: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AggregateType {
    Struct { fields: Vec<Type>, packed: bool },
    Array { element: Type, length: u64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    External,
    Internal,
    /// Internal, and without a symbol.
    Private,
    Weak,
    Common,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsModel {
    GeneralDynamic,
    LocalDynamic,
    InitialExec,
    LocalExec,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InitializerPiece {
    Bytes(Vec<u8>),
    Zeros(u64),
    Address {
        global: Global,
        offset: i64,
    },
    BlockAddress {
        function: Global,
        block: Block,
    },
    /// The distance between two blocks of one function, in a word.
    BlockDistance {
        function: Global,
        to: Block,
        from: Block,
    },
}

/// The bytes of a variable, in order.
pub type Initializer = Vec<InitializerPiece>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GlobalKind {
    Function { signature: Signature, defined: bool },
    Variable { size: u64, constant: bool, tls: Option<TlsModel>, initializer: Option<Initializer> },
    Alias { global: Global, offset: i64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GlobalData {
    pub name: String,
    pub kind: GlobalKind,
    /// The type that the input declares a variable with, for reports.
    pub declared_type: Option<Type>,
    pub linkage: Linkage,
    pub visibility: Visibility,
    /// No other shared object can replace it.
    pub dso_local: bool,
    pub section: Option<String>,
    pub comdat: Option<String>,
    pub align: u32,
    /// The byte offset in the input text, for errors.
    pub offset: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub source_name: String,
    pub triple: String,
    pub data_layout: String,
    pub layout: DataLayout,
    pub position_independent: bool,
    /// It is position-independent, but goes into the program and not into a library.
    pub is_executable: bool,
    /// Module-level inline assembly.
    pub assembly: String,
    pub globals: PrimaryMap<Global, GlobalData>,
    pub aggregates: PrimaryMap<AggregateId, AggregateType>,
    /// Known for every type that a value has.
    pub aggregate_layouts: SecondaryMap<AggregateId, Option<AggregateLayout>>,
    pub tbaa: Tbaa,
    /// Each with its priority.
    pub constructors: Vec<(u32, Global)>,
    pub destructors: Vec<(u32, Global)>,
    pub debug_files: Vec<DebugFile>,
    pub debug_positions: Vec<DebugPosition>,
}

impl Module {
    pub fn debug_position(&self, loc: DebugLoc) -> Option<DebugPosition> {
        self.debug_positions.get((loc.0 as usize).checked_sub(1)?).copied()
    }
}
