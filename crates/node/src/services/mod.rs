//! Registers the services that the core offers with Consul, and has their checks run.

mod checks;

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_consul::{Entry, Findings, Registry};
use pannier_host::wall_clock;
use pannier_model::{AllocId, CheckType, ServiceProvider};
use pannier_node_core::{AllocRecord, Check, CheckResult, CheckStatus, Event, Offered, Records, ServiceNews};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::shell::Shell;

type Offers = BTreeMap<AllocId, Vec<Offered>>;

pub(crate) struct Services {
    shell: Arc<Shell>,
    offers: watch::Sender<Offers>,
    entries: watch::Sender<BTreeMap<String, Entry>>,
    /// What an earlier agent registered stays, until the core has an offer for its allocation.
    inherited: BTreeMap<AllocId, Vec<(String, Entry)>>,
    runners: BTreeMap<AllocId, Vec<(Check, AbortOnDropHandle<()>)>>,
}

pub(crate) fn registry(shell: &Shell) -> Option<Registry> {
    shell.config.consul.clone().map(|consul| Registry::new(consul, shell.config.facts.id.to_string()))
}

impl Services {
    pub fn start(shell: Arc<Shell>, records: &Records, has_rebooted: bool) -> Self {
        let held = |record: &AllocRecord| {
            let in_consul = record.report.services.iter().filter(|each| each.provider == ServiceProvider::Consul);
            in_consul
                .map(|it| (it.id.clone(), Entry { namespace: it.consul_namespace.clone(), ..Entry::default() }))
                .collect()
        };
        let inherited =
            records.allocs.iter().filter(|_| !has_rebooted).map(|(id, record)| (*id, held(record))).collect();
        let (offers, entries, runners) = Default::default();
        let this = Self { shell: shell.clone(), offers, entries, inherited, runners };
        this.publish();
        if let Some(registry) = registry(&shell) {
            let entries = this.entries.subscribe();
            let offers = this.offers.subscribe();
            this.shell.spawn(async move {
                registry.run(entries, || shell.has_lease(), |found| pass_on(&shell, &offers.borrow(), &found)).await;
            });
        }
        this
    }

    pub fn offer(&mut self, alloc: AllocId, services: Vec<Offered>, pauses_checks: bool) {
        let mut earlier = self.runners.remove(&alloc).unwrap_or_default();
        for service in services.iter().filter(|_| !pauses_checks) {
            let is_ours = |check: &&Check| service.definition.is_none() || check.spec.check_type == CheckType::Script;
            for check in service.checks.iter().filter(is_ours) {
                let kept = earlier.extract_if(.., |(running, _)| running == check).next();
                let start = || {
                    let namespace = service.registration.consul_namespace.clone();
                    let work = checks::repeat(self.shell.clone(), alloc, check.clone(), namespace);
                    (check.clone(), AbortOnDropHandle::new(tokio::spawn(work)))
                };
                let runner = kept.unwrap_or_else(start);
                self.runners.entry(alloc).or_default().push(runner);
            }
        }
        self.inherited.remove(&alloc);
        self.offers.send_modify(|all| {
            drop(if services.is_empty() { all.remove(&alloc) } else { all.insert(alloc, services) })
        });
        self.publish();
    }

    fn publish(&self) {
        let entry = |service: &Offered| {
            let namespace = service.registration.consul_namespace.clone();
            let is_watched = !service.checks.is_empty();
            Some((
                service.registration.id.clone(),
                Entry { namespace, definition: Some(service.definition.clone()?), is_watched },
            ))
        };
        let offers = self.offers.borrow();
        let wanted =
            self.inherited.values().flatten().cloned().chain(offers.values().flatten().filter_map(entry)).collect();
        self.entries.send_if_modified(|known| std::mem::replace(known, wanted) != *known);
    }
}

fn pass_on(shell: &Shell, offers: &Offers, findings: &Findings) {
    for (&alloc, service) in offers.iter().flat_map(|(alloc, all)| all.iter().map(move |service| (alloc, service))) {
        let id = service.registration.id.clone();
        let Some(found) = findings.services.get(&id) else { continue };
        let outcome = found.as_ref().map(drop).map_err(String::clone);
        shell.tell(Event::Service(alloc, ServiceNews::Registered { id, outcome }));
        for check in &service.checks {
            let report = found.as_ref().ok().and_then(|reports| reports.get(&check.id));
            let status = match report.map(|report| report.status.as_str()) {
                Some("passing") => CheckStatus::Passing,
                Some("warning") => CheckStatus::Warning,
                // Consul calls a check critical before it has first run it.
                Some(_) if report.is_some_and(|report| !report.output.is_empty()) => CheckStatus::Critical,
                _ => CheckStatus::Unknown,
            };
            let output = report.map(|report| report.output.clone()).unwrap_or_default();
            let result = CheckResult { status, output, http_status: None, at: wall_clock() };
            shell.tell(Event::Service(alloc, ServiceNews::Checked { id: check.id.clone(), result }));
        }
    }
}
