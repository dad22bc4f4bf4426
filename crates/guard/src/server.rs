//! The guard's process: its timer, its signals, and the agent's socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use pannier_host::{DirLock, boot, uptime};
use pannier_model::{Span, Uptime};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

use crate::disk::wait_until;
use crate::gates::Gates;
use crate::scribe::Scribe;
use crate::watch::{Memory, Watch};
use crate::{GateState, Instruction, Receipt, memory_in, socket_in};

const EXIT_PATIENCE: Duration = Duration::from_secs(10);
/// How long a receipt waits for the disks, and then for the memory. The agent asks again for what is missing.
const RECEIPT_PATIENCE: Duration = Duration::from_millis(50);

struct Guard {
    watch: Mutex<Watch>,
    /// On the clock that runs during suspend, so it rings the moment the machine resumes.
    timer: OwnedFd,
    scribe: Arc<Scribe>,
}

/// Runs until it has nothing to guard and no agent, or is told to exit. Call it before any thread is started.
pub fn run(dir: &Path) -> io::Result<()> {
    let signals = block_signals();
    let _lock = DirLock::take(dir)?.sign();
    harden();
    let written = fs::read(memory_in(dir)).unwrap_or_default();
    let memory = serde_json::from_slice::<Memory>(&written).ok();
    let memory = memory.filter(|memory| boot().is_ok_and(|boot| boot == memory.instruction.boot));
    let timer = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?;
    let guard = Arc::new(Guard {
        watch: Watch::resume(memory.unwrap_or_default()).into(),
        timer,
        scribe: Scribe::start(memory_in(dir), written)?,
    });
    guard.enforce(&mut guard.lock())?;

    // Through a descriptor, since a socket's path ends at 108 bytes.
    let handle = fs::File::open(dir)?;
    let socket = socket_in(Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd())));
    fs::remove_file(&socket)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    let listener = UnixListener::bind(&socket)?;
    let serving = guard.clone();
    let exiting = guard.clone();
    let gate = Gates::inheriting(dir.as_os_str().as_bytes(), &guard.lock().gate_setting());
    thread::Builder::new().spawn(move || serving.serve(&listener, gate))?;
    thread::Builder::new().spawn(move || exiting.exit_on_signal(&signals))?;
    loop {
        match rustix::io::read(&guard.timer, &mut [0; 8]) {
            Ok(_) | Err(rustix::io::Errno::INTR) => guard.on_time()?,
            Err(error) => return Err(error.into()),
        }
    }
}

fn block_signals() -> libc::sigset_t {
    // SAFETY: the set is initialised by `sigemptyset` before it is read, and every pointer is valid.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&raw mut signals);
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
            libc::sigaddset(&raw mut signals, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
        signals
    }
}

/// Each of these makes it likelier that the guard runs in time on a machine in trouble. None is always allowed.
fn harden() {
    let _denied = rustix::process::setsid();
    let _denied = fs::write("/proc/self/oom_score_adj", "-1000");
    let _denied = rustix::process::setpriority_process(None, -20);
    // SAFETY: it takes no pointer.
    unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE | libc::MCL_ONFAULT) };
}

impl Guard {
    fn lock(&self) -> MutexGuard<'_, Watch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enforce(&self, watch: &mut Watch) -> io::Result<()> {
        let Uptime(next) = watch.enforce(uptime());
        let second = Span::secs(1).0;
        let it_value = Timespec { tv_sec: next / second, tv_nsec: next % second };
        timerfd_settime(
            &self.timer,
            TimerfdTimerFlags::ABSTIME,
            &Itimerspec { it_interval: Timespec::default(), it_value },
        )?;
        Ok(())
    }

    fn on_time(&self) -> io::Result<()> {
        let mut watch = self.lock();
        let sealed = watch.memory.custody.sealed.len();
        self.enforce(&mut watch)?;
        let has_news = watch.memory.custody.sealed.len() != sealed;
        drop(watch);
        if has_news {
            self.remember(Duration::ZERO);
        }
        Ok(())
    }

    fn remember(&self, patience: Duration) -> bool {
        let memory = serde_json::to_vec(&self.lock().memory);
        memory.is_ok_and(|memory| self.scribe.keep(memory, patience))
    }

    fn serve(&self, listener: &UnixListener, mut gate: Gates) {
        for stream in listener.incoming() {
            if let Err(error) = stream.and_then(|stream| self.obey(&stream, &mut gate)) {
                tracing::debug!(%error, "the guard lost its agent");
            }
            if self.lock().is_idle() {
                wait_until(|| self.lock().is_all_done(), Duration::from_secs(2));
                std::process::exit(i32::from(!self.scribe.keep(Vec::new(), EXIT_PATIENCE)));
            }
        }
    }

    fn obey(&self, mut stream: &UnixStream, gate: &mut Gates) -> io::Result<()> {
        let mut has_moved = false;
        for line in BufReader::new(stream).lines() {
            let instruction: Instruction = serde_json::from_str(&line?)?;
            if let Some(home) = instruction.home.as_ref().filter(|_| !std::mem::replace(&mut has_moved, true)) {
                home.enter().unwrap_or_else(|error| tracing::warn!(%error, "the guard shares the agent's cgroup"));
            }
            let number = instruction.orders.number;
            let mut watch = self.lock();
            watch.follow(instruction);
            let setting = watch.gate_setting();
            // The kernel may take its time, and the freeze must not wait for it.
            drop(watch);
            let gate = gate.set(&setting);
            let mut watch = self.lock();
            watch.lacks_gate = gate != GateState::AsOrdered;
            self.enforce(&mut watch)?;
            drop(watch);
            wait_until(|| self.lock().lagging().is_empty(), RECEIPT_PATIENCE);
            let mut watch = self.lock();
            self.enforce(&mut watch)?;
            let abandoned = watch.memory.custody.abandoned.clone();
            let lagging = watch.lagging();
            let purged = watch.purged();
            drop(watch);
            let receipt =
                Receipt { number, abandoned, lagging, purged, gate, is_unsaved: !self.remember(RECEIPT_PATIENCE) };
            stream.write_all(&[serde_json::to_vec(&receipt)?, b"\n".to_vec()].concat())?;
        }
        Ok(())
    }

    fn exit_on_signal(&self, signals: &libc::sigset_t) {
        let mut signal = 0;
        // SAFETY: both pointers are valid for the call.
        while unsafe { libc::sigwait(signals, &raw mut signal) } != 0 {}
        let mut watch = self.lock();
        watch.is_exiting = true;
        watch.enforce(uptime());
        drop(watch);
        self.remember(Duration::ZERO);
        wait_until(|| self.lock().is_all_done(), EXIT_PATIENCE);
        std::process::exit(i32::from(!self.remember(EXIT_PATIENCE)));
    }
}
