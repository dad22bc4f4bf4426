//! Calls to a controller's csi-addons socket.

use std::time::Duration;

use pannier_csi::{AddonsClient, FenceOrder};
use pannier_model::{CallError, CallErrorKind, CallKind, CallOrder};
use pannier_node_core::PluginTask;

use super::{call_error, secrets};
use crate::shell::Shell;

/// Beside the plugin's own socket, where Kubernetes' manifests have it too.
const SOCKET_NAME: &str = "csi-addons.sock";
/// A disk has one call at a time, so a trial that hangs holds up its next move.
const TRIAL_CALL: Duration = Duration::from_secs(90);
const FENCE_CALL: Duration = Duration::from_secs(300);

pub(super) fn client(shell: &Shell, plugin: &PluginTask) -> AddonsClient {
    AddonsClient::new(shell.csi_path(&plugin.socket_dir).join(SOCKET_NAME))
}

/// Before 3.13, ceph-csi shuts an evicted CephFS client out for only an hour, and does not lift all that it raises.
pub(super) fn is_sound(driver: &str, version: &str) -> bool {
    let numbers = version.trim_start_matches('v').split(['.', '-']).map_while(|number| number.parse().ok());
    let numbers: Vec<u32> = numbers.take(2).collect();
    let is_old = numbers.len() == 2 && numbers < vec![3, 13];
    !(driver.contains("cephfs") && is_old)
}

pub(super) async fn call(shell: &Shell, plugin: &PluginTask, order: &CallOrder) -> Result<(), CallError> {
    let address = order.address.ok_or_else(|| CallError::new(CallErrorKind::NotSent, "the fence has no address"))?;
    let secrets = secrets(shell, &order.secrets).await?;
    let fence = FenceOrder { address, parameters: order.volume_context.clone(), secrets };
    let client = client(shell, plugin);
    let answer = match order.kind {
        CallKind::Block => client.fence(&fence, FENCE_CALL).await,
        CallKind::FenceTrial => {
            // CephFS's driver takes other rights and programs to raise a fence than to lift one.
            let raised = client.fence(&fence, TRIAL_CALL).await;
            raised.and(client.unfence(&fence, TRIAL_CALL).await)
        }
        _ => client.unfence(&fence, FENCE_CALL).await,
    };
    answer.map_err(call_error)
}

#[cfg(test)]
mod tests {
    use super::is_sound;

    #[test]
    fn only_an_old_cephfs_drivers_fence_is_not_counted() {
        for (version, expected) in [("v3.12.2", false), ("v3.9-canary", false), ("v3.13.0", true), ("canary", true)] {
            assert_eq!(is_sound("rook-ceph.cephfs.csi.ceph.com", version), expected, "{version}");
            assert!(is_sound("rbd.csi.ceph.com", version));
        }
    }
}
