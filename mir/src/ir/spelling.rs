//! How operations are written, for both the reader and the printer.

use super::{AtomicOp, BinaryOp, CastOp, Flags, IntPredicate, Intrinsic, Linkage, Op, TlsModel, UnaryOp};

/// Defines a function from a word to its meaning, and one back.
macro_rules! spellings {
    ($read:ident, $write:ident, $ty:ty { $($word:literal => $meaning:expr,)* }) => {
        pub(super) fn $read(word: &str) -> Option<$ty> {
            match word {
                $($word => Some($meaning),)*
                _ => None,
            }
        }

        pub(super) fn $write(meaning: $ty) -> Option<&'static str> {
            [$(($word, $meaning)),*].into_iter().find(|entry| entry.1 == meaning).map(|entry| entry.0)
        }
    };
}

spellings!(instruction, instruction_word, Op {
    "add" => Op::Binary(BinaryOp::Add),
    "sub" => Op::Binary(BinaryOp::Sub),
    "mul" => Op::Binary(BinaryOp::Mul),
    "sdiv" => Op::Binary(BinaryOp::SDiv),
    "udiv" => Op::Binary(BinaryOp::UDiv),
    "srem" => Op::Binary(BinaryOp::SRem),
    "urem" => Op::Binary(BinaryOp::URem),
    "and" => Op::Binary(BinaryOp::And),
    "or" => Op::Binary(BinaryOp::Or),
    "xor" => Op::Binary(BinaryOp::Xor),
    "shl" => Op::Binary(BinaryOp::Shl),
    "lshr" => Op::Binary(BinaryOp::LShr),
    "ashr" => Op::Binary(BinaryOp::AShr),
    "fadd" => Op::Binary(BinaryOp::FAdd),
    "fsub" => Op::Binary(BinaryOp::FSub),
    "fmul" => Op::Binary(BinaryOp::FMul),
    "fdiv" => Op::Binary(BinaryOp::FDiv),
    "frem" => Op::Binary(BinaryOp::FRem),
    "fneg" => Op::Unary(UnaryOp::FNeg),
    "freeze" => Op::Unary(UnaryOp::Freeze),
    "trunc" => Op::Cast(CastOp::Trunc),
    "zext" => Op::Cast(CastOp::ZExt),
    "sext" => Op::Cast(CastOp::SExt),
    "fptrunc" => Op::Cast(CastOp::FpTrunc),
    "fpext" => Op::Cast(CastOp::FpExt),
    "fptosi" => Op::Cast(CastOp::FpToSi),
    "fptoui" => Op::Cast(CastOp::FpToUi),
    "sitofp" => Op::Cast(CastOp::SiToFp),
    "uitofp" => Op::Cast(CastOp::UiToFp),
    "ptrtoint" => Op::Cast(CastOp::PtrToInt),
    "inttoptr" => Op::Cast(CastOp::IntToPtr),
    "bitcast" => Op::Cast(CastOp::Bitcast),
    "select" => Op::Select,
    "extractelement" => Op::ExtractLane,
    "insertelement" => Op::InsertLane,
});

// The text between `llvm.` and the type suffixes.
spellings!(intrinsic, intrinsic_word, Op {
    "abs" => Op::Unary(UnaryOp::Abs),
    "ctpop" => Op::Unary(UnaryOp::CountOnes),
    "ctlz" => Op::Unary(UnaryOp::LeadingZeros),
    "cttz" => Op::Unary(UnaryOp::TrailingZeros),
    "bswap" => Op::Unary(UnaryOp::ByteSwap),
    "bitreverse" => Op::Unary(UnaryOp::BitReverse),
    "fabs" => Op::Unary(UnaryOp::FAbs),
    "smin" => Op::Binary(BinaryOp::SMin),
    "smax" => Op::Binary(BinaryOp::SMax),
    "umin" => Op::Binary(BinaryOp::UMin),
    "umax" => Op::Binary(BinaryOp::UMax),
    "sadd.sat" => Op::Binary(BinaryOp::SAddSat),
    "uadd.sat" => Op::Binary(BinaryOp::UAddSat),
    "ssub.sat" => Op::Binary(BinaryOp::SSubSat),
    "usub.sat" => Op::Binary(BinaryOp::USubSat),
    "minnum" => Op::Binary(BinaryOp::FMin),
    "maxnum" => Op::Binary(BinaryOp::FMax),
    "minimumnum" => Op::Binary(BinaryOp::FMin),
    "maximumnum" => Op::Binary(BinaryOp::FMax),
    "fma" => Op::Fma,
    "vector.reduce.add" => Op::Reduce(BinaryOp::Add),
    "vector.reduce.mul" => Op::Reduce(BinaryOp::Mul),
    "vector.reduce.and" => Op::Reduce(BinaryOp::And),
    "vector.reduce.or" => Op::Reduce(BinaryOp::Or),
    "vector.reduce.xor" => Op::Reduce(BinaryOp::Xor),
    "vector.reduce.smin" => Op::Reduce(BinaryOp::SMin),
    "vector.reduce.smax" => Op::Reduce(BinaryOp::SMax),
    "vector.reduce.umin" => Op::Reduce(BinaryOp::UMin),
    "vector.reduce.umax" => Op::Reduce(BinaryOp::UMax),
    "vector.reduce.fadd" => Op::Reduce(BinaryOp::FAdd),
    "vector.reduce.fmul" => Op::Reduce(BinaryOp::FMul),
    "vector.reduce.fmin" => Op::Reduce(BinaryOp::FMin),
    "vector.reduce.fmax" => Op::Reduce(BinaryOp::FMax),
    "fshl" => Op::Intrinsic(Intrinsic::FunnelShiftLeft),
    "fshr" => Op::Intrinsic(Intrinsic::FunnelShiftRight),
    "va_start" => Op::Intrinsic(Intrinsic::VaStart),
    "va_copy" => Op::Intrinsic(Intrinsic::VaCopy),
    "stacksave" => Op::Intrinsic(Intrinsic::StackSave),
    "stackrestore" => Op::Intrinsic(Intrinsic::StackRestore),
    "frameaddress" => Op::Intrinsic(Intrinsic::FrameAddress),
    "returnaddress" => Op::Intrinsic(Intrinsic::ReturnAddress),
    "thread.pointer" => Op::Intrinsic(Intrinsic::ThreadPointer),
    "readcyclecounter" => Op::Intrinsic(Intrinsic::ReadCycleCounter),
    "lifetime.start" => Op::Intrinsic(Intrinsic::LifetimeStart),
    "lifetime.end" => Op::Intrinsic(Intrinsic::LifetimeEnd),
    "assume" => Op::Intrinsic(Intrinsic::Assume),
    "prefetch" => Op::Intrinsic(Intrinsic::Prefetch),
    "trap" => Op::Intrinsic(Intrinsic::Trap),
    "debugtrap" => Op::Intrinsic(Intrinsic::DebugTrap),
});

