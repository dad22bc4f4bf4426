//! The cluster's own certificates: making them, and the TLS settings of an agent that has them.

mod authority;
mod credentials;
mod describe;
mod holder;
mod invitation;
mod signing;
mod wallet;

use std::io;

use pannier_model::AgentRole;
use tokio::net::TcpStream;

pub use self::authority::{AuthorityOrder, CertificateOrder, Pair};
pub use self::credentials::{Credentials, Settings};
pub use self::describe::{Description, describe};
pub use self::invitation::{BadInvitation, Invitation, Pin};
pub use self::signing::{Applicant, Key, new_signer, sign};
pub use self::wallet::Wallet;

/// What a certificate is for. As in Nomad, a name in it says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
    Cli,
}

impl From<AgentRole> for Role {
    fn from(role: AgentRole) -> Self {
        match role {
            AgentRole::Node => Self::Client,
            AgentRole::Server => Self::Server,
        }
    }
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Cli => "cli",
        }
    }

    pub fn name_in(self, region: &str) -> String {
        format!("{}.{region}.nomad", self.word())
    }
}

/// Waits for the peer's first byte, and leaves it to be read.
pub async fn starts_handshake(stream: &TcpStream) -> io::Result<bool> {
    const HANDSHAKE_RECORD: u8 = 0x16;
    let mut first = [0];
    match stream.peek(&mut first).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(first == [HANDSHAKE_RECORD]),
    }
}
