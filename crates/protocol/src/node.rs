//! The stream between a node and the leader. The server greets, the node says hello, and then either may speak.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use pannier_model::{
    AllocId, Amendment, CallError, ClusterId, FeatureLevel, HostPath, HostVolumeWork, Index, Lease, NodeFacts,
    Observation, Properties, Recollection, Restart, Secret, Secrets, Span, TaskName, Timestamp, Uptime, VariableKey,
};
use serde::{Deserialize, Serialize};

use crate::{StorageAnswer, StorageQuestion};

pub const NODE_MESSAGE_BYTES_MAX: usize = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub cluster: Option<ClusterId>,
    /// The clusters that it has taken the place of, by restoring their backups.
    #[serde(default)]
    pub lineage: Vec<ClusterId>,
    pub region: String,
    /// A quorum has just confirmed it. At any other server the node may stand by: it sends nil in place of its
    /// hello. That server greets again for each nil, and when it has become the leader.
    pub is_leader: bool,
    pub leader: Option<SocketAddr>,
    pub servers: Vec<SocketAddr>,
    /// The node's own API then asks for tokens too, whatever its configuration says.
    #[serde(default)]
    pub has_acls: bool,
    /// The node says nothing that needs a higher one.
    #[serde(default)]
    pub level: FeatureLevel,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub facts: Arc<NodeFacts>,
    pub cluster: ClusterId,
    /// Nodes may share a certificate, so this is what shows that the ID is its own.
    pub secret: Secret,
    /// Always true. A leader of release 0.1.0 has to be told.
    pub takes_amendments: bool,
    /// A node of release 0.1.0 needs all the jobs of an amendment in its own message.
    #[serde(default)]
    pub takes_jobs_ahead: bool,
    /// The job versions of its last assignment. The first amendment leaves them out.
    pub jobs_kept: BTreeSet<Index>,
    #[serde(default)]
    pub recollection: Option<Recollection>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToServer {
    /// `terms` are those that the node and its guard follow now.
    Renew {
        sent: Uptime,
        terms: Index,
    },
    Observed(Vec<Observation>),
    Facts(Arc<NodeFacts>),
    Answer {
        id: u64,
        answer: Result<Answer, CallError>,
    },
    Petition {
        id: u64,
        petition: Petition,
    },
    /// For a call to a plugin. The node's assignment has to name the variable.
    ReadSecrets {
        id: u64,
        variable: VariableKey,
    },
    /// The same for values that are sealed. The assignment has to have each of them.
    OpenSecrets {
        id: u64,
        sealed: Properties,
    },
    /// The agent is about to stop while its tasks run on, and asks for a long lease.
    Pausing,
    /// The agent is about to stop, and wants its node emptied first.
    Drain {
        deadline: Option<Span>,
        ignore_system_jobs: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToNode {
    /// What has changed in the node's assignment. Each job version is sent, with its index, along with the first
    /// amendment that needs it, and kept while it is needed. It is encoded once for all the nodes that run it.
    Amendment {
        amendment: Box<Amendment>,
        jobs: Vec<(Index, Bytes)>,
    },
    /// Some of the next amendment's jobs. A node's may add up to more than a message can hold, or a renewal can wait for.
    Jobs(Vec<(Index, Bytes)>),
    /// Without a lease if the node is lost.
    Renewed {
        sent: Uptime,
        lease: Option<Lease>,
    },
    /// The terms of the lease have changed.
    RenewNow,
    Servers(Vec<SocketAddr>),
    /// The generation of the cluster's trust. It is sent only to a node with a managed certificate.
    Generation(Index),
    Ask {
        id: u64,
        question: Box<Question>,
    },
    Reply {
        id: u64,
        reply: Result<Credential, String>,
    },
    /// `None` if the variable does not exist.
    Secrets {
        id: u64,
        secrets: Result<Option<Secrets>, String>,
    },
    /// The node is to dial the leader, name this ticket, and serve its API on that connection.
    CallBack(u64),
    /// The server closes the stream after this.
    Refused(String),
    /// Another agent is renewing the lease of this node ID.
    Duplicate,
}

/// A credential that a node needs for one of its own tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Petition {
    pub alloc: AllocId,
    pub task: TaskName,
    pub wanted: Wanted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// By its name, which is empty for the task's default one.
    Identity(String),
    /// A token, or an identity to sign in with.
    Vault,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Credential {
    Identity { token: Secret, expires_at: Option<Timestamp> },
    VaultToken(Secret),
}

/// Work that a user waits for. It is not repeated if the stream breaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    Storage(StorageQuestion),
    ReadLog(LogQuery),
    Restart {
        alloc: AllocId,
        which: Restart,
    },
    /// Asking twice does no harm, and the leader asks until it has an answer.
    HostVolume(HostVolumeWork),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Storage(StorageAnswer),
    Done,
    Log(LogChunk),
    HostPath(HostPath),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogQuery {
    pub alloc: AllocId,
    pub task: TaskName,
    pub stream: LogStream,
    pub from: LogStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogStream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogStart {
    /// This many bytes after the oldest that is kept.
    AfterStart(u64),
    BeforeEnd(u64),
    /// Where an earlier chunk ended.
    At(LogPosition),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    /// The number at the end of the file's name.
    pub file: u64,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogChunk {
    /// Such as `alloc/logs/web.stdout.0`.
    pub file: String,
    /// Empty when there is no more for now.
    pub data: Bytes,
    pub next: LogPosition,
    /// The task had ended before this was read, so an empty chunk is the last.
    pub task_ended: bool,
}
