//! The next call for one disk on this node. One is in flight at a time, and each is written down first.

use pannier_model::{
    AllocId, CallError, CallErrorKind, CallKind, Claim, DiskOrder, Failure, Now, Observation, Span, Uptime, Usage,
    Wait, retry_delay,
};

use super::debts::Debts;
use super::upkeep::Upkeep;
use crate::alloc::Allocs;
use crate::guard::GuardedDisk;
use crate::plugins::Plugins;
use crate::records::{DiskRecord, Mount, Purge, Target, Tracked};
use crate::{Effect, Mounted, NodeCall, PluginTask, Stop, TaskKey, Turn};

/// How long an unmount waits for a plugin that is starting, before the node does it.
const PLUGIN_PATIENCE: Span = Span::secs(10);
/// How long an unmount waits for a plugin that may still be mounting, before the plugin is restarted.
const MOUNTING_PATIENCE: Span = Span::secs(30);
const FAILURES_BEFORE_OWN_UNMOUNT: u32 = 3;
/// A call that takes longer is reported as a wait.
const SLOW_CALL: Span = Span::secs(1);

#[derive(Debug)]
pub(super) struct Disk {
    pub record: Tracked<DiskRecord>,
    /// Whether a doomed disk's cut has ended, once it has begun.
    pub is_cut: Option<bool>,
    pub is_gone: bool,
    pub upkeep: Upkeep,
    pub debts: Debts,
    pub has_tried_to_reserve: bool,
    flight: Option<Flight>,
    failure: Option<(Failure, Uptime)>,
    plugin_missed_since: Option<Uptime>,
    hindered_since: Option<Uptime>,
}

#[derive(Debug)]
struct Flight {
    kind: CallKind,
    dir: String,
    plugin: Option<TaskKey>,
    since: Now,
    /// An earlier mount call may still be going on, whatever error this call returns.
    follows_unanswered: bool,
}

impl Disk {
    /// With no call in flight.
    pub fn new(record: Tracked<DiskRecord>) -> Self {
        Self {
            record,
            is_cut: None,
            is_gone: false,
            upkeep: Upkeep::default(),
            debts: Debts::default(),
            has_tried_to_reserve: false,
            flight: None,
            failure: None,
            plugin_missed_since: None,
            hindered_since: None,
        }
    }

    /// A record for a disk that can be staged now.
    pub fn begin(turn: &Turn, order: &DiskOrder, plugins: &Plugins) -> Option<Self> {
        let (plugin, abilities) = plugins.node(&order.disk.plugin, None).filter(|_| may_mount(turn, order))?;
        let mounts_dir = plugin.mounts_dir();
        let name: String = order
            .volume
            .id
            .chars()
            .filter(|each| each.is_ascii_alphanumeric() || "-_".contains(*each))
            .take(24)
            .collect();
        let dir = format!("{mounts_dir}/staging/{name}-{:012x}", order.attachment.bits() >> 80);
        let staging = abilities.stages.then_some(Mount { dir, is_sure: false });
        Some(Self::new(Tracked::unsaved(DiskRecord {
            order: order.clone(),
            mounts_dir,
            staging,
            knows_single_node_modes: abilities.knows_single_node_modes,
            ..DiskRecord::default()
        })))
    }

    /// No call is in flight.
    pub fn is_idle(&self) -> bool {
        self.flight.is_none()
    }

    /// Whether a stage, a publish or their undoing is under way, or about to be tried again.
    pub fn is_changing(&self) -> bool {
        !self.is_idle() || self.failure.is_some() || self.record.mounting.is_some()
    }

    /// The plugin task that its call in flight runs at.
    pub fn busy_plugin(&self) -> Option<&TaskKey> {
        self.flight.as_ref()?.plugin.as_ref()
    }

