//! The interpreter's memory: objects in one array, with unusable gaps between them.

use super::Result;
use std::ops::Range;

const FIRST_ADDRESS: u64 = 1 << 20;
const GAP: u64 = 16;
const SIZE_LIMIT: u64 = 1 << 28;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    bytes: Vec<u8>,
    /// In address order.
    objects: Vec<Range<u64>>,
}

impl Memory {
    /// The address of a new object full of zeros.
    pub fn allocate(&mut self, size: u64, align: u32) -> Result<u64> {
        let start = (self.top() + GAP).next_multiple_of(align.max(1).into());
        if size > SIZE_LIMIT || start + size > SIZE_LIMIT {
            return Err("the program needs too much memory".to_owned());
        }
        // An aligned vector that holds the last byte can be read whole.
        let end = (start + size + 1).next_multiple_of(if size >= GAP { 128 } else { GAP });
        self.bytes.resize((end - FIRST_ADDRESS) as usize, 0);
        self.objects.push(start..start + size);
        Ok(start)
    }

    pub fn allocate_copy(&mut self, bytes: &[u8], align: u32) -> Result<u64> {
        let address = self.allocate(bytes.len() as u64, align)?;
        self.write(address, bytes, 1).map(|()| address)
    }

    /// Every object and gap, from the lowest address.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A read may reach past its object within one aligned unit of its own size, which cannot cross a page.
    pub fn read(&self, address: u64, size: u64, align: u32) -> Result<&[u8]> {
        let may_reach_out = size.is_power_of_two() && size <= 128 && address.is_multiple_of(size);
        let span = self.locate(address, size, align, may_reach_out)?;
        self.bytes.get(span).ok_or_else(|| format!("{size} bytes at {address:#x} lie past all objects"))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8], align: u32) -> Result<()> {
        let span = self.locate(address, bytes.len() as u64, align, false)?;
        self.bytes[span].copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn top(&self) -> u64 {
        FIRST_ADDRESS + self.bytes.len() as u64
    }

    /// Frees every object made since [`Memory::top`] gave `top`.
    pub(super) fn release(&mut self, top: u64) {
        self.objects.truncate(self.objects.partition_point(|object| object.start < top));
        self.bytes.truncate(top.saturating_sub(FIRST_ADDRESS) as usize);
    }

    fn locate(&self, address: u64, size: u64, align: u32, may_reach_out: bool) -> Result<Range<usize>> {
        if size == 0 {
            return Ok(0..0);
        }
        if !address.is_multiple_of(align.into()) {
            return Err(format!("the address {address:#x} is not aligned to {align}"));
        }
        let end = address.saturating_add(size);
        match self.objects.get(self.objects.partition_point(|object| object.end <= address)) {
            Some(object) if (object.start <= address && end <= object.end) || (may_reach_out && object.start < end) => {
                Ok((address - FIRST_ADDRESS) as usize..(end - FIRST_ADDRESS) as usize)
            }
            _ => Err(format!("{size} bytes at {address:#x} lie outside every object")),
        }
    }
}
