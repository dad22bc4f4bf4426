//! The first bytes on a connection to a server's RPC port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

const MAGIC: &[u8; 7] = b"PANNIER";
const VERSION: u8 = 1;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PREAMBLE_TIMEOUT: Duration = Duration::from_secs(5);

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
}

pub async fn dial(address: SocketAddr, purpose: Purpose) -> io::Result<TcpStream> {
    let mut stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    stream.write_all(&[&MAGIC[..], &[VERSION, purpose as u8]].concat()).await?;
    Ok(stream)
}

pub async fn accept(stream: &mut TcpStream) -> io::Result<Purpose> {
    let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
    let mut preamble = [0; MAGIC.len() + 2];
    timeout(PREAMBLE_TIMEOUT, stream.read_exact(&mut preamble)).await??;
    stream.set_nodelay(true)?;
    let [magic @ .., version, purpose] = preamble;
    if magic != *MAGIC {
        return Err(invalid("the peer is not a Pannier agent; Nomad and Pannier agents do not mix".into()));
    }
    if version != VERSION {
        return Err(invalid(format!("the peer speaks protocol version {version}, and this agent {VERSION}")));
    }
    let known = [Purpose::Node, Purpose::Raft, Purpose::Membership, Purpose::Http, Purpose::Keys, Purpose::CallBack];
    known.into_iter().find(|each| *each as u8 == purpose).ok_or_else(|| invalid(format!("unknown purpose {purpose}")))
}
