//! One disk's thread. It may hang with the storage, and nothing else waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use pannier_drivers::Cgroup;
use pannier_model::Uptime;
use pannier_node_core::{GuardedDisk, Stance};

use crate::{backing, filesystem};

/// How often a disk is flushed while renewals are missed, and a step that failed is tried again.
const REPEAT_INTERVAL: Duration = Duration::from_millis(250);
const FREEZE_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
struct Duty {
    /// Counts the changes of stance.
    turn: u64,
    stance: Stance,
    disk: GuardedDisk<Cgroup>,
}

/// Each is the latest turn of which it is true.
#[derive(Default)]
struct Turns {
    assigned: AtomicU64,
    in_force: AtomicU64,
    /// The thread has undone its freeze, or given it up for good.
    let_go: AtomicU64,
}

pub(crate) struct Keeper {
    pub started_at: Uptime,
    pub last_frozen_at: Uptime,
    duties: Sender<Duty>,
    duty: Option<Duty>,
    freezing_turn: u64,
    turns: Arc<Turns>,
    thread: JoinHandle<()>,
}

impl Keeper {
    pub fn start(now: Uptime) -> io::Result<Self> {
        let ((duties, received), turns) = (channel(), Arc::<Turns>::default());
        let shared = turns.clone();
        let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(move || keep(&received, &shared))?;
        Ok(Self { started_at: now, last_frozen_at: now, duties, duty: None, freezing_turn: 0, turns, thread })
    }

    pub fn assign(&mut self, stance: Stance, disk: &GuardedDisk<Cgroup>, now: Uptime) {
        let turn = self.duty.as_ref().map_or(1, |duty| duty.turn + u64::from(duty.stance != stance));
        if stance == Stance::Freeze {
            (self.freezing_turn, self.last_frozen_at) = (turn, now);
        }
        let duty = Duty { turn, stance, disk: disk.clone() };
        if self.duty.as_ref() != Some(&duty) {
            self.turns.assigned.store(turn, Ordering::SeqCst);
            self.duty = Some(duty.clone());
            let _thread_ended = self.duties.send(duty);
        }
    }

    /// The thread thaws the disk, and ends.
    pub fn dismiss(self) -> JoinHandle<()> {
        self.thread
    }

    /// Whether the latest stance is fully in force.
    pub fn is_done(&self) -> bool {
        self.turns.in_force.load(Ordering::SeqCst) == self.turns.assigned.load(Ordering::SeqCst)
    }

    pub fn is_freezing(&self) -> bool {
        self.duty.as_ref().is_some_and(|duty| duty.stance == Stance::Freeze)
    }

    /// Whether a freeze that is no longer wanted may still hold, or be on its way.
    pub fn lags(&self) -> bool {
        !self.is_freezing() && self.turns.let_go.load(Ordering::SeqCst) <= self.freezing_turn
    }
}

fn keep(duties: &Receiver<Duty>, turns: &Turns) {
    let Ok(mut latest) = duties.recv() else { return };
    // An earlier guard may have frozen it.
    let mut owes_thaw = true;
    loop {
        latest = duties.try_iter().last().unwrap_or(latest);
        let Duty { turn, stance, disk } = &latest;
        let thaw = || filesystem::thaw(&disk.dirs, disk.backing.as_ref());
        let mut outcome = Ok(());
        match stance {
            Stance::Free | Stance::Flush if owes_thaw => outcome = thaw().map(|()| owes_thaw = false),
            Stance::Free | Stance::Flush => {}
            Stance::Freeze => owes_thaw = true,
            Stance::Abandon | Stance::Leave => owes_thaw = false,
        }
        if !owes_thaw {
            turns.let_go.store(*turn, Ordering::SeqCst);
        }
        let outcome = outcome.and_then(|()| match stance {
            Stance::Free | Stance::Leave => Ok(()),
            Stance::Flush => filesystem::flush(&disk.dirs),
            Stance::Freeze => seal(disk, || turns.assigned.load(Ordering::SeqCst) == *turn),
            Stance::Abandon => abandon(disk),
        });
        match &outcome {
            Ok(()) => turns.in_force.store(*turn, Ordering::SeqCst),
            Err(error) => {
                tracing::warn!(attachment = %disk.attachment, %error, "the guard could not put {stance:?} into force");
            }
        }
        // A plugin's mount that was already in the kernel can appear after the freeze.
        let repeats = outcome.is_err() || matches!(stance, Stance::Flush | Stance::Freeze);
        let pause = if outcome.is_ok() { REPEAT_INTERVAL } else { REPEAT_INTERVAL * 2 };
        match if repeats { duties.recv_timeout(pause) } else { duties.recv().map_err(Into::into) } {
            Ok(next) => latest = next,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                if owes_thaw && let Err(error) = thaw() {
                    tracing::warn!(%error, "the guard could not thaw a disk that it no longer guards");
                }
                return;
            }
        }
    }
}

pub(crate) fn wait_until(mut is_so: impl FnMut() -> bool, patience: Duration) {
    let deadline = Instant::now() + patience;
    while !is_so() && Instant::now() < deadline {
        sleep(Duration::from_millis(1));
    }
}

fn seal(disk: &GuardedDisk<Cgroup>, is_still_wanted: impl Fn() -> bool) -> io::Result<()> {
    wait_until(|| disk.tasks.iter().all(|task| task.is_frozen().unwrap_or(true)), FREEZE_PATIENCE);
    let flushed = filesystem::flush(&disk.dirs);
    flushed.and(if is_still_wanted() { filesystem::freeze(&disk.dirs) } else { Ok(()) })?;
    // The last unmount leaves the mount table first, and writes afterwards.
    if filesystem::mount_points(&disk.dirs)?.is_empty() && disk.backing.as_ref().is_some_and(backing::is_held) {
        return Err(io::Error::other("the file system is unmounted, but still holds its device"));
    }
    Ok(())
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
