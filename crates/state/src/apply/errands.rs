//! Errands, from their beginning to what their ends do to volumes.

use std::sync::Arc;

use pannier_model::{
    Ability, Attachment, Call, CallError, CallErrorKind, CallId, CallKind, DiskId, DiskSnapshot, Done, Errand,
    ErrandId, ExternalId, Failure, Happening, NodeId, PluginId, ReplicaSet, Secrets, SnapshotId, Volume, VolumeKey,
    Work,
};

use super::Writer;
use crate::refusal::require;
use crate::{ErrandStep, Refusal};

impl Writer<'_> {
    /// Asking again for an errand that is still open only renews its secrets.
    pub fn begin_errand(&mut self, asked: &Errand) -> Result<(), Refusal> {
        let key = &asked.volume;
        if let Some(known) = self.state.errand(asked.id).cloned() {
            if known.is_open() {
                self.put_errand(Errand { secrets: asked.secrets.clone(), ..known });
            }
            return Ok(());
        }
        let mut errand = Errand { create_index: self.index, since: self.at, ..asked.clone() };
        if let Work::Create { volume, .. } = &errand.work {
            if self.state.volume(key).is_some() {
                return Err(Refusal::VolumeExists(key.clone()));
            }
            self.state.check_creation(volume)?;
            self.withdraw(CallKind::Create, key)?;
            self.put_errand(errand);
            return Ok(());
        }
        let mut volume = self.volume(key)?;
        // The ID may have passed to another volume since the user asked.
        if (errand.volume_index, &errand.disk) != (volume.create_index, &volume.disk) {
            return Err(Refusal::UnknownVolume(key.clone()));
        }
        if volume.deleting {
            return Err(Refusal::VolumeDeleting(key.clone()));
        }
        let plugin = &errand.disk.plugin;
        match &mut errand.work {
            Work::Delete => {
                self.state.check_ability(plugin, Ability::Create)?;
                self.mark_deleting(key)?;
            }
            Work::Expand { is_offline, .. } => {
                self.state.check_ability(plugin, Ability::Expand)?;
                *is_offline =
                    self.state.plugin(plugin).and_then(|it| it.controller).is_some_and(|it| it.expands_offline);
                self.withdraw(CallKind::Expand, key)?;
            }
            Work::Snapshot { is_scheduled: true, .. } => {
                volume.scheduled_snapshots.taken_until = self.at;
                self.store_volume(volume);
            }
            Work::Snapshot { .. } => self.state.check_ability(plugin, Ability::Snapshot)?,
            Work::Prune(snapshot) => {
                let kept = &volume.scheduled_snapshots.kept;
                let is_ours = kept.iter().any(|each| each.id == *snapshot) || self.state.is_left_over(snapshot);
                require(is_ours, "a snapshot pruned that no schedule or transfer made")?;
            }
            Work::Create { .. } => {}
        }
        self.put_errand(errand);
        Ok(())
    }

    /// Makes way for another of its kind. Two creates that differ could make two disks, so one that may land stays.
    pub fn withdraw(&mut self, kind: CallKind, volume: &VolumeKey) -> Result<(), Refusal> {
        let Some(earlier) = self.state.errand_to(kind, volume).cloned() else { return Ok(()) };
        if earlier.call.is_some() || (kind == CallKind::Create && earlier.may_land(self.at)) {
            return Err(Refusal::ErrandUnderWay(volume.clone(), kind));
        }
        self.end_errand(earlier, Err(CallError::new(CallErrorKind::Refused, "a later request took its place")));
        Ok(())
    }

    /// Moves an open errand on by a step that the leader has decided.
    pub fn step_errand(&mut self, id: ErrandId, step: &ErrandStep) -> Result<(), Refusal> {
        let errand = self.state.errand(id).filter(|errand| errand.is_open()).cloned();
        let mut errand = errand.ok_or(Refusal::Illegal("a step for an errand that is over"))?;
        if errand.call.is_some() {
            return Err(Refusal::ErrandUnderWay(errand.volume, errand.work.kind()));
        }
        let is_armed = errand.work == Work::Delete && self.state.volume_of(&errand).is_some();
        match step {
            &ErrandStep::Call { id, runner } => {
                require(!self.state.is_calling(&errand.disk), "two calls for one disk")?;
                require(self.state.is_node_ready(runner), "a call by a lost node")?;
                require(is_armed || errand.work != Work::Delete, "a delete of a volume that was deregistered")?;
                errand.call = Some(Call { id, kind: errand.work.kind(), runner, started_at: self.at });
                errand.last_controller = Some(runner);
                self.put_errand(errand);
            }
            ErrandStep::Fail(error) => {
                let count = errand.failures().saturating_add(1);
                errand.failure = Some(Failure { call: errand.work.kind(), error: error.clone(), count, at: self.at });
                self.put_errand(errand);
            }
            ErrandStep::End(outcome) => {
                require(!(is_armed && errand.may_land(self.at)), "a volume reopened while its delete may land")?;
                self.end_errand(errand, outcome.clone());
            }
        }
        Ok(())
    }

    /// Takes in how a node's call for an errand ended. News of a call that no errand awaits is dropped.
    pub fn end_errand_call(&mut self, runner: NodeId, call: CallId, outcome: &Result<Done, CallError>) {
        let found = self.state.errands_run_by(runner).find(|each| each.call.is_some_and(|each| each.id == call));
        let Some(mut errand) = found.cloned() else { return };
        let Some(Call { kind, started_at, .. }) = errand.call.take() else { return };
        if let Some(node) = self.state.node(runner).filter(|_| kind == CallKind::Expand) {
            let mut disk = self.disk(&errand.disk);
            let error = outcome.as_ref().err().map(CallError::to_string);
            let called = Happening::Called { kind, took: self.at - started_at, error, times: 1 };
            disk.record(self.at, (&*node.facts).into(), called);
            self.put_disk(disk);
        }
        let is_attached = self.state.attachments_of(&errand.disk).iter().any(Attachment::blocks);
        let error = match (outcome, &mut errand.work) {
            // CSI has the call repeated until the snapshot is ready.
            (Ok(Done::Snapshot(taken)), Work::Snapshot { is_scheduled: true, .. }) if !taken.is_ready => {
                self.keep_snapshot(&errand, taken);
                CallError::new(CallErrorKind::Busy, "the snapshot is not ready yet")
            }
            // The disk's name is not known of a registered volume, and a driver may shorten two names to one.
            (Ok(Done::Created { external_id, .. }), Work::Create { volume, .. })
                if volume.genesis.name.is_some() && self.has_volume(&errand.disk.plugin, external_id) =>
            {
                let why = "the plugin answered with the disk of another volume; choose another `name`";
                CallError::new(CallErrorKind::Refused, why)
            }
            (Ok(_), _) => return self.end_errand(errand, outcome.clone()),
            (Err(error), Work::Delete | Work::Prune(_)) if error.kind == CallErrorKind::NotFound => {
                return self.end_errand(errand, Ok(Done::Removed));
            }
            // This is how a plugin says that it cannot expand a disk in use.
            (Err(error), Work::Expand { is_offline: is_offline @ false, .. })
                if error.kind == CallErrorKind::Precondition && is_attached =>
            {
                (*is_offline, errand.failure) = (true, None);
                return self.put_errand(errand);
            }
            (Err(error), _) => error.clone(),
        };
        if error.kind == CallErrorKind::Unanswered {
            errand.in_doubt_until = self.at + Attachment::LATE_LANDING;
        }
        errand.was_put_off |= error.kind == CallErrorKind::Busy;
        errand.failure = Some(Failure { call: kind, error, count: errand.failures().saturating_add(1), at: self.at });
        self.put_errand(errand);
    }

    fn has_volume(&self, plugin: &PluginId, external_id: &ExternalId) -> bool {
        self.state.volumes_of(&DiskId { plugin: plugin.clone(), external_id: external_id.clone() }).next().is_some()
    }

    /// Closes an errand, and changes its volume by the outcome.
    pub fn end_errand(&mut self, mut errand: Errand, mut outcome: Result<Done, CallError>) {
        // The volume that it makes must not find it still open.
        self.state.set_errand(errand.id, None);
        self.changes.assignments.extend(errand.last_controller);
        if errand.disk.plugin.is_replicated() {
            // Copies and snapshots that were begun for it may have to go.
            let is_its_own = |set: &&ReplicaSet| set.creation == Some(errand.id) || set.snapshot(errand.id).is_some();
            self.changes.disks.extend(self.state.replica_sets().filter(is_its_own).map(|set| set.layout.id.disk()));
        }
        let volume = self.state.volume_of(&errand).cloned();
        self.note_snapshot_owner(&errand, &outcome);
        match (&mut errand.work, &outcome, volume) {
            (Work::Create { volume, .. }, ..) => {
                let mut volume = std::mem::take(&mut **volume);
                if let Ok(Done::Created { external_id, provided }) = outcome.clone() {
                    (volume.disk.external_id, volume.provided) = (external_id, Some(provided));
                    if let Err(refusal) = self.put_volume(&volume) {
                        let why = format!("disk {} was made, but cannot be registered: {refusal}", volume.disk);
                        outcome = Err(CallError::new(CallErrorKind::Refused, why));
                    }
                }
            }
            (Work::Delete, Ok(_), Some(volume)) => {
                self.state.set_volume(&volume.key, None);
                self.forget_reservation(&volume.disk);
            }
            (Work::Delete, Err(_), Some(volume)) => self.store_volume(Volume { deleting: false, ..volume }),
            (
                &mut Work::Expand { capacity_min, capacity_max, .. },
                &Ok(Done::Expanded { capacity, needs_node }),
                Some(volume),
            ) => {
                self.note_expansion(
                    Volume { capacity_min, capacity_max, ..volume },
                    capacity.max(capacity_min),
                    needs_node,
                );
            }
            (Work::Snapshot { is_scheduled: true, .. }, Ok(Done::Snapshot(taken)), _) => {
                self.keep_snapshot(&errand, taken)
            }
            (Work::Prune(snapshot), Ok(_), Some(mut volume)) => {
                volume.scheduled_snapshots.kept.retain(|each| each.id != *snapshot);
                self.store_volume(volume);
            }
            _ => {}
        }
        self.changes.room = true;
        self.put_errand(Errand {
            outcome: Some(outcome),
            call: None,
            secrets: Secrets::default(),
            since: self.at,
            ..errand
        });
    }

    fn note_snapshot_owner(&mut self, errand: &Errand, outcome: &Result<Done, CallError>) {
        let owners = &mut self.state.snapshot_owners;
        let plugin = errand.disk.plugin.clone();
        match (&errand.work, outcome) {
            // A plugin may answer a name that is taken with the snapshot that has it, which stays its owner's.
            (_, Ok(Done::Snapshot(taken))) if taken.source == errand.disk.external_id || taken.source.is_empty() => {
                owners.entry((plugin, taken.id.clone())).or_insert_with(|| errand.volume.namespace.clone());
            }
            (Work::Prune(snapshot), Ok(_)) => drop(owners.remove(&(plugin, snapshot.clone()))),
            _ => {}
        }
    }

    fn note_expansion(&mut self, mut volume: Volume, capacity: i64, needs_node: bool) {
        let provided = volume.provided.get_or_insert_default();
        provided.capacity = capacity;
        if needs_node {
            provided.grow_to = capacity;
            let mut disk = self.disk(&volume.disk);
            disk.attachments.iter_mut().for_each(|attachment| attachment.grow_to = capacity);
            self.put_disk(disk);
        }
        self.store_volume(volume);
    }

    /// A node has grown a disk's file system to this size.
    pub fn note_growth(&mut self, node: NodeId, disk: &DiskId, bytes: i64) {
        self.edit_attachment(disk, node, |_, attachment| {
            if attachment.grow_to <= bytes {
                attachment.grow_to = 0;
            }
        });
        for mut volume in self.state.volumes_of(disk).cloned().collect::<Vec<_>>() {
            if let Some(provided) = volume.provided.as_mut().filter(|it| (1..=bytes).contains(&it.grow_to)) {
                provided.grow_to = 0;
                self.store_volume(volume);
            }
        }
    }

    fn keep_snapshot(&mut self, errand: &Errand, taken: &DiskSnapshot) {
        let Some(mut volume) = self.state.volume_of(errand).cloned() else { return };
        volume.scheduled_snapshots.kept.retain(|each| each.id != taken.id);
        volume.scheduled_snapshots.kept.push(taken.clone());
        self.store_volume(volume);
    }

    /// Drops what the state knows of a snapshot that has been deleted.
    pub fn forget_snapshot(&mut self, plugin: &PluginId, snapshot: &SnapshotId) -> Result<(), Refusal> {
        self.state.snapshot_owners.remove(&(plugin.clone(), snapshot.clone()));
        let keeps = |volume: &&Volume| {
            volume.disk.plugin == *plugin && volume.scheduled_snapshots.kept.iter().any(|each| each.id == *snapshot)
        };
        for mut volume in self.state.volumes().filter(keeps).cloned().collect::<Vec<_>>() {
            volume.scheduled_snapshots.kept.retain(|each| each.id != *snapshot);
            self.store_volume(volume);
        }
        Ok(())
    }

    fn put_errand(&mut self, errand: Errand) {
        let new = Arc::new(errand);
        let old = self.state.set_errand(new.id, Some(new.clone()));
        self.changes.assignments.extend(old.iter().chain([&new]).filter_map(|errand| Some(errand.call?.runner)));
        self.changes.volumes.insert(new.volume.clone());
        self.changes.disks.insert(new.disk.clone());
        self.changes.jobs.extend(new.customer().map(|customer| customer.job.clone()));
    }
}
