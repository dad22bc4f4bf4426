//! Which of an allocation's services are offered, and what their checks mean for its tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_model::{
    Index, OnUpdate, Registration, ServiceProvider, Span, Task, TaskGroup, TaskName, TaskPhase, Timestamp, Wait,
};

use super::Alloc;
use crate::errors::ServiceFault;
use crate::records::{Demand, Life};
use crate::services::{self, Check, CheckResult, CheckStatus, Offered, Reach, ServiceNews, expand_service};
use crate::{Effect, Environment, Placed, Turn};

const OUTPUT_CHARS_MAX: usize = 200;
/// An output that differs each time is not worth a commit each time.
const QUOTE_LIFETIME: Span = Span::secs(5);

#[derive(Debug, Default)]
pub(super) struct Services {
    /// That of the task which said last where it is.
    pub reach: Option<Arc<Reach>>,
    /// What `offered` was worked out from.
    basis: Option<Basis>,
    offered: Vec<Offered>,
    /// Why a service cannot be offered, by its name.
    faults: BTreeMap<String, String>,
    /// By ID. One that is missing has yet to be registered.
    registered: BTreeMap<String, Result<Timestamp, String>>,
    checks: BTreeMap<String, Watched>,
}

#[derive(Debug, PartialEq)]
struct Basis {
    job: Index,
    is_canary: bool,
    is_frozen: bool,
    /// Whose services are offered, with the run of each task.
    owners: Vec<Option<(TaskName, u64)>>,
}

#[derive(Debug, Default)]
struct Watched {
    latest: CheckResult,
    /// When the status became what it is.
    since: Timestamp,
    /// The output that a wait shows.
    quote: String,
    quoted_at: Timestamp,
    /// The end of `check_restart`'s grace counts from here.
    watched_from: Timestamp,
    failing_since: Option<Timestamp>,
}

fn counts_as_healthy(check: &Check, status: CheckStatus) -> bool {
    match (check.spec.on_update, status) {
        (_, CheckStatus::Passing) | (OnUpdate::IgnoreWarnings, CheckStatus::Warning) => true,
        (on_update, _) => on_update == OnUpdate::Ignore,
    }
}

impl Services {
    /// Takes in a registration's or a check's result.
    pub fn hear(&mut self, now: Timestamp, news: ServiceNews) {
        match news {
            ServiceNews::Registered { id, outcome } => {
                let since = self.registered.get(&id).and_then(|known| known.clone().ok()).unwrap_or(now);
                self.registered.insert(id, outcome.map(|()| since));
            }
            ServiceNews::Checked { id, result } => {
                let Some(watched) = self.checks.get_mut(&id) else { return };
                if watched.latest.status != result.status {
                    watched.since = now;
                }
                if watched.since == now || now - watched.quoted_at >= QUOTE_LIFETIME {
                    (watched.quote, watched.quoted_at) =
                        (result.output.trim().chars().take(OUTPUT_CHARS_MAX).collect(), now);
                }
                watched.latest = result;
            }
        }
    }

    fn all_checks(&self) -> impl Iterator<Item = (&Offered, &Check, &Watched)> {
        let checks = self.offered.iter().flat_map(|service| service.checks.iter().map(move |check| (service, check)));
        checks.filter_map(|(service, check)| Some((service, check, self.checks.get(&check.id)?)))
    }

    /// The latest result of each check.
    pub fn results(&self) -> Vec<(Offered, Check, CheckResult)> {
        self.all_checks().map(|(service, check, it)| (service.clone(), check.clone(), it.latest.clone())).collect()
    }

    /// A service that should be registered and is not.
    pub fn registration_wait(&self) -> Option<Wait> {
        let fault = self.faults.iter().next().map(|(name, why)| (name, why, "the job is corrected"));
        let refused = self.offered.iter().find_map(|Offered { registration, .. }| {
            Some((&registration.name, self.registered.get(&registration.id)?.as_ref().err()?, "Consul takes it"))
        });
        fault.or(refused).map(|(name, why, ends_when)| Wait {
            what: format!("the service {name:?} to be registered"),
            ends_when: ends_when.into(),
            last_error: Some(why.clone()),
            ..Wait::default()
        })
    }

    /// The first check that keeps the allocation from being healthy.
    pub fn check_wait(&self) -> Option<Wait> {
        let (service, check, watched) =
            self.all_checks().find(|(_, check, it)| !counts_as_healthy(check, it.latest.status))?;
        Some(Wait {
            what: format!("the check {:?} of service {:?} to pass", check.spec.name, service.registration.name),
            ends_when: "the task answers it".into(),
            last_error: Some(watched.quote.clone()).filter(|output| !output.is_empty()),
            ..Wait::default()
        })
    }

