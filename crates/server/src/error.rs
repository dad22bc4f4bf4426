//! Why a request to a server failed.

use pannier_model::{CallError, HostVolumeId, KeyId, NodeId, PluginId};
use pannier_state::{HostVolumeRefusal, Refusal, RefusalKind};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was done, so the request can go to the leader.
    #[error("this server is not the leader")]
    NotLeader,
    #[error("the leader is starting again, after a restore or an upgrade")]
    TermOver,
    #[error("no quorum of servers answers, so nothing was changed")]
    NoQuorum,
    #[error("the leader lost its quorum while the change was under way; it may still take effect")]
    OutcomeUnknown,
    #[error("the leader's disk is full, so nothing was changed; free some room under its data directory")]
    DiskFull,
    #[error("the leader's disk is full; the change may take effect once there is room under its data directory")]
    DiskFilledUp,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no server that answers has key {0}; restore the file of that name in a server's `keys` directory")]
    KeyMissing(KeyId),
    #[error("plugin {0:?} has no healthy controller")]
    NoController(PluginId),
    #[error("no healthy controller of plugin {0:?} can reach the disk; start a node that has it")]
    OutOfReach(PluginId),
    #[error("node {} is not connected", .0.short())]
    NodeUnreachable(NodeId),
    #[error("the node has not answered; Pannier goes on asking, and `pannier explain {}` shows how that goes", .0.short())]
    HostVolumeUnanswered(HostVolumeId),
    #[error("the node answered another question")]
    Mismatch,
    #[error("plugin {plugin:?} could not {action}: {error}")]
    Plugin { plugin: PluginId, action: String, error: CallError },
    #[error("{0}; Pannier goes on trying, and `pannier doctor` shows how that goes")]
    StillTrying(Box<Error>),
    #[error(transparent)]
    SignIn(#[from] pannier_sign_in::Error),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotLeader,
    NotFound,
    Invalid,
    Conflict,
    /// The caller is not who they say.
    Unauthorized,
    /// Trying again later may help.
    Unavailable,
    Internal,
}

impl Error {
    /// Another host volume of that name has taken the node meanwhile.
    pub fn is_lost_race_for_name(&self) -> bool {
        matches!(self, Self::Refused(Refusal::HostVolume(HostVolumeRefusal::NameTaken { .. })))
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NotLeader => ErrorKind::NotLeader,
            Self::NoQuorum
            | Self::TermOver
            | Self::DiskFull
            | Self::DiskFilledUp
            | Self::KeyMissing(_)
            | Self::OutcomeUnknown
            | Self::NoController(_)
            | Self::OutOfReach(_)
            | Self::HostVolumeUnanswered(_)
            | Self::NodeUnreachable(_) => ErrorKind::Unavailable,
            Self::Refused(refusal) => match refusal.kind() {
                RefusalKind::NotFound => ErrorKind::NotFound,
                RefusalKind::Invalid => ErrorKind::Invalid,
                RefusalKind::Conflict => ErrorKind::Conflict,
                RefusalKind::Unavailable => ErrorKind::Unavailable,
                RefusalKind::Internal => ErrorKind::Internal,
            },
            Self::StillTrying(cause) => cause.kind(),
            Self::NotFound(_) => ErrorKind::NotFound,
            Self::Invalid(_) | Self::SignIn(pannier_sign_in::Error::Setting(_)) => ErrorKind::Invalid,
            Self::SignIn(pannier_sign_in::Error::Refused(_)) => ErrorKind::Unauthorized,
            Self::SignIn(pannier_sign_in::Error::Provider(_)) => ErrorKind::Unavailable,
            Self::Plugin { error, .. } => match error.kind {
                kind if kind.may_pass() => ErrorKind::Unavailable,
                _ => ErrorKind::Invalid,
            },
            Self::Mismatch | Self::Failed(_) => ErrorKind::Internal,
        }
    }
}

impl From<pannier_store::Error> for Error {
    fn from(error: pannier_store::Error) -> Self {
        match error {
            pannier_store::Error::NotLeader => Self::NotLeader,
            pannier_store::Error::NoQuorum => Self::NoQuorum,
            pannier_store::Error::Failed(message) => Self::Failed(message),
        }
    }
}
