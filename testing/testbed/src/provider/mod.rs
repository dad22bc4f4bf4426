//! The storage behind every host's plugin. It records each call, judges it, and misbehaves when it is told to.

mod books;
mod disks;
mod serve;

use std::collections::BTreeMap;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tonic::Code;

use self::books::Books;
use crate::Storage;
use crate::wait::{lock, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rpc {
    /// Not a call: a plugin's process has started, and does not listen yet.
    Start,
    Create,
    Delete,
    Attach,
    Detach,
    Stage,
    Unstage,
    Publish,
    Unpublish,
    Expand,
    /// The node's part of an expansion.
    Grow,
    /// It is answered at once, and is not among the calls.
    List,
}

impl Rpc {
    fn is_for_controller(self) -> bool {
        matches!(self, Self::Create | Self::Delete | Self::Attach | Self::Detach | Self::Expand)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Fail(Code),
    /// Does the work, and reports a failure all the same.
    FailAfter(Code),
    /// Reports success, and does nothing.
    Pretend,
    /// Waits until the fault is lifted. A controller's call then takes effect even if its caller is gone.
    Hang,
    /// An attach times out at once, and takes effect at [`Provider::land`].
    LandLate,
}

/// What a plugin sends for each call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ask {
    pub rpc: Rpc,
    pub disk: String,
    pub host: String,
    pub via: String,
    pub staging: String,
    pub device: String,
    /// For a create, the zone. For an expansion, the size.
    pub detail: String,
    pub secrets: BTreeMap<String, String>,
}

impl Ask {
    pub fn new(rpc: Rpc, disk: &str, host: &str) -> Self {
        let (via, staging, device, detail, secrets) = Default::default();
        Self { rpc, disk: disk.into(), host: host.into(), via, staging, device, detail, secrets }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Verdict {
    /// The plugin is to do its part with the disk at this path, and say how that went.
    Work(String),
    Done(String),
    Failed(i32, String),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub rpc: Rpc,
    /// `disk-` and the name that it was created with.
    pub disk: String,
    /// The host that the call is about.
    pub host: String,
    /// The host whose plugin took it.
    pub via: String,
    /// For a create, the zone. For an expansion, the size.
    pub detail: String,
    pub secrets: BTreeMap<String, String>,
    /// Since the scenario began.
    pub began: Duration,
    /// `None` while it is in flight.
    pub outcome: Option<Result<(), String>>,
}

impl Call {
    pub fn has_succeeded(&self) -> bool {
        self.outcome == Some(Ok(()))
    }
}

struct Rule {
    rpc: Rpc,
    target: String,
    fault: Fault,
    times: usize,
}

#[derive(Clone)]
pub struct Provider(Arc<Mutex<Books>>);

impl Provider {
    pub(crate) fn start(root: &Path, storage: Storage) -> Self {
        let provider = Self(Arc::new(Mutex::new(Books::new(root.join("disks"), storage))));
        let listener = UnixListener::bind(root.join("provider.sock")).unwrap();
        let serving = provider.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let provider = serving.clone();
                thread::spawn(move || provider.serve(&stream));
            }
        });
        provider
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.0)
    }

    /// Spoils calls until [`Self::lift`]. `target` is a disk, a host, or empty for all.
    pub fn spoil(&self, rpc: Rpc, target: &str, fault: Fault) {
        self.spoil_next(usize::MAX, rpc, target, fault);
    }

    pub fn spoil_next(&self, times: usize, rpc: Rpc, target: &str, fault: Fault) {
        self.books().rules.push(Rule { rpc, target: target.into(), fault, times });
    }

    /// Ends every fault.
    pub fn lift(&self) {
        self.books().rules.clear();
    }

    pub fn lift_from(&self, rpc: Rpc) {
        self.books().rules.retain(|rule| rule.rpc != rpc);
    }

    /// From here on, an attach or detach is refused while another for the same host is under way.
    pub fn lock_hosts(&self) {
        self.books().locks_hosts = true;
    }

    /// Lets the attaches that timed out take effect.
    pub fn land(&self) {
        self.books().land();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.books().calls.clone()
    }

    /// Each call after the first `earlier`, as its kind and the host that it is about.
    pub fn steps_after(&self, earlier: usize) -> Vec<String> {
        self.calls()[earlier..].iter().map(|call| format!("{:?} {}", call.rpc, call.host)).collect()
    }

    pub fn count(&self, rpc: Rpc) -> usize {
        self.books().calls.iter().filter(|call| call.rpc == rpc).count()
    }

    #[track_caller]
    pub fn await_in_flight(&self, rpc: Rpc) -> Call {
        let find = || self.calls().into_iter().find(|call| call.rpc == rpc && call.outcome.is_none());
        until(&format!("a call of {rpc:?} is in flight"), find)
    }

    /// Each attached disk, and its hosts.
    pub fn attached(&self) -> Vec<(String, String)> {
        self.books().disks.attached()
    }

    /// As someone would in the provider's console.
    pub fn detach_by_hand(&self, disk: &str, host: &str) {
        self.books().disks.detach(disk, host);
    }

    pub fn attach_by_hand(&self, disk: &str, host: &str) {
        self.books().disks.attach(disk, host).unwrap();
    }

    pub fn has_disk(&self, disk: &str) -> bool {
        self.books().disks.exists(disk)
    }

    /// The calls that broke CSI's rules.
    pub fn breaches(&self) -> Vec<String> {
        self.books().breaches.clone()
    }

    /// `init` is the host's first process, whose mount table says what is really mounted there.
    pub(crate) fn watch(&self, host: &str, init: u32) {
        self.books().inits.insert(host.into(), init);
    }

    /// The servers may lose this host, and then have to detach its disks without its help.
    pub(crate) fn excuse(&self, host: &str) {
        self.books().excused.insert(host.into());
    }
}
