//! What a server tells of its own Raft.

use pannier_store::progress::Progress;

use crate::Server;

impl Server {
    pub fn raft_progress(&self) -> Progress {
        self.0.store.progress()
    }
}