    /// Once it is cut off there is nothing left to guard, and a freeze would only hinder the unmount.
    pub fn is_guarded(&self) -> bool {
        let is_cut = self.is_cut == Some(true) || self.record.purge == Purge::Done;
        self.record.order.fencing.freezes() && !self.record.owes_unstage && !is_cut
    }

    /// What the guard needs to stop this disk's writers.
    pub fn to_guard(&self, allocs: &Allocs) -> GuardedDisk<TaskKey> {
        let DiskRecord { order, staging, targets, mounting, .. } = &*self.record;
        let tasks = targets.iter().flat_map(|target| allocs.undead_tasks(target.alloc));
        let calling = self.busy_plugin().or(mounting.as_ref().map(|(plugin, _)| plugin));
        GuardedDisk {
            attachment: order.attachment,
            dirs: staging
                .iter()
                .chain(targets.iter().map(|target| &target.mount))
                .map(|mount| mount.dir.clone())
                .collect(),
            tasks: tasks.chain(calling.cloned()).chain(self.doomed_daemon().cloned()).collect(),
            backing: self.record.backing.clone(),
            route: self.record.route.clone(),
            must_purge: self.holds_gate(),
            release_after_frozen: order.release_after_frozen,
            is_doomed: self.record.doom.is_some(),
        }
    }

    /// Has every mount made again before it is next relied on.
    pub fn doubt(&mut self) {
        let record = self.record.edit();
        for mount in record.staging.iter_mut().chain(record.targets.iter_mut().map(|target| &mut target.mount)) {
            mount.is_sure = false;
        }
    }

    /// A stage that no allocation uses is made again before it is next relied on.
    pub fn doubt_idle_stage(&mut self) {
        if self.record.targets.is_empty() {
            self.doubt();
        }
    }

    /// Starts the next call that this disk needs, if none is in flight.
    pub fn step(&mut self, turn: &mut Turn, allocs: &Allocs, plugins: &Plugins) {
        let has_ended = |(plugin, run): &(TaskKey, u64)| allocs.run_of(plugin) != Some(*run);
        if self.is_idle() && self.record.mounting.as_ref().is_some_and(has_ended) {
            self.record.edit().mounting = None;
        }
        if self.record.mounting.is_none() {
            self.hindered_since = None;
        }
        let is_backing_off =
            self.failure.as_ref().is_some_and(|(_, retry_at)| !turn.alarm.has_waited(*retry_at - turn.now.up));
        // Even an unmount writes, so a frozen disk is left alone until the lease returns or the disk is cut off.
        let is_frozen = self.is_guarded() && !turn.has_lease;
        if !self.is_idle() || is_backing_off || is_frozen || self.is_cut == Some(false) || self.holds_gate() {
            return;
        }
        let record = self.record.share();
        let plugin = plugins.node(&record.order.disk.plugin, Some(&record.mounts_dir)).map(|(plugin, _)| plugin);
        if plugin.is_some() {
            self.plugin_missed_since = None;
        }
        match plugin {
            Some(plugin) if record.owes_unstage || self.must_pay_first() => return self.pay_debt(turn, plugin),
            None if record.owes_unstage => return,
            _ => {}
        }
        let staging = record.staging.as_ref().map(|staging| staging.dir.clone());
        let is_spent = |target: &&Target| match record.doom {
            Some(_) => !allocs.may_have_processes(target.alloc),
            None if self.is_broken_at(target) => !allocs.may_use(target.alloc, &target.claim),
            None => allocs.is_over(target.alloc),
        };
        if let Some(target) = record.targets.iter().find(is_spent) {
            self.unmount(turn, CallKind::Unpublish, plugin, plugins, target.mount.dir.clone());
        } else if record.doom.is_some() || record.order.release.is_some() || self.is_broken() {
            if record.targets.is_empty() {
                match staging {
                    Some(dir) => self.unmount(turn, CallKind::Unstage, plugin, plugins, dir),
                    None => self.call(turn, CallKind::Unstage, None, String::new(), None),
                }
            }
        } else if let Some(plugin) = plugin.filter(|_| may_mount(turn, &record.order)) {
            self.mount(turn, allocs, plugin);
        }
    }

