//! How well a node that fits suits an allocation: the mean of the scores that apply, each from -1 to 1.

use pannier_model::{Affinity, Capacity, ClientStatus, Job, Node, SchedulerAlgorithm, Spread, SpreadTarget, TaskGroup};

use super::{Fit, Placer, Request, compare};
use crate::draft::Draft;

fn affinities<'a>(job: &'a Job, group: &'a TaskGroup) -> impl Iterator<Item = &'a Affinity> {
    job.affinities.iter().chain(&group.affinities).chain(group.tasks.iter().flat_map(|task| &task.affinities))
}

fn spreads<'a>(job: &'a Job, group: &'a TaskGroup) -> impl Iterator<Item = &'a Spread> {
    job.spreads.iter().chain(&group.spreads)
}

pub(super) fn has_preferences(job: &Job, group: &TaskGroup) -> bool {
    affinities(job, group).next().is_some() || spreads(job, group).next().is_some()
}

impl<'a> Placer<'a> {
    pub(super) fn score(&mut self, draft: &Draft, request: &Request<'a>, fit: &Fit) -> f64 {
        let node = fit.node;
        let group = request.group;
        let neighbours = self.siblings.on(draft, request, node.id(), Some(&group.name));
        let failed = request.previous.filter(|previous| previous.report.status == ClientStatus::Failed);
        let failed_here = failed.is_some_and(|failed| {
            failed.node == node.id() || failed.reschedules.iter().any(|each| each.node == node.id())
        });
        let scores = [
            Some(match self.state.scheduler_config().algorithm {
                SchedulerAlgorithm::Binpack => packing(fit.load, node.facts.usable()),
                SchedulerAlgorithm::Spread => 1.0 - packing(fit.load, node.facts.usable()),
            }),
            (neighbours > 0).then(|| -((neighbours + 1) as f64) / f64::from(group.count.max(1))),
            failed_here.then_some(-1.0),
            self.affinity(group, node),
            self.spread(draft, request, node),
        ];
        scores.iter().flatten().sum::<f64>() / scores.iter().flatten().count() as f64
    }

    pub(super) fn affinity(&mut self, group: &TaskGroup, node: &Node) -> Option<f64> {
        let mut met = 0.0;
        let mut total = 0.0;
        for each in affinities(&self.job.spec, group) {
            total += f64::from(each.weight).abs();
            if self.comparer.holds(&each.l_target, &each.operand, &each.r_target, &node.facts) {
                met += f64::from(each.weight);
            }
        }
        (met != 0.0).then(|| met / total)
    }

    pub(super) fn spread(&mut self, draft: &Draft, request: &Request<'a>, node: &Node) -> Option<f64> {
        let mut sum = 0.0;
        let mut weights = 0.0;
        for spread in spreads(&self.job.spec, request.group) {
            let census = self.siblings.census(draft, request, (&spread.attribute, Some(&request.group.name)));
            let score = compare::resolve(&spread.attribute, &node.facts).map_or(-1.0, |value| {
                let used = census.count(&value) as f64;
                if spread.spread_target.is_empty() {
                    let most = census.most as f64;
                    return if most == 0.0 { 1.0 } else { 1.0 - 2.0 * used / most };
                }
                let percent = |target: &SpreadTarget| f64::from(target.percent);
                let rest = 100.0 - spread.spread_target.iter().map(percent).sum::<f64>();
                let share = spread.spread_target.iter().find(|target| target.value == value).map_or(rest, percent);
                let wanted = share / 100.0 * f64::from(request.group.count);
                if wanted > 0.0 { ((wanted - used - 0.5) / wanted).max(-1.0) } else { -1.0 }
            });
            sum += score * f64::from(spread.weight);
            weights += f64::from(spread.weight);
        }
        (weights > 0.0).then(|| sum / weights)
    }
}

/// Higher the fuller the node would be, which leaves other nodes free for large work.
fn packing(load: Capacity, usable: Capacity) -> f64 {
    let slack = |load: u64, usable: u64| 10f64.powf(1.0 - load as f64 / usable.max(1) as f64);
    ((20.0 - slack(load.cpu_mhz, usable.cpu_mhz) - slack(load.memory_mb, usable.memory_mb)) / 18.0).clamp(0.0, 1.0)
}
