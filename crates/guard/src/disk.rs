//! One disk's thread. It may hang with the storage, and nothing else waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pannier_drivers::Cgroup;
use pannier_node_core::{GuardedDisk, Stance};

use crate::filesystem;

/// How often a disk is flushed while renewals are missed, and a step that failed is tried again.
const REPEAT_INTERVAL: Duration = Duration::from_millis(250);
const FREEZE_PATIENCE: Duration = Duration::from_millis(200);

type Duty = (Stance, GuardedDisk<Cgroup>);

/// Dropping it thaws the disk and ends the thread.
pub(crate) struct Keeper {
    duties: Sender<(Duty, Arc<AtomicBool>)>,
    duty: Option<Duty>,
    is_done: Arc<AtomicBool>,
}

impl Keeper {
    pub fn start() -> io::Result<Self> {
        let (duties, received) = channel();
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || keep(&received))?;
        Ok(Self { duties, duty: None, is_done: Arc::default() })
    }

    pub fn assign(&mut self, duty: Duty) {
        if self.duty.as_ref() != Some(&duty) {
            // A disk that is sealed stays so when only its list of tasks changes.
            let is_same =
                self.duty.as_ref().is_some_and(|(stance, disk)| (*stance, &disk.dirs) == (duty.0, &duty.1.dirs));
            if !is_same {
                self.is_done = Arc::default();
            }
            self.duty = Some(duty.clone());
            let _thread_ended = self.duties.send((duty, self.is_done.clone()));
        }
    }

    /// Whether the latest stance is fully in force.
    pub fn is_done(&self) -> bool {
        self.is_done.load(Ordering::Relaxed)
    }
}

fn keep(duties: &Receiver<(Duty, Arc<AtomicBool>)>) {
    let Ok(mut latest) = duties.recv() else { return };
    // An earlier guard may have frozen it.
    let mut owes_thaw = true;
    loop {
        latest = duties.try_iter().last().unwrap_or(latest);
        let ((stance, disk), is_done) = &latest;
        let outcome = match stance {
            Stance::Free | Stance::Flush if owes_thaw => filesystem::thaw(&disk.dirs).map(|()| owes_thaw = false),
            Stance::Free => Ok(()),
            Stance::Flush => filesystem::flush(&disk.dirs),
            Stance::Freeze => {
                owes_thaw = true;
                seal(disk)
            }
            Stance::Abandon | Stance::Leave => {
                owes_thaw = false;
                if *stance == Stance::Abandon { abandon(disk) } else { Ok(()) }
            }
        };
        is_done.fetch_or(outcome.is_ok(), Ordering::Relaxed);
        if let Err(error) = &outcome {
            tracing::warn!(attachment = %disk.attachment, %error, "the guard could not put {stance:?} into force");
        }
        // A plugin's mount that was already in the kernel can appear after the freeze.
        let repeats = outcome.is_err() || matches!(stance, Stance::Flush | Stance::Freeze);
        let pause = if outcome.is_ok() { REPEAT_INTERVAL } else { REPEAT_INTERVAL * 4 };
        match if repeats { duties.recv_timeout(pause) } else { duties.recv().map_err(Into::into) } {
            Ok(next) => latest = next,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                if owes_thaw && let Err(error) = filesystem::thaw(&disk.dirs) {
                    tracing::warn!(%error, "the guard could not thaw a disk that it no longer guards");
                }
                return;
            }
        }
    }
}

fn wait_until(mut is_so: impl FnMut() -> bool, patience: Duration) {
    let deadline = Instant::now() + patience;
    while !is_so() && Instant::now() < deadline {
        sleep(Duration::from_millis(5));
    }
}

fn seal(disk: &GuardedDisk<Cgroup>) -> io::Result<()> {
    wait_until(|| disk.tasks.iter().all(|task| task.is_frozen().unwrap_or(true)), FREEZE_PATIENCE);
    filesystem::flush(&disk.dirs).and(filesystem::freeze(&disk.dirs))
}

fn abandon(disk: &GuardedDisk<Cgroup>) -> io::Result<()> {
    let kill = || disk.tasks.iter().map(Cgroup::kill_frozen).fold(Ok(()), Result::and);
    kill().and(filesystem::shut_down(&disk.dirs))?;
    wait_until(
        || kill().is_ok() && disk.tasks.iter().all(|task| task.is_empty().unwrap_or(true)),
        Duration::from_secs(1),
    );
    filesystem::unmount(&disk.dirs)
}
