//! Whom a change concerns, so that a query that waits is woken by no other.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{
    AllocId, Allocation, DeploymentId, DiskId, EvalId, JobKey, Namespace, NodeId, PluginId, VariableKey, VolumeKey,
};

use crate::State;
use crate::difference::pairs;
use crate::plugins::declared_by;

/// A part of the state that a reader can wait on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Everything,
    /// With its allocations, evaluations, deployments and children.
    Job(JobKey),
    Jobs,
    Alloc(AllocId),
    Allocs,
    /// With its allocations.
    Node(NodeId),
    Nodes,
    Eval(EvalId),
    Evals,
    Deployment(DeploymentId),
    Deployments,
    Service(Namespace, String),
    Services,
    Variable(VariableKey),
    Variables,
    /// With its disk, its users and its plugin.
    Volume(VolumeKey),
    /// All volumes, disks and plugins, with the allocations that use or run them.
    Storage,
}

/// The concerns so far, and the disks and plugins whose volumes are still to be added.
struct Survey<'a> {
    state: &'a State,
    concerns: BTreeSet<Concern>,
    disks: BTreeSet<&'a DiskId>,
    plugins: BTreeSet<&'a PluginId>,
}

impl<'a> Survey<'a> {
    fn add(&mut self, concerns: impl IntoIterator<Item = Concern>) {
        self.concerns.extend(concerns);
    }

    fn add_alloc(&mut self, alloc: &'a Allocation) {
        use Concern::*;
        self.add([Allocs, Alloc(alloc.id), Job(alloc.job_key()), Node(alloc.node)]);
        self.add(alloc.deployment.map(Deployment).into_iter().chain([Eval(alloc.eval)]));
        // A lost node's status depends on what may still run there.
        self.add((!self.state.is_node_ready(alloc.node)).then_some(Nodes));
        let namespace = &alloc.job.spec.namespace;
        self.add(alloc.served().flat_map(|each| [Services, Service(namespace.clone(), each.name.clone())]));
        self.disks.extend(alloc.claims.iter().map(|claim| &claim.disk));
        self.plugins.extend(alloc.plugin_tasks().map(|(_, plugin)| &plugin.id));
    }

    fn add_volumes(&mut self) {
        let state = self.state;
        let of_plugins = state.volumes().take_while(|_| !self.plugins.is_empty());
        let of_plugins = of_plugins.filter(|volume| self.plugins.contains(&volume.disk.plugin));
        let volumes = self.disks.iter().flat_map(|disk| state.volumes_of(disk)).chain(of_plugins);
        self.concerns.extend(volumes.map(|volume| Concern::Volume(volume.key.clone())));
        self.add((!self.disks.is_empty() || !self.plugins.is_empty()).then_some(Concern::Storage));
    }
}

fn changed<'a, K: Ord + Clone, T: PartialEq>(
    old: &'a OrdMap<K, Arc<T>>,
    new: &'a OrdMap<K, Arc<T>>,
) -> impl Iterator<Item = &'a T> {
    pairs(old, new).flat_map(|pair| pair.old.into_iter().chain(pair.new))
}

impl State {
    /// The work grows with what has changed.
    pub fn concerns_since(&self, old: &Self) -> BTreeSet<Concern> {
        use Concern::*;
        let (disks, plugins) = Default::default();
        let mut survey = Survey { state: self, concerns: [Everything].into(), disks, plugins };
        for job in changed(&old.jobs, &self.jobs).map(|job| &job.current) {
            let parent = job.origin.as_ref().map(|it| JobKey::new(job.spec.namespace.clone(), it.parent.clone()));
            survey.add([Jobs, Job(job.spec.key())].into_iter().chain(parent.map(Job)));
            survey.plugins.extend(declared_by(&job.spec).map(|(_, plugin)| &plugin.id));
        }
        changed(&old.allocs, &self.allocs).for_each(|alloc| survey.add_alloc(alloc));
        for eval in changed(&old.evals, &self.evals) {
            survey.add([Evals, Eval(eval.id), Job(eval.job.clone())]);
        }
        for each in changed(&old.deployments, &self.deployments) {
            survey.add([Deployments, Deployment(each.id), Job(each.job.clone())]);
        }
        for node in changed(&old.nodes, &self.nodes) {
            survey.add([Nodes, Node(node.id())]);
            // Their node's name and standing show in them.
            self.unfinished_on(node.id()).for_each(|alloc| survey.add_alloc(alloc));
        }
        for disk in changed(&old.disks, &self.disks) {
            survey.disks.insert(&disk.id);
            // They say what they wait for.
            self.waiters_for(&disk.id).for_each(|(alloc, _)| survey.add_alloc(alloc));
        }
        for variable in changed(&old.variables, &self.variables) {
            survey.add([Variables, Variable(variable.key.clone())]);
        }
        survey.add(changed(&old.volumes, &self.volumes).flat_map(|volume| [Storage, Volume(volume.key.clone())]));
        survey.add(changed(&old.errands, &self.errands).flat_map(|errand| [Storage, Volume(errand.volume.clone())]));
        let transfers = changed(&old.transfers.all, &self.transfers.all);
        survey.add(transfers.flat_map(|transfer| [Storage, Volume(transfer.volume.clone())]));
        survey.plugins.extend(changed(&old.plugins, &self.plugins).map(|plugin| &plugin.id));
        if old.restoration != self.restoration {
            survey.disks.extend(self.volumes().map(|volume| &volume.disk));
        }
        survey.add_volumes();
        survey.concerns
    }
}
