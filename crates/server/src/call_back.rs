//! Reaching a node's API. Nobody dials a node, so it is asked to dial the leader.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use pannier_host::random_seed;
use pannier_model::NodeId;
use pannier_protocol::ToNode;
use pannier_rpc::Stream;
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::{Error, NODE_TIMEOUT, Server, lock};

/// Who waits for a connection, by its ticket.
#[derive(Default)]
pub(crate) struct CallBacks(Mutex<BTreeMap<u64, oneshot::Sender<Stream>>>);

impl Server {
    /// A connection on which the node's agent serves HTTP.
    pub async fn call_node(&self, node: NodeId) -> Result<Stream, Error> {
        let session = self.term().await?.session(node).ok_or(Error::NodeUnreachable(node))?;
        let ticket = random_seed() as u64;
        let (sender, connection) = oneshot::channel();
        {
            let mut waiting = lock(&self.0.call_backs.0);
            waiting.retain(|_, sender| !sender.is_closed());
            waiting.insert(ticket, sender);
        }
        session.send(ToNode::CallBack(ticket));
        timeout(NODE_TIMEOUT, connection).await.ok().and_then(Result::ok).ok_or(Error::NodeUnreachable(node))
    }

    pub(crate) async fn take_call_back(&self, mut stream: Stream) -> io::Result<()> {
        let ticket = timeout(NODE_TIMEOUT, stream.read_u64()).await??;
        let _too_late = lock(&self.0.call_backs.0).remove(&ticket).map(|sender| sender.send(stream));
        Ok(())
    }
}
