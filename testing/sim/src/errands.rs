//! Disks that are made, expanded and destroyed: what users ask for, what the provider does, and what must hold.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::CallErrorKind::{Busy, NotFound, NotSent, Precondition, Refused, Unanswered};
use pannier_model::{
    Attachment, CallError, CallId, CallKind, Done, Errand, ErrandId, ErrandOrder, EvalId, ExternalId, JobKey,
    Namespace, Provided, Span, Timestamp, Volume, VolumeId, VolumeKey, Work,
};
use pannier_node_core::{Event, NodeCall, TaskKey};
use pannier_state::{Command, Refusal};
use pannier_volumes::{Purpose, submission};

use crate::chance::Chance;
use crate::jobs::{MAKER, VOLUMES, volume};
use crate::mounts::{Fate, error};
use crate::world::{World, note};
use crate::{Breach, Rare};

const GIB: i64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expansion {
    Online,
    Offline,
    /// It shows only in the answer to a call for a disk in use.
    OfflineUnannounced,
}

pub(crate) struct Stored {
    /// What it was created as.
    name: ExternalId,
    made_for: VolumeId,
    pub size: i64,
    file_system: i64,
}

/// The provider's disks.
pub(crate) struct Stock {
    pub expansion: Expansion,
    /// Calls that are still to land.
    pub pending: BTreeMap<CallId, (CallKind, ExternalId)>,
    /// A user has asked for their deletion, and they have not been made or mounted since.
    pub doomed: BTreeSet<ExternalId>,
    pub has_doubted_delete: bool,
    pub disks: BTreeMap<ExternalId, Stored>,
    deleted: BTreeSet<ExternalId>,
    /// A disk's ID comes from its name, as with shares. Otherwise no ID is given twice.
    reuses_ids: bool,
}

impl Stock {
    pub fn new(chance: &mut Chance) -> Self {
        let stored = |(volume, disk): (&str, &str)| {
            (disk.into(), Stored { name: disk.into(), made_for: volume.into(), size: GIB, file_system: GIB })
        };
        let ways = [Expansion::Online, Expansion::Online, Expansion::Offline, Expansion::OfflineUnannounced];
        let expansion = chance.pick(&ways);
        let reuses_ids = chance.percent(60);
        let disks = VOLUMES.map(stored).into();
        let (pending, doomed, deleted, has_doubted_delete) = Default::default();
        Self { expansion, pending, doomed, has_doubted_delete, disks, deleted, reuses_ids }
    }

    pub fn has(&self, disk: &ExternalId) -> bool {
        self.disks.contains_key(disk)
    }
}

impl World {
    pub fn change_stock(&mut self) {
        let state = self.servers.state.clone();
        let id = ErrandId::from_bits(self.chance.id());
        let name = format!("made[{}]", self.chance.below(2));
        let file = volume((&name, ""), None, false);
        let now = self.time_on(0).wall;
        match self.chance.below(7) {
            0..3 => {
                let is_used = |volume: &&Volume| state.disk(&volume.disk).is_some();
                let Some(old) = self.chance.any(state.volumes().filter(is_used)) else { return };
                let larger = Volume { capacity_min: old.capacity().max(GIB) + GIB, ..old.clone() };
                let commands = submission(&state, larger, Purpose::Register, id, now).map(|it| it.commands);
                let is_errand = |command: &Command| !matches!(command, Command::PutVolume(_));
                commands.into_iter().flatten().filter(is_errand).for_each(|command| self.submit(command));
            }
            3 if state.volume(&file.key).is_none() => {
                let commands = submission(&state, file, Purpose::Create, id, now).map(|it| it.commands);
                commands.into_iter().flatten().for_each(|command| self.submit(command));
            }
            _ => {
                let job = JobKey::new(Namespace::standard(), MAKER.name);
                let eval = EvalId::from_bits(self.chance.id());
                let spec = state.job(&job).map(|job| job.current.spec.clone());
                if self.chance.percent(80) {
                    self.submit(Command::StopJob { job, purge: false, eval });
                }
                self.within(0, 9_000, move |world| world.delete(&file.key, id));
                // Without faults, each action has to take its full effect before the next.
                if let Some(spec) = spec.filter(|_| self.strikes(70)) {
                    self.within(3_000, 20_000, move |world| world.register(spec));
                }
            }
        }
    }

    fn delete(&mut self, key: &VolumeKey, id: ErrandId) {
        let mut state = self.servers.state.clone();
        let Some(volume) = state.volume(key).cloned() else { return };
        let command = Command::BeginErrand(Errand::on(id, &volume, Work::Delete).into());
        if let Err(Refusal::VolumeInUse { .. }) = state.apply(Timestamp::default(), &command) {
            self.tally.add(Rare::DeleteRefusedInUse);
        }
        self.submit(command);
    }

