//! The disks on a node: staged once, published for each holder, and taken down in the opposite order.

mod debts;
mod epoch;
mod gate;
mod mounts;
mod reservation;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{
    AllocOrder, AttachmentId, CallError, Claim, ClaimState, DiskId, DiskOrder, Now, Observation, Wait,
};

use self::mounts::Disk;
use crate::alloc::Allocs;
use crate::guard::GuardedDisk;
use crate::plugins::Plugins;
use crate::records::{DiskRecord, Doom, Purge, Save, Tracked};
use crate::{Effect, Mounted, Route, TaskKey, Turn};

#[derive(Debug, Default)]
pub(crate) struct Disks {
    disks: BTreeMap<DiskId, Disk>,
    /// From the latest assignment since the agent started.
    orders: BTreeMap<DiskId, DiskOrder>,
    removed: Vec<DiskId>,
    /// Those whose latest call cleared their reservation. After a restart the servers take it to stand, which is safe.
    unreserved: BTreeSet<DiskId>,
}

impl Disks {
    /// After a reboot nothing is mounted, but the plugin may have left things to undo.
    pub fn restore(records: BTreeMap<DiskId, std::sync::Arc<DiskRecord>>, has_rebooted: bool) -> Self {
        let mut disks: BTreeMap<_, _> =
            records.into_iter().map(|(id, record)| (id, Disk::new(Tracked::saved(record)))).collect();
        for disk in disks.values_mut().filter(|_| has_rebooted) {
            disk.doubt();
            let record = disk.record.edit();
            record.backing = None;
            record.client = None;
            record.route = Route::default();
            record.daemon = None;
            record.purge = Purge::NotDue;
        }
        Self { disks, ..Self::default() }
    }

    /// Takes in the disks that the leader wants here now.
    pub fn assign(&mut self, orders: &[DiskOrder]) {
        self.orders = orders.iter().map(|order| (order.disk.clone(), order.clone())).collect();
        self.unreserved.retain(|id| self.orders.contains_key(id));
        for (id, disk) in self.disks.iter_mut().filter(|(_, disk)| !disk.record.owes_unstage) {
            match self.orders.get(id).filter(|order| order.attachment == disk.record.order.attachment) {
                Some(order) if *order == disk.record.order => {}
                Some(order) => {
                    // The disk is being attached again, so it may come back as another device.
                    if order.publish_context.is_none() {
                        disk.doubt_idle_stage();
                    }
                    disk.record.edit().order = order.clone();
                }
                None if disk.record.doom == Some(Doom::Fenced) => {}
                None => disk.record.edit().doom = Some(Doom::Fenced),
            }
        }
    }

    /// The guard has given these attachments up, and their mounts must never be used again.
    pub fn abandon(&mut self, attachments: &BTreeSet<AttachmentId>) {
        let standing = self.disks.values_mut().filter(|disk| disk.record.doom.is_none() && !disk.record.owes_unstage);
        for disk in standing.filter(|disk| attachments.contains(&disk.record.order.attachment)) {
            disk.record.edit().doom = Some(Doom::Abandoned);
        }
    }

    /// Takes in how a node plugin's call ended, and returns what the leader should hear of it.
    pub fn end_call(&mut self, now: Now, id: &DiskId, outcome: Result<Mounted, CallError>) -> Option<Observation> {
        let disk = self.disks.get_mut(id)?;
        if outcome.as_ref().is_ok_and(|found| found.is_unreserved) {
            self.unreserved.insert(id.clone());
        } else {
            self.unreserved.remove(id);
        }
        let observation = disk.end_call(now, outcome);
        if disk.is_gone {
            self.disks.remove(id);
            self.removed.push(id.clone());
        }
        observation
    }

    /// The disk's mount is no longer to be trusted.
    pub fn lose_mount(&mut self, id: &DiskId) {
        self.disks.get_mut(id).into_iter().for_each(Disk::doubt);
    }

    /// The shell has cut the disk's mounts off from their storage.
    pub fn finish_cut(&mut self, id: &DiskId) {
        self.disks.get_mut(id).into_iter().for_each(|disk| disk.is_cut = Some(true));
    }

    fn mounted(&self) -> impl Iterator<Item = (&DiskId, &Disk)> {
        self.disks.iter().filter(|(_, disk)| !disk.record.owes_unstage)
    }

    /// Whether nothing that was fenced can write any more.
    pub fn is_all_cut(&self) -> bool {
        self.mounted().all(|(_, disk)| disk.record.doom.is_none() || disk.is_cut == Some(true))
    }

    /// Some of the disk is mounted here, or may be.
    pub fn is_mounted(&self, id: &DiskId) -> bool {
        self.disks.get(id).is_some_and(|disk| !disk.record.owes_unstage)
    }

    /// A task may still be told that a write to it has succeeded.
    pub fn may_be_written(&self, id: &DiskId) -> bool {
        self.is_mounted(id) && self.disks.get(id).is_some_and(|disk| disk.is_cut != Some(true))
    }

    /// The disks that are still mounted here although they were fenced.
    pub fn stale(&self) -> BTreeSet<DiskId> {
        self.mounted().filter(|(_, disk)| disk.record.doom == Some(Doom::Fenced)).map(|(id, _)| id.clone()).collect()
    }

    fn used_by(&self, alloc: &AllocOrder) -> impl Iterator<Item = &Disk> {
        let disks = alloc.claims.iter().filter_map(|claim| self.disks.get(&claim.disk));
        disks.filter(|disk| disk.record.targets.iter().any(|target| target.alloc == alloc.id))
    }

