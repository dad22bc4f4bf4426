//! What a mounted disk needs while it is in use: probes for dead mounts, and growing its file system.

use std::collections::BTreeMap;

use pannier_model::{
    AllocId, AllocOrder, CallError, CallErrorKind, CallKind, DiskId, Now, Observation, Span, Uptime, Wait,
};

use super::Disks;
use super::mounts::Disk;
use crate::plugins::Plugins;
use crate::records::Target;
use crate::{Effect, Gauge, Turn};

const PROBE_INTERVAL: Span = Span::secs(10);
const SILENT_PROBE_INTERVAL: Span = Span::secs(1);
/// A FUSE daemon that waits for its server cannot be told from one that hangs, so it gets as long as a reboot takes.
/// The kernel's own network file systems are waited for without a limit.
const FUSE_PATIENCE: Span = Span::minutes(2);
const GROWTH_RETRY_MAX: Span = Span::minutes(5);

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    probe: Probe,
    /// Set while the mounts do not answer.
    silent_since: Option<Now>,
    growth: Growth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Probe {
    #[default]
    Due,
    DueAt(Uptime),
    Running,
    /// An unmount began while it ran, so what it finds may be Pannier's own doing.
    Spoilt,
}

/// The tries at one size. They are apart from the disk's other failures, so that they hold up no mount or unmount.
#[derive(Debug, Default)]
struct Growth {
    bytes: i64,
    failures: u32,
    retry_at: Option<Uptime>,
    is_given_up: bool,
}

impl Upkeep {
    /// The probe that is running no longer counts.
    pub fn spoil_probe(&mut self) {
        if self.probe == Probe::Running {
            self.probe = Probe::Spoilt;
        }
    }
}

impl Disk {
    /// Whether all of its mounts have to be made again.
    pub fn is_broken(&self) -> bool {
        self.record.is_broken || self.record.order.severed.is_some()
    }

    /// This allocation's mount is broken, or the whole disk is.
    pub fn is_broken_at(&self, target: &Target) -> bool {
        target.is_broken || self.is_broken()
    }

    fn sound_targets(&self) -> impl Iterator<Item = &Target> {
        self.record.targets.iter().filter(|target| target.mount.is_sure && !self.is_broken_at(target))
    }

    /// Probes and grows a disk that is mounted and stays.
    pub fn keep_up(&mut self, turn: &mut Turn, plugins: &Plugins) {
        let record = self.record.share();
        let is_leaving = record.doom.is_some() || record.owes_unstage || record.order.release.is_some();
        if is_leaving || self.is_broken() || (self.is_guarded() && !turn.has_lease) {
            return;
        }
        // A device that is detached and attached again comes back as another, and no list at the provider shows that.
        if record.may_die || record.backing.is_some() {
            self.probe(turn);
        }
        self.reserve_in_use(turn);
        match record.order.grow_to {
            0 => {}
            bytes if bytes <= record.grown_to => {
                turn.facts.push(Observation::Grown { disk: record.order.disk.clone(), bytes });
            }
            bytes => self.grow(turn, plugins, bytes),
        }
    }

    fn probe(&mut self, turn: &mut Turn) {
        match self.upkeep.probe {
            Probe::Due => {}
            Probe::DueAt(at) if turn.alarm.has_waited(at - turn.now.up) => {}
            _ => return,
        }
        let stage = self.record.staging.iter().filter(|staging| staging.is_sure && self.record.stage_mounts);
        let dirs = stage.chain(self.sound_targets().map(|target| &target.mount)).map(|it| it.dir.clone()).collect();
        let is_last_chance = self.upkeep.silent_since.is_some_and(|since| turn.now.up >= since.up + FUSE_PATIENCE);
        turn.effects.push(Effect::Probe { disk: self.record.order.disk.clone(), dirs, is_last_chance });
        self.upkeep.probe = Probe::Running;
    }

    fn grow(&mut self, turn: &mut Turn, plugins: &Plugins, bytes: i64) {
        if self.upkeep.growth.bytes != bytes && self.is_idle() {
            self.upkeep.growth = Growth { bytes, ..Growth::default() };
        }
        let record = self.record.share();
        let Growth { retry_at, is_given_up, .. } = &self.upkeep.growth;
        let is_held = *is_given_up || retry_at.is_some_and(|at| !turn.alarm.has_waited(at - turn.now.up));
        if is_held || self.is_changing() || record.order.usage.read_only {
            return;
        }
        let target = self.sound_targets().next().map(|target| target.mount.dir.clone());
        if let Some(((plugin, _), dir)) = plugins.node(&record.order.disk.plugin, Some(&record.mounts_dir)).zip(target)
        {
            self.call(turn, CallKind::Grow, Some(plugin), dir, None);
        }
    }

