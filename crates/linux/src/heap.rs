//! A setting of the C library's allocator.

use std::thread::available_parallelism;

/// So that a thread never waits for the only one.
const ARENAS_MIN: usize = 2;

/// Keeps one heap for each processor, where glibc would keep eight. Call it before a second thread starts.
///
/// What is freed in one heap is of no use in another, and an agent's records are made on whichever thread is idle.
pub fn limit_arenas() {
    let arenas = available_parallelism().map_or(ARENAS_MIN, |count| count.get().max(ARENAS_MIN));
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int);
    }
}