    /// Why this allocation can no longer use one of its disks. A fence comes before other reasons.
    pub fn doom_of(&self, alloc: &AllocOrder) -> Option<Doom> {
        self.used_by(alloc).filter_map(|disk| disk.record.doom).min_by_key(|doom| *doom != Doom::Fenced)
    }

    /// One of its disks relies on the lease.
    pub fn is_guarded(&self, alloc: &AllocOrder) -> bool {
        self.used_by(alloc).any(Disk::is_guarded)
    }

    /// A disk is still mounted for it, or may be.
    pub fn has_targets(&self, alloc: &AllocOrder) -> bool {
        self.used_by(alloc).next().is_some()
    }

    /// Each claim's disk and target, if all are published.
    pub fn targets_of(&self, alloc: &AllocOrder) -> Option<BTreeMap<String, (DiskId, String)>> {
        let target = |claim: &Claim| {
            let disk = self
                .disks
                .get(&claim.disk)
                .filter(|disk| claim.state == ClaimState::Held && disk.record.doom.is_none())?;
            let target = disk.record.targets.iter().find(|each| each.alloc == alloc.id && each.claim == claim.name)?;
            (target.mount.is_sure && !disk.is_broken_at(target))
                .then(|| (claim.name.clone(), (claim.disk.clone(), target.mount.dir.clone())))
        };
        alloc.claims.iter().map(target).collect()
    }

    /// The plugin tasks that a call is running at, which must not be stopped yet.
    pub fn busy_plugins(&self) -> impl Iterator<Item = &TaskKey> {
        self.disks.values().filter_map(Disk::busy_plugin)
    }

    /// Why a disk that the allocation holds is not being mounted or unmounted.
    pub fn wait_of(&self, turn: &mut Turn, alloc: &AllocOrder, plugins: &Plugins) -> Option<Wait> {
        if let Some(wait) = self.purge_wait(turn, alloc) {
            return Some(wait);
        }
        alloc.claims.iter().filter(|claim| claim.state == ClaimState::Held).find_map(|claim| {
            let order = self.orders.get(&claim.disk).filter(|order| order.publish_context.is_some())?;
            mounts::wait_for(turn, self.disks.get(&claim.disk), order, plugins)
        })
    }

    /// Moves each disk on as far as it can go now.
    pub fn step(&mut self, turn: &mut Turn, allocs: &Allocs, plugins: &Plugins) {
        for (id, order) in &self.orders {
            let is_wanted = order.release.is_none() && !order.is_doubted && allocs.wanting(id).next().is_some();
            // A new stage takes over whatever the plugin cannot undo of the last one.
            let is_free = self.disks.get(id).is_none_or(|disk| {
                let can_pay = plugins.node(&id.plugin, Some(&disk.record.mounts_dir)).is_some();
                disk.record.owes_unstage && disk.is_idle() && !(can_pay && disk.must_pay_first())
            });
            if is_wanted
                && is_free
                && let Some(disk) = Disk::begin(turn, order, plugins)
            {
                self.disks.insert(id.clone(), disk);
            }
        }
        self.begin_purges();
        for (id, disk) in &mut self.disks {
            if disk.record.doom.is_some() && disk.is_cut.is_none() {
                disk.is_cut = Some(false);
                let GuardedDisk { attachment, tasks, dirs, .. } = disk.to_guard(allocs);
                turn.effects.push(Effect::CutOff {
                    disk: id.clone(),
                    attachment,
                    tasks,
                    dirs,
                    is_guarded: disk.is_guarded() || disk.holds_gate(),
                    // A shutdown would wait for the suspended writes, and DRBD keeps them from the new holder.
                    is_purged: disk.holds_gate() || id.plugin.is_replicated(),
                });
            }
            disk.step(turn, allocs, plugins);
            disk.keep_up(turn, plugins);
            let attachment = disk.record.order.attachment;
            let client = |address| Observation::ClientAddress { disk: id.clone(), attachment, address };
            turn.facts.extend(disk.record.client.map(client));
            disk.report_reservation(turn);
        }
        for (id, order) in &self.orders {
            if self.disks.get(id).is_none_or(|disk| disk.record.owes_unstage) {
                let attachment = order.attachment;
                let has_unreserved = self.unreserved.contains(id);
                let unstaged =
                    |release| Observation::Unstaged { disk: id.clone(), attachment, release, has_unreserved };
                turn.facts.extend(order.release.map(unstaged));
                turn.facts.extend(order.severed.map(|severed| Observation::Unmounted { disk: id.clone(), severed }));
            }
        }
    }

    /// The disks that the guard must know of.
    pub fn to_guard(&self, allocs: &Allocs) -> Vec<GuardedDisk<TaskKey>> {
        let guarded = self.disks.values().filter(|disk| disk.is_guarded() || disk.holds_gate());
        guarded.map(|disk| disk.to_guard(allocs)).collect()
    }

    /// The disks whose change of fencing this node can follow, and has yet to confirm.
    pub fn unconfirmed_fencing(&self, can_freeze: bool) -> impl Iterator<Item = &DiskId> {
        let can_follow = move |order: &DiskOrder| can_freeze || !order.fencing.freezes();
        self.orders
            .values()
            .filter(move |order| order.fencing_unconfirmed && can_follow(order))
            .map(|order| &order.disk)
    }

    /// Adds the records that have changed since the last time.
    pub fn take_saves(&mut self, saves: &mut Vec<Save>) {
        saves.extend(self.removed.drain(..).map(|id| Save::Disk(id, None)));
        for (id, disk) in &mut self.disks {
            saves.extend(disk.record.take_change().map(|record| Save::Disk(id.clone(), Some(record))));
        }
    }
}
