//! Runs the operator's program that powers a lost machine off.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use pannier_model::{Evidence, Index, NodeId, NodeLabel};
use pannier_state::Command;
use tokio::time::timeout;

use crate::Server;
use crate::term::Term;

/// Shorter than the wait between two tries, so that they never overlap.
const PATIENCE: Duration = Duration::from_secs(55);

impl Server {
    pub(crate) async fn power_off(self, term: Arc<Term>, node: NodeId, loss: Index) {
        let Some((program, arguments)) = self.0.config.fence_command.split_first() else { return };
        // A deposed leader must not power off a machine that has come back to the new one.
        let state = term.confirm().await.ok().map(|()| self.state());
        let record = state.as_ref().and_then(|state| state.node(node));
        let Some(facts) =
            record.filter(|node| node.loss.is_some_and(|each| each.index == loss)).map(|node| &node.facts)
        else {
            return;
        };
        let label = NodeLabel::from(&**facts);
        tracing::warn!(node = %label, "running the fence command, since a disk has waited a minute for this node");
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
        command.env("PANNIER_NODE_ID", node.to_string()).env("PANNIER_NODE_NAME", &facts.name);
        command.env("PANNIER_NODE_ADDRESS", &facts.address).env("PANNIER_NODE_DATACENTER", &facts.datacenter);
        let failure = match timeout(PATIENCE, command.status()).await {
            Ok(Ok(status)) if status.success() => {
                let fenced = term.submit(Command::FenceNode { node, loss, evidence: Evidence::FenceCommand }).await;
                fenced.err().map(|error| error.to_string())
            }
            Ok(Ok(status)) => Some(format!("it ended with {status}")),
            Ok(Err(error)) => Some(format!("cannot run {program}: {error}")),
            Err(_) => Some(format!("it did not end within {PATIENCE:?}")),
        };
        if let Some(failure) = failure {
            tracing::error!(node = %label, failure, "the fence command did not fence the node");
        }
    }
}
