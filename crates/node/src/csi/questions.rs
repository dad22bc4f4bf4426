//! What the leader asks of this node's plugins for someone who waits.

use std::sync::Arc;
use std::time::Duration;

use pannier_csi as csi;
use pannier_linux::mounts;
use pannier_model::{
    AttachmentMode, CallError, CallErrorKind, Condition, ControllerAbilities, DiskId, Fill, ListedDisk, Measurement,
    Volume,
};
use pannier_node_core::{Gauge, NodeCore, PluginTask};
use pannier_protocol::{Answer, Page, Paged, StorageAnswer, StorageQuestion};

use super::mounts::seen_by;
use super::{LONG_CALL, MOUNT_NAME, bounded, call_error, capabilities, client, secrets, snapshot};
use crate::shell::{Shell, blocking};

const READING: Duration = Duration::from_secs(120);
const MEASURING: Duration = Duration::from_secs(5);

type Controller = (PluginTask, ControllerAbilities);

/// Takes what it needs from the core at once, and does the rest when it is awaited.
pub(crate) fn ask(
    shell: &Arc<Shell>,
    core: &NodeCore,
    question: StorageQuestion,
) -> impl Future<Output = Result<Answer, CallError>> + use<> {
    let not_sent = |why| CallError::new(CallErrorKind::NotSent, why);
    let (plugin, disk) = match &question {
        StorageQuestion::Validate(volume) => (&volume.disk.plugin, None),
        StorageQuestion::ListDisks { plugin, .. }
        | StorageQuestion::ListSnapshots { plugin, .. }
        | StorageQuestion::DeleteSnapshot { plugin, .. } => (plugin, None),
        StorageQuestion::Condition(disk) | StorageQuestion::Measure(disk) => (&disk.plugin, Some(disk)),
    };
    let controller = match shell.has_lease() {
        true => core.controller(plugin).ok_or_else(|| not_sent("the controller is not healthy")),
        false => Err(not_sent("the controller's node has no lease")),
    };
    let gauge = disk.and_then(|disk| core.gauge(disk)).ok_or_else(|| not_sent("the disk is not mounted"));
    let shell = shell.clone();
    async move {
        let answer = match question {
            StorageQuestion::Validate(volume) => validate(&shell, controller?, &volume).await?,
            StorageQuestion::ListDisks { page, .. } => list_disks(client(&shell, &controller?.0), page).await?,
            StorageQuestion::ListSnapshots { page, secrets: given, .. } => {
                let client = client(&shell, &controller?.0);
                let secrets = secrets(&shell, &given).await?;
                let listed = client.page_of_snapshots(&wanted(page), &secrets, READING).await.map_err(call_error)?;
                StorageAnswer::Snapshots(translated(listed, snapshot))
            }
            StorageQuestion::DeleteSnapshot { snapshot, secrets: given, .. } => {
                let client = client(&shell, &controller?.0);
                let secrets = secrets(&shell, &given).await?;
                client.delete_snapshot(&snapshot, &secrets, LONG_CALL).await.map_err(call_error)?;
                StorageAnswer::Done
            }
            StorageQuestion::Condition(disk) => {
                let found = client(&shell, &controller?.0).condition(&disk.external_id, MEASURING).await;
                let condition = found.map_err(call_error)?.map(condition);
                StorageAnswer::Measured(Measurement { condition, ..Measurement::default() })
            }
            StorageQuestion::Measure(disk) => StorageAnswer::Measured(measure(&shell, &disk, gauge?).await?),
        };
        Ok(Answer::Storage(answer))
    }
}

async fn validate(shell: &Shell, (plugin, abilities): Controller, volume: &Volume) -> Result<StorageAnswer, CallError> {
    let request = csi::ValidateCapabilities {
        volume_id: volume.disk.external_id.to_string(),
        capabilities: capabilities(volume, abilities),
        volume_context: volume.full_context(),
        parameters: volume.parameters.clone(),
        secrets: secrets(shell, &volume.secrets).await?,
    };
    match client(shell, &plugin).validate_capabilities(&request, READING).await.map_err(call_error)? {
        // Some plugins confirm nothing and say nothing, whatever is asked.
        csi::Validation::Unconfirmed { message } if !message.is_empty() => {
            Err(CallError::new(CallErrorKind::Refused, bounded(message)))
        }
        _ => Ok(StorageAnswer::Done),
    }
}

fn wanted(page: Page) -> csi::Page {
    csi::Page { entries_max: page.entries_max, token: page.token }
}

fn translated<T, U>(page: csi::Paged<T>, translate: fn(T) -> U) -> Paged<U> {
    Paged { entries: page.entries.into_iter().map(translate).collect(), next_token: page.next_token }
}

async fn list_disks(client: csi::Client, page: Option<Page>) -> Result<StorageAnswer, CallError> {
    let listed = match page {
        Some(page) => client.page_of_volumes(&wanted(page), READING).await,
        None => client.list_volumes(READING).await.map(|entries| csi::Paged { entries, next_token: String::new() }),
    };
    Ok(StorageAnswer::Disks(translated(listed.map_err(call_error)?, listed_disk)))
}

fn listed_disk(listed: csi::ListedVolume) -> ListedDisk {
    let csi::Volume { volume_id, capacity_bytes, context, source, .. } = listed.volume;
    let (snapshot, clone) = match source {
        Some(csi::ContentSource::Snapshot(id)) => (Some(id.into()), None),
        Some(csi::ContentSource::Volume(id)) => (None, Some(id.into())),
        None => (None, None),
    };
    ListedDisk {
        id: volume_id.into(),
        capacity: capacity_bytes.try_into().unwrap_or(i64::MAX),
        context,
        snapshot,
        clone,
        attached_to: listed.published_nodes.into_iter().map(Into::into).collect(),
        condition: listed.condition.map(condition),
    }
}

fn condition(condition: csi::Condition) -> Condition {
    Condition { is_abnormal: condition.is_abnormal, message: bounded(condition.message) }
}

/// By the plugin if it can, and otherwise by the kernel.
async fn measure(shell: &Shell, disk: &DiskId, gauge: Gauge) -> Result<Measurement, CallError> {
    if let Some(plugin) = &gauge.plugin {
        let seen = |dir: &String| seen_by(shell, plugin, dir);
        let paths = csi::Paths { target: seen(&gauge.target), staging: gauge.staging.as_ref().map(seen) };
        let found = client(shell, plugin).statistics(&disk.external_id, &paths, MEASURING).await.map_err(call_error)?;
        let fill = |it: csi::Amounts| Fill { total: it.total, used: it.used, available: it.available };
        let bytes = found.bytes.map(fill);
        let inodes = found.inodes.map(fill);
        return Ok(Measurement { bytes, inodes, condition: found.condition.map(condition) });
    }
    if gauge.attachment == AttachmentMode::BlockDevice {
        return Ok(Measurement::default());
    }
    let point = shell.csi_path(&gauge.target).join(MOUNT_NAME);
    let space = blocking(move || mounts::probe(&point, MEASURING)).await;
    let space = space.map_err(|error| CallError::new(CallErrorKind::Refused, error.to_string()))?;
    let fill = |total: i64, free, available| (total > 0).then_some(Fill { total, used: total - free, available });
    let inodes = fill(space.inodes, space.inodes_free, space.inodes_free);
    Ok(Measurement { bytes: fill(space.total, space.free, space.available), inodes, condition: None })
}
