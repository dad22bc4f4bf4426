//! What every effect has to work with.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use pannier_driver::{Task, TaskId};
use pannier_drivers::Drivers;
use pannier_guard::Receipt;
use pannier_host::uptime;
use pannier_model::{AllocId, AttachmentId, DiskId, DiskRoom, NodeFacts, Uptime};
use pannier_node_core::{Event, Inspection, TaskKey};
use pannier_protocol::{Question, ToServer};
use pannier_rpc::Stream;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::Config;
use crate::csi::{Meter, SecretReads};
use crate::leader::Leader;
use crate::turnstile::Turnstile;

#[expect(clippy::large_enum_variant, reason = "nearly every input is an event")]
pub(crate) enum Input {
    Event(Event),
    Ask(u64, Box<Question>),
    Inspect(AllocId, oneshot::Sender<Option<Inspection>>),
    InspectAll(oneshot::Sender<Vec<Inspection>>),
    Discard(Option<AllocId>, oneshot::Sender<usize>),
}

/// How the node stands, after each step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Status {
    pub lease_until: Uptime,
    /// When the lease that the guard enforces ends.
    pub enforced_until: Uptime,
    pub seeks_leader: bool,
    pub is_calling: bool,
    pub is_vacated: bool,
    pub is_vacated_but_for_system_jobs: bool,
}

pub(crate) struct Shell {
    pub config: Config,
    pub drivers: Drivers,
    pub facts: watch::Sender<Arc<NodeFacts>>,
    pub overrides: crate::overrides::Overrides,
    pub host_volumes: crate::host_volumes::HostVolumes,
    pub inputs: mpsc::UnboundedSender<Input>,
    /// What is sent while there is no stream is dropped. The core says it again on the next.
    pub to_server: mpsc::UnboundedSender<ToServer>,
    pub leader: Leader,
    /// Connections to tasks' API sockets, on their way to the API.
    pub task_calls: (mpsc::Sender<Stream>, Mutex<mpsc::Receiver<Stream>>),
    /// The tasks in which a command can be run.
    pub running: watch::Sender<BTreeMap<TaskKey, Task>>,
    pub turns: Mutex<BTreeMap<AllocId, Weak<Mutex<()>>>>,
    pub status: watch::Sender<Status>,
    /// The guard's latest that can be relied on.
    pub receipt: watch::Sender<Receipt>,
    /// Fenced disks whose file systems could still write if they were unmounted.
    pub cutting: watch::Sender<BTreeSet<DiskId>>,
    /// What the gate stops, for the node's facts.
    pub gate_attributes: watch::Sender<BTreeMap<String, String>>,
    /// Of the fuller of the node's two directories.
    pub disk_room: watch::Sender<DiskRoom>,
    /// Rings each time that an allocation's directory has gone.
    pub removed_dirs: watch::Sender<()>,
    pub secret_reads: SecretReads,
    pub consul_sign_ins: Mutex<()>,
    pub meter: Meter,
    pub copies: crate::replicas::Copies,
    /// For the starts of tasks, and the mounts that the node makes itself.
    pub starts: Turnstile,
    /// Why the node cannot go on.
    pub failure: watch::Sender<Option<String>>,
    pub stopping: CancellationToken,
}

impl Shell {
    pub fn tell(&self, event: Event) {
        let _stopped = self.inputs.send(Input::Event(event));
    }

    pub fn send(&self, message: ToServer) {
        let _stopped = self.to_server.send(message);
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Unboxed, the task would have room for three copies of the work.
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work.boxed()));
    }

    /// For work that one of an allocation's tasks does for all.
    pub async fn turn_of(&self, alloc: AllocId) -> OwnedMutexGuard<()> {
        let mut turns = self.turns.lock().await;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&alloc).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(alloc, Arc::downgrade(&turn));
        drop(turns);
        turn.lock_owned().await
    }

    pub fn has_leader(&self) -> bool {
        self.leader.address.borrow().is_some() && !self.status.borrow().seeks_leader
    }

    pub fn has_lease(&self) -> bool {
        uptime() < self.status.borrow().lease_until
    }

    /// Waits for the guard to follow these orders, if there are any to wait for.
    pub async fn guard_knows(&self, orders: Option<u64>) {
        let _sender_is_ours = self.receipt.subscribe().wait_for(|it| Some(it.number) >= orders).await.is_ok();
    }

    /// Waits until a freeze that the guard's orders have ended is undone, or will not be repeated.
    pub async fn guard_lets_go(&self, attachment: AttachmentId) {
        let _sender_is_ours = self.receipt.subscribe().wait_for(|it| !it.lagging.contains(&attachment)).await.is_ok();
    }

    pub fn fail(&self, reason: String) {
        self.failure.send_replace(Some(reason));
    }

    /// Nomad's layout, which plugin jobs rely on.
    pub fn csi_path(&self, relative: &str) -> PathBuf {
        self.config.state_dir.join("csi").join(relative)
    }

    pub fn alloc_dir(&self, alloc: AllocId) -> PathBuf {
        self.config.alloc_dir.join(alloc.to_string())
    }
}

pub(crate) fn task_id(key: &TaskKey) -> TaskId {
    TaskId::new(&key.alloc.to_string(), &key.task)
}

/// Runs what may wait for a disk.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
