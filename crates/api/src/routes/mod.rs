//! Every route, grouped by who can answer it.

mod agent;
mod allocs;
mod client;
mod doctor;
mod explain;
mod history;
mod jobs;
mod keys;
mod launches;
mod logs;
mod nodes;
mod plan;
mod provider;
mod restart;
mod scale;
mod scheduler;
mod search;
mod services;
mod steer;
mod submit;
mod variables;
mod volumes;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, delete, get, put};

use crate::Agent;
use crate::error::Error;
use crate::forward::{Answerer, deliver};

/// Nomad takes PUT and POST alike.
fn write<T: 'static>(handler: impl Handler<T, Arc<Agent>>) -> MethodRouter<Arc<Agent>> {
    put(handler.clone()).post(handler)
}

pub fn router(agent: Arc<Agent>) -> Router {
    let of_this_agent = Router::new()
        .route("/v1/agent/self", get(agent::describe))
        .route("/v1/agent/health", get(agent::health))
        .route("/v1/agent/join", write(agent::join))
        .route("/v1/regions", get(agent::regions))
        .route("/v1/jobs/parse", write(submit::parse));
    let of_any_server =
        Router::new().route("/v1/agent/members", get(agent::members)).route("/v1/status/peers", get(agent::peers));
    let of_a_node = Router::new()
        .route("/v1/client/stats", get(client::stats::of_node))
        .route("/v1/client/allocation/{id}/stats", get(client::stats::of_alloc))
        .route("/v1/client/allocation/{id}/checks", get(client::checks))
        .route("/v1/client/allocation/{id}/exec", get(client::exec::exec))
        .route("/v1/client/allocation/{id}/signal", write(client::signal))
        .route("/v1/client/allocation/{id}/snapshot", get(client::files::snapshot))
        .route("/v1/client/fs/ls/{id}", get(client::files::list))
        .route("/v1/client/fs/stat/{id}", get(client::files::stat))
        .route("/v1/client/fs/cat/{id}", get(client::files::read))
        .route("/v1/client/fs/readat/{id}", get(client::files::read))
        .route("/v1/client/fs/stream/{id}", get(client::files::stream));
    let of_the_leader = Router::new()
        .route("/v1/status/leader", get(agent::leader))
        .route("/v1/agent/force-leave", write(agent::force_leave))
        .route("/v1/operator/raft/configuration", get(agent::raft_configuration))
        .route("/v1/operator/raft/peer", delete(agent::remove_peer))
        .route("/v1/operator/scheduler/configuration", write(scheduler::configure).get(scheduler::configuration))
        .route("/v1/system/gc", write(agent::collect))
        .route("/v1/search", write(search::by_prefix))
        .route("/v1/validate/job", write(submit::validate))
        .route("/v1/jobs", write(submit::register).get(jobs::list))
        .route("/v1/job/{id}", write(submit::update).get(jobs::detail).delete(submit::stop))
        .route("/v1/job/{id}/allocations", get(jobs::allocations))
        .route("/v1/job/{id}/deployment", get(jobs::latest_deployment))
        .route("/v1/job/{id}/deployments", get(jobs::deployments))
        .route("/v1/job/{id}/evaluate", write(submit::evaluate))
        .route("/v1/job/{id}/evaluations", get(jobs::evaluations))
        .route("/v1/job/{id}/summary", get(jobs::summary))
        .route("/v1/job/{id}/versions", get(history::versions))
        .route("/v1/job/{id}/revert", write(history::revert))
        .route("/v1/job/{id}/stable", write(history::set_stable))
        .route("/v1/job/{id}/plan", write(plan::plan))
        .route("/v1/job/{id}/scale", write(scale::scale).get(scale::status))
        .route("/v1/job/{id}/services", get(services::of_job))
        .route("/v1/job/{id}/dispatch", write(launches::dispatch))
        .route("/v1/job/{id}/periodic/force", write(launches::force))
        .route("/v1/allocations", get(allocs::list))
        .route("/v1/allocation/{id}", get(allocs::detail))
        .route("/v1/allocation/{id}/stop", write(allocs::stop))
        .route("/v1/allocation/{id}/services", get(services::of_alloc))
        .route("/v1/services", get(services::list))
        .route("/v1/service/{name}", get(services::instances))
        .route("/v1/service/{name}/{*id}", delete(services::delete))
        .route("/v1/vars", get(variables::list))
        .route("/v1/var/{*path}", write(variables::put).get(variables::detail).delete(variables::purge))
        .route("/v1/operator/keyring/keys", get(keys::list))
        .route("/v1/operator/keyring/rotate", write(keys::rotate))
        .route("/.well-known/jwks.json", get(keys::public))
        .route("/.well-known/openid-configuration", get(keys::discovery))
        .route("/v1/client/allocation/{id}/restart", write(restart::restart))
        .route("/v1/client/fs/logs/{id}", get(logs::stream))
        .route("/v1/evaluations", get(allocs::evaluations))
        .route("/v1/evaluation/{id}", get(allocs::evaluation))
        .route("/v1/evaluation/{id}/allocations", get(allocs::of_evaluation))
        .route("/v1/deployments", get(allocs::deployments))
        .route("/v1/deployment/{id}", get(allocs::deployment))
        .route("/v1/deployment/allocations/{id}", get(allocs::of_deployment))
        .route("/v1/deployment/allocation-health/{id}", write(steer::judge))
        .route("/v1/deployment/fail/{id}", write(steer::fail))
        .route("/v1/deployment/pause/{id}", write(steer::pause))
        .route("/v1/deployment/promote/{id}", write(steer::promote))
        .route("/v1/deployment/unblock/{id}", write(steer::unblock))
        .route("/v1/nodes", get(nodes::list))
        .route("/v1/node/{id}", get(nodes::detail))
        .route("/v1/node/{id}/allocations", get(nodes::allocations))
        .route("/v1/node/{id}/drain", write(nodes::drain))
        .route("/v1/node/{id}/eligibility", write(nodes::eligibility))
        .route("/v1/node/{id}/fence", write(nodes::fence))
        .route("/v1/node/{id}/purge", write(nodes::purge))
        .route("/v1/plugins", get(volumes::plugins))
        .route("/v1/plugin/csi/{id}", get(volumes::plugin))
        .route("/v1/volumes", get(volumes::list))
        .route("/v1/volumes/external", get(provider::disks))
        .route("/v1/volumes/usage", get(provider::usage))
        .route(
            "/v1/volumes/snapshot",
            write(provider::take_snapshot).get(provider::snapshots).delete(provider::delete_snapshot),
        )
        .route("/v1/volume/csi/{id}", write(volumes::register).get(volumes::detail).delete(volumes::deregister))
        .route("/v1/volume/csi/{id}/create", write(volumes::create))
        .route("/v1/volume/csi/{id}/delete", delete(volumes::delete))
        .route("/v1/volume/csi/{id}/detach", delete(volumes::detach))
        .route("/v1/doctor", get(doctor::examine))
        .route("/v1/explain/job/{id}", get(explain::job))
        .route("/v1/explain/allocation/{id}", get(explain::allocation))
        .route("/v1/explain/volume/{id}", get(explain::volume))
        .route("/v1/explain/node/{id}", get(explain::node));

    let by = |answerer| from_fn_with_state((agent.clone(), answerer), deliver);
    let unserved = |status| {
        move |method: Method, uri: Uri| async move {
            Error::Status(status, format!("Pannier does not serve {method} {}", uri.path()))
        }
    };
    Router::new()
        .merge(of_this_agent.route_layer(by(Answerer::ThisAgent)))
        .merge(of_any_server.route_layer(by(Answerer::AnyServer)))
        .merge(of_a_node.route_layer(by(Answerer::Node)))
        .merge(of_the_leader.route_layer(by(Answerer::Leader)))
        .fallback(unserved(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(unserved(StatusCode::METHOD_NOT_ALLOWED))
        // `deliver` has its own limit.
        .layer(DefaultBodyLimit::disable())
        .with_state(agent)
}
