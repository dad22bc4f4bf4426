//! What the leader says of the whole cluster. All of it is computed from one state.

use pannier_agent_config::TelemetryConfig;
use pannier_explain::{Explainer, sound_copies, stage_of};
use pannier_metrics::{Labels, Sheet};
use pannier_model::{BackupHistory, Capacity, Job, JobRecord, JobStatus, Node, Timestamp};
use pannier_state::State;
use serde_json::json;

use super::with_launch;

pub fn collect(sheet: &mut Sheet, host: &Labels, state: &State, now: Timestamp, config: &TelemetryConfig) {
    jobs(sheet, host, state, config);
    blocked_evaluations(sheet, host, state);
    nodes(sheet, host, state);
    storage(sheet, host, state);
    copies(sheet, host, state);
    backups(sheet, host, state, now);
    for (cause, age) in Explainer::new(state, now).oldest_waits() {
        let labels = host.with("cause", json!(cause).as_str().unwrap_or_default());
        let help = "The age of the oldest wait that has this cause.";
        sheet.gauge("pannier.wait.oldest_seconds", help, &labels, age.to_std().as_secs_f64());
    }
}

fn of_job(host: &Labels, job: &Job) -> Labels {
    host.with("job", &job.id).with("namespace", &job.namespace)
}

fn jobs(sheet: &mut Sheet, host: &Labels, state: &State, config: &TelemetryConfig) {
    let statuses: Vec<_> = state.jobs().map(|job| state.job_status(job)).collect();
    for (name, status) in [
        ("nomad.nomad.job_status.pending", JobStatus::Pending),
        ("nomad.nomad.job_status.running", JobStatus::Running),
        ("nomad.nomad.job_status.dead", JobStatus::Dead),
    ] {
        sheet.gauge(name, "Jobs with this status.", host, statuses.iter().filter(|each| **each == status).count());
    }
    let is_dispatched = |job: &JobRecord| job.current.origin.as_ref().is_some_and(|origin| origin.dispatch.is_some());
    for job in state.jobs().filter(|job| !(config.disable_dispatched_job_summary_metrics && is_dispatched(job))) {
        let labels = with_launch(of_job(host, &job.current.spec), &job.current.spec.id);
        for (group, summary) in state.job_summary(job) {
            let labels = labels.with("task_group", group);
            for (name, count) in [
                ("nomad.nomad.job_summary.queued", summary.queued),
                ("nomad.nomad.job_summary.starting", summary.starting),
                ("nomad.nomad.job_summary.running", summary.running),
                ("nomad.nomad.job_summary.complete", summary.complete),
                ("nomad.nomad.job_summary.failed", summary.failed),
                ("nomad.nomad.job_summary.lost", summary.lost),
                ("nomad.nomad.job_summary.unknown", summary.unknown),
            ] {
                sheet.gauge(name, "The group's allocations with this status.", &labels, count);
            }
        }
    }
}

fn blocked_evaluations(sheet: &mut Sheet, host: &Labels, state: &State) {
    let mut blocked = 0_u64;
    let mut all = [0; 2];
    let unsettled = std::collections::BTreeSet::from_iter(state.unsettled_jobs());
    for (job, eval) in unsettled.into_iter().filter_map(|key| state.job(key).zip(state.blocked_eval(key))) {
        let spec = &job.current.spec;
        let mut lacking = [0_u64; 2];
        for (group, unplaced) in eval.unplaced.iter().filter_map(|(name, it)| Some((spec.group(name)?, it))) {
            let each = Capacity::needed_by(group);
            for (at, amount) in [each.cpu_mhz, each.memory_mb].into_iter().enumerate() {
                let amount = amount.saturating_mul(unplaced.count.into());
                (lacking[at], all[at]) = (amount.saturating_add(lacking[at]), amount.saturating_add(all[at]));
            }
        }
        blocked += 1;
        let labels = of_job(host, spec);
        sheet.gauge("nomad.nomad.blocked_evals.job.cpu", "MHz that the job waits for.", &labels, lacking[0]);
        sheet.gauge("nomad.nomad.blocked_evals.job.memory", "MiB that the job waits for.", &labels, lacking[1]);
    }
    sheet.gauge("nomad.nomad.blocked_evals.total_blocked", "Jobs that cannot be placed in full.", host, blocked);
    sheet.gauge("nomad.nomad.blocked_evals.cpu", "MHz that all jobs wait for.", host, all[0]);
    sheet.gauge("nomad.nomad.blocked_evals.memory", "MiB that all jobs wait for.", host, all[1]);
}

