//! What has lately happened that someone may want to be told of. It is read from the state, so any leader finds the same.

use pannier_model::{
    DeploymentStatus, Goal, Happening, JobStatus, Namespace, NoticeKind, Span, Timestamp, TransferSetback, Volume,
};
use pannier_wire::{Cause, Notice};

use crate::Explainer;

/// A shorter wait is an ordinary handover.
const TELLING_WAIT: Span = Span::secs(30);

/// `mark` tells it from every other of its kind about the same subject.
fn notice(
    event: NoticeKind,
    (namespace, subject): (Option<&Namespace>, &str),
    mark: impl std::fmt::Display,
    at: Timestamp,
    message: String,
) -> Notice {
    let namespace = namespace.map(Namespace::to_string).unwrap_or_default();
    let id = format!("{event}:{namespace}:{subject}:{mark}");
    Notice { id, event, time: at.into(), namespace, subject: subject.into(), message }
}

impl Explainer<'_> {
    /// All from `since` until now, oldest first.
    pub fn notices(&self, since: Timestamp) -> Vec<Notice> {
        let mut found = Vec::new();
        for volume in self.state.volumes() {
            found.extend(self.moves_of(volume, since));
            found.extend(self.long_wait_of(volume));
        }
        found.extend([self.transfer_ends(), self.job_failures(since), self.node_losses()].concat());
        found.retain(|notice| notice.time.0.is_some_and(|at| (since..=self.now).contains(&at)));
        found.sort_by_key(|notice| notice.time);
        found
    }

    fn moves_of(&self, volume: &Volume, since: Timestamp) -> Vec<Notice> {
        let is_helper = |id| self.state.alloc(id).is_none_or(|alloc| alloc.task_group().tasks.is_empty());
        let events = self.state.disk(&volume.disk).into_iter().flat_map(|disk| &disk.timeline);
        let grants: Vec<_> = events.filter(|it| matches!(it.what, Happening::Granted(id) if !is_helper(id))).collect();
        let holds = |node| self.state.holders_of(&volume.disk).any(|(it, _)| it.node == node && it.is_live());
        let is_shared = volume.capabilities.iter().all(|capability| !capability.access.is_single_node());
        let moves = grants.windows(2).filter_map(|pair| {
            let [from, to] = pair else { return None };
            let is_move = from.node.id != to.node.id && to.at >= since && !(is_shared && holds(from.node.id));
            is_move.then(|| {
                let message = format!("Volume {} has moved from node {} to node {}.", volume.key, from.node, to.node);
                let subject = (Some(&volume.key.namespace), volume.key.id.as_str());
                notice(NoticeKind::VolumeMoved, subject, to.at.0, to.at, message)
            })
        });
        moves.collect()
    }

    fn long_wait_of(&self, volume: &Volume) -> Option<Notice> {
        let waits = self.disk_waits(volume).into_iter().filter(|wait| wait.cause != Cause::Expansion);
        let mut wait = waits.min_by_key(|wait| wait.since)?;
        wait.put_in_words(self.now);
        let subject = (Some(&volume.key.namespace), volume.key.id.as_str());
        let message = format!("Volume {} waits. {}", volume.key, wait.text);
        Some(notice(NoticeKind::VolumeWaiting, subject, wait.since.0, wait.since + TELLING_WAIT, message))
    }

    fn transfer_ends(&self) -> Vec<Notice> {
        let of_volumes = self.state.transfers().filter_map(|transfer| {
            let key = &transfer.volume;
            let (event, message) = match (&transfer.goal, &transfer.setback) {
                (Goal::Move(_), None) => (NoticeKind::VolumeMoved, format!("Volume {key} has moved to another disk.")),
                (goal, Some(TransferSetback::Failed(why))) if goal.is_backup() => {
                    (NoticeKind::BackupFailed, format!("A backup of volume {key} has failed: {why}"))
                }
                _ => return None,
            };
            Some(notice(event, (Some(&key.namespace), key.id.as_str()), transfer.id, transfer.ended_at?, message))
        });
        let of_servers = self.state.backup_settings().and_then(|settings| settings.history.failure.as_ref());
        let of_servers = of_servers.map(|(at, why)| {
            let message = format!("A backup of the servers has failed: {why}");
            notice(NoticeKind::BackupFailed, (None, "servers"), at.0, *at, message)
        });
        of_volumes.chain(of_servers).collect()
    }

    fn job_failures(&self, since: Timestamp) -> Vec<Notice> {
        let state = self.state;
        let failed =
            state.deployments(..).filter(|it| it.status == DeploymentStatus::Failed && it.modified_at >= since);
        let deployments = failed.map(|it| {
            let message = format!("Deployment {} of job {} has failed: {}", it.id.short(), it.job, it.description);
            let subject = (Some(&it.job.namespace), it.job.id.as_str());
            notice(NoticeKind::DeploymentFailed, subject, it.id, it.modified_at, message)
        });
        let runs = state.jobs().filter_map(|run| {
            let parent = &run.current.origin.as_ref()?.parent;
            let ended_at = state.own_allocs(run).map(|alloc| alloc.modified_at).max().filter(|at| *at >= since)?;
            if state.job_status(run) != JobStatus::Dead {
                return None;
            }
            let wait = self.job_waits(run).into_iter().find(|wait| wait.cause == Cause::AttemptsSpent)?;
            let spec = &run.current.spec;
            let why = wait.last_error.map(|error| format!(": {error}")).unwrap_or_default();
            let message = format!("Run {} has failed{why}", spec.key());
            Some(notice(NoticeKind::RunFailed, (Some(&spec.namespace), parent.as_str()), &spec.id, ended_at, message))
        });
        deployments.chain(runs).collect()
    }

    fn node_losses(&self) -> Vec<Notice> {
        let losses = self.state.nodes(..).filter(|node| !node.purged).filter_map(|node| {
            let at = node.loss?.at;
            let message = format!("The lease of {} has ended.", self.node_name(node.id()));
            Some(notice(NoticeKind::NodeLost, (None, &node.facts.name), format!("{}:{}", node.id(), at.0), at, message))
        });
        losses.collect()
    }
}
