//! The records, and the indexes that are kept in step with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{
    AllocId, Allocation, Capacity, Deployment, DeploymentId, Disk, DiskId, Errand, ErrandId, EvalId, EvalStatus,
    Evaluation, FeatureLevel, FencePolicy, HostPort, Index, JobKey, JobRecord, KeyId, NameSeed, Namespace, Node,
    NodeId, Plugin, PluginId, PluginType, RootKey, SchedulerConfig, SnapshotId, Variable, VariableKey, VaultGrant,
    Volume, VolumeKey,
};

use crate::index::{Allocs, Links};
use crate::summary::Tallies;
use crate::{Restoration, Seat};

/// All that the servers agree on. A clone is cheap, since it shares what has not changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub(crate) index: Index,
    pub(crate) level: FeatureLevel,
    pub(crate) restoration: Option<Restoration>,
    /// With the index at which it was set.
    pub(crate) scheduler_config: Option<(SchedulerConfig, Index)>,
    pub(crate) fence_policy: Option<FencePolicy>,
    pub(crate) name_seed: Option<NameSeed>,
    pub(crate) jobs: OrdMap<JobKey, Arc<JobRecord>>,
    pub(crate) allocs: OrdMap<AllocId, Arc<Allocation>>,
    pub(crate) evals: OrdMap<EvalId, Arc<Evaluation>>,
    pub(crate) deployments: OrdMap<DeploymentId, Arc<Deployment>>,
    pub(crate) nodes: OrdMap<NodeId, Arc<Node>>,
    pub(crate) volumes: OrdMap<VolumeKey, Arc<Volume>>,
    pub(crate) plugins: OrdMap<PluginId, Arc<Plugin>>,
    pub(crate) disks: OrdMap<DiskId, Arc<Disk>>,
    pub(crate) variables: OrdMap<VariableKey, Arc<Variable>>,
    pub(crate) root_keys: OrdMap<KeyId, RootKey>,
    pub(crate) vault_grants: OrdMap<String, VaultGrant>,
    pub(crate) errands: OrdMap<ErrandId, Arc<Errand>>,
    /// The namespace of the volume that each snapshot was taken of. It outlasts that volume.
    pub(crate) snapshot_owners: OrdMap<(PluginId, SnapshotId), Namespace>,
    pub(crate) access: crate::access::Access,
    pub(crate) sign_in: crate::sign_in::SignIn,
    pub(crate) enrolments: crate::enrolments::Enrolments,
    pub(crate) tenancy: crate::tenancy::Tenancy,
    pub(crate) host_volumes: crate::host_volumes::HostVolumes,
    pub(crate) transfers: crate::transfers::Transfers,

    pub(crate) allocs_written: Odometer,
    /// In order, so that a sample can start anywhere.
    pub(crate) node_ids: Arc<Vec<NodeId>>,
    pub(crate) allocs_by_job: Links<JobKey, AllocId, Seat>,
    pub(crate) unfinished_by_node: Allocs<NodeId>,
    pub(crate) finished_by_node: Allocs<NodeId>,
    /// The unfinished ones that have claims.
    pub(crate) claimants_by_node: Allocs<NodeId>,
    pub(crate) allocs_by_age: Links<Namespace, (Index, AllocId)>,
    pub(crate) troubled: Links<JobKey, AllocId>,
    pub(crate) tallies: Tallies,
    pub(crate) plugin_tallies: crate::plugins::PluginTallies,
    /// The nodes that are not purged.
    pub(crate) nodes_by_machine: Links<pannier_model::MachineKind, NodeId>,
    /// Allocations with an open claim, oldest first.
    pub(crate) claimants: Links<DiskId, (Index, AllocId)>,
    /// Live allocations that run the plugin, oldest first.
    pub(crate) plugin_allocs: Links<PluginId, (Index, AllocId)>,
    /// Those of them that run its controller.
    pub(crate) controller_allocs: Links<PluginId, (Index, AllocId)>,
    pub(crate) plugin_allocs_by_node: Allocs<NodeId>,
    pub(crate) ports: Links<NodeId, HostPort>,
    pub(crate) allocs_by_service: Links<(Namespace, String), AllocId>,
    pub(crate) used: OrdMap<NodeId, Capacity>,
    pub(crate) evals_by_job: Links<JobKey, EvalId>,
    pub(crate) open_evals: Links<JobKey, EvalId>,
    pub(crate) deployments_by_job: Links<JobKey, (Index, DeploymentId)>,
    pub(crate) jobs_by_plugin: Links<PluginId, JobKey>,
    pub(crate) system_jobs: Links<(), JobKey>,
    pub(crate) unready: Links<(), NodeId>,
    pub(crate) draining: Links<(), NodeId>,
    pub(crate) volumes_by_disk: Links<DiskId, VolumeKey>,
    /// By the names that a create of their plugin must not use.
    pub(crate) volumes_by_name: Links<(PluginId, String), VolumeKey>,
    pub(crate) disks_by_node: Links<NodeId, DiskId>,
    /// The replicated disks of which a node has a copy or a snapshot.
    pub(crate) replicas_by_node: Links<NodeId, DiskId>,
    pub(crate) replica_hosts: Links<(), NodeId>,
    pub(crate) silent: Links<(), NodeId>,
    pub(crate) calls_by_runner: Links<NodeId, DiskId>,
    /// These two have only open errands, oldest first.
    pub(crate) errands_by_volume: Links<VolumeKey, (Index, ErrandId)>,
    pub(crate) errands_by_disk: Links<DiskId, (Index, ErrandId)>,
    pub(crate) errands_by_runner: Links<NodeId, ErrandId>,
}

