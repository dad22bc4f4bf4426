//! Reading the state.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use pannier_model::{
    AccessMode, AllocId, Allocation, Attachment, Capacity, Claim, ClaimState, Deployment, DeploymentId, Disk, DiskId,
    EvalId, EvalStatus, Evaluation, HostPort, Index, JobKey, JobRecord, MachineKind, Namespace, Node, NodeId,
    SchedulerConfig, Volume, VolumeKey,
};

use crate::{Seat, State};

type AllocAge = (Index, AllocId);

impl State {
    /// The number of commands applied.
    pub fn index(&self) -> Index {
        self.index
    }

    /// What an operator has set, or else the defaults.
    pub fn scheduler_config(&self) -> SchedulerConfig {
        self.scheduler_config.unwrap_or_default().0
    }

    /// When it was last set, if ever.
    pub fn scheduler_config_index(&self) -> Option<Index> {
        self.scheduler_config.map(|(_, index)| index)
    }

    pub fn job(&self, key: &JobKey) -> Option<&JobRecord> {
        self.jobs.get(key).map(Arc::as_ref)
    }

    /// By namespace, then by ID.
    pub fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.values().map(Arc::as_ref)
    }

    /// The jobs that it has launched. Their IDs begin with its own and a slash.
    pub fn children_of(&self, parent: &JobKey) -> impl Iterator<Item = &JobRecord> + use<'_> {
        let [first, beyond] =
            ['/', '0'].map(|next| JobKey::new(parent.namespace.clone(), format!("{}{next}", parent.id)));
        let id = parent.id.clone();
        let below = self.jobs.range(first..beyond).map(|(_, job)| job.as_ref());
        below.filter(move |job| job.current.origin.as_ref().is_some_and(|origin| origin.parent == id))
    }

    /// Jobs that run on every node and are not stopped.
    pub fn system_jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.system_jobs.of(&())
    }

    /// Jobs with an evaluation that is pending or blocked.
    pub fn unsettled_jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.open_evals.keys()
    }

    pub fn alloc(&self, id: AllocId) -> Option<&Allocation> {
        self.allocs.get(&id).map(Arc::as_ref)
    }

    /// In the order of their IDs, so that a prefix or a page is a range.
    pub fn allocs(&self, ids: impl RangeBounds<AllocId>) -> impl Iterator<Item = &Allocation> {
        self.allocs.range(ids).map(|(_, alloc)| alloc.as_ref())
    }

    /// The namespaces that have allocations.
    pub fn namespaces_with_allocs(&self) -> impl Iterator<Item = &Namespace> {
        self.allocs_by_age.keys()
    }

    /// The create index and the ID of a namespace's allocations, oldest first.
    pub fn allocs_by_age(
        &self,
        namespace: &Namespace,
        ages: (Bound<AllocAge>, Bound<AllocAge>),
    ) -> impl DoubleEndedIterator<Item = AllocAge> + use<'_> {
        self.allocs_by_age.members(namespace).into_iter().flat_map(move |all| all.range(ages).map(|(age, ())| *age))
    }

    /// For each job that has any, the allocations that are not [untroubled](Allocation::is_untroubled).
    pub fn troubled_allocs(&self) -> impl Iterator<Item = (&JobKey, impl Iterator<Item = &Allocation>)> {
        self.troubled.keys().map(|job| (job, self.troubled.of(job).filter_map(|id| self.alloc(*id))))
    }

    /// The kinds of machine among the nodes that are not purged.
    pub fn machine_kinds(&self) -> impl Iterator<Item = MachineKind> {
        self.nodes_by_machine.keys().copied()
    }

    /// Those of a purged job of the same name too.
    pub fn allocs_of(&self, job: &JobKey) -> impl Iterator<Item = &Allocation> + use<'_> {
        self.seats_of(job).map(Seat::alloc)
    }

    /// The scheduler's short records of a job's allocations.
    pub fn seats_of(&self, job: &JobKey) -> impl Iterator<Item = &Seat> + use<'_> {
        self.allocs_by_job.members(job).into_iter().flat_map(|seats| seats.values())
    }

    /// Purged ones too.
    pub fn jobs_with_allocs(&self) -> impl Iterator<Item = &JobKey> {
        self.allocs_by_job.keys()
    }

    /// Grows with each write of an allocation. Two readings tell how much two states no longer share.
    pub fn allocs_written(&self) -> u64 {
        self.allocs_written.0
    }

    /// The unfinished ones first.
    pub fn allocs_on(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.unfinished_on(node).chain(self.finished_by_node.allocs(&node))
    }

    /// Those that may still have a process or a mount on the node.
    pub fn unfinished_on(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.unfinished_by_node.allocs(&node)
    }

    /// Those of them that have volumes.
    pub fn claimants_on(&self, node: NodeId) -> impl Iterator<Item = &Allocation> {
        self.claimants_by_node.allocs(&node)
    }

    /// What the node's live allocations reserve.
    pub fn used_on(&self, node: NodeId) -> Capacity {
        self.used.get(&node).copied().unwrap_or_default()
    }

    /// An allocation on the node has it.
    pub fn is_port_taken(&self, node: NodeId, port: HostPort) -> bool {
        self.ports.contains(node, port)
    }

    /// The cores that live allocations on the node have reserved.
    pub fn cores_taken(&self, node: NodeId) -> impl Iterator<Item = u16> {
        let live = self.unfinished_on(node).filter(|alloc| alloc.is_live());
        live.flat_map(|alloc| alloc.cores.values().flatten().copied())
    }

    /// Healthy, and neither stopping nor out of reach.
    pub fn is_serving(&self, alloc: &Allocation) -> bool {
        alloc.is_live() && self.is_node_ready(alloc.node) && alloc.health().is_some_and(|health| health.healthy)
    }

    pub fn eval(&self, id: EvalId) -> Option<&Evaluation> {
        self.evals.get(&id).map(Arc::as_ref)
    }

    /// In the order of their IDs, so that a prefix or a page is a range.
    pub fn evals(&self, ids: impl RangeBounds<EvalId>) -> impl Iterator<Item = &Evaluation> {
        self.evals.range(ids).map(|(_, eval)| eval.as_ref())
    }

    pub fn evals_of(&self, job: &JobKey) -> impl Iterator<Item = &Evaluation> + use<'_> {
        self.evals_by_job.of(job).filter_map(|&id| self.eval(id))
    }

    /// Those that are pending or blocked.
    pub fn open_evals_of(&self, job: &JobKey) -> impl Iterator<Item = &Evaluation> + use<'_> {
        self.open_evals.of(job).filter_map(|&id| self.eval(id))
    }

    /// It says why some of the job cannot be placed.
    pub fn blocked_eval(&self, job: &JobKey) -> Option<&Evaluation> {
        self.open_evals_of(job).find(|eval| eval.status == EvalStatus::Blocked)
    }

    pub fn deployment(&self, id: DeploymentId) -> Option<&Deployment> {
        self.deployments.get(&id).map(Arc::as_ref)
    }

    /// In the order of their IDs, so that a prefix or a page is a range.
    pub fn deployments(&self, ids: impl RangeBounds<DeploymentId>) -> impl Iterator<Item = &Deployment> {
        self.deployments.range(ids).map(|(_, deployment)| deployment.as_ref())
    }

    /// Oldest first.
    pub fn deployments_of(&self, job: &JobKey) -> impl Iterator<Item = &Deployment> + use<'_> {
        self.deployments_by_job.of(job).filter_map(|&(_, id)| self.deployment(id))
    }

    /// Also if it was purged.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Arc::as_ref)
    }

    /// Purged ones too.
    pub fn nodes(&self, ids: impl RangeBounds<NodeId>) -> impl Iterator<Item = &Node> {
        self.nodes.range(ids).map(|(_, node)| node.as_ref())
    }

    /// In order, and purged ones too.
    pub fn node_ids(&self) -> &[NodeId] {
        &self.node_ids
    }

    /// Every node once, beginning with the one at this position.
    pub fn nodes_from(&self, position: usize) -> impl Iterator<Item = &Node> {
        let first = self.node_ids.get(position).copied().unwrap_or_default();
        self.nodes(first..).chain(self.nodes(..first))
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// False for a node that is not known.
    pub fn is_node_ready(&self, id: NodeId) -> bool {
        self.node(id).is_some_and(Node::is_ready)
    }

    /// Whether a live allocation's node is ready. Only the few unready nodes are searched, so an unknown one passes.
    pub fn is_in_reach(&self, node: NodeId) -> bool {
        !self.unready.contains((), node)
    }

    /// Found without a look at the ready ones.
    pub fn unready_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.unready.of(&()).copied()
    }

    /// True for a node that is not known.
    pub fn is_node_lost(&self, id: NodeId) -> bool {
        self.node(id).is_none_or(|node| node.loss.is_some())
    }

    pub fn draining_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.draining.of(&()).copied()
    }

    pub fn volume(&self, key: &VolumeKey) -> Option<&Volume> {
        self.volumes.get(key).map(Arc::as_ref)
    }

    /// By namespace, then by ID.
    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.volumes.values().map(Arc::as_ref)
    }

    /// One disk can be registered under several names.
    pub fn volumes_of(&self, disk: &DiskId) -> impl Iterator<Item = &Volume> + use<'_> {
        self.volumes_by_disk.of(disk).filter_map(|key| self.volume(key))
    }

    /// A disk has a record apart from its volumes, which holds its attachments.
    pub fn disk(&self, id: &DiskId) -> Option<&Disk> {
        self.disks.get(id).map(Arc::as_ref)
    }

    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        self.disks.values().map(Arc::as_ref)
    }

    /// Empty for a disk that is attached nowhere.
    pub fn attachments_of(&self, disk: &DiskId) -> &[Attachment] {
        self.disk(disk).map_or(&[], |disk| &disk.attachments)
    }

    /// The disks that are, or may be, attached to this node.
    pub fn attachments_on(&self, node: NodeId) -> impl Iterator<Item = (&DiskId, &Attachment)> {
        self.disks_by_node.of(&node).filter_map(move |id| Some((id, self.disk(id)?.attachment_on(node)?)))
    }

    /// The attachments whose call the node's controller is running.
    pub fn calls_run_by(&self, node: NodeId) -> impl Iterator<Item = (&DiskId, &Attachment)> {
        let calling = |id| self.attachments_of(id).iter().find(|each| each.call.is_some());
        self.calls_by_runner.of(&node).filter_map(move |id| Some((id, calling(id)?)))
    }

    /// Those with a claim that is waiting or held.
    pub fn claimed_disks(&self) -> impl Iterator<Item = &DiskId> {
        self.claimants.keys()
    }

    /// The claims on a disk that are waiting or held, oldest first.
    pub fn claims_on<'a>(&'a self, disk: &DiskId) -> impl Iterator<Item = (&'a Allocation, &'a Claim)> + use<'a> {
        let wanted = disk.clone();
        let allocs = self.claimants.of(disk).filter_map(|&(_, id)| self.alloc(id));
        let claims = allocs.flat_map(|alloc| alloc.claims.iter().map(move |claim| (alloc, claim)));
        claims.filter(move |(_, claim)| claim.disk == wanted && claim.state.is_open())
    }

    /// The allocations that this disk is granted to.
    pub fn holders_of<'a>(&'a self, disk: &DiskId) -> impl Iterator<Item = (&'a Allocation, &'a Claim)> + use<'a> {
        self.claims_on(disk).filter(|(_, claim)| claim.state == ClaimState::Held)
    }

    /// The allocations that wait for this disk.
    pub fn waiters_for<'a>(&'a self, disk: &DiskId) -> impl Iterator<Item = (&'a Allocation, &'a Claim)> + use<'a> {
        self.claims_on(disk).filter(|(_, claim)| claim.state == ClaimState::Waiting)
    }

    /// Whether a claim counts as a use of its volume. A fellow writer that was left on a lost node does not: its
    /// attachment stands for it.
    pub fn is_use(&self, alloc: &Allocation, claim: &Claim) -> bool {
        let shares = claim.usage.capability.access == AccessMode::MultiNodeMultiWriter;
        claim.state.is_open() && !(shares && !alloc.is_live() && self.is_node_lost(alloc.node))
    }

    /// The claims made through this volume, waiting or held. Every list and count of its users comes from here.
    pub fn users_of<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = (&'a Allocation, &'a Claim)> {
        self.claims_on(&volume.disk).filter(|(alloc, claim)| claim.volume == volume.key && self.is_use(alloc, claim))
    }

    /// Whether the allocation's record can go without anything being forgotten that a release needs.
    pub fn is_collectable(&self, alloc: &Allocation) -> bool {
        let is_over = alloc.is_finished() || (!alloc.is_live() && self.is_node_lost(alloc.node));
        is_over && !alloc.claims.iter().any(|claim| self.is_use(alloc, claim))
    }
}
