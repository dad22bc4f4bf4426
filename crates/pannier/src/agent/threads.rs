//! The server runs on threads of its own, so that no request to the API and no task of the node holds up a renewal.

use std::io;
use std::sync::LazyLock;

use pannier_server::{Config, Server};
use tokio::runtime::{Builder, Runtime};

pub async fn start_server(config: Config) -> io::Result<Server> {
    static THREADS: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().thread_name("server").enable_all().build());
    THREADS.as_ref().map_err(io::Error::other)?.spawn(Server::start(config)).await?
}