/// Counts what this process has done, so it is no part of what makes two states equal.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Odometer(pub u64);

impl PartialEq for Odometer {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What commands touched, so that the work they cause grows with that and not with the cluster.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The scheduler may now decide differently for these.
    pub jobs: BTreeSet<JobKey>,
    pub disks: BTreeSet<DiskId>,
    /// These may have an errand to begin or to go on with.
    pub volumes: BTreeSet<VolumeKey>,
    /// Nodes whose own record changed.
    pub nodes: BTreeSet<NodeId>,
    /// Nodes that may have something else to do.
    pub assignments: BTreeSet<NodeId>,
    /// Something that could not be placed may fit now.
    pub room: bool,
    /// A plugin came, went or changed, or a call ended, so a stalled disk may move.
    pub plugins: bool,
}

impl Changes {
    /// Adds what a later command changed.
    pub fn absorb(&mut self, other: Self) {
        self.jobs.extend(other.jobs);
        self.disks.extend(other.disks);
        self.volumes.extend(other.volumes);
        self.nodes.extend(other.nodes);
        self.assignments.extend(other.assignments);
        self.room |= other.room;
        self.plugins |= other.plugins;
    }
}

fn swap<K: Ord + Clone, V>(table: &mut OrdMap<K, Arc<V>>, key: &K, new: Option<&Arc<V>>) -> Option<Arc<V>> {
    match new {
        Some(new) => table.insert(key.clone(), new.clone()),
        None => table.remove(key),
    }
}

/// Each stores a record, or removes it if given `None`.
impl State {
    pub(crate) fn set_job(&mut self, key: &JobKey, new: Option<Arc<JobRecord>>) {
        let old = swap(&mut self.jobs, key, new.as_ref());
        let old = old.as_deref();
        let new = new.as_deref();
        self.system_jobs.relink(old, new, |job| {
            (job.current.spec.job_type.runs_on_every_node() && !job.current.stopped).then(|| ((), key.clone()))
        });
        self.jobs_by_plugin.relink(old, new, |job| {
            let plugins = crate::plugins::declared_by(&job.current.spec).filter(|_| !job.current.stopped);
            plugins.map(|(_, plugin)| (plugin.id.clone(), key.clone())).collect::<Vec<_>>()
        });
    }

    pub(crate) fn set_alloc(&mut self, id: AllocId, new: Option<Arc<Allocation>>) -> Option<Arc<Allocation>> {
        let before = swap(&mut self.allocs, &id, new.as_ref());
        self.allocs_written.0 += 1;
        let old = before.as_ref();
        let new = new.as_ref();
        self.allocs_by_job.refile(old, new, |alloc| Some(alloc.job_key()));
        self.unfinished_by_node.refile(old, new, |alloc| (!alloc.is_finished()).then_some(alloc.node));
        self.finished_by_node.refile(old, new, |alloc| alloc.is_finished().then_some(alloc.node));
        self.claimants_by_node
            .refile(old, new, |alloc| (!alloc.claims.is_empty() && !alloc.is_finished()).then_some(alloc.node));
        let runs_plugin = |alloc: &Allocation| alloc.is_live() && alloc.plugin_tasks().next().is_some();
        self.plugin_allocs_by_node.refile(old, new, |alloc| runs_plugin(alloc).then_some(alloc.node));

        let old = old.map(Arc::as_ref);
        let new = new.map(Arc::as_ref);
        self.tallies.recount(old, new);
        if old.is_none() != new.is_none() {
            self.allocs_by_age.relink(old, new, |alloc| [(alloc.job.spec.namespace.clone(), (alloc.create_index, id))]);
        }
        self.troubled.relink(old, new, |alloc| (!alloc.is_untroubled()).then(|| (alloc.job_key(), id)));
        self.claimants.relink(old, new, |alloc| {
            let open = alloc.claims.iter().filter(|claim| claim.state.is_open());
            open.map(|claim| (claim.disk.clone(), (alloc.create_index, id))).collect::<Vec<_>>()
        });

        let old = old.filter(|alloc| alloc.is_live());
        let new = new.filter(|alloc| alloc.is_live());
        self.plugin_tallies.recount(old, new);
        let plugins = |alloc: &Allocation, but: Option<PluginType>| {
            let plugins = alloc.plugin_tasks().filter(|(_, plugin)| Some(plugin.plugin_type) != but);
            plugins.map(|(_, plugin)| (plugin.id.clone(), (alloc.create_index, id))).collect::<Vec<_>>()
        };
        self.plugin_allocs.relink(old, new, |alloc| plugins(alloc, None));
        self.controller_allocs.relink(old, new, |alloc| plugins(alloc, Some(PluginType::Node)));
        self.allocs_by_service.relink(old, new, |alloc| {
            alloc.served().map(|each| ((alloc.job.spec.namespace.clone(), each.name.clone()), id)).collect::<Vec<_>>()
        });
        self.ports
            .relink(old, new, |alloc| alloc.ports.iter().map(|port| (alloc.node, port.on_host())).collect::<Vec<_>>());
        let [freed, taken] = [old, new].map(|alloc| alloc.map(Allocation::capacity).unwrap_or_default());
        if let Some(node) = old.or(new).map(|alloc| alloc.node).filter(|_| freed != taken) {
            let used = self.used_on(node).minus(freed).plus(taken);
            if used == Capacity::default() {
                self.used.remove(&node);
            } else {
                self.used.insert(node, used);
            }
        }
        before
    }

