//! A connection to another server, which outlives the calls that Raft cancels.
//!
//! Connecting takes several round trips. If a late answer cost the connection, each call would begin with those, and
//! be late too.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pannier_rpc::{Inbox, Outbox};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::format::ServerId;
use crate::lock;

pub(crate) type Link = (Outbox, Inbox);

#[derive(Default)]
pub(crate) struct Line {
    link: Option<Link>,
    /// When the question was sent whose answer is still to be read from the link.
    owed_since: Option<Instant>,
    pub dials: JoinSet<io::Result<Link>>,
}

impl Line {
    pub fn is_blank(&self) -> bool {
        self.link.is_none() && self.dials.is_empty()
    }

    /// Discards the answer to a cancelled call first, and gives the link up if that takes longer than `patience`.
    pub async fn take_link<Answer: DeserializeOwned>(&mut self, patience: Duration) -> Option<Link> {
        let is_clear = match (self.owed_since, &mut self.link) {
            (Some(since), Some((_, inbox))) => {
                matches!(timeout_at(since + patience, inbox.receive::<Answer>()).await, Ok(Ok(_)))
            }
            _ => true,
        };
        self.owed_since = None;
        self.link.take().filter(|_| is_clear)
    }

    /// Keeps the link, unless it fails or the question is only half sent.
    pub async fn ask<Answer: DeserializeOwned>(
        &mut self,
        (mut outbox, inbox): Link,
        question: &(impl Serialize + Sync),
    ) -> io::Result<Answer> {
        outbox.send(question).await?;
        self.owed_since = Some(Instant::now());
        let (_, inbox) = self.link.insert((outbox, inbox));
        let answer = inbox.receive().await;
        self.owed_since = None;
        answer.inspect_err(|_| self.link = None)
    }
}

/// Raft makes a new client for each request for a vote, and gives it little time. So each leaves its line to the next,
/// or servers that are slow to connect would never elect a leader.
#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<BTreeMap<ServerId, (Instant, Line)>>>);

impl Spares {
    pub fn leave(&self, id: ServerId, line: Line) {
        lock(&self.0).insert(id, (Instant::now(), line));
    }

    pub fn take(&self, id: ServerId, life: Duration) -> Option<Line> {
        let mut spares = lock(&self.0);
        spares.retain(|_, (left_at, _)| left_at.elapsed() < life);
        spares.remove(&id).map(|(_, line)| line)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use pannier_rpc::channel;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    /// With the other end, which has been asked "1".
    fn after_a_cancelled_call() -> (Line, Link) {
        let (near, far) = tokio::io::duplex(1024);
        let mut line = Line::default();
        assert!(line.ask::<u8>(channel(Box::new(near)), &1).now_or_never().is_none());
        (line, channel(Box::new(far)))
    }

    #[tokio::test]
    async fn a_late_answer_is_not_taken_for_the_next() {
        let (mut line, (mut outbox, mut inbox)) = after_a_cancelled_call();
        assert!(line.take_link::<u8>(LONG).now_or_never().is_none());
        tokio::spawn(async move {
            while let Ok(question) = inbox.receive::<u8>().await {
                outbox.send(&(question * 10)).await.unwrap();
            }
        });
        for question in [2, 3] {
            let link = line.take_link::<u8>(LONG).await.unwrap();
            assert_eq!(line.ask::<u8>(link, &question).await.unwrap(), question * 10);
        }
    }

    #[tokio::test]
    async fn a_link_that_stays_silent_is_given_up() {
        let (mut line, _open) = after_a_cancelled_call();
        assert!(line.take_link::<u8>(Duration::from_millis(10)).await.is_none());
        assert!(line.is_blank());
    }
}