spellings!(int_predicate, int_predicate_word, IntPredicate {
    "eq" => IntPredicate::Eq,
    "ne" => IntPredicate::Ne,
    "slt" => IntPredicate::Slt,
    "sle" => IntPredicate::Sle,
    "sgt" => IntPredicate::Sgt,
    "sge" => IntPredicate::Sge,
    "ult" => IntPredicate::Ult,
    "ule" => IntPredicate::Ule,
    "ugt" => IntPredicate::Ugt,
    "uge" => IntPredicate::Uge,
});

/// Indexed by the predicate's bits.
pub(super) const FLOAT_PREDICATES: [&str; 16] =
    ["false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true"];

spellings!(flag, flag_word, Flags {
    "nsw" => Flags::NSW,
    "nuw" => Flags::NUW,
    "exact" => Flags::EXACT,
    "disjoint" => Flags::DISJOINT,
    "nneg" => Flags::NON_NEGATIVE,
    "inbounds" => Flags::INBOUNDS,
    "samesign" => Flags::SAME_SIGN,
    "reassoc" => Flags::REASSOCIATE,
    "contract" => Flags::CONTRACT,
    "nnan" => Flags::NO_NANS,
    "ninf" => Flags::NO_INFINITIES,
    "nsz" => Flags::NO_SIGNED_ZEROS,
    "arcp" => Flags::RECIPROCAL,
    "fast" => FAST_MATH,
    "afn" => Flags::empty(),
    "nusw" => Flags::empty(),
});

pub(super) const FAST_MATH: Flags = Flags::REASSOCIATE
    .union(Flags::CONTRACT)
    .union(Flags::NO_NANS)
    .union(Flags::NO_INFINITIES)
    .union(Flags::NO_SIGNED_ZEROS)
    .union(Flags::RECIPROCAL);

spellings!(atomic_op, atomic_op_word, AtomicOp {
    "xchg" => AtomicOp::Exchange,
    "nand" => AtomicOp::Nand,
    "add" => AtomicOp::Combine(BinaryOp::Add),
    "sub" => AtomicOp::Combine(BinaryOp::Sub),
    "and" => AtomicOp::Combine(BinaryOp::And),
    "or" => AtomicOp::Combine(BinaryOp::Or),
    "xor" => AtomicOp::Combine(BinaryOp::Xor),
    "min" => AtomicOp::Combine(BinaryOp::SMin),
    "max" => AtomicOp::Combine(BinaryOp::SMax),
    "umin" => AtomicOp::Combine(BinaryOp::UMin),
    "umax" => AtomicOp::Combine(BinaryOp::UMax),
    "fadd" => AtomicOp::Combine(BinaryOp::FAdd),
    "fsub" => AtomicOp::Combine(BinaryOp::FSub),
    "fmin" => AtomicOp::Combine(BinaryOp::FMin),
    "fmax" => AtomicOp::Combine(BinaryOp::FMax),
});

spellings!(linkage, linkage_word, Linkage {
    "internal" => Linkage::Internal,
    "private" => Linkage::Private,
    "common" => Linkage::Common,
    "weak" => Linkage::Weak,
    "weak_odr" => Linkage::Weak,
    "linkonce" => Linkage::Weak,
    "linkonce_odr" => Linkage::Weak,
    "extern_weak" => Linkage::Weak,
});

spellings!(tls_model, tls_model_word, TlsModel {
    "localdynamic" => TlsModel::LocalDynamic,
    "initialexec" => TlsModel::InitialExec,
    "localexec" => TlsModel::LocalExec,
});
