//! What users and operators do with replicated volumes.

use pannier_model::{Constraint, Drain, Errand, ErrandId, EvalId, Eviction, NodeId, ReplicaSetId, Span, Volume, Work};
use pannier_state::{Command, ReplicaStep, State};
use pannier_volumes::{Purpose, submission};

use crate::Rare;
use crate::jobs::Workload;
use crate::users::revised;
use crate::world::{World, note};

const GIB: i64 = 1 << 30;

impl World {
    pub(super) fn set_up_replicas(&mut self) {
        self.workloads = vec![Workload::replicated("db", 2)];
        if self.replication.has_random_faults && self.chance.percent(40) {
            let replicas = self.chance.pick(&[1, 2]);
            self.workloads.push(Workload::replicated("other", replicas));
        }
        self.after(Span::secs(2), Self::start_all_jobs);
    }

    pub(super) fn use_replicas(&mut self) {
        let state = self.servers.state.clone();
        let at = self.chance.below(self.workloads.len());
        let job = self.workloads[at].job.key();
        let host = self.chance.below(self.machines.len());
        let node = self.machines[host].id;
        let errand = ErrandId::from_bits(self.chance.id());
        match (self.chance.below(10), self.chance.any(state.volumes())) {
            (0, _) => self.register(revised(&self.workloads[at].job, self.now)),
            (1, _) => {
                let allocs = state.allocs_of(&job).filter(|alloc| alloc.is_live()).map(|alloc| alloc.id).collect();
                self.submit(Command::Evict { allocs, why: Eviction::Operator });
            }
            (2, _) => {
                let eval = EvalId::from_bits(self.chance.id());
                self.submit(Command::StopJob { job, purge: false, eval });
                self.within(1_000, 30_000, Self::start_all_jobs);
            }
            (3 | 4, _) => {
                let mut pinned = self.workloads[at].job.clone();
                let l_target = "${node.unique.name}".into();
                pinned.constraints.push(Constraint { l_target, r_target: format!("n{host}"), operand: "=".into() });
                self.register(pinned.into());
            }
            (5 | 6, _) => {
                self.submit(Command::StartDrain { node, drain: Drain::default() });
                self.within(5_000, 60_000, move |world| {
                    world.submit(Command::CancelDrain { node, mark_eligible: true })
                });
            }
            (7, Some(old)) => {
                let larger = Volume { capacity_min: old.capacity() + GIB, ..old.clone() };
                let commands = submission(&state, larger, Purpose::Register, errand, self.time_on(0).wall);
                let is_errand = |command: &Command| !matches!(command, Command::PutVolume(_));
                commands.into_iter().flat_map(|it| it.commands).filter(is_errand).for_each(|it| self.submit(it));
            }
            (8, Some(volume)) => {
                let work =
                    Work::Snapshot { name: errand.to_string(), parameters: Default::default(), is_scheduled: false };
                self.submit(Command::BeginErrand(Errand::on(errand, volume, work).into()));
            }
            _ => {}
        }
    }

    /// An operator gives up on a machine that is off, wherever the servers allow that.
    pub(super) fn accept_loss(&mut self, lost: usize) {
        self.fence_by_hand(lost);
        self.after(Span::millis(500), move |world| {
            let state = world.servers.state.clone();
            for set in state.replica_sets().filter(|set| state.missed_copy(set).is_some()) {
                let heir = set.layout.peer_of(world.machines[lost].id).map(|copy| copy.node.id);
                if let Some(heir) = heir.filter(|_| !world.machines[lost].is_on) {
                    world.submit(Command::StepReplicas { set: set.layout.id, step: ReplicaStep::AcceptLoss(heir) });
                }
            }
        });
    }

    /// The copy that an operator chose has turned out to be of no use, so they choose the other.
    pub(super) fn choose_again(&mut self) {
        let state = self.servers.state.clone();
        let long_ago = self.time_on(0).wall - Span::minutes(1);
        for set in state.replica_sets().filter(|set| set.is_choice_untried) {
            let is_useless = set.failing.get(&set.layout.primary).is_some_and(|since| *since < long_ago);
            if let Some(other) = set.layout.secondary().filter(|_| is_useless) {
                let step = ReplicaStep::AcceptLoss(other.node.id);
                self.submit(Command::StepReplicas { set: set.layout.id, step });
            }
        }
    }

    /// Counts the arbiter's steps, and forgives the writes whose loss was accepted.
    pub fn chronicle_replicas(&mut self, before: &State, id: ReplicaSetId, step: &ReplicaStep) -> Option<Rare> {
        let was_primary = |node: &NodeId| before.replicas(&id.disk()).is_some_and(|set| set.layout.primary == *node);
        match step {
            ReplicaStep::GoOnAlone(node) if was_primary(node) => Some(Rare::PrimaryWentOnAlone),
            ReplicaStep::GoOnAlone(_) => Some(Rare::SecondaryPromoted),
            ReplicaStep::HandOver(_) => Some(Rare::PrimaryHandedOver),
            ReplicaStep::Replace(_) => Some(Rare::CopyReplaced),
            ReplicaStep::ServeSize => Some(Rare::CopiesGrown),
            ReplicaStep::Trust => Some(Rare::LayoutRecalled),
            ReplicaStep::AcceptLoss(node) => {
                let store = self.copy(self.host_of(*node), id).store.clone();
                self.ledger(id).acknowledged.keep_only(&store.map(|store| store.writes).unwrap_or_default());
                Some(Rare::LossAccepted)
            }
            _ => None,
        }
    }

    /// A backup that lacks a volume would have its job make another.
    pub(super) fn restore_copies(&mut self, backup: &State) {
        if self.servers.elected.is_some() && backup.volumes().count() == self.workloads.len() {
            note!(self, "the backup of index {} is restored", backup.index());
            let is_into_same_servers = self.chance.percent(40);
            self.replace_servers(backup, is_into_same_servers);
            self.within(10, 5_000, Self::elect);
        }
    }
}
