//! Allocations: waiting to start, to stop, or to be replaced.

use pannier_model::{
    Allocation, Claim, ClaimState, ClientStatus, JobType, TaskEvent, TaskEventKind, TaskPhase, TaskState, Wait,
};
use pannier_scheduler::{SYSTEM_RETRY, rerun_at};
use pannier_wire::{Cause, Explanation, Subject, Waiting};

use crate::{Explainer, alloc_name, disk_name};

impl Explainer<'_> {
    /// Where an allocation stands, and what it waits for.
    pub fn alloc(&self, alloc: &Allocation) -> Explanation {
        let name = alloc_name(alloc);
        let node = self.node_name(alloc.node);
        let summary = format!("{name} is {} on {node}.", alloc.client_status());
        let mut facts: Vec<_> =
            alloc.stop.iter().map(|stop| format!("It was told to stop: {}.", stop.description())).collect();
        for claim in &alloc.claims {
            let verb = match claim.state {
                ClaimState::Waiting => "asks for",
                ClaimState::Held => "holds",
                ClaimState::Released => "no longer uses",
                ClaimState::Fenced => "was fenced from",
            };
            facts.push(format!("It {verb} {}, which is volume {}.", disk_name(&claim.disk), claim.volume));
        }
        facts.extend(alloc.preempted_by.map(|id| format!("Allocation {} took its room.", id.short())));
        facts.extend(alloc.lingers().then(|| "It runs on until its replacement is healthy.".into()));
        facts.extend(alloc.is_canary.then(|| "It is a canary.".into()));
        facts.extend(alloc.previous.map(|id| format!("It replaces allocation {}.", id.short())));
        facts.extend(alloc.next.map(|id| format!("Allocation {} replaces it.", id.short())));
        Explanation::new(Subject::Allocation, alloc.id, summary, self.alloc_waits(alloc), facts, self.now)
    }

    pub(crate) fn alloc_waits(&self, alloc: &Allocation) -> Vec<Waiting> {
        let waits = if !alloc.is_live() {
            self.stop_waits(alloc).into_iter().chain(self.replacement_wait(alloc)).collect()
        } else if alloc.awaits_grant() {
            self.grant_waits(alloc)
        } else if !self.state.is_node_ready(alloc.node) {
            vec![self.disconnection_wait(alloc)]
        } else if self.state.is_unconfirmed(alloc.node) {
            [self.held_disk_waits(alloc), vec![self.confirmation_wait(alloc.node)]].concat()
        } else {
            self.start_waits(alloc)
        };
        waits.into_iter().map(|wait| wait.by(alloc_name(alloc))).collect()
    }

    fn held_disk_waits(&self, alloc: &Allocation) -> Vec<Waiting> {
        let wait = |claim: &Claim| {
            let attachment = self.state.disk(&claim.disk)?.attachment_on(alloc.node)?;
            self.attachment_wait(&claim.disk, attachment)
                .or_else(|| self.outage_wait(self.state.replicas(&claim.disk)?))
        };
        alloc.claims.iter().filter(|claim| claim.state == ClaimState::Held).filter_map(wait).collect()
    }

    fn mount_error(&self, alloc: &Allocation) -> Option<String> {
        alloc.claims.iter().find_map(|claim| self.node_error(&claim.disk, alloc.node))
    }

    fn start_waits(&self, alloc: &Allocation) -> Vec<Waiting> {
        // Until a disk is attached, the node knows only that it is not.
        let waits = self.held_disk_waits(alloc);
        if !waits.is_empty() {
            return waits;
        }
        if let Some(wait) = &alloc.report.waiting {
            return vec![from_node(wait)];
        }
        let restarting = alloc.report.tasks.iter().find_map(|(name, task)| {
            let event = task.events.last().filter(|event| event.kind == TaskEventKind::Restarting)?;
            let what = format!("task {name:?} to restart ({})", event.message);
            (task.phase == TaskPhase::Pending).then(|| {
                Waiting::new(Cause::Starting, event.at, what, "the delay of its restart block is over")
                    .after(last_failure(task))
            })
        });
        let starting = || {
            let events = alloc.report.tasks.values().filter_map(|task| task.events.last());
            let news = events.max_by_key(|event| event.at).filter(|event| event.kind == TaskEventKind::Driver);
            let news = news.map(|event| format!(" ({})", event.message)).unwrap_or_default();
            let what = format!("{} to start its tasks{news}", self.node_name(alloc.node));
            (alloc.report.status == ClientStatus::Pending).then(|| {
                Waiting::new(Cause::Starting, alloc.created_at, what, "the node reports them running")
                    .after(self.mount_error(alloc))
            })
        };
        let crashing = || alloc.report.tasks.iter().find_map(|(name, task)| self.crash_loop(name, task));
        restarting.or_else(starting).or_else(crashing).or_else(|| self.turn_wait(alloc)).into_iter().collect()
    }

    fn disconnection_wait(&self, alloc: &Allocation) -> Waiting {
        let since = alloc.disconnected_at.or(self.loss_of(alloc.node).map(|loss| loss.at)).unwrap_or(alloc.modified_at);
        let limit = alloc.task_group().max_client_disconnect.unwrap_or_default();
        let left = self.time_until(since + limit);
        let what = format!("its {}, which is down", self.node_name(alloc.node));
        let ends_when = match alloc.is_irreplaceable() {
            true => format!("the node returns, or `pannier alloc stop {}` has it replaced", alloc.id.short()),
            false => format!("the node returns, or max_client_disconnect runs out in {left}"),
        };
        Waiting::new(Cause::NodeDown, since, what, ends_when)
    }

    fn stop_waits(&self, alloc: &Allocation) -> Vec<Waiting> {
        if alloc.is_finished() {
            return Vec::new();
        }
        if self.state.is_node_lost(alloc.node) {
            return self.held_disk_waits(alloc);
        }
        let generic = || {
            let work = if alloc.report.status.is_terminal() { "remove its mounts" } else { "stop its tasks" };
            let what = format!("{} to {work}", self.node_name(alloc.node));
            let ends_when = "the node reports its processes gone and its volumes unmounted";
            Waiting::new(Cause::Stopping, alloc.modified_at, what, ends_when).after(self.mount_error(alloc))
        };
        vec![alloc.report.waiting.as_deref().map_or_else(generic, from_node)]
    }

    /// Set if it has ended, its job still wants it, and nothing has taken its place.
    fn replacement_wait(&self, alloc: &Allocation) -> Option<Waiting> {
        let job = &self.state.job(&alloc.job_key())?.current;
        if job.stopped || job.create_index != alloc.job.create_index || alloc.next.is_some() {
            return None;
        }
        if let (Some(loss), Some(delay)) = (self.loss_of(alloc.node), alloc.task_group().stop_after_client_disconnect)
            && !alloc.report.status.is_terminal()
            && self.now < loss.at + delay
        {
            let what = format!("its replacement, which stop_after_client_disconnect puts off by {delay}");
            let ends_when = "that time is over, or the node returns";
            return Some(Waiting::new(Cause::NodeDown, loss.at, what, ends_when).retrying(loss.at + delay));
        }
        let is_left = alloc.stop.is_none() && alloc.evict.is_none() && alloc.job_index == job.index;
        if alloc.report.status == ClientStatus::Complete && is_left && !job.spec.job_type.runs_to_completion() {
            let what = "its replacement, since its tasks ended soon after they began";
            let due = rerun_at(alloc);
            return (due > self.now)
                .then(|| Waiting::new(Cause::Reschedule, alloc.ended_at(), what, "the delay is over").retrying(due));
        }
        if alloc.report.status != ClientStatus::Failed || !is_left {
            return None;
        }
        let since = alloc.ended_at();
        let due = if job.spec.job_type == JobType::System { Some(since + SYSTEM_RETRY) } else { alloc.reschedule_at() };
        let wait = match due {
            Some(due) => {
                let ends_when = if due > self.now { "the reschedule delay is over" } else { "a node has room for it" };
                Waiting::new(Cause::Reschedule, since, "its replacement, since it failed", ends_when).retrying(due)
            }
            None => {
                let why = match alloc.task_group().reschedule_policy.as_ref().filter(|policy| policy.is_enabled()) {
                    Some(policy) => {
                        format!("its reschedule attempts ({} in {}) are spent", policy.attempts, policy.interval)
                    }
                    None => "its group is never rescheduled".into(),
                };
                let or_stop = match job.spec.job_type {
                    JobType::Sysbatch => String::new(),
                    _ => format!(", or `pannier alloc stop {}` has it replaced", alloc.id.short()),
                };
                let ends_when = format!("a changed job is submitted{or_stop}");
                Waiting::new(Cause::AttemptsSpent, since, format!("an operator, since it failed and {why}"), ends_when)
            }
        };
        let mut failed = alloc.report.tasks.iter().filter(|(_, task)| task.failed);
        Some(wait.after(failed.find_map(|(name, task)| Some(format!("task {name:?}: {}", last_failure(task)?)))))
    }
}

fn from_node(wait: &Wait) -> Waiting {
    let own = Waiting::new(Cause::Node, wait.since, &wait.what, &wait.ends_when).after(wait.last_error.clone());
    Waiting { retry_at: wait.retry_at, ..own }
}

fn last_failure(task: &TaskState) -> Option<String> {
    use TaskEventKind::*;
    let is_failure = |event: &&TaskEvent| {
        matches!(event.kind, SetupFailure | DownloadFailure | DriverFailure | Terminated | PluginUnhealthy)
    };
    let event = task.events.iter().rfind(is_failure)?;
    Some(match event.exit {
        Some(exit) if event.message.is_empty() => format!("exit code {}", exit.code),
        _ => event.message.clone(),
    })
}
