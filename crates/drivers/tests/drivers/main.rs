//! The drivers against the real kernel and the local Docker daemon.

mod config;
mod daemon;
mod docker;
mod docker_keys;
mod exec;
mod host;
mod lifecycle;
mod mounts;
mod network;
mod outage;
mod process_keys;
mod registry;
mod rig;
mod sessions;

/// The test harness owns `main`, so the helper is entered before it.
#[used]
#[unsafe(link_section = ".init_array")]
static HELPER: extern "C" fn() = {
    extern "C" fn enter() {
        pannier_drivers::run_helper_if_asked();
    }
    enter
};
