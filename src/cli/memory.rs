//! Keeping the command's allocator from holding on to what a read leaves behind.

use std::ffi::c_long;

/// Gives large freed blocks back to the system at once, since a growing list never asks for the same
/// size again.
pub fn configure() {
    give_back_from_mib(4);
}

/// Gives back the many small blocks that reading freed, since the large lists of a replay cannot
/// reuse them. Those lists are kept from then on, as each replay asks for the sizes of the last.
pub fn release() {
    rayon::broadcast(|_| mimalloc::collect(true));
    mimalloc::collect(true);
    give_back_from_mib(32);
}

fn give_back_from_mib(size: c_long) {
    let option = mimalloc::sys::mi_option_arena_purge_immediate_size;
    mimalloc::option_set(option, size << 10);
}
