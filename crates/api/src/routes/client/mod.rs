//! The routes that a node answers about its own allocations.

pub mod exec;
pub mod files;
pub mod stats;
pub mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use pannier_driver::Signal;
use pannier_model::{AllocId, OnUpdate, Span, TaskEventKind, TaskName};
use pannier_node::Handle;
use pannier_node_core::{CheckStatus, Inspection};
use pannier_wire as wire;

use crate::agent::Agent;
use crate::body::decode;
use crate::error::{Error, Result};
use crate::json::or_empty;
use crate::params::{Params, uuid};
use crate::reply::{Answer, Reply};

/// A request that has reached its allocation's node.
pub struct Visit {
    node: Handle,
    id: AllocId,
    alloc: Inspection,
    params: Params,
}

pub fn own_node(agent: &Agent) -> Result<Handle> {
    agent.node.clone().ok_or_else(|| Error::invalid("this agent is not a node"))
}

impl FromRequestParts<Arc<Agent>> for Visit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self> {
        let Path(id) = Path::<String>::from_request_parts(parts, agent).await.map_err(Error::invalid)?;
        let node = own_node(agent)?;
        let id: AllocId = uuid("allocation", &id)?;
        let absent = || Error::not_found(format_args!("on its node, allocation {id}"));
        Ok(Self { alloc: node.inspect(id).await.ok_or_else(absent)?, node, id, params: Params::of(&parts.uri)? })
    }
}

impl Visit {
    /// The named task, or with an empty name each that runs.
    fn running(&self, name: &str) -> Result<Vec<(TaskName, pannier_driver::Task)>> {
        let mut found = self.node.running(self.id);
        found.retain(|(task, _)| name.is_empty() || task.as_str() == name);
        match (found.is_empty() && !name.is_empty(), self.alloc.record.tasks.contains_key(name)) {
            (false, _) => Ok(found),
            (true, true) => Err(Error::invalid(format_args!("task {name:?} is not running"))),
            (true, false) => Err(Error::invalid(format_args!("allocation {} has no task {name:?}", self.id.short()))),
        }
    }

    fn check_thawed(&self) -> Result<()> {
        if self.alloc.is_frozen {
            Err(Error::conflict("the allocation is frozen, since its node has no lease"))
        } else {
            Ok(())
        }
    }
}

pub async fn signal(visit: Visit, body: Bytes) -> Answer<wire::Empty> {
    let wire::SignalRequest { task, signal } = decode(&body)?;
    let name = if signal.is_empty() { "SIGKILL" } else { &signal };
    let signal: Signal = name.parse().map_err(|_| Error::invalid(format_args!("{name:?} is not a signal")))?;
    visit.check_thawed()?;
    let tasks = visit.running(&task)?;
    if tasks.is_empty() {
        return Err(Error::invalid(format_args!("no task of allocation {} is running", visit.id.short())));
    }
    for (task, running) in tasks {
        visit.node.note(visit.id, task, TaskEventKind::Signaling, format!("A user sent {name}"));
        running.signal(signal).await.map_err(|error| Error::conflict(error.message))?;
    }
    Ok(Reply::bare(wire::Empty {}))
}

/// Nomad lists only its own provider's, and Consul's are here too.
pub async fn checks(visit: Visit) -> Answer<BTreeMap<String, wire::CheckResult>> {
    let group = &visit.alloc.record.order;
    let group = format!("{}.{}[{}]", visit.alloc.job.spec.id, group.group, group.slot);
    let entries = visit.alloc.checks.iter().map(|(service, check, result)| {
        let status = match result.status {
            CheckStatus::Unknown => "pending",
            CheckStatus::Passing => "success",
            CheckStatus::Warning | CheckStatus::Critical => "failure",
        };
        let entry = wire::CheckResult {
            id: check.id.clone(),
            status: status.into(),
            status_code: result.http_status.unwrap_or(0),
            output: result.output.clone(),
            mode: if check.spec.on_update == OnUpdate::Ignore { "readiness" } else { "healthiness" }.into(),
            timestamp: result.at.0 / Span::secs(1).0,
            group: group.clone(),
            task: or_empty(service.task.as_ref()),
            service: service.registration.name.clone(),
            check: check.spec.name.clone(),
        };
        (check.id.clone(), entry)
    });
    Ok(Reply::bare(entries.collect()))
}
