//! A batch in the making, and the state as it would be afterwards.

use pannier_model::Now;
use pannier_state::{Batch, Changes, Command, Refusal, State};

use crate::Decision;

pub(crate) struct Round {
    pub now: Now,
    pub weight: usize,
    pub decision: Decision,
    /// The state after this many of the batch's commands.
    checkpoint: (State, usize),
}

impl Round {
    /// A round that has decided nothing yet.
    pub fn new(state: &State, now: Now) -> Self {
        let batch = Batch { after: state.index(), at: now.wall, commands: Vec::new() };
        let (results, changes, to_power_off, faults) = Default::default();
        let decision = Decision { batch, state: state.clone(), results, changes, to_power_off, faults };
        Self { now, weight: 0, decision, checkpoint: (state.clone(), 0) }
    }

    /// The state with all that this round has decided so far.
    pub fn state(&self) -> &State {
        &self.decision.state
    }

    /// A refused command leaves no trace.
    pub fn apply(&mut self, command: Command) -> Result<Changes, Refusal> {
        let Decision { batch, state, .. } = &mut self.decision;
        // Each checkpoint has the next command copy all that it touches. Reports are many, and hardly ever refused.
        if !matches!(command, Command::Observe { node, .. } if state.node(node).is_some()) {
            self.checkpoint = (state.clone(), batch.commands.len());
        }
        let (checkpoint, covered) = &self.checkpoint;
        match std::mem::replace(state, checkpoint.clone()).into_applied(batch.at, &command) {
            Ok((applied, changes)) => {
                *state = applied;
                batch.commands.push(command);
                self.weight += 1;
                Ok(changes)
            }
            Err(refusal) => {
                for accepted in &batch.commands[*covered..] {
                    let _accepted_before = state.apply(batch.at, accepted);
                }
                self.checkpoint = (state.clone(), batch.commands.len());
                Err(refusal)
            }
        }
    }
}
