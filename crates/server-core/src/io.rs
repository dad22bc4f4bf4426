//! What goes into a term, and what comes out.

use std::sync::Arc;

use pannier_model::{ClusterId, Index, NodeFacts, NodeId, Span};
use pannier_protocol::{ToNode, ToServer};
use pannier_state::{Changes, Command, State};

/// Names one connection of a node. The caller chooses it, and never uses it twice in a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub usize);

/// Something that has happened to the leader.
pub enum Event {
    /// A node has introduced itself. The fingerprint in `facts` is that of the secret which it has shown.
    Hello { stream: StreamId, facts: Arc<NodeFacts>, cluster: ClusterId },
    /// The command of an [`Effect::Register`] is committed, or has failed for this reason.
    Registered { stream: StreamId, failure: Option<String> },
    /// A message on a stream that is open. Questions, answers and requests for secrets are left to the caller.
    Heard { stream: StreamId, message: ToServer },
    /// The connection has ended, for whatever reason.
    Closed(StreamId),
    /// The answer to an [`Effect::AskQuorum`].
    QuorumAnswered { is_confirmed: bool },
    /// A batch of this leader's is applied. `to_power_off` are lost nodes, each with the index of its loss.
    Committed { state: Box<State>, changes: Changes, to_power_off: Vec<(NodeId, Index)> },
    /// The work of an [`Effect::PowerOff`] is over, well or badly.
    PowerOffEnded(NodeId),
    /// A lone server is about to stop, so its nodes are to have leases that outlast its absence.
    Stopping,
    /// The time of an [`Effect::Remind`] has passed.
    Due(Timer),
}

/// Something that the leader is to do.
#[derive(Debug)]
pub enum Effect {
    /// Commit this, and then report [`Event::Registered`].
    Register {
        stream: StreamId,
        command: Box<Command>,
    },
    /// The node is let in. Read its stream, and send it its first assignment in its turn.
    Open(StreamId),
    /// Tell the node why, and close its stream.
    Reject {
        stream: StreamId,
        why: Rejection,
    },
    Close(StreamId),
    Send {
        stream: StreamId,
        message: ToNode,
    },
    /// Send the node what has changed in its assignment.
    Brief(StreamId),
    /// Queue this for the log. Those that come from one stream have to keep their order.
    Commit(Box<Command>),
    /// Ask a quorum whether this server still leads, no earlier than now, and report [`Event::QuorumAnswered`].
    AskQuorum,
    /// Turn the node's machine off, commit that, and report [`Event::PowerOffEnded`].
    PowerOff {
        node: NodeId,
        loss: Index,
    },
    /// Report [`Event::Due`] after this time.
    Remind {
        after: Span,
        timer: Timer,
    },
    /// All that this term knows is of a state that a restore has replaced, so a new one has to begin.
    End,
}

/// What a reminder is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Some lease may have ended.
    Leases,
    /// Some node's turn to be told of its work may have come.
    Briefings,
    /// The quorum may be asked again.
    Quorum,
    /// The next step in finding out whether this newcomer's predecessor is still alive.
    Probe(StreamId),
}

/// Why a node is not let in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("this node ID belongs to another secret")]
    WrongSecret,
    #[error(
        "this data directory is of another machine, which may still write to its disks; if it is a copy, empty it, and \
         if that machine is off, run `pannier node fence`"
    )]
    CopiedDirectory,
    #[error("{}", pannier_state::EnrolmentRefusal::Revoked)]
    Revoked,
    #[error("the node is in cluster {0}, and this server is not")]
    OtherCluster(ClusterId),
    #[error("another agent is renewing the lease of this node ID")]
    Duplicate,
    #[error("{0}")]
    NotRegistered(String),
}

impl From<Rejection> for ToNode {
    fn from(why: Rejection) -> Self {
        if why == Rejection::Duplicate { Self::Duplicate } else { Self::Refused(why.to_string()) }
    }
}
