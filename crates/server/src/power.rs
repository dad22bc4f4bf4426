//! Turns a lost node's machine off when the leader asks for it, and checks beforehand that this would work.

use std::sync::Arc;

use pannier_model::{Evidence, Index, Namespace, NodeFacts, NodeId, NodeLabel, ParameterError, PowerFence, Properties};
use pannier_server_core::Event;
use pannier_state::{Command, State};
use tokio::sync::mpsc;

use crate::fence_program::{Agent, ProgramError, run_fence_command};
use crate::term::Term;
use crate::{Error, Server};

/// Why a machine could not be turned off, or asked whether it is on.
#[derive(Debug, thiserror::Error)]
pub enum PowerError {
    #[error("power_fence {0:?}: {1}")]
    Unusable(String, Unusable),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error(transparent)]
    NotCommitted(#[from] Error),
}

/// Why a `power_fence` block cannot be used for a node.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("there is no variable {0:?} in the default namespace")]
    NoVariable(String),
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error(transparent)]
    Parameter(#[from] ParameterError),
    #[error("its parameters do not tell this node from node {0}, which is up")]
    Ambiguous(NodeLabel),
}

impl Server {
    /// Each in a task of its own, so that a slow agent holds up no other.
    pub(crate) async fn power_off_each(self, term: Arc<Term>, mut orders: mpsc::UnboundedReceiver<(NodeId, Index)>) {
        while let Some((node, loss)) = orders.recv().await {
            term.spawn(self.clone().power_off(term.clone(), node, loss));
        }
    }

    async fn power_off(self, term: Arc<Term>, node: NodeId, loss: Index) {
        if let Err(error) = self.fence_by_power(&term, node, loss).await {
            let error = error.to_string();
            tracing::error!(node = node.short(), error, "cannot turn the lost node off");
            let noted = self.state().node(node).and_then(|node| node.power_fence_error.clone());
            if noted.as_ref() != Some(&error) {
                let _noted_after_the_next_try = term.submit(Command::NotePowerFenceError { node, loss, error }).await;
            }
        }
        term.handle(Event::PowerOffEnded(node));
    }

    async fn fence_by_power(&self, term: &Term, node: NodeId, loss: Index) -> Result<(), PowerError> {
        let state = self.state();
        let Some(record) = state.node(node) else { return Ok(()) };
        let label = NodeLabel::from(&*record.facts);
        let commit = async |evidence| {
            term.submit(Command::FenceNode { node, loss, evidence }).await.map(drop).map_err(PowerError::from)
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
            tracing::error!(node = %label, %error, "cannot turn the node on again");
        }
        committed
    }

    /// Asks the node's fence agent whether the machine is on, which changes nothing. `None` if it has no agent.
    pub async fn is_powered(&self, state: &State, node: &NodeFacts) -> Option<Result<bool, PowerError>> {
        let fence = self.power_fence_of(node)?;
        Some(async { Ok(self.agent_for(state, fence, node).await?.is_on().await?) }.await)
    }

    fn power_fence_of(&self, node: &NodeFacts) -> Option<&PowerFence> {
        let scope = self.0.fence_policy.power_fence_of(node)?;
        self.0.config.power_fences.iter().find(|fence| fence.scope.name == scope.name)
    }

    async fn agent_for(&self, state: &State, fence: &PowerFence, node: &NodeFacts) -> Result<Agent, PowerError> {
        let placed = |why| PowerError::Unusable(fence.scope.name.clone(), why);
        let secrets = self.secrets_of(fence).await.map_err(placed)?;
        let input = fence.input(node, &secrets).map_err(|error| placed(error.into()))?;
        // It could turn off the wrong one, and then be taken for proof.
        let is_confused_with = |other: &NodeFacts| {
            other.id != node.id
                && self.power_fence_of(other) == Some(fence)
                && fence.input(other, &secrets).is_ok_and(|theirs| theirs == input)
        };
        if let Some(other) = state.nodes(..).find(|other| other.is_ready() && is_confused_with(&other.facts)) {
            return Err(placed(Unusable::Ambiguous(NodeLabel::from(&*other.facts))));
        }
        Ok(Agent { program: fence.agent.clone(), input, secrets })
    }

    async fn secrets_of(&self, fence: &PowerFence) -> Result<Properties, Unusable> {
        let Some(path) = &fence.secrets_variable else { return Ok(Properties::new()) };
        let items = self.read_variable(&Namespace::standard(), path).await?;
        items.ok_or_else(|| Unusable::NoVariable(path.clone()))
    }
}
