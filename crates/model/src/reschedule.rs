//! When a failed allocation is replaced.

use serde::{Deserialize, Serialize};

use crate::{AllocId, Allocation, ClientStatus, DelayFunction, NodeId, ReschedulePolicy, Span, Timestamp};

/// One replacement of a failed allocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reschedule {
    pub at: Timestamp,
    pub alloc: AllocId,
    pub node: NodeId,
    pub delay: Span,
}

impl ReschedulePolicy {
    /// How long after a failure its replacement is due, or `None` if the attempts are spent.
    pub fn delay_after(&self, earlier: &[Reschedule], failed_at: Timestamp) -> Option<Span> {
        let recent = earlier.iter().filter(|each| failed_at - each.at < self.interval).count();
        if !self.unlimited && recent >= self.attempts as usize {
            return None;
        }
        let Some((last, before)) = earlier.split_last() else { return Some(self.delay) };
        let delay = match (self.delay_function, before.last()) {
            (DelayFunction::Constant, _) | (DelayFunction::Fibonacci, None) => self.delay,
            (DelayFunction::Exponential, _) => last.delay.times(2),
            (DelayFunction::Fibonacci, Some(second)) if second.delay > last.delay => last.delay,
            (DelayFunction::Fibonacci, Some(second)) => last.delay + second.delay,
        };
        Some(match self.max_delay {
            // It ran for longer than the longest delay, so this is a new run of failures.
            longest if longest > Span::ZERO && failed_at - last.at > longest => self.delay,
            longest if longest > Span::ZERO => delay.min(longest),
            _ => delay,
        })
    }
}

impl Allocation {
    /// Set if it has failed and its replacement is still to come.
    pub fn reschedule_delay(&self) -> Option<Span> {
        let is_due = self.report.status == ClientStatus::Failed && self.stop.is_none() && self.next.is_none();
        let policy = self.task_group().reschedule_policy.as_ref().filter(|_| is_due)?;
        policy.delay_after(&self.reschedules, self.ended_at())
    }

    /// When it is replaced after its failure. `None` if its policy allows no further attempt.
    pub fn reschedule_at(&self) -> Option<Timestamp> {
        Some(self.ended_at() + self.reschedule_delay()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::JobType;

    /// The delays in seconds, when each replacement fails after running for `lasts`.
    fn delays(policy: &ReschedulePolicy, lasts: Span) -> Vec<i64> {
        let mut history = Vec::new();
        let mut now = Timestamp(0);
        while let Some(delay) = policy.delay_after(&history, now).filter(|_| history.len() < 6) {
            history.push(Reschedule { at: now + delay, alloc: AllocId::MIN, node: NodeId::MIN, delay });
            now = now + delay + lasts;
        }
        history.iter().map(|each| each.delay.0 / Span::secs(1).0).collect()
    }

    #[test]
    fn delays_grow_to_their_limit_and_attempts_run_out() {
        let service =
            ReschedulePolicy { max_delay: Span::secs(200), ..ReschedulePolicy::default_for(JobType::Service) };
        assert_eq!(delays(&service, Span::secs(1)), [30, 60, 120, 200, 200, 200]);
        assert_eq!(delays(&service, Span::hours(1)), [30; 6]);
        let fibonacci = ReschedulePolicy { delay_function: DelayFunction::Fibonacci, ..service };
        assert_eq!(delays(&fibonacci, Span::secs(1)), [30, 30, 60, 90, 150, 200]);
        assert_eq!(delays(&ReschedulePolicy::default_for(JobType::Batch), Span::secs(1)), [5]);
    }
}
