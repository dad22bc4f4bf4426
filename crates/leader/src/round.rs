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

    /// Makes a refusal of the next command cheap. In return that command copies all that it touches.
    pub fn expect_refusal(&mut self) {
        self.checkpoint = (self.state().clone(), self.decision.batch.commands.len());
    }

    /// A refused command leaves no trace: those since the checkpoint are applied to it once more.
    pub fn apply(&mut self, command: Command) -> Result<Changes, Refusal> {
        let Decision { batch, state, .. } = &mut self.decision;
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
                self.expect_refusal();
                Err(refusal)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pannier_model::{NodeFacts, NodeId, Span};

    use super::*;

    #[test]
    fn a_refusal_that_was_not_expected_keeps_the_commands_before_it() {
        let mut round = Round::new(&State::default(), Now::default());
        for id in [1, 2, 3].map(NodeId::from_bits) {
            let facts = NodeFacts { id, ..NodeFacts::default() }.into();
            round.apply(Command::RegisterNode { facts, lease: Span::secs(10) }).unwrap();
            round.apply(Command::SetEligible { node: id, eligible: false }).unwrap();
            round.apply(Command::SetEligible { node: NodeId::MAX, eligible: false }).unwrap_err();
        }
        let mut follower = State::default();
        follower.apply_batch(&round.decision.batch).unwrap();
        assert_eq!(follower.node_count(), 3);
        assert_eq!(*round.state(), follower);
    }
}
