//! Which disks keep the gate shut, and which it cannot protect.

use std::collections::BTreeSet;

use pannier_model::{AllocOrder, AttachmentId, Observation, Wait};

use super::Disks;
use super::mounts::Disk;
use crate::gate::{Endpoint, Route};
use crate::records::{Doom, Purge};
use crate::{TaskKey, Turn};

impl Disk {
    /// Its mounts are stale, and writes from them may still be queued.
    pub fn holds_gate(&self) -> bool {
        self.record.purge == Purge::Due
    }

    /// Adds to the ways by which the disk's storage is reached.
    pub fn extend_route(&mut self, more: Route) {
        let mut route = self.record.route.clone();
        route.add(more);
        if route != self.record.route {
            self.record.edit().route = route;
        }
    }

    /// The servers count on the gate from the first mount on, so each later one must be behind it while it is made.
    pub fn gate_known_route(&mut self) {
        let known = self.record.order.gated_at.iter().flatten();
        let endpoints = known.copied().map(Endpoint::Server).collect();
        self.extend_route(Route { endpoints, ..Route::default() });
    }

    /// The task that serves a stale mount of this disk, while the gate is shut for it.
    pub fn doomed_daemon(&self) -> Option<&TaskKey> {
        self.record.daemon.as_ref().filter(|_| self.holds_gate())
    }

    /// `None` if the gate stops all of its traffic. `gate_fault` is why the node has no working gate.
    fn why_ungated(&self, gate_fault: Option<&str>) -> Option<String> {
        let route = &self.record.route;
        if let Some(way) = &route.unseen {
            return Some(format!("the kernel's gate cannot see the traffic of {way}"));
        }
        let fault = gate_fault.filter(|_| !route.endpoints.is_empty())?;
        Some(format!("the node cannot set up its gate: {fault}"))
    }

    fn is_doomed_on_unknown_route(&self) -> bool {
        let record = &self.record;
        let mut mounts = record.staging.iter().chain(record.targets.iter().map(|target| &target.mount));
        let is_unknown = record.route.endpoints.is_empty() && !mounts.any(|mount| mount.is_sure);
        is_unknown && record.doom.is_some() && self.is_guarded() && self.is_cut.is_none()
    }

    fn may_be_purged(&self) -> bool {
        self.record.purge == Purge::NotDue && !self.record.owes_unstage && !self.record.route.endpoints.is_empty()
    }

    fn begin_purge(&mut self) {
        let record = self.record.edit();
        record.purge = Purge::Due;
        record.doom.get_or_insert(Doom::Abandoned);
        self.is_cut = None;
    }
}

impl Disks {
    /// A purge fails all that waits for its storage. So other disks on that storage lose writes too, and start afresh.
    pub(super) fn begin_purges(&mut self) {
        self.presume_routes();
        for disk in self.disks.values_mut().filter(|disk| disk.may_be_purged()) {
            if disk.record.doom.is_some() && disk.record.order.fencing.freezes() {
                disk.begin_purge();
            }
        }
        loop {
            let shut = self.shut_endpoints();
            let is_hit = |disk: &&mut Disk| disk.may_be_purged() && disk.record.route.meets(&shut);
            let Some(neighbour) = self.disks.values_mut().find(is_hit) else { return };
            neighbour.begin_purge();
        }
    }

    /// A mount that was never answered may have landed all the same, and may have writes queued behind the gate of any
    /// other disk. It has to be purged before that one opens.
    fn presume_routes(&mut self) {
        if !self.disks.values().any(Disk::is_doomed_on_unknown_route) {
            return;
        }
        let gated = self.disks.values().filter(|disk| disk.is_guarded() || disk.holds_gate());
        let endpoints: BTreeSet<_> = gated.flat_map(|disk| disk.record.route.servers().map(Endpoint::Server)).collect();
        for disk in self.disks.values_mut().filter(|disk| disk.is_doomed_on_unknown_route()) {
            disk.extend_route(Route { endpoints: endpoints.clone(), ..Route::default() });
        }
    }

    fn shut_endpoints(&self) -> BTreeSet<Endpoint> {
        let holders = self.disks.values().filter(|disk| disk.holds_gate());
        holders.flat_map(|disk| disk.record.route.endpoints.iter().cloned()).collect()
    }

    /// The stale mounts of these attachments are gone, so their gate may open.
    pub fn finish_purges(&mut self, purged: &BTreeSet<AttachmentId>) {
        for disk in self.disks.values_mut().filter(|disk| disk.holds_gate()) {
            if purged.contains(&disk.record.order.attachment) {
                disk.record.edit().purge = Purge::Done;
            }
        }
    }

    /// Takes in how a mounted disk's storage is reached.
    pub fn note_route(&mut self, attachment: AttachmentId, route: Route) {
        let standing = self.disks.values_mut().filter(|disk| disk.record.doom.is_none() && !disk.record.owes_unstage);
        if let Some(disk) = standing.into_iter().find(|disk| disk.record.order.attachment == attachment) {
            disk.extend_route(route);
        }
    }

    fn behind_gate(&self) -> impl Iterator<Item = &Disk> {
        self.disks.values().filter(|disk| disk.is_guarded() && disk.record.doom.is_none())
    }

    /// The disks for which the end of the lease proves nothing.
    pub fn ungated(&self, gate_fault: Option<&str>) -> impl Iterator<Item = Observation> {
        self.behind_gate().filter_map(move |disk| {
            let order = &disk.record.order;
            let why = disk.why_ungated(gate_fault)?;
            Some(Observation::Ungated { disk: order.disk.clone(), attachment: order.attachment, why })
        })
    }

    /// The disks that the gate protects, as far as the servers do not know. The guard must follow the latest orders.
    pub fn newly_gated(&self, gate_fault: Option<&str>) -> impl Iterator<Item = Observation> {
        self.behind_gate().filter_map(move |disk| {
            let order = &disk.record.order;
            let is_traced = disk.record.targets.iter().any(|target| target.mount.is_sure);
            let at: BTreeSet<_> = disk.record.route.servers().collect();
            let is_news = order.gated_at.as_ref().is_none_or(|known| !at.is_subset(known));
            let is_due = is_traced && is_news && disk.why_ungated(gate_fault).is_none();
            is_due.then(|| Observation::Gated { disk: order.disk.clone(), attachment: order.attachment, at })
        })
    }

    /// Whether a purge would kill the task again if it were started now.
    pub fn is_purging_daemon_of(&self, task: &TaskKey) -> bool {
        self.disks.values().any(|disk| disk.doomed_daemon() == Some(task))
    }

    /// Set while a stale mount of one of the allocation's disks keeps the gate shut.
    pub(super) fn purge_wait(&self, turn: &Turn, alloc: &AllocOrder) -> Option<Wait> {
        let disk =
            alloc.claims.iter().filter_map(|claim| self.disks.get(&claim.disk)).find(|disk| disk.holds_gate())?;
        Some(Wait {
            what: format!(
                "the node to discard the writes that its old mount of volume {} has queued",
                disk.record.order.volume
            ),
            since: turn.now.wall,
            ends_when: "the kernel has failed them, or the node reboots; until then nothing reaches that storage"
                .into(),
            ..Wait::default()
        })
    }
}
