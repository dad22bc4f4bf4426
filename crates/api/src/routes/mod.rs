//! The handlers, and the router that [`table`] makes of them.

mod acl;
mod agent;
mod allocs;
mod backup;
mod client;
mod doctor;
mod evals;
mod explain;
mod fuzzy;
mod history;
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
mod ui;
mod variables;
mod volumes;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{self, MethodRouter};
use pannier_acl::Rule;

pub use self::allocs::namespace_of;
pub use self::metrics::Metrics;
pub use self::table::{NODE_READ, READ_JOB, table};
use crate::Agent;
use crate::error::Error;
use crate::forward::{Answerer, deliver};

/// Records as their routes show them, for events.
pub mod entries {
    pub use super::acl::policies::entry as policy;
    pub use super::acl::roles::entry as role;
    pub use super::acl::tokens::entry as token;
    pub use super::pools::entry as pool;
    pub use super::services::entry as service;
}

pub struct Route {
    /// PUT stands for POST too, as in Nomad.
    pub method: Method,
    pub path: &'static str,
    pub rule: Rule,
    pub(crate) answerer: Answerer,
    /// With `ws_handshake`, the token comes in a WebSocket's first frame, and the handler applies the rule.
    pub(crate) has_handshake: bool,
    /// Such a body is read only from a caller whom the rule admits.
    pub(crate) has_large_body: bool,
    handler: MethodRouter<Arc<Agent>>,
}

impl Route {
    fn new(method: Method, path: &'static str, rule: Rule, handler: MethodRouter<Arc<Agent>>) -> Self {
        Self { method, path, rule, answerer: Answerer::Leader, has_handshake: false, has_large_body: false, handler }
    }

    fn with_large_body(self) -> Self {
        Self { has_large_body: true, ..self }
    }

    fn with_handshake(self) -> Self {
        Self { has_handshake: true, ..self }
    }
}

fn get<T: 'static>(path: &'static str, rule: Rule, handler: impl Handler<T, Arc<Agent>>) -> Route {
    Route::new(Method::GET, path, rule, routing::get(handler))
}

fn write<T: 'static>(path: &'static str, rule: Rule, handler: impl Handler<T, Arc<Agent>>) -> Route {
    Route::new(Method::PUT, path, rule, routing::put(handler.clone()).post(handler))
}

fn delete<T: 'static>(path: &'static str, rule: Rule, handler: impl Handler<T, Arc<Agent>>) -> Route {
    Route::new(Method::DELETE, path, rule, routing::delete(handler))
}

pub fn router(agent: &Arc<Agent>) -> Router {
    let add = |router: Router<_>, mut route: Route| {
        let (path, handler) = (route.path, std::mem::take(&mut route.handler));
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
