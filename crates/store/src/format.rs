//! What is stored and sent, in Pannier's own types. Those of the Raft library never reach a disk or a socket.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::{fmt, io};

use bytes::Bytes;
use openraft::alias::{EntryOf, LeaderIdOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::{EntryPayload, Membership};
use serde::{Deserialize, Serialize};

/// The version of all that a server stores.
pub const FORMAT: u32 = 1;

/// Made at random for each data directory, so that a wiped server is never taken for the one that voted before.
pub type ServerId = u64;

openraft::declare_raft_types!(pub Types: D = Proposal, R = Applied, NodeId = ServerId, Node = Member);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub name: String,
    pub datacenter: String,
    pub rpc: SocketAddr,
    pub serf: SocketAddr,
    pub http: SocketAddr,
}

impl Default for Member {
    fn default() -> Self {
        let nowhere = SocketAddr::from(([0; 4], 0));
        Self { name: String::new(), datacenter: String::new(), rpc: nowhere, serf: nowhere, http: nowhere }
    }
}

/// One server's time as the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    pub term: u64,
    pub server: ServerId,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    /// What a leader knows of leases holds only in its own tenure, so its batch is void in any other.
    pub(crate) tenure: Tenure,
    pub(crate) batch: Bytes,
    /// The servers are to compare the states that they have after it.
    #[serde(default)]
    pub(crate) is_milestone: bool,
    /// Set if `batch` is only a part of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<Part>,
}

/// A batch that is too large for one entry, such as a restore, takes several. It is applied with the last.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Part {
    /// How many of its bytes came before.
    pub offset: usize,
    pub total: usize,
}

/// Batches hold secrets, and the Raft library logs what it can print.
impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a batch of {} bytes", self.batch.len())
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why an entry changed nothing, if it did not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied(pub(crate) Option<String>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    tenure: Tenure,
    index: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Vote {
    tenure: Tenure,
    committed: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    at: Position,
    payload: Payload,
}

#[derive(Serialize, Deserialize)]
enum Payload {
    Blank,
    Batch(Proposal),
    Members(Members),
}

#[derive(Serialize, Deserialize)]
struct Members {
    /// Two sets while a change is under way.
    voters: Vec<BTreeSet<ServerId>>,
    servers: BTreeMap<ServerId, Member>,
}

/// The state as of one entry.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    last: Option<Position>,
    members_at: Option<Position>,
    members: Members,
    /// It has to come last. It is empty where the state follows apart from it.
    #[serde(default)]
    pub state: Bytes,
}

impl From<LeaderIdOf<Types>> for Tenure {
    fn from(leader: LeaderIdOf<Types>) -> Self {
        Self { term: leader.term, server: leader.node_id }
    }
}

impl From<Tenure> for LeaderIdOf<Types> {
    fn from(tenure: Tenure) -> Self {
        Self { term: tenure.term, node_id: tenure.server }
    }
}

impl From<LogIdOf<Types>> for Position {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { tenure: id.leader_id.into(), index: id.index }
    }
}

impl From<Position> for LogIdOf<Types> {
    fn from(position: Position) -> Self {
        Self::new(position.tenure.into(), position.index)
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self { tenure: vote.leader_id.into(), committed: vote.committed }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        Self { leader_id: vote.tenure.into(), committed: vote.committed }
    }
}

impl Members {
    fn of(membership: &Membership<ServerId, Member>) -> Self {
        let servers = membership.nodes().map(|(&id, member)| (id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), servers }
    }

    fn into_raft(self) -> io::Result<Membership<ServerId, Member>> {
        if self.voters.is_empty() {
            return Ok(Membership::default());
        }
        Membership::new(self.voters, self.servers).map_err(io::Error::other)
    }
}

impl Entry {
    pub fn of(entry: EntryOf<Types>) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(proposal) => Payload::Batch(proposal),
            EntryPayload::Membership(membership) => Payload::Members(Members::of(&membership)),
        };
        Self { at: entry.log_id.into(), payload }
    }

    pub fn into_raft(self) -> io::Result<EntryOf<Types>> {
        let payload = match self.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Batch(proposal) => EntryPayload::Normal(proposal),
            Payload::Members(members) => EntryPayload::Membership(members.into_raft()?),
        };
        Ok(openraft::Entry { log_id: self.at.into(), payload })
    }
}

impl Checkpoint {
    pub fn of(meta: &SnapshotMetaOf<Types>, state: Bytes) -> Self {
        let last = meta.last_log_id.map(Into::into);
        let members_at = meta.last_membership.log_id().map(Into::into);
        Self { last, members_at, members: Members::of(meta.last_membership.membership()), state }
    }

    pub fn into_raft(self) -> io::Result<openraft::alias::SnapshotOf<Types, Bytes>> {
        let last_membership =
            StoredMembershipOf::<Types>::new(self.members_at.map(Into::into), self.members.into_raft()?);
        let meta = SnapshotMetaOf::<Types> { last_log_id: self.last.map(Into::into), last_membership };
        Ok(openraft::Snapshot { meta, snapshot: self.state })
    }
}
