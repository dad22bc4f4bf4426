//! The stages that a node carries out.

use pannier_model::{
    Allocation, BackupPolicy, BorrowedMount, ByteProgress, Chore, ChoreId, ChoreNews, ChoreResult, ChoreWork, Claim,
    ClaimState, ClientStatus, CopyProgram, Goal, Leftover, Node, NodeId, Reading, Span, TaskName, TaskPhase,
    TransferSetback, TransferStage, Volume, VolumeKey,
};

use super::disks::reaches;
use super::helper::{Mounting, SOURCE, TARGET, mount_of};
use super::{Next, Stepper, TransferHold};

const FAILURES_MAX: u32 = 3;
const RETRY_AFTER: Span = Span::secs(5);
/// For the volume's job to start or stop, so that there is a mount to read.
const USER_PATIENCE: Span = Span::minutes(10);

fn policy_of(volume: &Volume) -> BackupPolicy {
    volume.backup.as_deref().cloned().unwrap_or_default()
}

fn has(node: &Node, program: CopyProgram) -> bool {
    node.facts.attributes.contains_key(program.attribute().as_str())
}

/// The task that has an action, and whether it runs.
fn task_with<'a>(alloc: &'a Allocation, action: &str) -> Option<(&'a TaskName, bool)> {
    let task = alloc.task_group().tasks.iter().find(|task| task.actions.iter().any(|each| each.name == action))?;
    Some((&task.name, alloc.report.tasks.get(&task.name).is_some_and(|state| state.phase == TaskPhase::Running)))
}