    fn mount(&mut self, turn: &mut Turn, allocs: &Allocs, plugin: &PluginTask) {
        let record = self.record.share();
        let target_of = |alloc: AllocId, claim: &Claim| {
            record.targets.iter().find(|each| each.alloc == alloc && each.claim == claim.name)
        };
        // The servers may have forgotten a holder that was lost with this node, while it is still stopping here.
        let is_shut_out = |alloc: AllocId, claim: &Claim| {
            let others = record.targets.iter().filter(|each| each.alloc != alloc);
            others
                .filter_map(|each| allocs.claim(each.alloc, &each.claim))
                .any(|other| other.usage.excludes(&claim.usage, true))
        };
        let mut wanted = allocs.wanting(&record.order.disk).filter(|(alloc, claim)| !is_shut_out(*alloc, claim));
        let Some((alloc, claim)) =
            wanted.find(|(alloc, claim)| !target_of(*alloc, claim).is_some_and(|each| each.mount.is_sure))
        else {
            return;
        };
        // Another run of the plugin would know nothing of a call that the earlier one is still working on.
        let run = allocs.run_of(&plugin.key).or(plugin.is_built_in().then_some(0));
        let Some(mounting) = run.map(|run| (plugin.key.clone(), run)) else { return };
        if record.mounting.as_ref().is_some_and(|earlier| *earlier != mounting) {
            return;
        }
        self.gate_known_route();
        if let Some(staging) = record.staging.as_ref().filter(|staging| !staging.is_sure) {
            self.call(turn, CallKind::Stage, Some(plugin), staging.dir.clone(), None);
            self.record.edit().mounting = Some(mounting);
            return;
        }
        let dir = target_of(alloc, claim).map(|target| target.mount.dir.clone()).unwrap_or_else(|| {
            let dir = format!("{}/per-alloc/{alloc}/{}", record.mounts_dir, claim.name);
            let mount = Mount { dir: dir.clone(), is_sure: false };
            let record = self.record.edit();
            record.targets.push(Target { alloc, claim: claim.name.clone(), mount, is_broken: false });
            // The new target's own unpublish will stand for it.
            record.owed_unpublishes.retain(|owed| *owed != dir);
            dir
        });
        self.call(turn, CallKind::Publish, Some(plugin), dir, Some(&claim.usage));
        self.record.edit().mounting = Some(mounting);
    }

    /// Through the plugin if it is there and works, and otherwise without it.
    fn unmount(
        &mut self,
        turn: &mut Turn,
        kind: CallKind,
        plugin: Option<&PluginTask>,
        plugins: &Plugins,
        dir: String,
    ) {
        if plugin.is_none() && plugins.is_expected(&self.record.order.disk.plugin, &self.record.mounts_dir) {
            let since = *self.plugin_missed_since.get_or_insert(turn.now.up);
            if !turn.alarm.has_waited(since + PLUGIN_PATIENCE - turn.now.up) {
                return;
            }
        }
        let has_given_up = self.failure.as_ref().is_some_and(|(failure, _)| {
            let has_failed_often = failure.count >= FAILURES_BEFORE_OWN_UNMOUNT && failure.count % 2 == 1;
            failure.call == kind && (has_failed_often || failure.error.kind == CallErrorKind::Unanswered)
        });
        // A plugin must not be asked to unstage what it believes to be published.
        let is_out_of_order = kind == CallKind::Unstage && !self.record.owed_unpublishes.is_empty();
        let plugin = match self.record.mounting.clone() {
            None if has_given_up || is_out_of_order => {
                self.debts.is_put_off |= plugin.is_some();
                None
            }
            None => plugin,
            Some((mounting, _)) => {
                let since = *self.hindered_since.get_or_insert(turn.now.up);
                if turn.alarm.has_waited(since + MOUNTING_PATIENCE - turn.now.up) {
                    self.hindered_since = None;
                    return turn.effects.push(Effect::Stop { task: mounting, how: Stop::Kill });
                }
                let Some(plugin) = plugin.filter(|plugin| plugin.key == mounting) else { return };
                Some(plugin)
            }
        };
        // From here on the mount cannot be relied on, even if the disk is wanted again after all.
        let record = self.record.edit();
        let mounts = record.staging.iter_mut().chain(record.targets.iter_mut().map(|target| &mut target.mount));
        mounts.filter(|mount| mount.dir == dir).for_each(|mount| mount.is_sure = false);
        self.upkeep.spoil_probe();
        self.call(turn, kind, plugin, dir, None);
    }

