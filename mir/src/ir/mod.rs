//! The SSA IR: LLVM's semantics, in dense tables.
//!
//! Constants, parameters and instructions are all [`Value`]s. There are no use lists: a pass calls
//! [`Dfg::replace`] as it goes, and [`Dfg::apply_replacements`] once at its end.

mod builder;
mod dfg;
mod evaluate;
mod float;
mod function;
pub mod interpret;
mod layout;
mod module;
mod op;
mod print;
mod read;
mod spelling;
mod tbaa;
mod types;
mod verify;

pub use crate::memory_facts::AliasScope;
pub use builder::Builder;
pub use dfg::{Args, BlockData, Dfg, Inst, Loc, Value};

pub use function::{Function, FunctionAttributes};
pub use layout::{AggregateLayout, DataLayout};
pub use module::{
    AggregateType, DebugFile, DebugLoc, DebugPosition, Extension, Global, GlobalData, GlobalKind, Initializer,
    InitializerPiece, Layout, Linkage, Module, Param, Signature, TbaaTag, TlsModel, Visibility,
};
pub use op::{
    Access, AtomicOp, BinaryOp, BytesId, CallId, CallSite, Callee, CasesId, CastOp, Flags, FloatPredicate, InlineAsm,
    IntPredicate, Intrinsic, MaskId, Op, SwitchCases, UnaryOp,
};
pub use print::{print_function, print_module};
pub use read::{ReadOptions, read, read_with};
pub use tbaa::Tbaa;
pub use types::{AggregateId, Scalar, Type, sign_extend, zero_extend};
pub use verify::verify;
