//! The check of the whole cluster.

use std::sync::Arc;

use axum::extract::State;
use futures::{StreamExt, future, stream};
use pannier_explain::{Examination, Protection, ServerStanding, diagnose};
use pannier_model::FeatureLevel;
use pannier_wire as wire;

use crate::agent::Agent;
use crate::call::Call;
use crate::reply::Answer;

const MEASURED_AT_ONCE: usize = 64;
/// Each is a Python process on the leader.
const AGENTS_AT_ONCE: usize = 8;

pub async fn examine(State(agent): State<Arc<Agent>>, call: Call) -> Answer<wire::Findings> {
    let has_tls = agent.security.https.borrow().is_some() && agent.security.transport.is_secure();
    let protection = Protection { has_tls, has_acls: agent.has_acls() };
    let state = call.state().await?;
    let held = state.disks().filter(|disk| state.holders_of(&disk.id).next().is_some());
    let measurings: Vec<_> = held
        .map(|disk| async {
            let measured = call.server.measure(&state, &disk.id).await;
            (disk.id.clone(), measured.map_err(|error| error.to_string()))
        })
        .collect();
    let measurements = stream::iter(measurings).buffer_unordered(MEASURED_AT_ONCE).collect().await;
    let askings: Vec<_> = state
        .nodes(..)
        .filter(|node| !node.purged)
        .map(|node| async {
            let is_powered = call.server.is_powered(&state, &node.facts).await?;
            Some((node.id(), is_powered.map_err(|error| error.to_string())))
        })
        .collect();
    let power = stream::iter(askings).buffer_unordered(AGENTS_AT_ONCE).filter_map(future::ready).collect().await;
    let servers = call.server.members().await.into_iter().map(|each| ServerStanding {
        name: each.member.name,
        is_alive: each.is_alive,
        is_disk_full: each.is_disk_full,
        is_outdated: each.level.is_some_and(|level| level < FeatureLevel::KNOWN),
        has_other_state: each.has_other_state,
        certificate: each.certificate,
    });
    let examination = Examination {
        state: &state,
        now: pannier_host::wall_clock(),
        protection,
        measurements,
        power,
        servers: servers.collect(),
    };
    Ok(call.reply(state.index(), wire::Findings { findings: diagnose(&examination) }))
}
