//! `local.pannier`: a CSI plugin that keeps volumes under one directory, as images or as plain directories.
//!
//! All its state is in that directory and in the mount table, so it can be restarted at any time, and nodes that share
//! the directory can pass volumes to each other. They are those that report the same topology.

mod attachments;
mod backing;
mod block;
mod controller;
mod copy;
mod expansion;
mod loop_device;
mod node;
mod service;
mod share;
mod snapshots;
mod statistics;
mod store;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use pannier_csi::SocketPath;
use pannier_csi::proto::controller_server::ControllerServer;
use pannier_csi::proto::identity_server::IdentityServer;
use pannier_csi::proto::node_server::NodeServer;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::Status;
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;

/// The name that the plugin gives itself.
pub const PROVIDER: &str = "local.pannier";
/// The one topology segment. Its value names a directory, whichever nodes see it.
pub const TOPOLOGY_KEY: &str = "local.pannier/directory";

/// A caller that hangs must not keep the plugin from stopping. Calls that go unanswered can be repeated.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Options {
    /// `unix://PATH`, as in `CSI_ENDPOINT`, or a bare path.
    pub endpoint: String,
    pub dir: PathBuf,
    /// Must differ between nodes that share `dir`. By default it is the host name.
    pub node_id: Option<String>,
}

/// Serves until `SIGINT` or `SIGTERM`. Volumes stay mounted.
pub async fn run(options: Options) -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let told_to_stop = async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    serve(options, told_to_stop).await
}

/// Serves until `stop` completes, and then briefly for the calls in flight.
pub async fn serve(options: Options, stop: impl Future<Output = ()>) -> io::Result<()> {
    let explain = |what: String| move |error: io::Error| io::Error::new(error.kind(), format!("{what}: {error}"));
    let store = store::Store::open(&options.dir).map_err(explain(format!("using {}", options.dir.display())))?;
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let node_id = options.node_id.filter(|id| !id.is_empty()).unwrap_or_else(host_name);
    store.enrol(&node_id).map_err(explain(format!("using {}", options.dir.display())))?;
    let directory = store.identity().map_err(explain(format!("using {}", options.dir.display())))?;
    let listener = listen(&options.endpoint).map_err(explain(format!("listening on {:?}", options.endpoint)))?;
    let plugin = service::Plugin(Arc::new(node::Node::new(store, node_id, directory)));
    let (tell, told) = tokio::sync::oneshot::channel();
    let serving = tonic::transport::Server::builder()
        .add_service(IdentityServer::new(plugin.clone()))
        .add_service(ControllerServer::new(plugin.clone()))
        .add_service(NodeServer::new(plugin))
        .serve_with_incoming_shutdown(UnixListenerStream::new(listener), async { told.await.unwrap_or(()) });
    let out_of_patience = async {
        stop.await;
        let _ = tell.send(());
        tokio::time::sleep(STOP_PATIENCE).await;
    };
    tokio::select! {
        served = serving => served.map_err(io::Error::other),
        () = out_of_patience => Ok(()),
    }
}

fn listen(endpoint: &str) -> io::Result<UnixListener> {
    use std::os::unix::fs::FileTypeExt;

    let path = endpoint.strip_prefix("unix://").or(endpoint.strip_prefix("unix:")).unwrap_or(endpoint);
    if path.is_empty() || path.contains("://") {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the endpoint must be unix://PATH"));
    }
    let address = SocketPath::new(Path::new(path))?;
    let is_socket = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(address.path()).is_err() {
        fs::remove_file(path)?;
    }
    UnixListener::bind(address.path())
}

type Result<T, E = Status> = std::result::Result<T, E>;

trait Context<T> {
    /// Names the step that a system call failed in.
    fn doing(self, step: &str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn doing(self, step: &str) -> Result<T> {
        self.map_err(|error| Status::internal(format!("{step}: {}", error.into())))
    }
}
