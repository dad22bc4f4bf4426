//! Restart, reschedule, update, migrate and scaling policies.

use super::not_negative;
use crate::job::errors::{Report, require};
use crate::{
    AccessMode, ChangeMode, DelayFunction, HealthCheck, JobType, MigrateStrategy, ReschedulePolicy, RestartMode,
    RestartPolicy, ScalingPolicy, Span, TaskGroup, UpdateStrategy, VolumeType,
};

const INTERVAL_MIN: Span = Span::secs(5);
const RESCHEDULE_DELAY_MIN: Span = Span::secs(5);
const RESCHEDULE_INTERVAL_MIN: Span = Span::secs(15);

/// Checks a group's policies, such as `restart` and `reschedule`, against the type of its job.
pub fn of_group(group: &TaskGroup, job_type: JobType, report: &mut Report) {
    restart(&group.restart_policy, &mut report.within("restart"));
    match &group.reschedule_policy {
        Some(_) if job_type == JobType::System => report.add("a system job cannot have a reschedule block"),
        Some(policy) if policy.is_enabled() => reschedule(policy, &mut report.within("reschedule")),
        _ => {}
    }
    if let Some(strategy) = &group.update {
        require!(report, !job_type.runs_to_completion(), "a {job_type} job cannot have an update block");
        update(strategy, &mut report.within("update"));
    }
    if let Some(strategy) = &group.migrate {
        require!(report, job_type == JobType::Service, "a {job_type} job cannot have a migrate block");
        migrate(strategy, &mut report.within("migrate"));
    }
    if group.starts_first() {
        start_first(group, &mut report.within("migrate"));
    }
    for template in group.tasks.iter().flat_map(|task| &task.templates).filter(|template| template.rolling) {
        let restarts = template.change_mode == ChangeMode::Restart;
        require!(
            report,
            restarts,
            "template {:?} is rolling, which needs change_mode = \"restart\"",
            template.dest_path
        );
    }
    for name in &group.wait_for {
        let is_own = group.all_services().any(|service| service.name == *name);
        require!(report, !is_own, "wait_for names {name:?}, which is the group's own service");
        let is_plain = !name.is_empty() && !name.contains("${");
        require!(report, is_plain, "wait_for needs the plain name of a service, not {name:?}");
    }
    if let Some(ScalingPolicy { min, max, .. }) = group.scaling {
        let count = i64::from(group.count);
        require!(report, min >= 0, "the min of scaling cannot be negative");
        require!(report, (min..=max).contains(&count), "count is {count}, outside scaling's range of {min} to {max}");
    }
}

/// Two allocations of one index run at once, so neither can have anything to itself.
fn start_first(group: &TaskGroup, report: &mut Report) {
    require!(
        report,
        !group.ephemeral_disk.is_kept(),
        "start_first cannot go with a sticky or migrating ephemeral_disk"
    );
    for (name, volume) in &group.volumes {
        let is_shared = match volume.access_mode {
            _ if volume.volume_type == VolumeType::Host => volume.read_only,
            mode => matches!(mode, Some(AccessMode::MultiNodeMultiWriter | AccessMode::MultiNodeReaderOnly)),
        };
        require!(report, is_shared, "start_first is for groups without state, and volume {name:?} has one writer");
    }
}

fn restart(policy: &RestartPolicy, report: &mut Report) {
    let RestartPolicy { attempts, interval, delay, mode, .. } = *policy;
    not_negative("delay", delay, report);
    require!(report, attempts > 0 || mode == RestartMode::Fail, "with no attempts, mode must be \"fail\"");
    require!(report, interval >= INTERVAL_MIN, "interval must be at least {INTERVAL_MIN}, not {interval}");
    require!(
        report,
        delay.times(attempts.into()) <= interval,
        "{attempts} attempts with a delay of {delay} do not fit in an interval of {interval}"
    );
}

fn reschedule(policy: &ReschedulePolicy, report: &mut Report) {
    let ReschedulePolicy { attempts, interval, delay, delay_function, max_delay, unlimited } = *policy;
    require!(report, attempts == 0 || !unlimited, "set unlimited = false to allow only {attempts} attempts");
    require!(report, delay >= RESCHEDULE_DELAY_MIN, "delay must be at least {RESCHEDULE_DELAY_MIN}, not {delay}");
    let has_ceiling = delay_function == DelayFunction::Constant || max_delay >= delay;
    require!(report, has_ceiling, "max_delay ({max_delay}) must be at least delay ({delay})");
    if unlimited {
        return;
    }
    require!(
        report,
        interval >= RESCHEDULE_INTERVAL_MIN,
        "interval must be at least {RESCHEDULE_INTERVAL_MIN}, not {interval}"
    );
    if has_ceiling && delay >= RESCHEDULE_DELAY_MIN {
        let needed = time_for_attempts(policy);
        require!(
            report,
            needed <= interval,
            "{attempts} attempts need an interval of at least {needed}, not {interval}"
        );
    }
}

/// Nomad's estimate, which must match for the same jobs to pass: the last delay below the ceiling, and the ceiling
/// for each attempt after it.
fn time_for_attempts(policy: &ReschedulePolicy) -> Span {
    let attempts = i64::from(policy.attempts);
    let mut made = match policy.delay_function {
        DelayFunction::Constant => return policy.delay.times(attempts),
        DelayFunction::Exponential => 1,
        DelayFunction::Fibonacci => 2,
    };
    let mut previous = policy.delay;
    let mut last = policy.delay;
    while made < attempts {
        let next = last + if policy.delay_function == DelayFunction::Fibonacci { previous } else { last };
        if next > policy.max_delay || next == last {
            break;
        }
        (previous, last, made) = (last, next, made + 1);
    }
    last + policy.max_delay.times((attempts - made).max(0))
}

fn update(strategy: &UpdateStrategy, report: &mut Report) {
    let UpdateStrategy { min_healthy_time, healthy_deadline, progress_deadline, .. } = *strategy;
    require!(report, strategy.stagger > Span::ZERO, "stagger must be greater than zero");
    require!(report, strategy.canary > 0 || !strategy.auto_promote, "auto_promote needs a canary");
    not_negative("min_healthy_time", min_healthy_time, report);
    require!(
        report,
        min_healthy_time < healthy_deadline,
        "min_healthy_time ({min_healthy_time}) must be less than healthy_deadline ({healthy_deadline})"
    );
    require!(
        report,
        progress_deadline == Span::ZERO || healthy_deadline < progress_deadline,
        "healthy_deadline ({healthy_deadline}) must be less than progress_deadline ({progress_deadline})"
    );
}

fn migrate(strategy: &MigrateStrategy, report: &mut Report) {
    let MigrateStrategy { min_healthy_time, healthy_deadline, health_check, .. } = *strategy;
    require!(report, health_check != HealthCheck::Manual, "health_check must be \"checks\" or \"task_states\"");
    not_negative("min_healthy_time", min_healthy_time, report);
    require!(
        report,
        min_healthy_time <= healthy_deadline,
        "min_healthy_time ({min_healthy_time}) cannot exceed healthy_deadline ({healthy_deadline})"
    );
}