    /// After this call nothing of the disk is mounted here.
    pub fn is_last_unmount(&self, kind: CallKind) -> bool {
        match kind {
            CallKind::Unstage => true,
            CallKind::Unpublish => self.record.staging.is_none() && self.record.targets.len() == 1,
            _ => false,
        }
    }

    /// `user` is whom a publish is for.
    pub fn call(
        &mut self,
        turn: &mut Turn,
        kind: CallKind,
        plugin: Option<&PluginTask>,
        dir: String,
        user: Option<&Usage>,
    ) {
        self.flight = Some(Flight {
            kind,
            dir: dir.clone(),
            plugin: plugin.map(|plugin| plugin.key.clone()),
            since: turn.now,
            follows_unanswered: self.record.mounting.is_some(),
        });
        let record = &self.record;
        let was_cut_off = record.doom.is_some() && self.is_last_unmount(kind);
        turn.effects.push(Effect::NodeCall(Box::new(NodeCall {
            kind,
            plugin: plugin.cloned(),
            order: record.order.clone(),
            dir,
            staging: record.staging.as_ref().map(|staging| (staging.dir.clone(), record.stage_mounts)),
            user: user.cloned(),
            knows_single_node_modes: record.knows_single_node_modes,
            backing: record.backing.clone(),
            is_guarded: self.is_guarded(),
            must_flush: record.may_die && record.doom.is_none(),
            clears_reservation: self.clears_reservation(kind),
            scans_for: if was_cut_off { record.route.scsi_disks.clone() } else { Default::default() },
        })));
    }

    /// Returns what the disk's timeline should show.
    pub fn end_call(&mut self, now: Now, outcome: Result<Mounted, CallError>) -> Option<Observation> {
        let Flight { kind, dir, plugin, since, follows_unanswered, .. } = self.flight.take()?;
        if self.is_debt(kind, &dir) {
            self.end_payment(now.up, kind, outcome.err());
            return None;
        }
        let is_settled = match &outcome {
            Ok(_) => plugin.is_some(),
            Err(error) => !follows_unanswered && !matches!(error.kind, CallErrorKind::Unanswered | CallErrorKind::Busy),
        };
        if is_settled && self.record.mounting.is_some() {
            self.record.edit().mounting = None;
        }
        let earlier = self.failure.take().filter(|(failure, _)| failure.call == kind);
        let error = outcome.as_ref().err().map(CallError::to_string);
        let is_news = !dir.is_empty() || error.is_some() || kind == CallKind::Reserve;
        match outcome {
            outcome if kind == CallKind::Grow => self.end_growth(now.up, outcome.err()),
            Err(_) if kind == CallKind::Reserve => {}
            Ok(mounted) => self.succeed(kind, &dir, plugin, mounted),
            Err(error) => {
                let count = earlier.map_or(1, |(failure, _)| failure.count.saturating_add(1));
                self.failure = Some((Failure { call: kind, error, count, at: now.wall }, now.up + retry_delay(count)));
            }
        }
        is_news.then(|| Observation::NodeCall {
            disk: self.record.order.disk.clone(),
            kind,
            took: now.up - since.up,
            error,
        })
    }

