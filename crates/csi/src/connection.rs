//! One HTTP/2 connection, for one call.
//!
//! Dialling a Unix socket is cheap, and a connection that is never reused is never stale: a restarted plugin is
//! reached at once, and a failed dial proves that nothing was sent.

use std::path::Path;
use std::task::{Context, Poll};

use http_body_util::{BodyExt, Collected, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Bytes, Service, StdError, http};

use crate::SocketPath;

/// gRPC's customary limit on a message, with room for its frame.
const REPLY_BYTES_MAX: usize = (4 << 20) + 16;

/// Why no status came from the plugin.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unanswered(String);

impl Unanswered {
    fn because(error: impl Into<StdError>) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |cause| cause.source());
        Self(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

pub(crate) struct Connection(http2::SendRequest<Body>);

impl Connection {
    pub async fn open(socket: &Path) -> Result<Self, StdError> {
        let address = SocketPath::new(socket)?;
        let stream = UnixStream::connect(address.path()).await?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        // This ends once the sender is dropped, and its errors also reach the sender.
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Go's server rejects a socket path as the authority.
    pub fn origin() -> http::Uri {
        http::Uri::from_static("http://localhost")
    }
}

impl Service<http::Request<Body>> for Connection {
    type Response = http::Response<Collected<Bytes>>;
    type Error = Unanswered;
    type Future = BoxFuture<Self::Response, Unanswered>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Unanswered>> {
        Poll::Ready(Ok(()))
    }

    /// Reads the whole reply here, because tonic would turn a broken one into a status that looks like the plugin's.
    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let response = self.0.send_request(request);
        Box::pin(async move {
            let (head, body) = response.await.map_err(Unanswered::because)?.into_parts();
            let body = Limited::new(body, REPLY_BYTES_MAX).collect().await.map_err(Unanswered::because)?;
            let has_status = |headers: &http::HeaderMap| headers.contains_key("grpc-status");
            if !has_status(&head.headers) && !body.trailers().is_some_and(has_status) {
                return Err(Unanswered(format!("the reply (HTTP {}) ended without a gRPC status", head.status)));
            }
            Ok(http::Response::from_parts(head, body))
        })
    }
}
