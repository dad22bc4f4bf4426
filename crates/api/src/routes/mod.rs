//! The handlers, and the router that [`table`] makes of them.

mod acl;
mod agent;
mod all_allocs;
mod allocs;
mod backup;
mod client;
mod cluster;
mod doctor;
mod evals;
mod explain;
mod fuzzy;
mod history;
mod host_volumes;
mod jobs;
mod keys;
mod launches;
mod left_out;
mod logs;
mod metrics;
mod monitor;
mod namespaces;
mod nodes;
mod plan;
mod pools;
mod provider;
mod rebalance;
mod restart;
mod scale;
mod scaling;
mod scheduler;
mod search;
mod services;
mod source;
mod steer;
mod stream;
mod submit;
mod table;
mod transfers;
mod ui;
mod variables;
mod volumes;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state};

pub use self::table::table;
use crate::agent::Agent;
use crate::deliver::deliver;
use crate::error::Error;
use crate::route::Route;

pub fn router(agent: &Arc<Agent>) -> Router {
    let add = |router: Router<_>, mut route: Route| {
        let path = route.path;
        let handler = std::mem::take(&mut route.handler);
        router.route(path, handler.route_layer(from_fn_with_state((agent.clone(), Arc::new(route)), deliver)))
    };
    let unserved = |status| {
        move |method: Method, uri: Uri| async move {
            let unknown = || Error::Status(status, format!("Pannier does not serve {method} {}", uri.path()));
            left_out::refusal(uri.path()).unwrap_or_else(unknown)
        }
    };
    (table().into_iter().fold(Router::new(), add))
        .fallback(unserved(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(unserved(StatusCode::METHOD_NOT_ALLOWED))
        // `deliver` has its own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn(crate::encoding::encode))
        .with_state(agent.clone())
}
