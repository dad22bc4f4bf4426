//! The machines that the cluster has let in, and whose word they take. No planner reads any of it.

use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{
    AclToken, AgentRole, Authority, Enrolment, EnrolmentId, Fingerprint, Holder, JoinToken, JoinTokenId, Span,
    Timestamp, Trust,
};
use serde::{Deserialize, Serialize};

use crate::State;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Enrolments {
    /// `None` if the operator supplies the certificates, or there are none.
    pub trust: Option<Arc<Trust>>,
    pub machines: OrdMap<EnrolmentId, Enrolment>,
    pub join_tokens: OrdMap<JoinTokenId, JoinToken>,
}

/// A change to the authorities, the machines or the join tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EnrolmentChange {
    /// Gives a new cluster its authority, its first machine and its first management token.
    Found {
        authority: Authority,
        certificate_lifetime: Span,
        founder: Holder,
        root_token: AclToken,
    },
    /// Has another authority sign from now on. Join tokens name the earlier one, so they end.
    Rotate {
        authority: Authority,
        certificate_lifetime: Option<Span>,
    },
    /// Stops trusting the earlier authorities, although some machines have no later certificate.
    FinishRotation,
    AddJoinToken(JoinToken),
    RevokeJoinToken(JoinTokenId),
    /// A machine that comes again with the same key and token counts as one use.
    Admit {
        token: Fingerprint,
        holder: Holder,
        root_token: Option<AclToken>,
    },
    /// The machine has shown that it has this certificate.
    Confirm(Holder),
    Revoke(EnrolmentId),
}

/// Why a machine is not let in, or the authority not changed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EnrolmentRefusal {
    #[error("this cluster does not manage its certificates; only one that `pannier cluster init` has made does")]
    Unmanaged,
    #[error("this cluster has an authority already")]
    Founded,
    #[error("the cluster does not know this join token, which may have been revoked; {NEW_TOKEN}")]
    UnknownToken,
    #[error("this join token expired {} ago; {NEW_TOKEN}", .0.rounded())]
    ExpiredToken(Span),
    #[error("this join token is used up, after {0} of {0} uses; {NEW_TOKEN}")]
    SpentToken(u32),
    #[error("this join token is only for nodes; leave out -server, or use `pannier cluster token create -server`")]
    NodeToken,
    #[error("this machine was purged from the cluster, or has left it; run `pannier cluster join` with a new token")]
    Revoked,
    #[error("the last rotation is not over; `pannier cluster status` shows which machines it waits for")]
    Rotating,
}

const NEW_TOKEN: &str = "make another on a server, with `pannier cluster token create`";

impl State {
    /// `None` unless the cluster manages its certificates.
    pub fn trust(&self) -> Option<&Trust> {
        self.enrolments.trust.as_deref()
    }

    /// A machine that has joined.
    pub fn enrolment(&self, id: EnrolmentId) -> Option<&Enrolment> {
        self.enrolments.machines.get(&id)
    }

    /// Every machine that has joined, also those that are revoked.
    pub fn enrolments(&self) -> impl Iterator<Item = &Enrolment> {
        self.enrolments.machines.values()
    }

    /// An unknown machine is not: it may have joined since the backup that was restored, or this server may be behind.
    pub fn is_revoked(&self, id: EnrolmentId) -> bool {
        self.enrolment(id).is_some_and(|enrolment| enrolment.revoked_at.is_some())
    }

    /// The tokens that let a machine join, without their secrets.
    pub fn join_tokens(&self) -> impl Iterator<Item = &JoinToken> {
        self.enrolments.join_tokens.values()
    }

    /// The machines that would be shut out if the earlier authorities were dropped now.
    pub fn unrotated(&self, now: Timestamp) -> impl Iterator<Item = &Enrolment> {
        let current_since = self.trust().filter(|trust| !trust.retiring.is_empty()).map_or(0, |it| it.current_since);
        self.enrolments().filter(move |each| each.is_standing(now) && each.holder.generation < current_since)
    }

    /// The token, if it lets that machine join in that role now.
    pub fn admitting_token(
        &self,
        fingerprint: &Fingerprint,
        machine: EnrolmentId,
        role: AgentRole,
        now: Timestamp,
    ) -> Result<&JoinToken, EnrolmentRefusal> {
        let found = self.join_tokens().find(|token| token.fingerprint == *fingerprint);
        let token = found.ok_or(EnrolmentRefusal::UnknownToken)?;
        let is_repeat = self.enrolment(machine).is_some_and(|known| known.joined_with == Some(token.id));
        if now >= token.expires_at {
            Err(EnrolmentRefusal::ExpiredToken(now - token.expires_at))
        } else if !is_repeat && token.uses_max.is_some_and(|most| token.uses >= most) {
            Err(EnrolmentRefusal::SpentToken(token.uses))
        } else if role > token.role {
            Err(EnrolmentRefusal::NodeToken)
        } else if self.is_revoked(machine) {
            Err(EnrolmentRefusal::Revoked)
        } else {
            Ok(token)
        }
    }
}
