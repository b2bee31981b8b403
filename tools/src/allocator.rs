//! The command's allocator. The passes make millions of small, short-lived tables, and a free list for each size
//! and thread serves those in a few instructions. Their memory is reused, but goes back to the system only at exit.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// The step between sizes, and the alignment of every small block.
const GRAIN: usize = 16;
const LARGEST_SMALL: usize = 1024;
const CHUNK: Layout = Layout::new::<[u128; 4096]>();
const _: () = assert!(CHUNK.align() == GRAIN);

struct Heap {
    /// For each number of grains, the last block freed. Its first word leads to the one before.
    free: [Cell<*mut u8>; LARGEST_SMALL / GRAIN + 1],
    /// The part of the newest chunk that has not been handed out.
    unused: Cell<(*mut u8, usize)>,
}

thread_local! {
    // It has no destructor, so it stays usable while a thread ends.
    static HEAP: Heap = const { Heap { free: [const { Cell::new(ptr::null_mut()) }; _], unused: Cell::new((ptr::null_mut(), 0)) } };
}

/// The size of a small block, in grains.
fn grains(size: usize, align: usize) -> Option<usize> {
    (size <= LARGEST_SMALL && align <= GRAIN).then(|| size.div_ceil(GRAIN))
}

impl Heap {
    #[cold]
    fn carve(&self, bytes: usize) -> *mut u8 {
        let (mut start, mut length) = self.unused.get();
        if length < bytes {
            // SAFETY: a chunk is not empty.
            (start, length) = (unsafe { System.alloc(CHUNK) }, CHUNK.size());
            if start.is_null() {
                return start;
            }
        }
        self.unused.set((start.wrapping_add(bytes), length - bytes));
        start
    }
}

pub struct FreeLists;

// SAFETY: a small block is a whole number of grains of a chunk that is never freed, and is either in use or on one
// list. So any thread may take it over. All other blocks are the system's, and a layout tells the two apart.
unsafe impl GlobalAlloc for FreeLists {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(grains) = grains(layout.size(), layout.align()) else { return unsafe { System.alloc(layout) } };
        HEAP.with(|heap| {
            let block = heap.free[grains].get();
            if block.is_null() {
                return heap.carve(grains * GRAIN);
            }
            heap.free[grains].set(unsafe { block.cast::<*mut u8>().read() });
            block
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match grains(layout.size(), layout.align()) {
            Some(grains) => {
                HEAP.with(|heap| unsafe { block.cast::<*mut u8>().write(heap.free[grains].replace(block)) })
            }
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if grains(layout.size(), layout.align()).is_none() {
            return unsafe { System.alloc_zeroed(layout) };
        }
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match (grains(layout.size(), layout.align()), grains(size, layout.align())) {
            (None, None) => unsafe { System.realloc(block, layout, size) },
            (old, new) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
