//! One disk's thread. It may hang with the storage, and nothing else waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use pannier_host::uptime;
use pannier_linux::Cgroup;
use pannier_model::Uptime;
use pannier_node_core::{GuardedDisk, Stance};

use crate::filesystem::{self, Barrier};
use crate::{backing, purge};

/// How often a disk is flushed while renewals are missed, and a step that failed is tried again.
const REPEAT_INTERVAL: Duration = Duration::from_millis(250);
const FREEZE_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
struct Duty {
    /// Counts the changes of stance.
    turn: u64,
    stance: Stance,
    disk: GuardedDisk<Cgroup>,
    surroundings: Surroundings,
}

/// What is the same for all disks.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Surroundings {
    pub has_gate: bool,
    /// The cgroup that holds all of the node's tasks.
    pub node: Option<Cgroup>,
}

/// What the thread and its keeper both see. Each `u64` is the latest turn of which it is true.
#[derive(Default)]
struct Turns {
    assigned: AtomicU64,
    in_force: AtomicU64,
    /// The thread has undone its freeze, or given it up for good.
    let_go: AtomicU64,
    /// The file system is flushed and frozen.
    is_sealed: AtomicBool,
    /// An `Uptime`. The thread looks at it before each step, since it may have been held up at any point.
    writes_until: AtomicI64,
}

impl Turns {
    fn is_over(&self, turn: u64) -> bool {
        self.assigned.load(Ordering::SeqCst) != turn
    }

    fn may_write(&self) -> bool {
        uptime() < Uptime(self.writes_until.load(Ordering::SeqCst))
    }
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
        let turns = Arc::<Turns>::default();
        let (duties, thread) = spawn(turns.clone())?;
        Ok(Self { started_at: now, last_frozen_at: now, duties, duty: None, freezing_turn: 0, turns, thread })
    }

    pub fn allow_writes_until(&self, deadline: Uptime) {
        self.turns.writes_until.store(deadline.0, Ordering::SeqCst);
    }

    pub fn assign(&mut self, stance: Stance, disk: &GuardedDisk<Cgroup>, surroundings: &Surroundings, now: Uptime) {
        let is_new = |duty: &Duty| duty.stance != stance || duty.disk.must_purge != disk.must_purge;
        let turn = self.duty.as_ref().map_or(1, |duty| duty.turn + u64::from(is_new(duty)));
        if stance.keeps_frozen() {
            (self.freezing_turn, self.last_frozen_at) = (turn, now);
        }
        let duty = Duty { turn, stance, disk: disk.clone(), surroundings: surroundings.clone() };
        if self.duty.as_ref() != Some(&duty) {
            self.turns.assigned.store(turn, Ordering::SeqCst);
            if stance == Stance::Abandon && self.duty.as_ref().is_some_and(|earlier| earlier.stance != stance) {
                self.relieve(&duty);
            }
            self.duty = Some(duty.clone());
            let _thread_ended = self.duties.send(duty);
        }
    }

    /// The thread may be in a flush that only the abandoning will end, so a new one takes over.
    fn relieve(&mut self, duty: &Duty) {
        let Ok((duties, thread)) = spawn(self.turns.clone()) else { return };
        let _thread_ended = self.duties.send(Duty { turn: 0, stance: Stance::Leave, ..duty.clone() });
        self.duties = duties;
        self.thread = thread;
    }

    /// The thread thaws the disk, and ends.
    pub fn dismiss(self) -> JoinHandle<()> {
        self.thread
    }

    /// Whether the latest stance is fully in force.
    pub fn is_done(&self) -> bool {
        self.turns.in_force.load(Ordering::SeqCst) == self.turns.assigned.load(Ordering::SeqCst)
    }

    pub fn is_sealed(&self) -> bool {
        self.turns.is_sealed.load(Ordering::SeqCst)
    }

    pub fn is_purged(&self) -> bool {
        self.duty.as_ref().is_some_and(|duty| duty.disk.must_purge) && self.is_done()
    }

    /// Whether a freeze that is no longer wanted may still hold, or be on its way.
    pub fn lags(&self) -> bool {
        let is_wanted = self.duty.as_ref().is_some_and(|duty| duty.stance.keeps_frozen());
        !is_wanted && self.turns.let_go.load(Ordering::SeqCst) <= self.freezing_turn
    }
}

fn spawn(turns: Arc<Turns>) -> io::Result<(Sender<Duty>, JoinHandle<()>)> {
    let (duties, received) = channel();
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(move || keep(&received, &turns))?;
    Ok((duties, thread))
}

