//! The certificates that a cluster manages by itself: its authorities, the machines that it has let in, and the tokens
//! that let them in.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keywords;
use crate::{AuthorityId, EnrolmentId, Fingerprint, Index, JoinTokenId, Sealed, Secret, Span, Timestamp, TokenId};

/// How long an agent's certificate lasts, unless the operator chooses.
pub const CERTIFICATE_LIFETIME: Span = Span::hours(7 * 24);
/// What the operator may choose.
pub const CERTIFICATE_LIFETIMES: RangeInclusive<Span> = Span::minutes(1)..=Span::hours(90 * 24);
/// How long a join token lasts, unless the operator chooses.
pub const JOIN_TOKEN_LIFETIME: Span = Span::hours(1);

keywords! {
    /// What a machine may be. A server may be a node too.
    AgentRole { Node = "node", Server = "server" }
}

/// When a certificate holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validity {
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Validity {
    /// That of a certificate that is issued now.
    pub fn starting(now: Timestamp, lifetime: Span) -> Self {
        Self { issued_at: now, expires_at: now + lifetime }
    }

    /// From its issue to its expiry.
    pub fn lifetime(self) -> Span {
        self.expires_at - self.issued_at
    }

    /// Early, so that a machine can be off for two thirds of a lifetime.
    pub fn renewal_due_at(self) -> Timestamp {
        self.issued_at + self.lifetime().over(3)
    }

    /// From then on, someone should look into why it has not been replaced.
    pub fn overdue_at(self) -> Timestamp {
        self.expires_at - self.lifetime().over(3).min(Span::hours(30 * 24))
    }
}

/// One authority, as the servers store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Authority {
    pub id: AuthorityId,
    /// In PEM.
    pub certificate: String,
    pub key: Sealed,
    /// See [`Signer::bridges`].
    pub bridges: Vec<String>,
    pub validity: Validity,
}

/// An authority with its key in the clear, all in PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Signer {
    pub certificate: String,
    pub key: Secret,
    /// Its key as the authority before it has signed it, and so on back. With these, whoever still trusts only an
    /// earlier authority takes what this one signs.
    pub bridges: Vec<String>,
}

/// Whose word the cluster's agents take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    /// The ID of the first authority, which names the cluster through all rotations.
    pub family: AuthorityId,
    /// The one that signs.
    pub current: Authority,
    /// Those that are trusted until every agent has a certificate of the current one.
    pub retiring: Vec<Authority>,
    /// When the current one took over.
    pub current_since: Index,
    /// When any of this last changed. An agent whose certificate is of an earlier generation renews it at once.
    pub generation: Index,
    pub certificate_lifetime: Span,
}

impl Trust {
    /// The current one comes first.
    pub fn authorities(&self) -> impl Iterator<Item = &Authority> {
        [&self.current].into_iter().chain(&self.retiring)
    }
}

/// What a managed certificate says of the machine that holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holder {
    pub id: EnrolmentId,
    pub name: String,
    pub role: AgentRole,
    /// See [`Trust`] for these two.
    pub family: AuthorityId,
    pub generation: Index,
    pub validity: Validity,
}

/// A machine that was let in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Enrolment {
    /// As of the latest certificate that it is known to have.
    pub holder: Holder,
    pub joined_with: Option<JoinTokenId>,
    /// The management token of root on a server's machine.
    pub root_token: Option<TokenId>,
    pub revoked_at: Option<Timestamp>,
}

impl Enrolment {
    /// Whether agents still take its certificate.
    pub fn is_standing(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && now < self.holder.validity.expires_at
    }

    /// By then no certificate that it may have got holds any more.
    pub fn is_forgettable(&self, now: Timestamp) -> bool {
        self.revoked_at.unwrap_or(self.holder.validity.expires_at) + *CERTIFICATE_LIFETIMES.end() < now
    }
}

/// What lets machines join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JoinToken {
    pub id: JoinTokenId,
    pub fingerprint: Fingerprint,
    /// The most that a machine may become with it.
    pub role: AgentRole,
    pub expires_at: Timestamp,
    pub uses: u32,
    /// `None` for any number.
    pub uses_max: Option<u32>,
}

/// How a machine wants to be reached, beside the names that its role gives it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Reach {
    pub addresses: Vec<IpAddr>,
    /// Only a server gets these.
    pub names: Vec<String>,
}

/// What a machine is given for its key, in PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Issued {
    /// Its certificate, and the bridges.
    pub chain: String,
    /// The authorities that it is to trust.
    pub trusted: String,
    /// For a server, so that it can renew its own certificate when a whole cluster has been off.
    pub signer: Option<Signer>,
}
