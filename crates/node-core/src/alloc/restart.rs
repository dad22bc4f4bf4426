//! Whether, and when, a task that has ended runs again.

use pannier_model::{RestartMode, RestartPolicy, Span, Timestamp};

use crate::errors::NoAttempt;
use crate::records::TaskRecord;

/// Counts one more attempt. Returns the delay before it, or why there is none.
pub(super) fn next_attempt(policy: &RestartPolicy, task: &mut TaskRecord, now: Timestamp) -> Result<Span, NoAttempt> {
    if task.attempts == 0 || now - task.interval_from >= policy.interval {
        task.attempts = 0;
        task.interval_from = now;
    }
    task.attempts = task.attempts.saturating_add(1);
    match policy.mode {
        _ if task.attempts <= policy.attempts => Ok(policy.delay),
        RestartMode::Delay => Ok((task.interval_from + policy.interval - now).max(policy.delay)),
        RestartMode::Fail if policy.attempts == 0 => Err(NoAttempt::NoneAllowed),
        RestartMode::Fail => Err(NoAttempt::Exceeded { attempts: policy.attempts, interval: policy.interval }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_are_counted_within_an_interval() {
        let delays = |mode, minutes: &[i64]| -> Vec<Option<i64>> {
            let policy = RestartPolicy { mode, ..RestartPolicy::default() };
            let mut task = TaskRecord::default();
            let delay = |&minute| next_attempt(&policy, &mut task, Timestamp(0) + Span::minutes(minute)).ok();
            minutes.iter().map(delay).map(|delay| Some(delay?.0 / Span::secs(1).0)).collect()
        };
        assert_eq!(delays(RestartMode::Fail, &[0, 1, 2]), [Some(15), Some(15), None]);
        assert_eq!(delays(RestartMode::Fail, &[0, 1, 31]), [Some(15); 3]);
        assert_eq!(delays(RestartMode::Delay, &[0, 1, 10]), [Some(15), Some(15), Some(1200)]);
    }
}
