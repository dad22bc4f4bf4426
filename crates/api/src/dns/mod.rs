//! DNS for the built-in catalogue, over UDP and TCP. It asks the API like any client, so it sees only what its token may.

mod answers;
mod names;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use pannier_model::Secret;
use pannier_wire::ServiceInstance;
use simple_dns::RCODE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::answers::Query;
use self::names::{Subject, Wanted};

/// Of queries over UDP, and again of connections. Any more wait in the kernel's queue.
const AT_ONCE_MAX: usize = 128;
const QUERY_BYTES_MAX: usize = 1232;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FAILURE_PAUSE: Duration = Duration::from_millis(100);

/// One address on which the agent answers DNS.
pub struct DnsListener {
    udp: Arc<UdpSocket>,
    tcp: TcpListener,
    token: Secret,
}

#[derive(Clone)]
struct Resolver {
    router: Router,
    token: Secret,
}

impl DnsListener {
    pub async fn bind(address: SocketAddr, token: Secret) -> io::Result<Self> {
        Ok(Self { udp: UdpSocket::bind(address).await?.into(), tcp: TcpListener::bind(address).await?, token })
    }

    pub(crate) async fn serve(self, router: Router) {
        let resolver = Resolver { router, token: self.token };
        let mut queries = JoinSet::new();
        let mut connections = JoinSet::new();
        let mut buffer = [0; QUERY_BYTES_MAX];
        loop {
            tokio::select! {
                received = self.udp.recv_from(&mut buffer), if queries.len() < AT_ONCE_MAX => match received {
                    Ok((length, peer)) => {
                        queries.spawn(resolver.clone().answer_datagram(buffer[..length].into(), self.udp.clone(), peer));
                    }
                    Err(_) => sleep(FAILURE_PAUSE).await,
                },
                accepted = self.tcp.accept(), if connections.len() < AT_ONCE_MAX => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(resolver.clone().attend(stream))),
                    Err(_) => sleep(FAILURE_PAUSE).await,
                },
                Some(_) = queries.join_next() => {}
                Some(_) = connections.join_next() => {}
            }
        }
    }
}

impl Resolver {
    async fn answer_datagram(self, query: Vec<u8>, socket: Arc<UdpSocket>, peer: SocketAddr) {
        if let Some(reply) = self.answer(&query, true).await {
            let _asked_again = socket.send_to(&reply, peer).await;
        }
    }

    /// Each message has its length before it.
    async fn attend(self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let exchange = async {
                let mut query = vec![0; stream.read_u16().await?.into()];
                stream.read_exact(&mut query).await?;
                let reply = self.answer(&query, false).await.ok_or(io::ErrorKind::InvalidData)?;
                stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await
            };
            timeout(IDLE_TIMEOUT, exchange).await??;
        }
    }

    /// `None` for what is no query.
    async fn answer(&self, bytes: &[u8], is_datagram: bool) -> Option<Vec<u8>> {
        let query = Query::parse(bytes, is_datagram)?;
        match query.subject() {
            Subject::Foreign => query.refusal(RCODE::Refused),
            Subject::Unknown => query.refusal(RCODE::NameError),
            Subject::Branch => query.reply(&[]),
            Subject::Address(address) => query.reply(&[(address, None)]),
            Subject::Service(wanted) => match timeout(LOOKUP_TIMEOUT, self.look_up(&wanted)).await {
                Ok(Ok(found)) if found.is_empty() => query.refusal(RCODE::NameError),
                Ok(Ok(found)) => {
                    let healthy = found.iter().filter(|instance| instance.is_healthy);
                    let places = healthy.filter_map(|it| Some((it.address.parse().ok()?, Some(it.port))));
                    query.reply(&Vec::from_iter(places))
                }
                Ok(Err(code)) => query.refusal(code),
                Err(_elapsed) => query.refusal(RCODE::ServerFailure),
            },
        }
    }

    /// Any server may answer, so that names outlast an election. The names hold only letters, digits, `-` and `_`.
    async fn look_up(&self, Wanted { name, namespace, tag }: &Wanted) -> Result<Vec<ServiceInstance>, RCODE> {
        let request = Request::get(format!("/v1/service/{name}?namespace={namespace}&tag={tag}&stale"));
        let request = request.header("x-nomad-token", &self.token.0).body(Body::empty());
        let router = TowerToHyperService::new(self.router.clone());
        let Ok(response) = router.call(request.map_err(|_| RCODE::Refused)?).await;
        match response.status() {
            StatusCode::OK => {
                let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.ok();
                body.and_then(|body| serde_json::from_slice(&body).ok()).ok_or(RCODE::ServerFailure)
            }
            StatusCode::FORBIDDEN => Err(RCODE::Refused),
            _ => Err(RCODE::ServerFailure),
        }
    }
}
