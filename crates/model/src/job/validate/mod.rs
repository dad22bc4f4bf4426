//! The rules that a canonical job obeys. Messages name fields as job files do.

mod network;
mod placement;
mod policy;
mod service;
mod storage;
mod task;

use std::collections::BTreeSet;

use super::errors::{Report, require};
use super::periodic::CRONS_MAX;
use super::{Job, JobType, PeriodicConfig, TaskGroup};
use crate::{Span, UNFIT_FOR_A_URL, fits_a_url, is_plain_name};

const COUNT_MAX: u32 = 100_000;
const TASKS_PER_GROUP_MAX: usize = 256;
const JOB_ID_BYTES_MAX: usize = 512;
/// These names become directories, some with a suffix, and a file name has at most 255 bytes.
const NAME_BYTES_MAX: usize = 200;

/// Reports every rule that the job breaks, not only the first.
pub fn job(job: &Job, report: &mut Report) {
    require!(report, !job.id.is_empty(), "the job needs an ID");
    require!(report, !job.id.contains(' '), "job ID {:?} cannot contain a space", job.id);
    require!(report, fits_a_url(&job.id), "job ID {:?} {UNFIT_FOR_A_URL}", job.id);
    require!(report, job.id.len() <= JOB_ID_BYTES_MAX, "the job ID is longer than {JOB_ID_BYTES_MAX} bytes");
    require!(report, !job.name.contains('\0'), "name cannot contain a NUL");
    for (field, name) in [("namespace", job.namespace.as_str()), ("node_pool", &job.node_pool)] {
        let is_valid = name.is_empty() || is_plain_name(name);
        require!(report, is_valid, "{field} {name:?} must be at most 128 letters, digits, dashes and underscores");
    }
    require!(report, job.priority <= 100, "priority must be from 1 to 100, not {}", job.priority);
    require!(report, !job.datacenters.iter().any(String::is_empty), "datacenters cannot contain an empty name");
    let is_multiregion = job.multiregion.as_ref().is_some_and(|multiregion| !multiregion.regions.is_empty());
    require!(report, !is_multiregion, "multiregion is not supported; submit the job to each region");
    placement::rules(job.job_type, &job.constraints, &job.affinities, &job.spreads, report);

    if let Some(config) = job.periodic.as_ref().filter(|config| config.enabled) {
        periodic(config, job.job_type, &mut report.within("periodic"));
    }
    if let Some(config) = &job.parameterized {
        let mut report = report.within("parameterized");
        require!(report, job.job_type.runs_to_completion(), "only batch and sysbatch jobs can be parameterized");
        let optional: BTreeSet<_> = config.meta_optional.iter().collect();
        for key in config.meta_required.iter().filter(|key| optional.contains(key)) {
            report.add(format_args!("{key:?} is in both meta_required and meta_optional"));
        }
    }

    require!(report, !job.task_groups.is_empty(), "the job needs at least one group");
    for name in duplicates(job.task_groups.iter().map(|group| &group.name)) {
        report.add(format_args!("group {name:?} is defined more than once"));
    }
    for each in &job.task_groups {
        group(each, job.job_type, &mut report.named("group", &each.name));
    }
}

fn periodic(config: &PeriodicConfig, job_type: JobType, report: &mut Report) {
    require!(report, job_type.runs_to_completion(), "only batch and sysbatch jobs can be periodic");
    require!(report, config.spec_type == "cron", "the only kind of schedule is \"cron\", not {:?}", config.spec_type);
    require!(report, config.spec.is_empty() != config.specs.is_empty(), "set exactly one of cron and crons");
    require!(report, config.specs.len() <= CRONS_MAX, "crons can have at most {CRONS_MAX} expressions");
    config.problems().into_iter().for_each(|problem| report.add(problem));
}

fn group(group: &TaskGroup, job_type: JobType, report: &mut Report) {
    directory_name(&group.name, report);
    require!(report, group.count <= COUNT_MAX, "count can be at most {COUNT_MAX}, not {}", group.count);
    require!(
        report,
        job_type != JobType::System || group.count <= 1,
        "count cannot exceed 1 in a system job, which runs once on each node"
    );
    for (field, span) in [
        ("shutdown_delay", group.shutdown_delay),
        ("stop_after_client_disconnect", group.stop_after_client_disconnect),
        ("max_client_disconnect", group.max_client_disconnect),
        ("max_run_duration", group.max_run_duration),
    ] {
        not_negative(field, span.unwrap_or_default(), report);
    }
    require!(
        report,
        job_type.runs_to_completion() || group.max_run_duration.unwrap_or_default() == Span::ZERO,
        "max_run_duration is only for batch and sysbatch jobs"
    );
    if let Some(stop_after) = group.stop_after_client_disconnect {
        require!(
            report,
            stop_after == Span::ZERO || !job_type.runs_on_every_node(),
            "stop_after_client_disconnect is only for service and batch jobs"
        );
        require!(
            report,
            group.max_client_disconnect.is_none(),
            "set only one of stop_after_client_disconnect and max_client_disconnect (in disconnect, stop_on_client_after and lost_after)"
        );
    }
    require!(report, group.ephemeral_disk.size_mb >= 10, "the size of ephemeral_disk must be at least 10 MB");

    placement::rules(job_type, &group.constraints, &group.affinities, &group.spreads, report);
    policy::of_group(group, job_type, report);
    network::of_group(group, report);
    service::of_group(group, report);
    for volume in group.volumes.values() {
        storage::request(volume, group, job_type, &mut report.named("volume", &volume.name));
    }

    require!(report, !group.tasks.is_empty(), "the group needs at least one task");
    require!(report, group.tasks.len() <= TASKS_PER_GROUP_MAX, "a group can have at most {TASKS_PER_GROUP_MAX} tasks");
    require!(report, group.tasks.iter().filter(|task| task.leader).count() <= 1, "only one task can be the leader");
    for name in duplicates(group.tasks.iter().map(|task| &task.name)) {
        report.add(format_args!("task {name:?} is defined more than once"));
    }
    for each in &group.tasks {
        task::task(each, group, job_type, &mut report.named("task", &each.name));
    }
}

/// For names that become one component of a path on a node.
fn directory_name(name: &str, report: &mut Report) {
    require!(report, !name.is_empty(), "the name cannot be empty");
    require!(report, name.len() <= NAME_BYTES_MAX, "the name is longer than {NAME_BYTES_MAX} bytes");
    require!(
        report,
        !name.contains(['/', '\\']) && fits_a_url(name),
        "the name is used for a directory, so it cannot be \".\" or \"..\", or contain a slash or a control character; rename it"
    );
}

fn not_negative(field: &str, span: Span, report: &mut Report) {
    require!(report, span >= Span::ZERO, "{field} cannot be negative");
}

fn duplicates<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|&item| !seen.insert(item)).collect()
}
