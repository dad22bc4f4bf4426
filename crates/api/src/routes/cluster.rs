//! Join tokens, machines that join by one, and the cluster's authority.

use axum::body::Bytes;
use axum::extract::Path;
use pannier_host::wall_clock;
use pannier_model::{Authority, Enrolment, JOIN_TOKEN_LIFETIME, JoinToken, Span, Trust};
use pannier_server::Application;
use pannier_state::{Command, EnrolmentChange, EnrolmentRefusal, State};
use pannier_tls::Applicant;
use pannier_wire as wire;

use crate::admit::label;
use crate::body::decode;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::params::uuid;
use crate::reply::Answer;

/// The longest that a join token may last.
const JOIN_TOKEN_LIFETIME_MAX: Span = Span::hours(365 * 24);

fn trust_of(state: &State) -> Result<&Trust> {
    state.trust().ok_or_else(|| Error::invalid(EnrolmentRefusal::Unmanaged))
}

async fn change(call: &Call, change: EnrolmentChange) -> Answer<()> {
    Ok(call.reply(call.server.submit(Command::Enrolment(change.into())).await?, ()))
}

pub async fn identity(call: Call) -> Answer<wire::ClusterIdentity> {
    let state = call.server.state();
    let authority = trust_of(&state)?.current.certificate.clone();
    Ok(call.reply(state.index(), wire::ClusterIdentity { authority, now: wall_clock(), servers: call.server.peers() }))
}

pub async fn enrol(call: Call, body: Bytes) -> Answer<wire::Enrolled> {
    let request: wire::EnrolRequest = decode(&body)?;
    let application = Application {
        applicant: Applicant::from_request(&request.signing_request).map_err(Error::invalid)?,
        name: label::text("Name", Some(request.name))?,
        role: request.role,
        reach: request.reach,
        family: request.family,
    };
    let admitted = call.server.enrol(&request.secret, application).await?;
    let enrolled = wire::Enrolled {
        issued: admitted.issued,
        root_token: admitted.root_token,
        region: call.server.config().region.clone(),
        servers: call.server.peers(),
    };
    Ok(call.reply(call.server.state().index(), enrolled))
}

fn entry_of(token: &JoinToken) -> wire::JoinTokenEntry {
    let JoinToken { id, role, expires_at, uses, uses_max, .. } = *token;
    wire::JoinTokenEntry { id, role, expiration_time: expires_at.into(), uses, uses_max }
}

pub async fn join_tokens(call: Call) -> Answer<Vec<wire::JoinTokenEntry>> {
    let state = call.state().await?;
    trust_of(&state)?;
    let mut entries: Vec<_> = state.join_tokens().map(entry_of).collect();
    entries.sort_by_key(|entry| entry.expiration_time);
    Ok(call.reply(state.index(), entries))
}

pub async fn create_join_token(call: Call, body: Bytes) -> Answer<wire::NewJoinToken> {
    let wire::JoinTokenRequest { role, lifetime, uses_max } = decode(&body)?;
    let lifetime = lifetime.unwrap_or(JOIN_TOKEN_LIFETIME);
    if !(Span::secs(1)..=JOIN_TOKEN_LIFETIME_MAX).contains(&lifetime) {
        return Err(Error::invalid(format_args!("a join token lasts from a second to a year, not {lifetime}")));
    }
    if uses_max == Some(0) {
        return Err(Error::invalid("a join token needs at least one use"));
    }
    let (record, token) = call.server.create_join_token(role, lifetime, uses_max).await?;
    Ok(call.reply(call.server.state().index(), wire::NewJoinToken { entry: entry_of(&record), token }))
}

pub async fn revoke_join_token(call: Call, Path(id): Path<String>) -> Answer<()> {
    change(&call, EnrolmentChange::RevokeJoinToken(uuid("join token", &id)?)).await
}

pub async fn certificates(call: Call) -> Answer<wire::Certificates> {
    let state = call.state().await?;
    let trust = trust_of(&state)?;
    let unrotated: Vec<_> = state.unrotated(wall_clock()).map(|enrolment| enrolment.holder.id).collect();
    let authority = |it: &Authority| wire::AuthorityEntry { id: it.id, expiration_time: it.validity.expires_at.into() };
    let machine = |Enrolment { holder, .. }: &Enrolment| wire::MachineEntry {
        id: holder.id,
        name: holder.name.clone(),
        role: holder.role,
        expiration_time: holder.validity.expires_at.into(),
        holds_up_rotation: unrotated.binary_search(&holder.id).is_ok(),
    };
    let mut machines: Vec<_> = state.enrolments().filter(|it| it.revoked_at.is_none()).map(machine).collect();
    machines.sort_by(|one, other| one.name.cmp(&other.name));
    let authorities = trust.authorities().map(authority).collect();
    Ok(call.reply(state.index(), wire::Certificates { authorities, lifetime: trust.certificate_lifetime, machines }))
}

pub async fn rotate(call: Call, body: Bytes) -> Answer<()> {
    let wire::RotationRequest { lifetime } = decode(&body)?;
    Ok(call.reply(call.server.rotate_authority(lifetime).await?, ()))
}

pub async fn finish_rotation(call: Call) -> Answer<()> {
    change(&call, EnrolmentChange::FinishRotation).await
}
