//! What the kernel knows of its wall clock.

/// Whether a time service, such as NTP, keeps the clock.
pub fn is_synchronized() -> bool {
    // SAFETY: all zeros is a valid `timex`, and with no mode set the call only fills it in.
    let state = unsafe {
        let mut query: libc::timex = std::mem::zeroed();
        libc::adjtimex(&raw mut query)
    };
    state >= 0 && state != libc::TIME_ERROR
}
