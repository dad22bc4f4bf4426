//! The first bytes on a connection to a server's RPC port.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Stream;

const MAGIC: &[u8; 7] = b"PANNIER";
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Node = 1,
    Raft = 2,
    /// Servers finding and admitting each other.
    Membership = 3,
    /// API requests on their way to the leader.
    Http = 4,
    /// Servers sharing the keys that are kept out of the log.
    Keys = 5,
    /// A node answering a call back. The leader then sends it one API request.
    CallBack = 6,
    /// An agent renewing its managed certificate.
    Certificates = 7,
}

impl Purpose {
    const ALL: [Self; 7] =
        [Self::Node, Self::Raft, Self::Membership, Self::Http, Self::Keys, Self::CallBack, Self::Certificates];

    /// Whether it may reach the log, the membership or the keys.
    pub fn is_for_servers(self) -> bool {
        !matches!(self, Self::Node | Self::Http | Self::CallBack | Self::Certificates)
    }
}

pub(crate) async fn write(stream: &mut Stream, purpose: Purpose) -> io::Result<()> {
    stream.write_all(&[&MAGIC[..], &[VERSION, purpose as u8]].concat()).await?;
    stream.flush().await
}

pub(crate) async fn read(stream: &mut Stream) -> io::Result<Purpose> {
    let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
    let mut preamble = [0; MAGIC.len() + 2];
    stream.read_exact(&mut preamble).await?;
    let [magic @ .., version, purpose] = preamble;
    if magic != *MAGIC {
        return Err(invalid("the peer is not a Pannier agent; Nomad and Pannier agents do not mix".into()));
    }
    if version != VERSION {
        return Err(invalid(format!("the peer speaks protocol version {version}, and this agent {VERSION}")));
    }
    Purpose::ALL
        .into_iter()
        .find(|each| *each as u8 == purpose)
        .ok_or_else(|| invalid(format!("unknown purpose {purpose}")))
}