    pub(crate) fn set_eval(&mut self, id: EvalId, new: Option<Arc<Evaluation>>) {
        let old = swap(&mut self.evals, &id, new.as_ref());
        let old = old.as_deref();
        let new = new.as_deref();
        self.evals_by_job.relink(old, new, |eval| [(eval.job.clone(), id)]);
        self.open_evals.relink(old, new, |eval| (eval.status != EvalStatus::Complete).then(|| (eval.job.clone(), id)));
    }

    pub(crate) fn set_deployment(&mut self, id: DeploymentId, new: Option<Arc<Deployment>>) {
        let old = swap(&mut self.deployments, &id, new.as_ref());
        self.deployments_by_job
            .relink(old.as_deref(), new.as_deref(), |each| [(each.job.clone(), (each.create_index, id))]);
    }

    pub(crate) fn set_node(&mut self, id: NodeId, new: Option<Arc<Node>>) -> Option<Arc<Node>> {
        let old = swap(&mut self.nodes, &id, new.as_ref());
        match (self.node_ids.binary_search(&id), &new) {
            (Err(at), Some(_)) => Arc::make_mut(&mut self.node_ids).insert(at, id),
            (Ok(at), None) => _ = Arc::make_mut(&mut self.node_ids).remove(at),
            _ => {}
        }
        self.unready.relink(old.as_deref(), new.as_deref(), |node| (!node.is_ready()).then_some(((), id)));
        self.nodes_by_machine
            .relink(old.as_deref(), new.as_deref(), |node| (!node.purged).then_some((node.facts.machine, id)));
        self.silent.relink(old.as_deref(), new.as_deref(), |node| node.is_silent.then_some(((), id)));
        self.replica_hosts.relink(old.as_deref(), new.as_deref(), |node| {
            (node.facts.replica_host().is_some() && !node.purged).then_some(((), id))
        });
        self.draining.relink(old.as_deref(), new.as_deref(), |node| node.drain.as_ref().map(|_| ((), id)));
        old
    }

    pub(crate) fn set_volume(&mut self, key: &VolumeKey, new: Option<Arc<Volume>>) {
        let old = swap(&mut self.volumes, key, new.as_ref());
        self.volumes_by_disk.relink(old.as_deref(), new.as_deref(), |volume| [(volume.disk.clone(), key.clone())]);
        self.volumes_by_name.relink(old.as_deref(), new.as_deref(), |volume| {
            volume.taken_names().map(|name| ((volume.disk.plugin.clone(), name), key.clone())).collect::<Vec<_>>()
        });
    }

    pub(crate) fn set_errand(&mut self, id: ErrandId, new: Option<Arc<Errand>>) -> Option<Arc<Errand>> {
        let before = swap(&mut self.errands, &id, new.as_ref());
        let [old, new] = [&before, &new].map(|errand| errand.as_deref().filter(|errand| errand.is_open()));
        self.errands_by_volume.relink(old, new, |errand| [(errand.volume.clone(), (errand.create_index, id))]);
        self.errands_by_disk.relink(old, new, |errand| [(errand.disk.clone(), (errand.create_index, id))]);
        self.errands_by_runner.relink(old, new, |errand| errand.call.map(|call| (call.runner, id)));
        before
    }

    pub(crate) fn set_disk(&mut self, id: &DiskId, new: Option<Arc<Disk>>) -> Option<Arc<Disk>> {
        let before = swap(&mut self.disks, id, new.as_ref());
        let old = before.as_deref();
        let new = new.as_deref();
        self.disks_by_node.relink(old, new, |disk| {
            disk.attachments.iter().map(|each| (each.node.id, id.clone())).collect::<Vec<_>>()
        });
        self.replicas_by_node.relink(old, new, |disk| {
            disk.replicas.iter().flat_map(|set| set.nodes()).map(|node| (node, id.clone())).collect::<Vec<_>>()
        });
        self.calls_by_runner.relink(old, new, |disk| disk.call().map(|call| (call.runner, id.clone())));
        before
    }
}