    /// From when the checks tell of tasks that began at `restart`. A group's check keeps its result over a restart.
    pub fn current_from(&self, restart: Timestamp) -> Option<Timestamp> {
        let mut of_group = self.all_checks().filter(|(service, ..)| service.task.is_none());
        of_group.try_fold(restart, |from, (service, check, watched)| match service.definition {
            // Consul does not say when it has run a check.
            Some(_) => Some(from.max(restart + check.spec.interval + check.spec.timeout)),
            None => (watched.latest.at > restart).then_some(from),
        })
    }

    fn healthy_since(&self) -> Option<Timestamp> {
        let mut in_consul = self.offered.iter().filter(|service| service.definition.is_some());
        let registered = in_consul.try_fold(Timestamp::default(), |since, service| {
            Some(since.max(*self.registered.get(&service.registration.id)?.as_ref().ok()?))
        });
        let mut counted = self.all_checks().filter(|(_, check, _)| check.spec.on_update != OnUpdate::Ignore);
        counted.try_fold(registered.filter(|_| self.faults.is_empty())?, |since, (_, check, watched)| {
            counts_as_healthy(check, watched.latest.status).then_some(since.max(watched.since))
        })
    }
}

impl Alloc {
    /// Since when every service has been registered, and every check has passed. A restarted agent has no checks until
    /// it has found its tasks, and that is no pass.
    pub(super) fn checked_since(&self, group: &TaskGroup) -> Option<Timestamp> {
        let owners = self.services.basis.as_ref().map_or(&[][..], |basis| &basis.owners);
        let runs =
            |task: &Task| self.record.report.tasks.get(&task.name).is_some_and(|it| it.phase == TaskPhase::Running);
        let is_owner = |task: &Task| owners.iter().flatten().any(|(name, _)| *name == task.name);
        let lacks_group = !group.services.is_empty() && !owners.contains(&None);
        let lacks_task = group.tasks.iter().any(|task| !task.services.is_empty() && runs(task) && !is_owner(task));
        self.services.healthy_since().filter(|_| !lacks_group && !lacks_task)
    }

    /// A group's services are offered before its tasks start, since peers' templates and a sidecar wait for them.
    pub(super) fn offer_services(&mut self, turn: &mut Turn, group: &TaskGroup, is_frozen: bool) {
        let is_ending = self.record.ending.is_some();
        // A restarted agent leaves the registrations alone until it has found its tasks.
        let is_unfound = |task: &Task| {
            self.life(&task.name) == Life::Launched && self.activity.get(&task.name).is_none_or(|it| it.reach.is_none())
        };
        let is_unknown =
            self.services.reach.is_none() || (self.services.basis.is_none() && group.tasks.iter().any(is_unfound));
        let has_none = group.all_services().next().is_none() && self.record.report.services.is_empty();
        if (is_unknown && !is_ending) || (has_none && self.services.faults.is_empty()) {
            return;
        }
        let serving = self.activity.iter().filter(|(_, it)| it.is_running && it.stop.is_none() && it.demand.is_none());
        let tasks = serving.map(|(name, _)| Some((name.clone(), self.record.tasks.get(name).map_or(0, |it| it.run))));
        let is_group_withdrawn = self.activity.values().any(|it| it.withdrawal.is_some_and(|it| it.is_of_group));
        let of_group = (!is_group_withdrawn).then_some(None);
        let owners = of_group.into_iter().chain(tasks).filter(|_| !is_ending).collect();
        let basis = Basis { job: self.job.index, is_canary: self.record.order.is_canary, is_frozen, owners };
        if self.services.basis.as_ref() == Some(&basis) {
            return;
        }
        let (offered, faults) = self.resolve(group, &basis);
        let now = turn.now.wall;
        let services = &mut self.services;
        let earlier = std::mem::take(&mut services.checks);
        let mut earlier = if is_frozen { BTreeMap::new() } else { earlier };
        let has_thawed = services.basis.as_ref().is_some_and(|basis| basis.is_frozen);
        for check in offered.iter().flat_map(|service| &service.checks) {
            let is_same = !has_thawed && services.offered.iter().any(|service| service.checks.contains(check));
            let fresh = || Watched { since: now, watched_from: now, ..Watched::default() };
            services
                .checks
                .insert(check.id.clone(), earlier.remove(&check.id).filter(|_| is_same).unwrap_or_else(fresh));
        }
        services.registered.retain(|id, _| offered.iter().any(|service| service.registration.id == *id));
        (services.basis, services.faults, services.offered) = (Some(basis), faults, offered.clone());
        let with_health = |Offered { registration, .. }: &Offered| {
            let earlier = self.record.report.services.iter().find(|earlier| earlier.id == registration.id);
            let is_failing = earlier.map_or(registration.provider == ServiceProvider::Nomad, |it| it.is_failing);
            Registration { is_failing, ..registration.clone() }
        };
        let registrations: Vec<_> = offered.iter().map(with_health).collect();
        if registrations != self.record.report.services {
            self.edit().report.services = registrations;
        }
        turn.effects.push(Effect::Offer { alloc: self.record.order.id, services: offered, pauses_checks: is_frozen });
    }

