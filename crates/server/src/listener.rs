//! The RPC port. Whatever goes wrong on one connection closes only that one.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pannier_rpc::{Arrival, Purpose, Seat, Seats, Stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::Server;

type Forward = mpsc::Sender<(Stream, SocketAddr)>;

impl Server {
    pub(crate) async fn listen(self, listener: TcpListener, forward: Forward) {
        let handshakes = Seats::new(self.0.config.handshakes_per_client);
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let Some(seat) = handshakes.take(peer.ip()) else {
                        tracing::debug!(%peer, "closed a connection beyond rpc_max_conns_per_client");
                        continue;
                    };
                    let server = self.clone();
                    let forward = forward.clone();
                    self.spawn(async move {
                        match server.serve(stream, peer, seat, forward).await {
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

    async fn serve(&self, stream: TcpStream, peer: SocketAddr, seat: Seat, forward: Forward) -> io::Result<()> {
        let config = &self.0.config;
        let arrival = timeout(config.handshake_timeout, Box::pin(config.transport.accept(stream))).await??;
        let Arrival { stream, purpose, holder } = arrival;
        drop(seat);
        let enrolment = holder.as_ref().map(|holder| holder.id);
        // These two say why they refuse.
        let is_told = matches!(purpose, Purpose::Node | Purpose::Certificates);
        if !is_told && enrolment.is_some_and(|id| self.state().is_revoked(id)) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "its certificate is revoked"));
        }
        // The others are boxed, so that the thousands of nodes do not each have room for them.
        match purpose {
            Purpose::Node => self.serve_node(stream, enrolment).await,
            Purpose::Certificates => Box::pin(self.serve_certificates(stream, holder)).await,
            Purpose::Raft => Box::pin(self.0.store.serve_peer(stream)).await,
            Purpose::Membership => Box::pin(self.serve_membership(stream)).await,
            Purpose::Http => forward.send((stream, peer)).await.map_err(|_| io::ErrorKind::BrokenPipe.into()),
            Purpose::Keys => Box::pin(self.serve_keys(stream)).await,
            Purpose::CallBack => self.take_call_back(stream).await,
        }
    }
}