    pub fn chronicle_errands(&mut self, command: &Command) {
        let stock = &mut self.provider.stock;
        if let Command::BeginErrand(errand) = command
            && errand.work == Work::Delete
        {
            stock.doomed.insert(errand.disk.external_id.clone());
        }
        let is_doubted = |it: &Errand| it.work == Work::Delete && it.in_doubt_until > Timestamp::default();
        stock.has_doubted_delete |= self.servers.state.errands().any(is_doubted);
    }

    pub fn errand_call(&mut self, runner: usize, order: ErrandOrder, plugin: TaskKey) {
        let run = self.agent(runner).facts.run;
        let call = order.id;
        let kind = order.work.kind();
        let disk = order.disk.external_id.clone();
        let answer = move |world: &mut Self, delay, outcome| {
            world.in_run(runner, run, delay, move |world| world.tell(runner, Event::ErrandCallEnded { call, outcome }));
        };
        let process = self.machines[runner].processes.get(&plugin).filter(|each| each.answers_from <= self.now);
        let Some(pid) = process.map(|process| process.pid) else {
            return answer(self, Span::millis(1), error(NotSent, "the plugin does not listen"));
        };
        note!(self, "n{runner} calls {kind} {disk}");
        let of_attachments = self.provider.pending.values().map(|(_, each, _)| each);
        if of_attachments.chain(self.provider.stock.pending.values().map(|(_, each)| each)).any(|each| *each == disk) {
            self.waste(format!("{kind} {disk} overlaps another call"));
        }
        if kind == CallKind::Expand && self.provider.stock.expansion == Expansion::Offline && self.is_in_use(&disk) {
            self.fail(Breach::CallOrder, format!("{disk} is in use, and its plugin expands only offline"));
        }
        if kind == CallKind::Create {
            // The provider keeps a create from overtaking a later one of the same name.
            self.provider.stock.pending.retain(|_, earlier| *earlier != (kind, disk.clone()));
        }
        self.provider.stock.pending.insert(call, (kind, disk));
        let (fate, takes) = match kind == CallKind::Delete && self.strikes(8) {
            // Deletes are rare, and one that lands late is the most dangerous call of all.
            true => {
                let before_the_retry = Span::millis(510);
                let long_after = self.chance.millis(20_000, 120_000);
                (Fate::TimesOut(Span::millis(500)), self.chance.pick(&[before_the_retry, long_after, long_after]))
            }
            false => self.draw_fate(self.provider.usual_millis.min(1_000), 120_000),
        };
        if let Fate::TimesOut(patience) = fate {
            answer(self, patience, error(Unanswered, "deadline exceeded"));
        }
        self.after(takes, move |world| {
            let is_heard = world.machines[runner].runs(&plugin, pid);
            let landed = match world.provider.stock.pending.remove(&call) {
                Some(_) if fate != Fate::Fails => world.land_errand(&order),
                _ => error(Refused, "internal"),
            };
            if kind == CallKind::Delete && landed.is_ok() && (!is_heard || matches!(fate, Fate::TimesOut(_))) {
                world.tally.add(Rare::DeleteLandedLate);
            }
            match fate {
                Fate::TimesOut(_) => {}
                _ if !is_heard => answer(world, Span::ZERO, error(Unanswered, "the plugin died")),
                // After a plain refusal the volume opens again, and only its user can repeat the delete.
                Fate::FailsButLands if kind == CallKind::Delete => {
                    answer(world, Span::ZERO, error(Busy, "unavailable"))
                }
                Fate::FailsButLands => answer(world, Span::millis(1), error(Refused, "internal")),
                _ => answer(world, Span::millis(1), landed),
            }
        });
    }

    /// By a machine that the servers still count on.
    fn is_in_use(&self, disk: &ExternalId) -> bool {
        let mut mounts = self.machines.iter().enumerate().filter_map(|(at, it)| Some((at, it.mounted.get(disk)?)));
        mounts.any(|(host, mounted)| !mounted.is_cut && self.holds_lease(host))
    }