    fn succeed(&mut self, kind: CallKind, dir: &str, plugin: Option<TaskKey>, mounted: Mounted) {
        let was_by_plugin = plugin.is_some();
        if mounted.route.has_daemon() {
            self.record.edit().daemon = plugin;
        }
        self.note_reservation(&mounted);
        self.extend_route(mounted.route);
        let record = self.record.edit();
        record.backing = mounted.backing.or(record.backing.take());
        record.may_die |= mounted.may_die;
        record.client = mounted.client.or(record.client);
        match kind {
            CallKind::Stage => {
                record.staging = Some(Mount { dir: dir.to_owned(), is_sure: true });
                record.stage_mounts = mounted.is_mount;
            }
            CallKind::Publish => {
                record
                    .targets
                    .iter_mut()
                    .filter(|each| each.mount.dir == dir)
                    .for_each(|each| each.mount.is_sure = true);
            }
            CallKind::Unpublish => {
                record.targets.retain(|each| each.mount.dir != dir);
                if !was_by_plugin {
                    record.owed_unpublishes.push(dir.to_owned());
                }
            }
            CallKind::Unstage if was_by_plugin => self.is_gone = true,
            CallKind::Unstage if record.staging.is_none() && record.owed_unpublishes.is_empty() => self.is_gone = true,
            CallKind::Unstage => {
                record.owes_unstage = true;
                record.doom = None;
                record.backing = None;
            }
            _ => {}
        }
    }
}

fn may_mount(turn: &Turn, order: &DiskOrder) -> bool {
    let is_attached = order.publish_context.is_some() && order.severed.is_none();
    turn.has_lease && is_attached && !awaits_promotion(turn, order) && (turn.can_freeze || !order.fencing.freezes())
}

fn awaits_promotion(turn: &Turn, order: &DiskOrder) -> bool {
    order.disk.plugin.is_replicated() && !turn.serving.contains(&order.disk)
}

pub(super) fn wait_for(turn: &mut Turn, disk: Option<&Disk>, order: &DiskOrder, plugins: &Plugins) -> Option<Wait> {
    let volume = &order.volume;
    let plugin = &order.disk.plugin;
    let wait =
        |what, ends_when: &str| Wait { what, since: turn.now.wall, ends_when: ends_when.into(), ..Wait::default() };
    if let Some((failure, _)) = disk.and_then(|disk| disk.failure.as_ref()) {
        let wait = wait(format!("plugin {plugin:?} to {} volume {volume}", failure.call), "the call succeeds");
        return Some(Wait { last_error: Some(failure.error.to_string()), retry_at: Some(failure.retry_at()), ..wait });
    }
    if let Some(Flight { kind, since, .. }) = disk.and_then(|disk| disk.flight.as_ref()) {
        let wait = Wait {
            since: since.wall,
            ..wait(format!("plugin {plugin:?} to {kind} volume {volume}"), "the call returns")
        };
        return turn.alarm.has_waited(since.up + SLOW_CALL - turn.now.up).then_some(wait);
    }
    if awaits_promotion(turn, order) {
        let what = format!("the node's copy of volume {volume} to become the primary");
        return Some(wait(
            what,
            &format!("the copies have met, or one is chosen (see `pannier explain volume {}`)", volume.id),
        ));
    }
    if order.fencing.freezes() && !turn.can_freeze {
        let what = format!(
            "a node that can enforce the lease of volume {volume}; this one has no cgroups to freeze tasks with"
        );
        return Some(wait(what, "the agent runs as root with writable cgroups, or the volume's fencing is \"manual\""));
    }
    let mounts_dir = disk.map(|disk| disk.record.mounts_dir.as_str());
    let what = format!("plugin {plugin:?} to be healthy on the node, for volume {volume}");
    plugins.node(plugin, mounts_dir).is_none().then(|| wait(what, "the plugin answers"))
}
