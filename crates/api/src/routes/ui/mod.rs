//! The web UI's files, and what it needs beyond Nomad's routes: counts, quick pages, and a record with its story.

pub mod lists;
pub mod overview;
pub mod records;
pub mod session;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect};
use serde_json::Value;

use crate::agent::Agent;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::Answer;

pub async fn file(State(agent): State<Arc<Agent>>, uri: Uri) -> Result {
    if agent.ui.is_disabled {
        return Err(Error::Status(StatusCode::NOT_FOUND, "this agent's `ui` block turns its web UI off".into()));
    }
    let Some(path) = uri.path().strip_prefix("/ui/") else { return Ok(Redirect::temporary("/ui/").into_response()) };
    let file = pannier_ui::file(path).ok_or_else(|| Error::not_found("file"))?;
    let headers = [
        (header::CONTENT_TYPE, file.media_type),
        (header::CACHE_CONTROL, if file.is_final { "max-age=31536000, immutable" } else { "no-cache" }),
        (header::CONTENT_SECURITY_POLICY, &pannier_ui::policy(&agent.ui.content_security_policy)),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    Ok((headers, file.text).into_response())
}

/// A pass over a large cluster takes long enough to hold up the other requests of this thread.
async fn survey(call: Call, look: fn(&Call, &pannier_state::State) -> Result<Value>) -> Answer<Value> {
    let state = call.state().await?;
    let answer = tokio::task::spawn_blocking(move || Ok(call.reply(state.index(), look(&call, &state)?)));
    answer.await.map_err(|_| Error::Status(StatusCode::INTERNAL_SERVER_ERROR, "the list could not be made".into()))?
}

/// As [`Call::covers`], which is too slow to ask for each of many records.
struct Coverage<'a> {
    call: &'a Call,
    known: Vec<(&'a pannier_model::Namespace, bool)>,
}

impl<'a> Coverage<'a> {
    fn of(call: &'a Call) -> Self {
        Self { call, known: Vec::new() }
    }

    fn has(&mut self, namespace: &'a pannier_model::Namespace) -> bool {
        let at = self.known.binary_search_by(|(each, _)| each.as_str().cmp(namespace.as_str())).unwrap_or_else(|at| {
            self.known.insert(at, (namespace, self.call.covers(namespace)));
            at
        });
        self.known[at].1
    }
}
