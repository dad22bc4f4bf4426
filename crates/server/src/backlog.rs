//! The latest states, from which each reader of the event stream works out its own events. Nothing waits for a
//! reader, and nothing is queued for one.

use std::collections::VecDeque;

use pannier_model::Index;
use pannier_state::State;
use tokio::sync::watch;

use crate::Server;

pub const BACKLOG_COMMITS: usize = 256;
/// Fewer are kept once they hold this many earlier forms of allocations, but always a few.
const BACKLOG_WRITES: u64 = 50_000;
const BACKLOG_COMMITS_MIN: usize = 8;

pub(crate) struct Backlog {
    /// The number of the oldest. Each state that is kept takes the next.
    first: usize,
    states: VecDeque<State>,
}

impl Backlog {
    pub fn starting_at(state: State) -> Self {
        Self { first: 0, states: [state].into() }
    }

    /// Returns those that are no longer kept.
    fn push(&mut self, state: State) -> Vec<State> {
        let count = self.states.len();
        let written = state.allocs_written();
        let is_surplus = |(at, old): &(usize, &State)| {
            let is_heavy = written.abs_diff(old.allocs_written()) > BACKLOG_WRITES;
            count - at > if is_heavy { BACKLOG_COMMITS_MIN } else { BACKLOG_COMMITS }
        };
        let surplus = self.states.iter().enumerate().take_while(is_surplus).count();
        self.states.push_back(state);
        self.first += surplus;
        self.states.drain(..surplus).collect()
    }
}

/// The reader has fallen behind the backlog, or the server has stopped.
#[derive(Debug)]
pub struct Overrun;

pub struct Cursor {
    backlog: watch::Receiver<Backlog>,
    at: usize,
}

impl Cursor {
    /// The states before and after the next commit. It can be cancelled without loss.
    pub async fn next(&mut self) -> Result<(State, State), Overrun> {
        let has_next = |backlog: &Backlog| backlog.first + backlog.states.len() > self.at + 1;
        let backlog = self.backlog.wait_for(has_next).await.map_err(|_| Overrun)?;
        let position = self.at.checked_sub(backlog.first).ok_or(Overrun)?;
        self.at += 1;
        Ok((backlog.states[position].clone(), backlog.states[position + 1].clone()))
    }
}

impl Server {
    /// Starts with the commit that has `index`, or else near the oldest that is kept.
    pub fn follow(&self, index: Index) -> Cursor {
        let backlog = self.0.backlog.borrow();
        let passed = backlog.states.iter().skip(1).take_while(|state| state.index() < index).count();
        // A reader that starts at the very edge would be overrun by the next commit.
        let margin = backlog.states.len() / 8;
        let is_too_old = backlog.first > 0 && backlog.states.front().is_some_and(|oldest| index <= oldest.index());
        let skipped = if is_too_old { margin } else { passed };
        Cursor { at: backlog.first + skipped, backlog: self.0.backlog.subscribe() }
    }

    pub(crate) async fn keep_backlog(self) {
        let mut changes = self.watch();
        loop {
            let state = changes.borrow_and_update().clone();
            let mut surplus = Vec::new();
            self.0.backlog.send_if_modified(|backlog| {
                let is_new = backlog.states.back().is_none_or(|last| last.index() != state.index());
                is_new.then(|| surplus = backlog.push(state)).is_some()
            });
            if !surplus.is_empty() {
                // The last holder of a state frees all that only it had.
                let _freed = tokio::task::spawn_blocking(|| drop(surplus)).await;
            }
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
