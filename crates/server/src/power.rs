//! Turns a lost node's machine off when the leader asks for it, and checks beforehand that this would work.

use std::sync::Arc;

use pannier_model::{Evidence, Index, Namespace, NodeFacts, NodeId, NodeLabel, PowerFence, Properties};
use pannier_server_core::Event;
use pannier_state::{Command, State};
use tokio::sync::mpsc;

use crate::Server;
use crate::fence_program::{Agent, run_fence_command};
use crate::term::Term;

impl Server {
    /// Each in a task of its own, so that a slow agent holds up no other.
    pub(crate) async fn power_off_each(self, term: Arc<Term>, mut orders: mpsc::UnboundedReceiver<(NodeId, Index)>) {
        while let Some((node, loss)) = orders.recv().await {
            term.spawn(self.clone().power_off(term.clone(), node, loss));
        }
    }

    async fn power_off(self, term: Arc<Term>, node: NodeId, loss: Index) {
        if let Err(error) = self.fence_by_power(&term, node, loss).await {
            tracing::error!(node = node.short(), error, "cannot turn the lost node off");
            let noted = self.state().node(node).and_then(|node| node.power_fence_error.clone());
            if noted.as_ref() != Some(&error) {
                let _noted_after_the_next_try = term.submit(Command::NotePowerFenceError { node, loss, error }).await;
            }
        }
        term.handle(Event::PowerOffEnded(node));
    }

    async fn fence_by_power(&self, term: &Term, node: NodeId, loss: Index) -> Result<(), String> {
        let state = self.state();
        let Some(record) = state.node(node) else { return Ok(()) };
        let label = NodeLabel::from(&*record.facts);
        let commit = async |evidence| {
            term.submit(Command::FenceNode { node, loss, evidence }).await.map(drop).map_err(|error| error.to_string())
        };
        tracing::warn!(node = %label, "turning the lost node off, since a disk waits for it");
        let Some(fence) = self.power_fence_of(&record.facts) else {
            run_fence_command(&self.0.config.fence_command, &record.facts).await?;
            return commit(Evidence::FenceCommand).await;
        };
        let agent = self.agent_for(&state, fence, &record.facts).await?;
        agent.turn_off().await?;
        let committed = commit(Evidence::PowerFence).await;
        if fence.restart
            && let Err(error) = agent.turn_on().await
        {
            tracing::error!(node = %label, error, "cannot turn the node on again");
        }
        committed
    }

    /// Asks the node's fence agent whether the machine is on, which changes nothing. `None` if it has no agent.
    pub async fn is_powered(&self, state: &State, node: &NodeFacts) -> Option<Result<bool, String>> {
        let fence = self.power_fence_of(node)?;
        Some(async { self.agent_for(state, fence, node).await?.is_on().await }.await)
    }

    fn power_fence_of(&self, node: &NodeFacts) -> Option<&PowerFence> {
        let scope = self.0.fence_policy.power_fence_of(node)?;
        self.0.config.power_fences.iter().find(|fence| fence.scope.name == scope.name)
    }

    async fn agent_for(&self, state: &State, fence: &PowerFence, node: &NodeFacts) -> Result<Agent, String> {
        let placed = |why: String| format!("power_fence {:?}: {why}", fence.scope.name);
        let secrets = self.secrets_of(fence).await.map_err(placed)?;
        let input = fence.input(node, &secrets).map_err(|error| placed(error.to_string()))?;
        // It could turn off the wrong one, and then be taken for proof.
        let is_confused_with = |other: &NodeFacts| {
            other.id != node.id
                && self.power_fence_of(other) == Some(fence)
                && fence.input(other, &secrets).is_ok_and(|theirs| theirs == input)
        };
        if let Some(other) = state.nodes(..).find(|other| other.is_ready() && is_confused_with(&other.facts)) {
            let other = NodeLabel::from(&*other.facts);
            return Err(placed(format!("its parameters do not tell this node from node {other}, which is up")));
        }
        Ok(Agent { program: fence.agent.clone(), input, secrets })
    }

    async fn secrets_of(&self, fence: &PowerFence) -> Result<Properties, String> {
        let Some(path) = &fence.secrets_variable else { return Ok(Properties::new()) };
        let items = self.read_variable(&Namespace::standard(), path).await.map_err(|error| error.to_string())?;
        items.ok_or_else(|| format!("there is no variable {path:?} in the default namespace"))
    }
}
