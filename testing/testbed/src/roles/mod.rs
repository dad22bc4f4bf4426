//! The other programs that a scenario runs. Cargo builds no binary of a dev-dependency, so the test binary plays each
//! of them, before its own `main` begins.

mod grpc_health;
mod init;
mod keeper;
mod plugin;
mod runtime;
mod scripted;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, process};

/// As the first argument, it makes the second the name of a role.
pub const FLAG: &str = "--testbed-role";

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = play;

extern "C" fn play() {
    let arguments: Vec<_> = env::args_os().map(|each| each.to_string_lossy().into_owned()).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let [_, FLAG, role, rest @ ..] = &arguments[..] else { return };
    // SAFETY: ignoring a signal runs no code. The runtime would have done the same before `main`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let outcome = match (*role, rest) {
        ("keeper", [pannier, test]) => keeper::run(pannier, test),
        ("init", [name, cgroup, version]) => init::run(name, cgroup, *version == "V2"),
        ("plugin", [provider, storage]) => plugin::run(provider, storage),
        ("scripted", [name, script]) => scripted::run(name, script),
        ("writer", [log, witness]) => writer::run(log, witness),
        ("grpc-health", [address]) => grpc_health::run(address),
        ("runtime", arguments) => runtime::run(arguments),
        _ => Err(io::Error::other(format!("no such role takes {rest:?}"))),
    };
    process::exit(i32::from(outcome.inspect_err(|error| eprintln!("{role}: {error}")).is_err()));
}

/// Gives a function that says whether the process has been told to stop.
fn catch_stop_signals() -> fn() -> bool {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: libc::c_int) {
        IS_TOLD.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
    || IS_TOLD.load(Ordering::Relaxed)
}
