//! The messages on their way to one node.
//!
//! Any task may write them, in the order of the queue. Waking the session's own task costs more than a short write, so
//! that is needed only when the stream makes the writer wait.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, Weak};

use futures::FutureExt;
use pannier_protocol::ToNode;
use pannier_rpc::Outbox;
use tokio::sync::Notify;
use tokio::task::coop::unconstrained;

use crate::lock;

/// Locked for the whole of a write.
pub(crate) type SharedOutbox = tokio::sync::Mutex<Outbox>;

pub(crate) struct Outgoing {
    queue: Mutex<VecDeque<ToNode>>,
    /// The session's task owns it, so that the connection closes when that ends.
    outbox: Weak<SharedOutbox>,
    handed_over: Notify,
}

impl Outgoing {
    pub fn new(outbox: &Arc<SharedOutbox>) -> Self {
        Self { queue: Mutex::default(), outbox: Arc::downgrade(outbox), handed_over: Notify::new() }
    }

    /// The caller then has to write it, or hand it over.
    pub fn queue(&self, message: ToNode) {
        lock(&self.queue).push_back(message);
    }

    /// Returns once the queue is empty. Cancelling loses nothing.
    pub async fn write(&self) -> io::Result<()> {
        let outbox = self.outbox.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let mut outbox = outbox.lock().await;
        loop {
            outbox.flush().await?;
            let Some(message) = lock(&self.queue).pop_front() else { return Ok(()) };
            outbox.push(&message)?;
        }
    }

    /// Writes what the stream takes at once, and hands over the rest.
    pub fn write_without_waiting(&self) -> io::Result<()> {
        unconstrained(self.write()).now_or_never().unwrap_or_else(|| {
            self.hand_over();
            Ok(())
        })
    }

    /// Leaves the writing to the session's task.
    pub fn hand_over(&self) {
        self.handed_over.notify_one();
    }

    /// Returns when the session's task has to write.
    pub async fn handed_over(&self) {
        self.handed_over.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use pannier_rpc::{Inbox, channel};

    use super::*;

    /// A stream that holds this many bytes, and its other end.
    fn connected(room: usize) -> (Arc<SharedOutbox>, Inbox) {
        let (near, far) = tokio::io::duplex(room);
        (Arc::new(channel(Box::new(near)).0.into()), channel(Box::new(far)).1)
    }

    async fn next_ticket(inbox: &mut Inbox) -> u64 {
        let ToNode::CallBack(ticket) = inbox.receive().await.unwrap() else { panic!("another message came") };
        ticket
    }

    #[tokio::test]
    async fn a_stream_with_room_needs_no_other_task() {
        let (outbox, mut inbox) = connected(1024);
        let outgoing = Outgoing::new(&outbox);
        outgoing.queue(ToNode::CallBack(7));
        outgoing.write_without_waiting().unwrap();
        assert_eq!(next_ticket(&mut inbox).now_or_never(), Some(7));
        assert_eq!(outgoing.handed_over().now_or_never(), None);
    }

    #[tokio::test]
    async fn messages_that_a_full_stream_cuts_short_arrive_whole_and_in_order() {
        for room in 1..40 {
            let (outbox, mut inbox) = connected(room);
            let outgoing = Outgoing::new(&outbox);
            for ticket in 0..10 {
                outgoing.queue(ToNode::CallBack(ticket));
                outgoing.write_without_waiting().unwrap();
            }
            assert_eq!(outgoing.handed_over().now_or_never(), Some(()));
            let read = async {
                for ticket in 0..10 {
                    assert_eq!(next_ticket(&mut inbox).await, ticket);
                }
            };
            tokio::join!(outgoing.write(), read).0.unwrap();
        }
    }

    #[tokio::test]
    async fn it_does_not_keep_the_connection_open() {
        let (outbox, mut inbox) = connected(1024);
        let outgoing = Outgoing::new(&outbox);
        drop(outbox);
        assert_eq!(inbox.receive::<ToNode>().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(outgoing.write_without_waiting().unwrap_err().kind(), io::ErrorKind::NotConnected);
    }
}
