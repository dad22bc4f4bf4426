//! A node's connection to a server that does not lead.
//!
//! When that server is elected, it says so here. Otherwise every node would have to find it, and shake hands with it,
//! within what is left of its lease.

use std::io;
use std::time::Duration;

use pannier_protocol::{Greeting, Hello};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Inbox, Outbox};

/// A server closes a connection that has been silent for this long.
pub const STANDBY_SILENCE_MAX: Duration = Duration::from_secs(300);
const CHECK_INTERVAL: Duration = Duration::from_secs(120);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the server's greeting once it leads, or an error once it is gone. Each of `doubts` has that checked now.
pub async fn stand_by(outbox: &mut Outbox, inbox: &mut Inbox, mut doubts: watch::Receiver<()>) -> io::Result<Greeting> {
    loop {
        outbox.send(&None::<Hello>).await?;
        let answer: Greeting = timeout(ANSWER_TIMEOUT, inbox.receive()).await??;
        if answer.is_leader {
            return Ok(answer);
        }
        doubts.mark_unchanged();
        tokio::select! {
            // A server speaks unasked only when it leads.
            news = inbox.receive() => return news,
            Ok(Ok(())) | Err(_) = timeout(CHECK_INTERVAL, doubts.changed()) => {}
        }
    }
}