/// A thread that waits behind the gate outlives a killed guard. It must not keep the lock and the socket from the next
/// guard, which alone can open that gate.
fn let_go_of_the_guards_files() {
    // SAFETY: this thread uses no descriptor that it did not open itself, and other threads keep theirs.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

fn keep(duties: &Receiver<Duty>, turns: &Turns) {
    let_go_of_the_guards_files();
    let Ok(mut latest) = duties.recv() else { return };
    // An earlier guard may have frozen it.
    let mut owes_thaw = true;
    let mut last_complaint = None;
    loop {
        latest = duties.try_iter().last().unwrap_or(latest);
        let Duty { turn, stance, disk, surroundings } = &latest;
        let thaw = || filesystem::thaw(&disk.dirs, disk.backing.as_ref());
        let mut outcome = Ok(());
        match stance {
            Stance::Free | Stance::Flush if owes_thaw => {
                turns.is_sealed.store(false, Ordering::SeqCst);
                outcome = in_time(turns, *turn).and_then(|()| thaw()).map(|()| owes_thaw = false);
            }
            Stance::Free | Stance::Flush => {}
            Stance::Freeze | Stance::Hold => owes_thaw = true,
            Stance::Abandon | Stance::Leave => owes_thaw = false,
        }
        if !owes_thaw {
            turns.let_go.fetch_max(*turn, Ordering::SeqCst);
        }
        let outcome = outcome.and_then(|()| match stance {
            Stance::Free | Stance::Leave | Stance::Hold => Ok(()),
            Stance::Flush => filesystem::flush(&disk.dirs, || in_time(turns, *turn)),
            Stance::Freeze => seal(disk, turns, *turn),
            // A second purge could fail the requests of others, since the gate may be open again.
            Stance::Abandon if disk.must_purge && turns.in_force.load(Ordering::SeqCst) == *turn => Ok(()),
            Stance::Abandon => abandon(disk, surroundings, turns),
        });
        let complaint = outcome.as_ref().err().map(|error| (*turn, error.to_string()));
        match &complaint {
            None => _ = turns.in_force.fetch_max(*turn, Ordering::SeqCst),
            Some(_) if complaint == last_complaint || turns.is_over(*turn) => {}
            Some((_, error)) => {
                tracing::warn!(attachment = %disk.attachment, error, "the guard could not put {stance:?} into force");
            }
        }
        last_complaint = complaint;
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

fn in_time(turns: &Turns, turn: u64) -> io::Result<()> {
    if turns.is_over(turn) || !turns.may_write() {
        return Err(io::Error::other("it is too late to write, as the disk may have moved"));
    }
    Ok(())
}

pub(crate) fn wait_until(mut is_so: impl FnMut() -> bool, patience: Duration) {
    let deadline = Instant::now() + patience;
    let mut pause = Duration::from_millis(1);
    while !is_so() && Instant::now() < deadline {
        sleep(pause);
        pause = (pause * 3 / 2).min(patience / 10);
    }
}

fn seal(disk: &GuardedDisk<Cgroup>, turns: &Turns, turn: u64) -> io::Result<()> {
    wait_until(|| disk.tasks.iter().all(|task| task.is_frozen().unwrap_or(true)), FREEZE_PATIENCE);
    let flushed = filesystem::flush(&disk.dirs, || in_time(turns, turn));
    flushed.and(filesystem::freeze(&disk.dirs, || in_time(turns, turn)))?;
    // The last unmount leaves the mount table first, and writes afterwards.
    if filesystem::mount_points(&disk.dirs)?.is_empty() && disk.backing.as_ref().is_some_and(backing::is_held) {
        turns.is_sealed.store(false, Ordering::SeqCst);
        return Err(io::Error::other("the file system is unmounted, but still holds its device"));
    }
    turns.is_sealed.store(true, Ordering::SeqCst);
    Ok(())
}

/// Says whether all are gone.
pub(crate) fn kill_all(disk: &GuardedDisk<Cgroup>) -> io::Result<bool> {
    disk.tasks.iter().map(Cgroup::kill_frozen).fold(Ok(()), Result::and)?;
    Ok(disk.tasks.iter().all(|task| task.is_empty().unwrap_or(true)))
}

fn abandon(disk: &GuardedDisk<Cgroup>, surroundings: &Surroundings, turns: &Turns) -> io::Result<()> {
    filesystem::abort_fuse(&disk.dirs)?;
    if surroundings.has_gate && !disk.route.endpoints.is_empty() {
        // With the gate still open, one write could be lost and a later one arrive.
        wait_until(|| disk.must_purge || !turns.may_write(), Duration::from_secs(2));
        return purge::purge(disk, surroundings.node.as_ref());
    }
    kill_all(disk).and(filesystem::shut_down(&disk.dirs, Barrier::Device))?;
    wait_until(|| kill_all(disk).unwrap_or(false), Duration::from_secs(1));
    filesystem::unmount(&disk.dirs)
}
