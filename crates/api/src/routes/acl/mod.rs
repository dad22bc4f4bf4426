//! Policies, roles and tokens. Without a management token, a caller sees only its own.

pub mod policies;
pub mod roles;
pub mod tokens;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use pannier_acl::Denial;
use pannier_model::Index;
use pannier_state::{AccessChange, Command};

use crate::agent::Agent;
use crate::call::Call;
use crate::error::{Error, Result};

/// A call to a cluster that has ACLs. Without them anyone could leave a token for later.
pub struct AclCall(Call);

impl FromRequestParts<Arc<Agent>> for AclCall {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self> {
        if !agent.has_acls() {
            return Err(Error::invalid("ACL support disabled"));
        }
        Call::from_request_parts(parts, agent).await.map(Self)
    }
}

async fn change(call: &Call, change: AccessChange) -> Result<Index> {
    Ok(call.server.submit(Command::Access(change.into())).await?)
}

fn check_own(call: &Call, is_own: bool) -> Result<()> {
    let denial = || Denial::Lacks("a management token, or the one that it belongs to".into()).into();
    (is_own || call.rights.is_management).then_some(()).ok_or_else(denial)
}
