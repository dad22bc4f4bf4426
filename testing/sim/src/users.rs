//! What users and operators do meanwhile.

use std::sync::Arc;

use pannier_leader::Request;
use pannier_model::{
    Drain, EvalId, Eviction, Evidence, ExternalId, Fencing, Job, JobRecord, Namespace, Node, Span, VolumeKey,
};
use pannier_state::Command;

use crate::jobs::{VOLUMES, plugin_jobs, volume};
use crate::provider::Detach;
use crate::world::{CALM_AT, World};

impl World {
    pub fn set_up(&mut self) {
        // In order, since a node plugin that is known before its controller passes for one that needs no attach.
        for spec in plugin_jobs(&mut self.chance) {
            let eval = EvalId::from_bits(self.chance.id());
            self.queue(1, Command::RegisterJob { spec, eval, check_index: None });
        }
        self.within(1_600, 1_700, |world| VOLUMES.into_iter().for_each(|each| world.put_volume(each)));
        for workload in 0..self.workloads.len() {
            self.within(0, 3_000, move |world| world.register(world.workloads[workload].job.clone().into()));
        }
    }

    pub fn register(&mut self, spec: Arc<Job>) {
        let eval = EvalId::from_bits(self.chance.id());
        self.submit(Command::RegisterJob { spec, eval, check_index: None });
    }

    /// Nobody asks for `storage` fencing from a driver that only pretends to detach, nor for `lease` where writes come late.
    fn put_volume(&mut self, names: (&str, &str)) {
        let may_trust = self.provider.habits.detach != Detach::Bookkeeping;
        let lease = (!self.hazards.has_late_writes).then_some(Fencing::Lease);
        let modes = [None, None, None, lease, Some(Fencing::Manual), may_trust.then_some(Fencing::Storage)];
        let fencing = self.chance.pick(&modes).filter(|_| !self.focus.is_on_restores());
        let volume = volume(names, fencing, self.chance.percent(30));
        self.submit(Command::PutVolume(volume.into()));
    }

    /// As an operator might who is in a hurry to get a disk back.
    pub fn change_fencing_on(&mut self, host: usize) {
        let mounted = &self.machines[host].mounted;
        let there = VOLUMES.into_iter().filter(|(_, disk)| mounted.contains_key(&ExternalId::from(*disk)));
        let fencing = if self.hazards.has_late_writes { Fencing::Manual } else { Fencing::Lease };
        for names in there.collect::<Vec<_>>() {
            self.submit(Command::PutVolume(volume(names, Some(fencing), false).into()));
        }
    }

    /// Without faults, each action has time to take its full effect, so that a needless call can be told.
    pub fn use_cluster(&mut self) {
        if self.now < CALM_AT {
            self.provider.undone.clear();
            self.act();
            let (least, most) = if self.has_faults { (0, 20_000) } else { (10_000, 20_000) };
            self.within(least, most, Self::use_cluster);
        }
    }

    pub fn act(&mut self) {
        let state = self.servers.state.clone();
        let eval = EvalId::from_bits(self.chance.id());
        let at = self.chance.below(self.workloads.len());
        let host = self.chance.below(self.machines.len());
        let job = self.workloads[at].job.key();
        let node = self.machines[host].id;
        let in_use = VOLUMES.into_iter().filter(|(_, disk)| state.disks().any(|each| *each.id.external_id == **disk));
        let names = self.chance.any(in_use).unwrap_or(VOLUMES[0]);
        match self.chance.below(35) {
            28.. => self.change_stock(),
            20.. => self.manage(&job, host),
            0..6 => {
                let workload = &mut self.workloads[at];
                let group = &mut workload.job.task_groups[0];
                match self.chance.below(4) {
                    0 => group.count = self.chance.below(workload.count_max as usize + 1) as u32,
                    1 => group.tasks[0].kill_timeout = self.chance.millis(1_000, 10_000),
                    _ => group.count = group.count.max(1),
                }
                self.register(revised(&self.workloads[at].job, self.now));
            }
            6 => self.submit(Command::StopJob { job, purge: false, eval }),
            7 => self.submit(Command::StopJob { job, purge: true, eval }),
            8 | 9 => {
                let live = state.allocs_of(&job).filter(|alloc| alloc.is_live()).map(|alloc| alloc.id);
                let allocs = self.chance.any(live).into_iter().collect();
                self.submit(Command::Evict { allocs, why: Eviction::Operator });
            }
            10 | 11 if state.nodes(..).filter(|node| node.takes_work()).count() > 2 => {
                let deadline = Span::secs(self.chance.pick(&[0, 10, 60]));
                let force_at = Some(self.time_on(host).wall + deadline);
                let ignore_system_jobs = self.chance.percent(20);
                let drain = Drain { force_at, ignore_system_jobs, ..Drain::default() };
                self.submit(Command::StartDrain { node, drain });
            }
            10..13 => {
                let node = self.chance.any(state.nodes(..).filter(|node| !node.eligible)).map_or(node, Node::id);
                self.submit(Command::CancelDrain { node, mark_eligible: true });
            }
            13..16 => self.put_volume(names),
            16 => {
                let volume = VolumeKey::new(Namespace::standard(), names.0);
                let force = self.chance.percent(50);
                self.submit(Command::StopJob { job, purge: true, eval });
                self.within(10, 2_000, move |world| {
                    // It may call off an expansion for which the disk is being detached.
                    world.provider.undone.clear();
                    world.submit(Command::DeregisterVolume { volume, force });
                });
            }
            17 => {
                let is_plugin = |job: &&JobRecord| job.current.spec.task_groups[0].tasks[0].csi_plugin_config.is_some();
                if let Some(plugin) = self.chance.any(state.jobs().filter(is_plugin)).filter(|_| self.has_faults) {
                    self.register(revised(&plugin.current.spec, self.now));
                }
            }
            18 if self.has_faults => {
                let node = self.chance.any(state.nodes(..).filter(|node| !node.is_ready())).map_or(node, Node::id);
                self.submit(Command::PurgeNode(node));
            }
            _ => {
                if let Some(term) = self.servers.elected {
                    self.in_term(term, Span::ZERO, move |world| world.request(term, Request::CollectNow, |_, _| {}));
                }
            }
        }
    }

    /// The operator's word is given only for a machine that is off.
    pub fn fence_by_hand(&mut self, host: usize) {
        let node = self.machines[host].id;
        if let Some(loss) =
            self.servers.state.node(node).and_then(|node| node.loss).filter(|_| !self.machines[host].is_on)
        {
            self.submit(Command::FenceNode { node, loss: loss.index, evidence: Evidence::Operator });
        }
    }
}

/// Most revisions need new tasks. The rest can be taken on in place.
pub(crate) fn revised(job: &Job, now: Span) -> Arc<Job> {
    let mut job = job.clone();
    job.task_groups[0].tasks[0].env.insert("REVISION".into(), (now.0 / Span::secs(15).0).to_string());
    job.into()
}