    /// Takes in how an expansion on the node ended.
    pub fn end_growth(&mut self, now: Uptime, error: Option<CallError>) {
        let growth = &mut self.upkeep.growth;
        let Some(error) = error else { return self.record.edit().grown_to = growth.bytes };
        // CSI forbids a retry of these. The next mount has another go.
        growth.is_given_up = matches!(error.kind, CallErrorKind::Precondition | CallErrorKind::Unimplemented);
        growth.failures = growth.failures.saturating_add(1);
        growth.retry_at = Some(now + Span::millis(50).times(1 << growth.failures.min(16)).min(GROWTH_RETRY_MAX));
    }
}

impl Disks {
    /// A dead mount may be why a task has ended, and its next start must not land on it.
    pub fn suspect(&mut self, alloc: AllocId) {
        let used = self.disks.values_mut().filter(|disk| disk.record.targets.iter().any(|it| it.alloc == alloc));
        for disk in used.filter(|disk| matches!(disk.upkeep.probe, Probe::DueAt(_))) {
            disk.upkeep.probe = Probe::Due;
        }
    }

    /// Returns what the disk's timeline should show.
    pub fn end_probe(&mut self, now: Uptime, id: &DiskId, broken: BTreeMap<String, String>) -> Option<Observation> {
        let disk = self.disks.get_mut(id)?;
        let is_valid = disk.upkeep.probe == Probe::Running;
        disk.upkeep.silent_since = None;
        let is_in_doubt = !is_valid && !broken.is_empty();
        disk.upkeep.probe = if is_in_doubt { Probe::Due } else { Probe::DueAt(now + PROBE_INTERVAL) };
        let why = broken.values().next().filter(|_| is_valid)?.clone();
        let record = disk.record.edit();
        record.is_broken |= record.staging.as_ref().is_some_and(|staging| broken.contains_key(&staging.dir));
        record.targets.iter_mut().for_each(|target| target.is_broken |= broken.contains_key(&target.mount.dir));
        Some(Observation::MountBroke { disk: id.clone(), why })
    }

    /// A mount that is slow is not dead: its storage may be restarting, and its tasks have writes queued.
    pub fn note_silence(&mut self, now: Now, id: &DiskId) {
        let Some(disk) = self.disks.get_mut(id) else { return };
        disk.upkeep.silent_since.get_or_insert(now);
        // A soft mount fails at once, and must not be asked without a pause.
        disk.upkeep.probe = Probe::DueAt(now.up + SILENT_PROBE_INTERVAL);
    }

    /// Set while the storage of one of the allocation's mounts does not answer.
    pub fn silence_of(&self, alloc: &AllocOrder) -> Option<Wait> {
        self.used_by(alloc).find_map(|disk| {
            Some(Wait {
                what: format!("the storage of volume {}, which does not answer", disk.record.order.volume),
                since: disk.upkeep.silent_since?.wall,
                ends_when: "it answers, and the tasks carry on where they were".into(),
                ..Wait::default()
            })
        })
    }

    /// The names of the allocation's claims whose mounts have to be made again.
    pub fn broken_claims<'a>(&'a self, alloc: &'a AllocOrder) -> impl Iterator<Item = &'a str> {
        self.used_by(alloc).flat_map(|disk| {
            let own = disk.record.targets.iter().filter(|target| target.alloc == alloc.id);
            own.filter(|target| disk.is_broken_at(target)).map(|target| target.claim.as_str())
        })
    }

    /// What the shell needs to measure this disk's use.
    pub fn gauge(&self, id: &DiskId, plugins: &Plugins) -> Option<Gauge> {
        let disk = self.disks.get(id).filter(|disk| disk.record.doom.is_none())?;
        let plugin = plugins.node(&id.plugin, Some(&disk.record.mounts_dir)).filter(|(_, can)| can.measures);
        Some(Gauge {
            plugin: plugin.map(|(plugin, _)| plugin.clone()),
            target: disk.sound_targets().next()?.mount.dir.clone(),
            staging: disk.record.staging.as_ref().map(|staging| staging.dir.clone()),
            attachment: disk.record.order.usage.capability.attachment,
        })
    }
}
