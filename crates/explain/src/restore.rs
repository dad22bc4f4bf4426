//! What waits because a backup was restored.

use pannier_model::{NodeId, VolumeKey};
use pannier_state::Doubt;
use pannier_wire::{Cause, Outlook, Waiting};

use crate::Explainer;

impl Explainer<'_> {
    pub(crate) fn confirmation_wait(&self, node: NodeId) -> Waiting {
        let since = self.state.restoration().map(|restoration| restoration.at).unwrap_or_default();
        let what = format!("{} to confirm it, since its status is that of a restored backup", self.node_name(node));
        Waiting::new(Cause::Unconfirmed, since, what, "the node has been heard, or is found to be down")
    }

    pub(crate) fn restore_wait(&self, volume: &VolumeKey, doubt: Doubt) -> Waiting {
        let restoration = self.state.restoration().cloned().unwrap_or_default();
        let release = format!("`pannier operator snapshot release {}` says that no other machine has it", volume.id);
        let outlook = match doubt {
            Doubt::LeasesRun => Outlook::Moving,
            Doubt::Unheard(_) => Outlook::Blocked,
            Doubt::Manual => Outlook::Operator,
        };
        let (what, ends_when) = match doubt {
            Doubt::LeasesRun => (
                "the leases from before a backup was restored to end".into(),
                format!("one leader has led for {}", restoration.hold.unwrap_or_default().rounded()),
            ),
            Doubt::Unheard(node) => (
                format!(
                    "{}, which may have taken volume {volume} after the restored backup was made",
                    self.node_name(node)
                ),
                format!("the node returns or is fenced, or {release}"),
            ),
            Doubt::Manual => {
                (format!("an operator, since no node has kept volume {volume} through a restore"), release)
            }
        };
        Waiting::new(Cause::Restore, restoration.at, what, ends_when).being(outlook)
    }
}
