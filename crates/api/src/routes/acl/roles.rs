//! ACL roles, which are named sets of policies.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{AclRole, RoleId};
use pannier_server::new_id;
use pannier_state::{AccessChange, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AclCall, change, check_own};
use crate::admit::label;
use crate::call::{Call, View, decode, uuid};
use crate::error::{Error, Result};
use crate::wire::stamped;

/// How a role names a policy, and a token a role.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Link {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
}

pub fn entry(role: &AclRole) -> Value {
    let policies = Value::from_iter(role.policies.iter().map(|name| json!({"Name": name})));
    stamped(
        role.stamp,
        json!({"ID": role.id, "Name": role.name, "Description": role.description, "Policies": policies}),
    )
}

pub async fn list(AclCall(call): AclCall) -> Result {
    let is_shown = |role: &&AclRole| {
        role.id.to_string().starts_with(call.prefix()) && check_own(&call, call.rights.roles.contains(&role.id)).is_ok()
    };
    call.read(|state: &State| Ok(View::list(state.roles().filter(is_shown).map(entry)))).await
}

fn view(call: &Call, role: Option<&AclRole>) -> Result<View> {
    check_own(call, role.is_some_and(|role| call.rights.roles.contains(&role.id)))?;
    role.map(|role| View::at(role.stamp.modified, entry(role))).ok_or_else(|| Error::not_found("ACL role"))
}

pub async fn detail(AclCall(call): AclCall, Path(id): Path<String>) -> Result {
    call.read(|state| view(&call, id.parse().ok().and_then(|id| state.role(id)))).await
}

pub async fn named(AclCall(call): AclCall, Path(name): Path<String>) -> Result {
    call.read(|state| view(&call, state.role_named(&name))).await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Request {
    #[serde(rename = "ID")]
    id: String,
    name: Option<String>,
    description: Option<String>,
    policies: Option<Vec<Link>>,
}

async fn put(call: Call, in_path: Option<String>, body: Bytes) -> Result {
    let (request, state) = (decode::<Request>(&body)?, call.server.confirmed_state().await?);
    let policies: BTreeSet<_> = request.policies.into_iter().flatten().map(|link| link.name).collect();
    if let Some(missing) = policies.iter().find(|name| state.policy(name).is_none()) {
        return Err(Error::invalid(format_args!("cannot find policy {missing:?}")));
    }
    if policies.is_empty() {
        return Err(Error::invalid("a role needs at least one policy"));
    }
    let in_body = Some(request.id).filter(|id| !id.is_empty());
    if in_path.as_ref().zip(in_body.as_ref()).is_some_and(|(one, other)| one != other) {
        return Err(Error::invalid("the path and the body name different roles"));
    }
    let known: Option<RoleId> = in_path.or(in_body).map(|id| uuid("ACL role", &id)).transpose()?;
    let id = known.unwrap_or_else(|| RoleId::from_bits(new_id()));
    let (name, description) =
        (label::name("role", None, request.name)?, label::text("Description", request.description)?);
    let role = AclRole { id, name, description, policies, ..AclRole::default() };
    let index =
        change(&call, if known.is_some() { AccessChange::UpdateRole } else { AccessChange::CreateRole }(role)).await?;
    Ok(call.reply(index, call.server.state().role(id).map(entry).into()))
}

pub async fn create(AclCall(call): AclCall, body: Bytes) -> Result {
    put(call, None, body).await
}

pub async fn update(AclCall(call): AclCall, Path(id): Path<String>, body: Bytes) -> Result {
    put(call, Some(id), body).await
}

pub async fn delete(AclCall(call): AclCall, Path(id): Path<String>) -> Result {
    Ok(call.reply(change(&call, AccessChange::DeleteRole(uuid("ACL role", &id)?)).await?, Value::Null))
}