    fn land_errand(&mut self, order: &ErrandOrder) -> Result<Done, CallError> {
        let disk = &order.disk.external_id;
        let is_in_use = self.is_in_use(&order.disk.external_id);
        note!(self, "provider: {} {disk} lands", order.work.kind());
        let stock = &mut self.provider.stock;
        match &order.work {
            Work::Create { volume, customer } => Ok(self.make_disk(disk, volume, customer.is_some())),
            Work::Delete => {
                let gone = stock.disks.remove(disk).ok_or(CallError::new(NotFound, "no such disk"))?;
                self.provider.reservations.remove(disk);
                stock.deleted.insert(gone.name);
                if !stock.doomed.remove(disk) || is_in_use {
                    self.fail(Breach::DataLost, format!("{disk} is destroyed, although it is wanted"));
                }
                self.provider.attached.retain(|(each, _)| each != disk);
                self.provider.undone.clear();
                self.tally.add(Rare::Deleted);
                Ok(Done::Removed)
            }
            Work::Expand { .. } if is_in_use && stock.expansion != Expansion::Online => {
                self.tally.add(Rare::ExpansionTurnedOffline);
                error(Precondition, "the disk is in use")
            }
            &Work::Expand { capacity_min, .. } => {
                let stored = stock.disks.get_mut(disk).ok_or(CallError::new(NotFound, "no such disk"))?;
                stored.size = stored.size.max(capacity_min);
                self.tally.add(if is_in_use { Rare::ExpandedOnline } else { Rare::ExpandedOffline });
                // An offline expansion is a cause to leave a node and come back.
                self.provider.undone.retain(|(_, each, ..)| each != disk);
                Ok(Done::Expanded { capacity: stored.size, needs_node: true })
            }
            Work::Snapshot { .. } | Work::Prune(_) => unreachable!("the simulated plugin has no snapshots"),
        }
    }

    fn make_disk(&mut self, name: &ExternalId, volume: &Volume, is_for_job: bool) -> Done {
        let stock = &mut self.provider.stock;
        let found = stock.disks.iter().find(|(_, stored)| stored.name == *name).map(|(id, _)| id.clone());
        let external_id = found.clone().unwrap_or_else(|| match stock.reuses_ids {
            true => format!("disk-{name}").into(),
            false => format!("disk-{name}-{}", self.now.0).into(),
        });
        stock.doomed.remove(&external_id);
        let new = Stored { name: name.clone(), made_for: volume.key.id.clone(), size: GIB, file_system: GIB };
        let capacity = stock.disks.entry(external_id.clone()).or_insert(new).size;
        self.tally.add(match found {
            Some(_) => Rare::CreateRepeated,
            None if stock.deleted.contains(name) => Rare::CreatedAgainAfterDelete,
            None if is_for_job => Rare::CreatedForJob,
            None => Rare::CreatedByUser,
        });
        let is_its_own = |stored: &&Stored| stored.made_for == volume.key.id;
        if stock.disks.values().filter(is_its_own).count() > 1 {
            self.fail(Breach::SecondDisk, format!("volume {} has two disks", volume.key));
        }
        Done::Created { external_id, provided: Provided { capacity, ..Provided::default() } }
    }

    pub fn check_growth(&mut self, host: usize, call: &NodeCall) {
        let disk = &call.order.disk.external_id;
        let Some(stored) = self.provider.stock.disks.get(disk).filter(|_| self.holds_lease(host)) else { return };
        let is_published = self.machines[host].mounted.get(disk).is_some_and(|each| each.has(&call.dir));
        if stored.size < call.order.grow_to || !is_published {
            self.fail(Breach::CallOrder, format!("n{host} grows {disk} before it is expanded and published"));
        }
    }

    pub fn grow(&mut self, host: usize, call: &NodeCall) -> Result<(), CallError> {
        let disk = &call.order.disk.external_id;
        let is_mounted = self.machines[host].mounted.get(disk).is_some_and(|it| it.has(&call.dir) && it.takes_writes());
        let Some(stored) = self.provider.stock.disks.get_mut(disk).filter(|_| is_mounted) else {
            return error(NotFound, "it is not mounted");
        };
        stored.file_system = stored.size;
        self.tally.add(Rare::FileSystemGrown);
        Ok(())
    }

    /// At rest each volume has its disk, each writer has all the room, and only an offline expansion may still wait.
    pub fn unfinished_errand(&self) -> Option<String> {
        let state = &self.servers.state;
        let stock = &self.provider.stock;
        let may_wait = |errand: &Errand| {
            let is_kept = state.attachments_of(&errand.disk).iter().any(Attachment::blocks);
            errand.work.kind() == CallKind::Expand && stock.expansion != Expansion::Online && is_kept
        };
        if let Some(errand) = state.open_errands().find(|errand| !may_wait(errand)) {
            return Some(format!("the errand to {} {} does not end", errand.work.kind(), errand.volume));
        }
        state.volumes().find_map(|volume| {
            let key = &volume.key;
            let disk = &volume.disk.external_id;
            let Some(stored) = stock.disks.get(disk).filter(|stored| stored.size >= volume.capacity()) else {
                return Some(format!("the provider has no disk of the size that volume {key} shows"));
            };
            let mut uses = self.working().flat_map(|process| &process.uses);
            let is_written = uses.any(|each| each.disk == *disk && !each.usage.read_only);
            (is_written && stored.file_system < volume.capacity())
                .then(|| format!("the file system of {key} is not grown"))
        })
    }
}