impl<'a> Stepper<'a, '_> {
    fn order(&mut self, node: NodeId, work: ChoreWork) -> Next<'a> {
        let retry_at = self.transfer.last_failure.as_ref().map(|(at, _)| *at + RETRY_AFTER);
        if let Some(at) = retry_at.filter(|at| !self.alarm.has_reached(*at)) {
            return Err(TransferHold::Retry(at));
        }
        self.change(|transfer| {
            transfer.serial += 1;
            let id = ChoreId { transfer: transfer.id, number: transfer.serial };
            transfer.chore = Some(Chore { id, node, work, news: ChoreNews::Running(ByteProgress::default()) });
        })
    }

    /// A chore whose node or allocation has gone will never be heard of.
    fn news_of(&self, chore: &'a Chore) -> &'a ChoreNews {
        let is_live = |id| self.state.alloc(id).is_some_and(Allocation::is_live);
        let goes_on = self.state.is_node_ready(chore.node) && chore.work.allocs().into_iter().all(is_live);
        if goes_on || matches!(chore.news, ChoreNews::Done(_)) { &chore.news } else { &ChoreNews::Interrupted }
    }

    /// `None` if the stage has no chore under way.
    fn follow_chore(&self) -> Option<Next<'a>> {
        let transfer = self.transfer;
        Some(match self.news_of(transfer.chore.as_ref()?) {
            ChoreNews::Running(_) => Err(TransferHold::Chore),
            ChoreNews::Done(result) => self.finish_stage(|transfer| transfer.result = Some(ChoreResult::clone(result))),
            ChoreNews::Interrupted => self.change(|transfer| transfer.chore = None),
            ChoreNews::Failed(why) if transfer.failures + 1 < FAILURES_MAX => self.change(|transfer| {
                transfer.chore = None;
                transfer.failures += 1;
                transfer.last_failure = Some((self.alarm.now(), why.clone()));
            }),
            ChoreNews::Failed(why) | ChoreNews::Refused(why) => self.fail(why),
        })
    }

    fn running_holders(&self, volume: &'a Volume) -> Vec<(&'a Allocation, &'a Claim)> {
        let mut holders = self.users(volume);
        holders.retain(|(alloc, claim)| {
            let runs = alloc.is_live() && alloc.client_status() == ClientStatus::Running;
            runs && claim.state == ClaimState::Held && self.state.is_node_ready(alloc.node)
        });
        holders
    }

    /// In each holder that writes, one after the other.
    pub(super) fn run_before(&mut self, volume: &'a Volume) -> Next<'a> {
        let transfer = self.transfer;
        if let Some(chore) = &transfer.chore {
            return match self.news_of(chore) {
                ChoreNews::Running(_) => Err(TransferHold::Chore),
                ChoreNews::Done(_) | ChoreNews::Interrupted => self.change(|transfer| transfer.chore = None),
                ChoreNews::Failed(why) | ChoreNews::Refused(why) => self.fail(why),
            };
        }
        let policy = policy_of(volume);
        let mut writers = self.running_holders(volume).into_iter().filter(|(_, claim)| !claim.usage.read_only);
        let next = writers.find(|(alloc, _)| policy.has_actions() && !transfer.prepared.contains(&alloc.id));
        let Some((alloc, _)) = next else { return self.finish_stage(|_| ()) };
        let mut named = [&policy.before, &policy.after].into_iter().filter(|name| !name.is_empty());
        if let Some(name) = named.find(|name| task_with(alloc, name).is_none()) {
            return self.fail(format!("no task of {} has the action {name:?}", alloc.name()));
        }
        self.change(|transfer| {
            transfer.prepared.push(alloc.id);
            transfer.serial += 1;
            transfer.chore = task_with(alloc, &policy.before).map(|(task, _)| Chore {
                id: ChoreId { transfer: transfer.id, number: transfer.serial },
                node: alloc.node,
                work: ChoreWork::Action { alloc: alloc.id, task: task.clone(), name: policy.before.clone() },
                news: ChoreNews::Running(ByteProgress::default()),
            });
        })
    }

    /// Takes the next holder off those that are owed the action, once it has run or cannot.
    pub(super) fn run_after(&mut self, volume: &'a Volume) -> Next<'a> {
        let Self { state, transfer, .. } = *self;
        let name = policy_of(volume).after;
        let failure = match transfer.chore.as_ref().map(|chore| self.news_of(chore)) {
            Some(ChoreNews::Running(_)) => return Err(TransferHold::Chore),
            Some(ChoreNews::Failed(why) | ChoreNews::Refused(why)) => Some(TransferSetback::Failed(why.clone())),
            Some(ChoreNews::Done(_) | ChoreNews::Interrupted) => None,
            None => {
                let owed = transfer.prepared.last().and_then(|id| state.alloc(*id));
                let owed = owed.filter(|alloc| alloc.is_live() && state.is_node_ready(alloc.node));
                if let Some((alloc, (task, true))) = owed.and_then(|alloc| Some((alloc, task_with(alloc, &name)?))) {
                    return self.order(alloc.node, ChoreWork::Action { alloc: alloc.id, task: task.clone(), name });
                }
                None
            }
        };
        self.change(|transfer| {
            transfer.prepared.pop();
            transfer.chore = None;
            transfer.setback = transfer.setback.take().or(failure);
        })
    }

    fn target(&self) -> Result<&'a Volume, VolumeKey> {
        self.state.volume(&self.transfer.target()).ok_or_else(|| self.transfer.target())
    }

    /// Has a helper mount the target alone, and its node work on that.
    fn on_target(&mut self, program: CopyProgram, work: impl FnOnce(BorrowedMount) -> ChoreWork) -> Next<'a> {
        let target = match self.target() {
            Ok(target) => target,
            Err(key) => return self.fail(format!("volume {key} is gone")),
        };
        if let Some(next) = self.follow_chore() {
            return next;
        }
        let mounting = Mounting { volumes: vec![(TARGET, target)], program, node: None };
        self.with_helper(mounting, |this, helper| this.order(helper.node, work(mount_of(helper, TARGET))))
    }

    pub(super) fn work_on_target(&mut self, stage: TransferStage) -> Next<'a> {
        let Goal::RestoreBackup { of, backup } = &self.transfer.goal else {
            return self.on_target(CopyProgram::Rsync, ChoreWork::RequireEmpty);
        };
        let volume = VolumeKey::new(self.transfer.volume.namespace.clone(), of.clone());
        self.on_target(CopyProgram::Restic, |into| match stage {
            TransferStage::Restore => ChoreWork::Restore { into, volume, backup: backup.clone() },
            _ => ChoreWork::RequireEmpty(into),
        })
    }

    pub(super) fn back_up(&mut self, volume: &'a Volume) -> Next<'a> {
        let transfer = self.transfer;
        let policy = policy_of(volume);
        let retention = policy.retention().filter(|_| transfer.goal == Goal::ScheduledBackup);
        let work = |from, reading| ChoreWork::Backup { from, volume: volume.key.clone(), reading, retention };
        if transfer.snapshot.is_some() {
            return self.on_target(CopyProgram::Restic, |from| work(from, Reading::Snapshot));
        }

        let users: Vec<_> = self.users(volume).into_iter().filter(|(alloc, _)| alloc.is_live()).collect();
        if transfer.helper.is_some() && !users.is_empty() {
            return self.change(|transfer| {
                transfer.chore = None;
                transfer.leftovers.extend(transfer.helper.take().map(Leftover::Helper));
            });
        }
        if let Some(next) = self.follow_chore() {
            return next;
        }
        let holders = self.running_holders(volume);
        let mut writers = holders.iter().filter(|(_, claim)| !claim.usage.read_only).peekable();
        let has_writers = writers.peek().is_some();
        if !policy.before.is_empty() && writers.any(|(alloc, _)| !transfer.prepared.contains(&alloc.id)) {
            return self.change(|transfer| transfer.stages_done = 0);
        }
        let is_vouched_for = policy.allow_live || (has_writers && !policy.before.is_empty());
        let reading = if is_vouched_for { Reading::Live } else { Reading::Unchanged };
        let has_restic =
            |alloc: &Allocation| self.state.node(alloc.node).is_some_and(|it| has(it, CopyProgram::Restic));
        match (holders.iter().find(|(alloc, _)| has_restic(alloc)), holders.first(), users.first()) {
            (Some((alloc, claim)), ..) => self.order(alloc.node, work(mount_of(alloc, &claim.name), reading)),
            (None, Some((alloc, _)), _) => {
                self.fail(format!("node {}, which has the volume, lacks restic", alloc.node.short()))
            }
            (None, None, Some((user, _))) if self.has_waited_in_stage(USER_PATIENCE) => {
                self.fail(format!("{} has the volume, and did not run in {USER_PATIENCE}", user.name()))
            }
            (None, None, Some((user, _))) => Err(TransferHold::User(user)),
            (None, None, None) => {
                let mounting = Mounting { volumes: vec![(SOURCE, volume)], program: CopyProgram::Restic, node: None };
                self.with_helper(mounting, |this, helper| {
                    this.order(helper.node, work(mount_of(helper, SOURCE), reading))
                })
            }
        }
    }

    fn can_copy(&self, node: &Node, volumes: [&Volume; 2]) -> bool {
        node.takes_work() && has(node, CopyProgram::Rsync) && volumes.iter().all(|it| reaches(self.state, node, it))
    }

    /// It only shortens the outage, so it is left out where the holder's node cannot do it.
    pub(super) fn copy_first(&mut self, volume: &'a Volume) -> Next<'a> {
        let Self { state, transfer, .. } = *self;
        let target = match self.target() {
            Ok(target) => target,
            Err(key) => return self.fail(format!("volume {key} is gone")),
        };
        if let Some(next) = self.follow_chore() {
            return next;
        }
        let helpers: Vec<_> = transfer.helper.iter().flat_map(|job| state.allocs_of(job)).collect();
        if let Some(lost) = helpers.iter().find(|alloc| !alloc.is_finished() && state.is_node_lost(alloc.node)) {
            return self.start_over(format!("node {} was lost while it had the new disk", lost.node.short()));
        }
        if !state.nodes(..).any(|node| self.can_copy(node, [volume, target])) {
            return self.fail("no node that takes work has rsync and can mount both the old disk and the new one");
        }
        let pinned = transfer.helper.as_ref().and_then(|job| state.job(job)).map(|job| &job.current.spec.constraints);
        let is_with_helper =
            |node: NodeId| pinned.is_none_or(|all| all.iter().any(|it| it.r_target == node.to_string()));
        let suits =
            |node| is_with_helper(node) && state.node(node).is_some_and(|it| self.can_copy(it, [volume, target]));
        let holder = self.running_holders(volume).into_iter().find(|(alloc, _)| suits(alloc.node));
        let Some((holder, claim)) = holder else {
            // What an interrupted copy has left cannot be trusted by its times.
            let doubted = (transfer.serial > 0).then(ChoreResult::default);
            return self.finish_stage(|transfer| transfer.result = doubted);
        };
        let mounting =
            Mounting { volumes: vec![(TARGET, target)], program: CopyProgram::Rsync, node: Some(holder.node) };
        self.with_helper(mounting, |this, helper| {
            let from = mount_of(holder, &claim.name);
            this.order(helper.node, ChoreWork::FirstCopy { from, into: mount_of(helper, TARGET) })
        })
    }

    pub(super) fn copy_last(&mut self, volume: &'a Volume) -> Next<'a> {
        let target = match self.target() {
            Ok(target) => target,
            Err(key) => return self.fail(format!("volume {key} is gone")),
        };
        if let Some(next) = self.follow_chore() {
            return next;
        }
        let volumes = vec![(SOURCE, volume), (TARGET, target)];
        self.with_helper(Mounting { volumes, program: CopyProgram::Rsync, node: None }, |this, helper| {
            // A shared volume is granted to the helper although a lost node may still write to it.
            if let Some((user, _)) = this.users(volume).first() {
                return this.fail(format!("{} may still write to the volume, since its node is down", user.name()));
            }
            let doubted_from = this.transfer.result.as_ref().map(|result| result.began_at.min(this.transfer.began_at));
            let [from, into] = [SOURCE, TARGET].map(|claim| mount_of(helper, claim));
            this.order(helper.node, ChoreWork::LastCopy { from, into, doubted_from })
        })
    }
}