    fn resolve(&self, group: &TaskGroup, basis: &Basis) -> (Vec<Offered>, BTreeMap<String, String>) {
        let mut offered = Vec::new();
        let mut faults = BTreeMap::new();
        let order = &self.record.order;
        let blank = Task::default();
        for owner in &basis.owners {
            let task = owner.as_ref().and_then(|(name, _)| group.task(name));
            let reach = task.map_or(&self.services.reach, |task| &self.activity[&task.name].reach);
            let Some(mut reach) = reach.as_deref().cloned() else { continue };
            let node = reach.node.clone();
            let region = reach.region.clone();
            let placed = Placed { job: &self.job.spec, group, task: task.unwrap_or(&blank), order };
            let mut environment = Environment::new(placed, &node, &region, Default::default(), BTreeMap::new());
            match task {
                Some(_) => environment.variables.append(&mut reach.variables),
                None => reach.container = None,
            }
            for service in task.map_or(&group.services, |task| &task.services) {
                let service = expand_service(service, &environment);
                let owner = (order, group, task.map(|task| &task.name));
                let is_whole = environment.check().map_err(ServiceFault::from);
                match is_whole.and_then(|()| services::offer(&service, owner, &reach)) {
                    Ok(service) => offered.push(service),
                    Err(why) => drop(faults.insert(service.name, why.to_string())),
                }
            }
        }
        (offered, faults)
    }

    /// Tells the built-in catalogue which instances are healthy. A check that has not run yet changes nothing, so a
    /// restart of the agent takes none out.
    pub(super) fn report_checks(&mut self, group: &TaskGroup) {
        let runs = self.steady_since(group).is_some();
        let verdict = |service: &Offered| {
            let statuses =
                service.checks.iter().map(|check| self.services.checks.get(&check.id).map(|it| it.latest.status));
            let statuses: Vec<_> = statuses.map(Option::unwrap_or_default).collect();
            if (service.task.is_none() && !runs) || statuses.contains(&CheckStatus::Critical) {
                return Some(true);
            }
            (!statuses.contains(&CheckStatus::Unknown)).then_some(false)
        };
        let own = self.services.offered.iter().filter(|it| it.registration.provider == ServiceProvider::Nomad);
        let verdicts: Vec<_> = own.filter_map(|it| Some((it.registration.id.clone(), verdict(it)?))).collect();
        for (id, is_failing) in verdicts {
            if let Some(at) =
                self.record.report.services.iter().position(|it| it.id == id && it.is_failing != is_failing)
            {
                self.edit().report.services[at].is_failing = is_failing;
            }
        }
    }

    /// Carries out `check_restart`. A check whose result cannot be learnt restarts nothing.
    pub(super) fn heed_checks(&mut self, turn: &mut Turn) {
        let Services { offered, checks, .. } = &mut self.services;
        for check in offered.iter().flat_map(|service| &service.checks) {
            let rule = check.spec.check_restart.as_ref().filter(|rule| rule.limit > 0);
            let (Some(rule), Some(watched)) = (rule, checks.get_mut(&check.id)) else { continue };
            let is_meant = |name: &TaskName| check.spec.task_name.is_empty() || check.spec.task_name == name.as_str();
            let mut running: Vec<_> =
                self.activity.iter_mut().filter(|(name, it)| is_meant(name) && it.is_running).collect();
            let started = running.iter().filter_map(|(name, _)| self.record.report.tasks.get(name)?.started_at).max();
            let is_failing = match watched.latest.status {
                CheckStatus::Critical => true,
                CheckStatus::Warning => !rule.ignore_warnings,
                CheckStatus::Passing | CheckStatus::Unknown => false,
            };
            let is_due = is_failing
                && running.iter().all(|(_, activity)| activity.demand.is_none())
                && started
                    .is_some_and(|started| turn.alarm.has_reached(started.max(watched.watched_from) + rule.grace));
            watched.failing_since = is_due.then(|| watched.failing_since.unwrap_or(turn.now.wall));
            let patience = check.spec.interval.times(i64::from(rule.limit) - 1);
            if watched.failing_since.is_some_and(|since| turn.alarm.has_reached(since + patience)) {
                let why = format!("healthcheck: check {:?} unhealthy", check.spec.name);
                running.iter_mut().for_each(|(_, activity)| activity.demand = Some(Demand::Fault(why.clone())));
                watched.failing_since = None;
                turn.again();
            }
        }
    }
}
