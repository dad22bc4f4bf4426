//! Finds out which feature level every server knows, and acts on [`Upgrade`] while one is behind.

use std::sync::Arc;
use std::time::Duration;

use pannier_host::uptime;
use pannier_model::FeatureLevel;
use pannier_server_core::{Fellow, Upgrade, UpgradeStep};
use pannier_store::ServerId;
use tokio::time::sleep;

use crate::Server;
use crate::term::Term;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);

impl Server {
    async fn fellows(&self) -> Vec<Fellow<ServerId>> {
        let members = self.members().await.into_iter();
        members.map(|member| Fellow { id: member.id, is_voter: member.is_voter, level: member.level }).collect()
    }

    /// The level at which a term that begins now may work.
    pub(crate) async fn level_of_all(&self) -> FeatureLevel {
        let committed = self.state().level();
        if committed < FeatureLevel::KNOWN
            && Upgrade::default().next_step(uptime(), &self.fellows().await) == UpgradeStep::Raise
        {
            FeatureLevel::KNOWN
        } else {
            committed
        }
    }

    /// Ends the term once the next one can raise the level.
    pub(crate) async fn see_upgrade_through(self, term: Arc<Term>) {
        tracing::warn!("a server runs an earlier release or does not answer, so no disk moves for now");
        let mut upgrade = Upgrade::default();
        loop {
            match upgrade.next_step(uptime(), &self.fellows().await) {
                UpgradeStep::Raise => return term.ended.cancel(),
                UpgradeStep::Wait => {}
                UpgradeStep::HandOverTo(server) => {
                    tracing::info!(server, "handing the leadership to a server that is not upgraded yet");
                    self.0.store.hand_over_to(server).await;
                }
                UpgradeStep::Remove(server) => match self.remove(server).await {
                    Ok(()) => tracing::warn!(server, "removed a silent server; it joins again once it is upgraded"),
                    Err(error) => tracing::warn!(server, %error, "cannot remove a server that holds up the upgrade"),
                },
            }
            sleep(LOOK_INTERVAL).await;
        }
    }
}
