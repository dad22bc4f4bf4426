//! Answering renewals. Nothing on their way waits for the log, the scheduler or a reader.

use std::sync::Arc;
use std::time::Duration;

use pannier_host::uptime;
use pannier_model::{NodeId, Uptime};
use pannier_protocol::ToNode;
use pannier_store::Tenure;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::session::Session;
use crate::term::Term;
use crate::{Server, lock};

/// However many nodes there are, the quorum is asked no more often than this for their sake.
const PACE: Duration = Duration::from_millis(10);

/// An answer that is not to be sent yet.
pub(crate) type Unconfirmed = (Arc<Session>, ToNode);

impl Term {
    /// The lease counts from now, but is granted only once a quorum has confirmed this leader.
    pub fn renew(&self, session: &Arc<Session>, node: NodeId, sent: Uptime) {
        let lease = lock(&self.leases).renew(node, uptime());
        let _ended = self.renewals.send((session.clone(), ToNode::Renewed { sent, lease }));
    }
}

impl Server {
    pub(crate) async fn answer_renewals(self, tenure: Tenure, mut unconfirmed: mpsc::UnboundedReceiver<Unconfirmed>) {
        let mut answers = Vec::new();
        while unconfirmed.recv_many(&mut answers, usize::MAX).await > 0 {
            let is_confirmed = self.0.store.confirm(tenure).await.is_ok();
            answers.drain(..).filter(|_| is_confirmed).for_each(|(session, answer)| session.send(answer));
            sleep(PACE).await;
        }
    }
}
