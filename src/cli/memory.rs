//! Keeping the command's allocator from holding on to what a read leaves behind.

/// Gives large freed blocks back to the system at once, since a growing list never asks for the same
/// size again.
pub fn configure() {
    const LARGE_KIB: std::ffi::c_long = 4 << 10;
    mimalloc::option_set(
        mimalloc::sys::mi_option_arena_purge_immediate_size,
        LARGE_KIB,
    );
}

/// Gives back the many small blocks that reading freed, since the large lists of a replay cannot
/// reuse them.
pub fn release() {
    rayon::broadcast(|_| mimalloc::collect(true));
    mimalloc::collect(true);
}
