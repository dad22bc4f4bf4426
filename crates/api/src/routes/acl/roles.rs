//! ACL roles, which are named sets of policies.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{AclRole, RoleId};
use pannier_server::new_id;
use pannier_state::{AccessChange, State};
use pannier_wire as wire;

use super::{AclCall, change, check_own};
use crate::admit::label;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::params::uuid;
use crate::render;
use crate::reply::Answer;

pub async fn list(AclCall(call): AclCall) -> Answer<Vec<wire::Role>> {
    let is_shown = |role: &&AclRole| {
        role.id.to_string().starts_with(call.prefix()) && check_own(&call, call.rights.roles.contains(&role.id)).is_ok()
    };
    call.read(|state: &State| Ok(View::list(state.roles().filter(is_shown).map(render::acl::role)))).await
}

fn view(call: &Call, role: Option<&AclRole>) -> Result<View<wire::Role>> {
    check_own(call, role.is_some_and(|role| call.rights.roles.contains(&role.id)))?;
    role.map(|role| View::at(role.stamp.modified, render::acl::role(role))).ok_or_else(|| Error::not_found("ACL role"))
}

pub async fn detail(AclCall(call): AclCall, Path(id): Path<String>) -> Answer<wire::Role> {
    call.read(|state| view(&call, id.parse().ok().and_then(|id| state.role(id)))).await
}

pub async fn named(AclCall(call): AclCall, Path(name): Path<String>) -> Answer<wire::Role> {
    call.read(|state| view(&call, state.role_named(&name))).await
}

async fn put(call: Call, in_path: Option<String>, body: Bytes) -> Answer<wire::Role> {
    let request = decode::<wire::RoleRequest>(&body)?;
    let state = call.server.confirmed_state().await?;
    let policies: BTreeSet<_> = request.policies.into_iter().map(|link| link.name).collect();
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
    let name = label::name("role", None, request.name)?;
    let description = label::text("Description", request.description)?;
    let role = AclRole { id, name, description, policies, ..AclRole::default() };
    let index =
        change(&call, if known.is_some() { AccessChange::UpdateRole } else { AccessChange::CreateRole }(role)).await?;
    let stored = call.server.state().role(id).map(render::acl::role);
    Ok(call.reply(index, stored.ok_or_else(|| Error::not_found("ACL role"))?))
}

pub async fn create(AclCall(call): AclCall, body: Bytes) -> Answer<wire::Role> {
    put(call, None, body).await
}

pub async fn update(AclCall(call): AclCall, Path(id): Path<String>, body: Bytes) -> Answer<wire::Role> {
    put(call, Some(id), body).await
}

pub async fn delete(AclCall(call): AclCall, Path(id): Path<String>) -> Answer<()> {
    Ok(call.reply(change(&call, AccessChange::DeleteRole(uuid("ACL role", &id)?)).await?, ()))
}
