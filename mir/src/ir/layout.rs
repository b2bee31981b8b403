//! Sizes and alignments of types, from the `target datalayout` string.

use super::{AggregateType, Layout, Module, Scalar, Type};

#[derive(Clone, Debug)]
pub struct DataLayout {
    pub pointer_bits: u32,
    pub big_endian: bool,
    /// A kind (`i`, `f`, `v` or `p`), a width in bits and an alignment in bytes. Later entries win.
    alignments: Vec<(u8, u32, u32)>,
}

impl Default for DataLayout {
    /// For input without a layout: 32-bit pointers, and every scalar aligned to its size up to 8 bytes.
    fn default() -> Self {
        let alignments = [(1, 1), (8, 1), (16, 2), (32, 4), (64, 8)].map(|(bits, align)| (b'i', bits, align)).into();
        Self { pointer_bits: 32, big_endian: false, alignments }
    }
}

impl DataLayout {
    /// Reads a layout string. What it leaves out has LLVM's default.
    pub fn parse(text: &str) -> Option<Self> {
        let mut layout = Self::default();
        if !text.is_empty() {
            layout.pointer_bits = 64;
            layout.alignments.push((b'i', 64, 4));
        }
        for entry in text.split('-').filter(|entry| !entry.is_empty()) {
            let kind = entry.as_bytes()[0];
            layout.big_endian |= entry == "E";
            if !b"ifvp".contains(&kind) {
                continue;
            }
            let mut numbers = entry[1..].split(':');
            if kind == b'p' && !matches!(numbers.next()?, "" | "0") {
                continue;
            }
            let (bits, align): (u32, u32) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
            if kind == b'p' {
                layout.pointer_bits = Some(bits).filter(|bits| [16, 32, 64].contains(bits))?;
            }
            layout.alignments.push((kind, bits, Some(align / 8).filter(|align| align.is_power_of_two())?));
        }
        Some(layout)
    }

    /// The layout of a scalar or vector.
    pub fn of(&self, ty: Type) -> Layout {
        let kind = match ty {
            Type::Scalar(Scalar::Int(_)) => b'i',
            Type::Scalar(Scalar::Float(_)) => b'f',
            Type::Scalar(Scalar::Ptr(_)) => b'p',
            _ => b'v',
        };
        let entries = || self.alignments.iter().rev().filter(|entry| entry.0 == kind);
        let entry = if kind == b'i' {
            entries()
                .filter(|entry| entry.1 >= ty.bits())
                .min_by_key(|entry| entry.1)
                .or_else(|| entries().min_by_key(|entry| !entry.1))
        } else {
            entries().find(|entry| entry.1 == ty.bits())
        };
        let align = entry.map_or(ty.bytes().next_power_of_two(), |entry| entry.2);
        Layout { size: u64::from(ty.bytes().next_multiple_of(align)), align }
    }
}

#[derive(Clone, Debug)]
pub struct AggregateLayout {
    pub layout: Layout,
    /// Where the fields of a struct start.
    pub offsets: Vec<u64>,
}

impl Module {
    pub fn pointer_type(&self) -> Type {
        Type::Scalar(Scalar::Ptr(self.layout.pointer_bits as u16))
    }

    /// The size, with padding, and the alignment of a type that a value has.
    pub fn layout_of(&self, ty: Type) -> Layout {
        match ty {
            Type::Aggregate(id) => self.aggregate_layouts[id].as_ref().expect("a value's type has a size").layout,
            _ => self.layout.of(ty),
        }
    }

    /// How many fields or elements an aggregate has; 0 for other types.
    pub fn field_count(&self, ty: Type) -> u64 {
        let Type::Aggregate(id) = ty else { return 0 };
        match &self.aggregates[id] {
            AggregateType::Struct { fields, .. } => fields.len() as u64,
            AggregateType::Array { length, .. } => *length,
        }
    }

    /// The type and byte offset of a field or element, if the aggregate has it and has a size.
    pub fn field(&self, ty: Type, index: u64) -> Option<(Type, u64)> {
        let Type::Aggregate(id) = ty else { return None };
        let offsets = &self.aggregate_layouts[id].as_ref().filter(|_| index < self.field_count(ty))?.offsets;
        Some(match &self.aggregates[id] {
            AggregateType::Struct { fields, .. } => (fields[index as usize], offsets[index as usize]),
            AggregateType::Array { element, .. } => (*element, index * self.layout_of(*element).size),
        })
    }
}
