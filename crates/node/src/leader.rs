//! What a node asks of the leader for its tasks: credentials over its stream, and reads of the API beside it.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use pannier_host::random_seed;
use pannier_https::Reply;
use pannier_model::{Index, Secret};
use pannier_node_core::TaskKey;
use pannier_protocol::{Credential, Petition, ToServer, Wanted};
use pannier_rpc::{Purpose, Stream, Transport};
use pannier_template::Query;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::shell::Shell;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(35);
const CALL_BACKS_WAITING: usize = 64;
const NO_LEADER: &str = "the servers cannot be reached";

pub(crate) struct Leader {
    /// Its RPC address, as last known. It is sent again with each new stream.
    pub address: watch::Sender<Option<SocketAddr>>,
    pub has_acls: watch::Sender<bool>,
    /// That of the cluster's trust, as last heard.
    pub generation: watch::Sender<Index>,
    transport: Transport,
    petitions: watch::Sender<BTreeMap<u64, oneshot::Sender<Result<Credential, String>>>>,
    call_backs: (mpsc::Sender<Stream>, Mutex<mpsc::Receiver<Stream>>),
}

impl Leader {
    pub fn new(transport: Transport) -> Self {
        let (address, has_acls, generation, petitions) = Default::default();
        let (dialled, taken) = mpsc::channel(CALL_BACKS_WAITING);
        Self { address, has_acls, generation, transport, petitions, call_backs: (dialled, taken.into()) }
    }

    pub fn hear_reply(&self, id: u64, reply: Result<Credential, String>) {
        self.petitions.send_modify(|waiting| drop(waiting.remove(&id).map(|asker| asker.send(reply))));
    }

    pub async fn next_call_back(&self) -> Option<Stream> {
        self.call_backs.1.lock().await.recv().await
    }

    /// A machine that lost power closes nothing, so work is given up when the node has had to dial again.
    async fn on_this_stream<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let mut address = self.address.subscribe();
        tokio::select! {
            outcome = work => outcome,
            _ = address.changed() => Err("the leader changed".into()),
        }
    }

    pub async fn get(&self, query: &Query, token: &Secret) -> Result<Response<Incoming>, String> {
        let address = self.address.borrow().ok_or(NO_LEADER)?;
        let mut url = reqwest::Url::parse("http://leader/v1").map_err(|error| error.to_string())?;
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.extend(query.path.split('/')));
        url.query_pairs_mut().extend_pairs(&query.params);
        let request = Request::get(format!("{}?{}", url.path(), url.query().unwrap_or_default()));
        let request = request.header("host", "localhost").header("x-nomad-token", &token.0).body(Empty::<Bytes>::new());
        let exchange = async {
            let stream = TokioIo::new(self.transport.dial(address, Purpose::Http).await?);
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
            tokio::spawn(connection);
            sender.send_request(request.map_err(io::Error::other)?).await.map_err(io::Error::other)
        };
        self.on_this_stream(async { exchange.await.map_err(|error: io::Error| format!("{NO_LEADER}: {error}")) }).await
    }

    /// With an `index` above zero it waits for something newer. What is not found reads as null.
    pub async fn watch(&self, query: &Query, token: &Secret, (index, wait): (u64, Duration)) -> Result<Reply, String> {
        let query = query.clone().with("index", &index.to_string()).with("wait", &format!("{}ms", wait.as_millis()));
        let read = async {
            let (head, body) = self.get(&query, token).await?.into_parts();
            let body = body.collect().await.map_err(|error| format!("{NO_LEADER}: {error}"))?.to_bytes();
            let index = head.headers.get("x-nomad-index").and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0);
            match head.status {
                StatusCode::OK => {
                    Ok(Reply { body: serde_json::from_slice(&body).map_err(|_| "a reply is not JSON")?, index })
                }
                StatusCode::NOT_FOUND => Ok(Reply { index, ..Reply::default() }),
                status => Err(format!("the servers answered {}: {}", status.as_u16(), String::from_utf8_lossy(&body))),
            }
        };
        timeout(wait + ANSWER_TIMEOUT, read).await.unwrap_or_else(|_| Err(NO_LEADER.into()))
    }
}

pub(crate) async fn petition(shell: &Shell, key: &TaskKey, wanted: Wanted) -> Result<Credential, String> {
    let id = random_seed() as u64;
    let (asker, reply) = oneshot::channel();
    let leader = &shell.leader;
    if !shell.has_leader() {
        return Err(NO_LEADER.into());
    }
    leader.petitions.send_modify(|waiting| {
        waiting.retain(|_, asker| !asker.is_closed());
        waiting.insert(id, asker);
    });
    shell.send(ToServer::Petition { id, petition: Petition { alloc: key.alloc, task: key.task.clone(), wanted } });
    leader
        .on_this_stream(async { timeout(ANSWER_TIMEOUT, reply).await.ok().and_then(Result::ok).ok_or(NO_LEADER)? })
        .await
}

/// The leader has a user's request for this node, which may not be reachable from outside.
pub(crate) async fn call_back(shell: Arc<Shell>, ticket: u64) {
    let Some(address) = *shell.leader.address.borrow() else { return };
    let dialled = async {
        let mut stream = shell.leader.transport.dial(address, Purpose::CallBack).await?;
        stream.write_u64(ticket).await?;
        stream.flush().await.map(|()| stream)
    };
    match dialled.await {
        Ok(stream) => drop(shell.leader.call_backs.0.try_send(stream)),
        Err(error) => tracing::debug!(%error, "cannot call the leader back"),
    }
}
