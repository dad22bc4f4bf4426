//! Connections between agents, in mutual TLS if they have certificates.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use pannier_model::{Holder, Validity};
use pannier_tls::{Credentials, Role, starts_handshake};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Purpose, preamble};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A node has thousands of others in the queue before it, after an election.
const NODE_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(8);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// What is written is sure to be sent only once it is flushed.
pub type Stream = Box<dyn Duplex>;

/// A connection that has been let in.
pub struct Arrival {
    pub stream: Stream,
    pub purpose: Purpose,
    /// Who it is, if its certificate is a managed one.
    pub holder: Option<Holder>,
}

#[derive(Clone, Default)]
struct Mode {
    credentials: Option<Arc<Credentials>>,
    /// Peers without TLS are dealt with too, while a cluster takes it up.
    is_upgrading: bool,
}

/// The default has no TLS. Clones share their credentials.
#[derive(Clone, Default)]
pub struct Transport(watch::Sender<Mode>);

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

fn invalid(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true).map(|()| stream)
}

impl Transport {
    /// Connections that are open stay as they are, so no lease is at risk.
    pub fn set(&self, credentials: Option<Credentials>, is_upgrading: bool) {
        self.0.send_replace(Mode { credentials: credentials.map(Arc::new), is_upgrading });
    }

    /// Whether every peer needs a certificate.
    pub fn is_secure(&self) -> bool {
        let mode = self.0.borrow();
        mode.credentials.is_some() && !mode.is_upgrading
    }

    /// When this agent's certificate holds, if it has one.
    pub fn validity(&self) -> Option<Validity> {
        self.0.borrow().credentials.as_ref()?.validity()
    }

    pub async fn dial(&self, address: SocketAddr, purpose: Purpose) -> io::Result<Stream> {
        let Mode { credentials, is_upgrading } = self.mode();
        let plain = connect(address).await?;
        let patience = if purpose == Purpose::Node { NODE_HANDSHAKE_TIMEOUT } else { CONNECT_TIMEOUT };
        let mut stream: Stream = match credentials {
            None => Box::new(plain),
            Some(credentials) => match timeout(patience, credentials.connect(plain)).await? {
                Ok(secured) => Box::new(secured),
                // That is a peer with a bad certificate. One without TLS just closes.
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(error),
                Err(_) if is_upgrading => Box::new(connect(address).await?),
                Err(error) => return Err(io::Error::new(error.kind(), format!("{error}; does it have `tls.rpc`?"))),
            },
        };
        preamble::write(&mut stream, purpose).await.map(|()| stream)
    }

    /// Refuses a peer whose certificate does not allow what it has come for.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Arrival> {
        stream.set_nodelay(true)?;
        let Mode { credentials, is_upgrading } = self.mode();
        match (credentials, starts_handshake(&stream).await?) {
            (None, true) => Err(invalid("the peer speaks TLS, and this agent does not have `tls.rpc`")),
            (Some(_), false) if !is_upgrading => Err(invalid("the peer speaks no TLS, which this agent requires")),
            (_, false) => {
                let mut stream: Stream = Box::new(stream);
                preamble::read(&mut stream).await.map(|purpose| Arrival { stream, purpose, holder: None })
            }
            (Some(credentials), true) => {
                let secured = credentials.accept(stream).await?;
                let check_role = credentials.check_peer_role(&secured);
                let holder = Credentials::holder_at(&secured)?;
                let mut stream: Stream = Box::new(secured);
                let purpose = preamble::read(&mut stream).await?;
                check_role(if purpose.is_for_servers() { &[Role::Server] } else { &[Role::Server, Role::Client] })?;
                Ok(Arrival { stream, purpose, holder })
            }
        }
    }

    fn mode(&self) -> Mode {
        self.0.borrow().clone()
    }
}
