//! The RPC port. Whatever goes wrong on one connection closes only that one.

use std::io;
use std::time::Duration;

use pannier_protocol::{Purpose, accept};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::Server;

impl Server {
    pub(crate) async fn listen(self, listener: TcpListener, forward: mpsc::Sender<TcpStream>) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (server, forward) = (self.clone(), forward.clone());
                    self.spawn(async move {
                        match server.serve(stream, forward).await {
                            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                                tracing::warn!(%peer, %error, "closed a connection that sent a bad message");
                            }
                            Err(error) => tracing::trace!(%peer, %error, "a connection ended"),
                            Ok(()) => {}
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream, forward: mpsc::Sender<TcpStream>) -> io::Result<()> {
        match accept(&mut stream).await? {
            Purpose::Node => self.serve_node(stream).await,
            Purpose::Raft => self.0.store.serve_peer(stream).await,
            Purpose::Membership => self.serve_membership(stream).await,
            Purpose::Http => forward.send(stream).await.map_err(io::Error::other),
            Purpose::Keys => self.serve_keys(stream).await,
            Purpose::CallBack => self.take_call_back(stream).await,
        }
    }
}
