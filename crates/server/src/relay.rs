//! What a node says waits here for the leader, so that the renewal behind it does not.

use pannier_leader::Request;
use pannier_state::Command;
use tokio::sync::mpsc;

use crate::Error;
use crate::term::Term;

/// Beyond this many, a node's stream is no longer read.
const COMMANDS_QUEUED: usize = 4096;

pub(crate) fn queue() -> (mpsc::Sender<Box<Command>>, mpsc::Receiver<Box<Command>>) {
    mpsc::channel(COMMANDS_QUEUED)
}

impl Term {
    /// Reports that have piled up become one command. If that is not committed the term ends, and the node says it all
    /// again to the next leader.
    pub async fn relay(&self, mut heard: mpsc::Receiver<Box<Command>>) -> Result<(), Error> {
        let mut next = heard.recv().await;
        while let Some(mut command) = next.take() {
            let place = self.reserve().await?;
            while let (Command::Observe { seen, .. }, None) = (&mut *command, &next)
                && let Ok(mut later) = heard.try_recv()
            {
                match &mut *later {
                    Command::Observe { seen: more, .. } => seen.append(more),
                    _ => next = Some(later),
                }
            }
            place.send((Request::Apply(*command), None));
            if next.is_none() {
                next = heard.recv().await;
            }
        }
        Ok(())
    }
}