fn nodes(sheet: &mut Sheet, host: &Labels, state: &State) {
    let count = |is_meant: fn(&Node) -> bool| state.nodes(..).filter(|node| !node.purged && is_meant(node)).count();
    sheet.gauge("nomad.nomad.heartbeat.active", "Nodes that have a lease.", host, count(Node::is_ready));
    sheet.gauge("pannier.nodes.lost", "Nodes whose lease has ended.", host, count(|node| node.loss.is_some()));
    sheet.gauge("pannier.nodes.draining", "Nodes that are being drained.", host, count(|node| node.drain.is_some()));
}

fn copies(sheet: &mut Sheet, host: &Labels, state: &State) {
    for set in state.replica_sets() {
        let disk = set.layout.id.disk();
        let Some(volume) = state.volumes_of(&disk).next() else { continue };
        let labels = host.with("namespace", &volume.key.namespace).with("volume", &volume.key.id);
        let help = "The copies that a replicated volume should have.";
        sheet.gauge("pannier.volume.copies_wanted", help, &labels, set.layout.wanted);
        let help = "Its copies that have every write, on nodes that are up.";
        sheet.gauge("pannier.volume.copies_up_to_date", help, &labels, sound_copies(state, set));
        let resync = set.resync().unwrap_or_default();
        sheet.gauge("pannier.volume.resync_left_bytes", "What its resync has left to copy.", &labels, resync.differing);
        let seconds = resync.time_left.unwrap_or_default().to_std().as_secs_f64();
        sheet.gauge("pannier.volume.resync_left_seconds", "How long that is likely to take.", &labels, seconds);
    }
}

fn backups(sheet: &mut Sheet, host: &Labels, state: &State, now: Timestamp) {
    let backed_up = state.volumes().filter(|it| it.backup.is_some() || it.backups != BackupHistory::default());
    let of_volumes = backed_up.map(|volume| {
        let labels = host.with("of", "volume").with("namespace", &volume.key.namespace).with("volume", &volume.key.id);
        (labels, volume.backup.as_deref(), &volume.backups)
    });
    let of_servers = state.backup_settings().map(|it| (host.with("of", "servers"), Some(&it.policy), &it.history));
    for (labels, policy, history) in of_volumes.chain(of_servers) {
        let standing = Explainer::new(state, now).backup_standing(policy, history);
        sheet.gauge(
            "pannier.backup.failed",
            "1 if the latest backup has failed.",
            &labels,
            standing.last_error.is_some(),
        );
        sheet.gauge("pannier.backup.overdue", "1 if a scheduled backup is overdue.", &labels, standing.is_overdue);
        if let Some(at) = history.succeeded_at {
            let help = "The age of the latest backup that has succeeded.";
            sheet.gauge("pannier.backup.age_seconds", help, &labels, (now - at).to_std().as_secs());
        }
    }
}

fn storage(sheet: &mut Sheet, host: &Labels, state: &State) {
    for phase in ["attaching", "attached", "unmounting", "detaching", "detached"] {
        let count = state.disks().flat_map(|disk| &disk.attachments).filter(|each| stage_of(each) == phase).count();
        sheet.gauge("pannier.attachments", "Disks on nodes, by phase.", &host.with("phase", phase), count);
    }
    for plugin in state.plugins() {
        let counts = state.plugin_counts(&plugin.id);
        for (role, healthy, expected) in [
            ("controller", counts.controllers_healthy, counts.controllers_expected),
            ("node", counts.nodes_healthy, counts.nodes_expected),
        ] {
            let labels = host.with("plugin", &plugin.id).with("role", role);
            sheet.gauge("pannier.plugin.healthy", "The plugin's tasks that answer.", &labels, healthy);
            sheet.gauge("pannier.plugin.expected", "The plugin's tasks that should run.", &labels, expected);
        }
    }
}
