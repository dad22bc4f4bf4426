//! The drivers against the real kernel and the local Docker daemon.

mod config;
mod docker;
mod exec;
mod host;
mod lifecycle;
mod mounts;
mod rig;

/// The test harness owns `main`, so the helper is entered before it.
#[used]
#[unsafe(link_section = ".init_array")]
static HELPER: extern "C" fn() = {
    extern "C" fn enter() {
        pannier_drivers::run_helper_if_asked();
    }
    enter
};
