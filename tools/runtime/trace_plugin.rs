//! A QEMU plugin that writes what a program executes to the file that `HEXWEAVE_TRACE` names.
//!
//! The trace is a stream of native 32-bit words. An even word is the address of a packet that starts. An odd word
//! describes an access of that packet, and the next word is its address: bit 1 marks a store, and the bits above
//! hold the base-2 logarithm of its size. Only accesses that are misaligned, or may be part of a vector, are written.
//!
//! QEMU does not tell a plugin when a signal ends the program. So the words not yet written live in the file that
//! `HEXWEAVE_TRACE_TAIL` names, after a word that counts them.

#![no_std]

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
use core::ptr;

type Handle = *mut c_void;

/// The version of QEMU's plugin interface.
#[unsafe(no_mangle)]
pub static qemu_plugin_version: c_int = 1;

#[link(name = "c")]
unsafe extern "C" {
    fn abort() -> !;
    fn ftruncate(descriptor: c_int, length: c_long) -> c_int;
    fn mmap(at: Handle, length: usize, access: c_int, flags: c_int, descriptor: c_int, offset: c_long) -> Handle;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(descriptor: c_int, bytes: *const u8, count: usize) -> isize;
}

unsafe extern "C" {
    fn qemu_plugin_tb_n_insns(block: Handle) -> usize;
    fn qemu_plugin_tb_get_insn(block: Handle, index: usize) -> Handle;
    fn qemu_plugin_insn_vaddr(packet: Handle) -> u64;
    fn qemu_plugin_mem_size_shift(access: u32) -> c_uint;
    fn qemu_plugin_mem_is_store(access: u32) -> bool;
    fn qemu_plugin_register_vcpu_tb_trans_cb(id: u64, callback: unsafe extern "C" fn(u64, Handle));
    fn qemu_plugin_register_vcpu_insn_exec_cb(
        packet: Handle,
        callback: unsafe extern "C" fn(c_uint, usize),
        flags: c_int,
        data: usize,
    );
    fn qemu_plugin_register_vcpu_mem_cb(
        packet: Handle,
        callback: unsafe extern "C" fn(c_uint, u32, u64, usize),
        flags: c_int,
        directions: c_int,
        data: usize,
    );
}

const WRITE_ONLY: c_int = 1;
const READ_WRITE: c_int = 2;
const READABLE_AND_WRITABLE: c_int = 3;
const SHARED: c_int = 1;
const LOADS_AND_STORES: c_int = 3;
const VECTOR_BYTES: u32 = 128;
const BUFFER_WORDS: usize = 1 << 14;

#[repr(C)]
struct Buffer {
    filled: u32,
    words: [u32; BUFFER_WORDS],
}

// Only the program's first thread is traced, so only that thread touches these.
static mut BUFFER: *mut Buffer = ptr::null_mut();
static mut DESCRIPTOR: c_int = -1;
/// QEMU moves a vector in pieces; all but the first in each line are dropped.
static mut LAST_ACCESS: (u32, u32) = (0, 0);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { abort() }
}

unsafe fn record(word: u32) {
    let buffer = unsafe { &mut *BUFFER };
    if buffer.filled as usize >= BUFFER_WORDS {
        let (start, mut done) = (buffer.words.as_ptr().cast::<u8>(), 0);
        while done < size_of_val(&buffer.words) {
            let written = unsafe { write(DESCRIPTOR, start.add(done), size_of_val(&buffer.words) - done) };
            done += usize::try_from(written).unwrap_or_else(|_| unsafe { abort() });
        }
        buffer.filled = 0;
    }
    buffer.words[buffer.filled as usize % BUFFER_WORDS] = word;
    buffer.filled += 1;
}

unsafe extern "C" fn on_packet(thread: c_uint, address: usize) {
    if thread == 0 {
        unsafe {
            LAST_ACCESS = (0, 0);
            record(address as u32);
        }
    }
}

unsafe extern "C" fn on_access(thread: c_uint, access: u32, address: u64, _: usize) {
    unsafe {
        let (address, shift, is_store) =
            (address as u32, qemu_plugin_mem_size_shift(access), qemu_plugin_mem_is_store(access));
        let misalignment = address & ((1 << shift) - 1);
        let may_be_vector = shift == if is_store { 0 } else { 3 };
        let description = shift << 2 | u32::from(is_store) << 1 | 1;
        let key = (description, address / VECTOR_BYTES * VECTOR_BYTES + misalignment);
        if thread == 0 && (misalignment != 0 || may_be_vector) && key != { LAST_ACCESS } {
            LAST_ACCESS = key;
            record(description);
            record(address);
        }
    }
}

unsafe extern "C" fn on_translation(_: u64, block: Handle) {
    unsafe {
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let packet = qemu_plugin_tb_get_insn(block, index);
            qemu_plugin_register_vcpu_insn_exec_cb(packet, on_packet, 0, qemu_plugin_insn_vaddr(packet) as usize);
            qemu_plugin_register_vcpu_mem_cb(packet, on_access, 0, LOADS_AND_STORES, 0);
        }
    }
}

/// # Safety
///
/// QEMU calls it once, before the program starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qemu_plugin_install(id: u64, _: Handle, _: c_int, _: Handle) -> c_int {
    unsafe {
        let [trace, tail] = [(c"HEXWEAVE_TRACE", WRITE_ONLY), (c"HEXWEAVE_TRACE_TAIL", READ_WRITE)]
            .map(|(variable, mode)| open(getenv(variable.as_ptr()), mode));
        if trace < 0 || ftruncate(tail, size_of::<Buffer>() as c_long) != 0 {
            return 1;
        }
        DESCRIPTOR = trace;
        BUFFER = mmap(ptr::null_mut(), size_of::<Buffer>(), READABLE_AND_WRITABLE, SHARED, tail, 0).cast();
        qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
        c_int::from(BUFFER as isize == -1)
    }
}
