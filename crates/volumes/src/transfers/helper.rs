//! The job that mounts volumes for a transfer. It has no tasks.

use pannier_model::{
    Allocation, BorrowedMount, ClientStatus, Constraint, CopyProgram, EphemeralDisk, EvalId, Job, JobKey, NodeId, Span,
    TaskGroup, TransferStage, Volume, VolumeRequest, VolumeType,
};
use pannier_state::Command;

use super::{Next, Stepper, TransferHold};

/// For a backup's helper to be placed and mounted. A restore or a move has a user who can cancel it.
const BACKUP_PATIENCE: Span = Span::minutes(10);
/// The same while the volume's job is stopped for it.
const OUTAGE_PATIENCE: Span = Span::minutes(2);
pub(super) const SOURCE: &str = "source";
pub(super) const TARGET: &str = "target";

/// What a helper is to mount, and where.
pub(super) struct Mounting<'a> {
    pub volumes: Vec<(&'static str, &'a Volume)>,
    pub program: CopyProgram,
    pub node: Option<NodeId>,
}

pub(super) fn mount_of(helper: &Allocation, claim: &str) -> BorrowedMount {
    BorrowedMount { alloc: helper.id, claim: claim.into() }
}

fn request(name: &str, volume: &Volume) -> (String, VolumeRequest) {
    let capability = volume.writing_capability().or(volume.capabilities.first().copied()).unwrap_or_default();
    let request = VolumeRequest {
        name: name.into(),
        volume_type: VolumeType::Csi,
        source: volume.key.id.clone(),
        access_mode: Some(capability.access),
        attachment_mode: Some(capability.attachment),
        ..VolumeRequest::default()
    };
    (name.into(), request)
}

impl<'a> Stepper<'a, '_> {
    fn helpers_allocs(&self) -> Vec<&'a Allocation> {
        self.transfer.helper.iter().flat_map(|job| self.state.allocs_of(job)).collect()
    }

    /// Goes on once the stage's helper has its volumes mounted.
    pub(super) fn with_helper(
        &mut self,
        wanted: Mounting<'a>,
        then: impl FnOnce(&mut Self, &'a Allocation) -> Next<'a>,
    ) -> Next<'a> {
        let Self { state, transfer, .. } = *self;
        let Some(key) = &transfer.helper else {
            let id = format!("pannier-{}-{}-{}", transfer.goal.noun(), transfer.id.short(), transfer.serial + 1);
            return self.change(|transfer| {
                transfer.serial += 1;
                transfer.helper = Some(JobKey::new(transfer.volume.namespace.clone(), id));
            });
        };
        let allocs = self.helpers_allocs();
        let has_target = wanted.volumes.iter().any(|(name, _)| *name == TARGET);
        if let Some(lost) = allocs.iter().find(|it| has_target && !it.is_finished() && state.is_node_lost(it.node)) {
            return self.start_over(format!("node {} was lost while it had the new disk", lost.node.short()));
        }
        let Some(job) = state.job(key) else {
            let eval = EvalId::from_bits(self.dice.id());
            return Ok(Command::RegisterJob { spec: self.helper_job(key, &wanted).into(), eval, check_index: None });
        };
        // A user's job of this name would have tasks.
        if job.current.stopped || job.current.spec.task_groups.iter().any(|group| !group.tasks.is_empty()) {
            return self.fail(format!("someone has stopped or changed its job {:?}", key.id));
        }
        let is_ready = |it: &&Allocation| it.is_steady() && it.client_status() == ClientStatus::Running;
        if let Some(helper) = allocs.into_iter().find(is_ready) {
            return then(self, helper);
        }
        let patience = match transfer.stage() {
            Some(TransferStage::LastCopy) => Some(OUTAGE_PATIENCE),
            _ => transfer.goal.is_backup().then_some(BACKUP_PATIENCE),
        };
        let since = self.helpers_allocs().iter().map(|alloc| alloc.created_at).fold(job.current.submitted_at, Ord::max);
        match patience.filter(|patience| self.alarm.has_reached(since + *patience)) {
            Some(patience) => self.fail(format!("no node with {} mounted it in {patience}", wanted.program.name())),
            None => Err(TransferHold::Helper),
        }
    }

    fn helper_job(&self, key: &JobKey, wanted: &Mounting) -> Job {
        let program = format!("${{attr.{}}}", wanted.program.attribute());
        let has_program = Constraint { l_target: program, operand: "is_set".into(), r_target: String::new() };
        let is_on = |node: NodeId| Constraint {
            l_target: "${node.unique.id}".into(),
            operand: "=".into(),
            r_target: node.to_string(),
        };
        let group = TaskGroup {
            name: "mounts".into(),
            volumes: wanted.volumes.iter().map(|(name, volume)| request(name, volume)).collect(),
            ephemeral_disk: EphemeralDisk { size_mb: 0, ..EphemeralDisk::default() },
            ..TaskGroup::default()
        };
        // The data stays in the pool that its job is in.
        let volume = self.state.volume(&self.transfer.volume).map(|volume| self.users(volume));
        let pool = volume.into_iter().flatten().next().map(|(user, _)| user.job.spec.node_pool.clone());
        Job {
            id: key.id.clone(),
            name: format!("{} of volume {}", self.transfer.goal.noun(), self.transfer.volume.id),
            namespace: key.namespace.clone(),
            node_pool: pool.unwrap_or_else(|| "all".into()),
            constraints: [has_program].into_iter().chain(wanted.node.map(is_on)).collect(),
            task_groups: vec![group],
            ..Job::default()
        }
    }
}
