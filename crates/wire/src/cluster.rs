//! Joining a cluster that manages its certificates. Nomad has none of this.

use std::net::SocketAddr;

use pannier_model::{AgentRole, AuthorityId, EnrolmentId, Issued, JoinTokenId, Reach, Secret, Span, Timestamp};

use crate::record::records;
use crate::spelling::Time;

records! {
    /// What a machine checks before it shows its join token's secret.
    ClusterIdentity {
        /// The certificate that signs, in PEM.
        authority: String,
        /// By the server's clock.
        now: Timestamp,
        /// The servers' RPC addresses.
        servers: Vec<SocketAddr>,
    }

    /// Asks to be let in.
    EnrolRequest {
        /// That of a join token.
        secret: Secret,
        /// In PEM.
        signing_request: String,
        name: String,
        role: AgentRole,
        reach: Reach,
        /// The cluster that the machine's data directory is of, if it has joined before.
        family: Option<AuthorityId>,
    }

    /// All that a machine needs to start its agent.
    Enrolled {
        issued: Issued,
        /// A management token, for a server.
        root_token: Option<Secret>,
        region: String,
        /// Their RPC addresses.
        servers: Vec<SocketAddr>,
    }

    /// Makes a join token.
    JoinTokenRequest {
        role: AgentRole,
        /// In nanoseconds. The default is an hour.
        lifetime: Option<Span>,
        /// The default is any number.
        uses_max: Option<u32>,
    }

    /// A join token without its text.
    JoinTokenEntry {
        id as "ID": JoinTokenId,
        role: AgentRole,
        expiration_time: Time,
        uses: u32,
        uses_max: Option<u32>,
    }

    /// A join token with its text, which is shown only once.
    NewJoinToken [entry: JoinTokenEntry] {
        token: Secret,
    }

    /// The authorities, and the machines that have been let in.
    Certificates {
        /// The one that signs comes first. The others are trusted until the rotation is over.
        authorities: Vec<AuthorityEntry>,
        /// Of each agent's certificate, in nanoseconds.
        lifetime: Span,
        machines: Vec<MachineEntry>,
    }

    /// An authority, without its key.
    AuthorityEntry {
        id as "ID": AuthorityId,
        expiration_time: Time,
    }

    /// A machine whose certificate is not revoked.
    MachineEntry {
        id as "ID": EnrolmentId,
        name: String,
        role: AgentRole,
        /// Of the latest certificate that it is known to have.
        expiration_time: Time,
        /// That certificate is of an earlier authority, and a rotation waits for it.
        holds_up_rotation: bool,
    }

    /// Begins a rotation of the authority.
    RotationRequest {
        /// Of agents' certificates from now on, in nanoseconds. By default it stays.
        lifetime: Option<Span>,
    }
}
