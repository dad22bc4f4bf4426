//! Calls to a controller.

use std::time::Duration;

use pannier_csi as csi;
use pannier_model::*;
use pannier_node_core::PluginTask;
use pannier_protocol::{Answer, CreateOptions};

use super::{LONG_CALL, bounded, call_error, capability, client, secrets};
use crate::shell::Shell;

const VALIDATION: Duration = Duration::from_secs(120);

pub(crate) async fn controller_call(
    shell: &Shell,
    plugin: &PluginTask,
    order: &CallOrder,
    may_be_read_only: bool,
) -> Result<Properties, CallError> {
    let (volume_id, node_id, secrets) =
        (order.disk.external_id.to_string(), order.external_node.to_string(), secrets(&order.secrets));
    let (client, usage) = (client(shell, plugin), &order.usage);
    if order.kind == CallKind::Detach {
        let request = csi::ControllerUnpublish { volume_id, node_id, secrets };
        return client.controller_unpublish(&request, LONG_CALL).await.map(|()| Properties::new()).map_err(call_error);
    }
    // In any other mode a writer may join the attachment later.
    let is_reader =
        matches!(usage.capability.access, AccessMode::SingleNodeReaderOnly | AccessMode::MultiNodeReaderOnly);
    let request = csi::ControllerPublish {
        volume_id,
        node_id,
        capability: capability(usage.capability, &usage.mount_options),
        readonly: may_be_read_only && is_reader,
        secrets,
        volume_context: order.volume_context.clone(),
    };
    client.controller_publish(&request, LONG_CALL).await.map_err(call_error)
}

fn capabilities(volume: &Volume) -> Vec<csi::Capability> {
    volume.capabilities.iter().map(|each| capability(*each, &volume.mount_options)).collect()
}

pub(crate) async fn create(
    shell: &Shell,
    plugin: &PluginTask,
    name: String,
    volume: &Volume,
    options: CreateOptions,
) -> Result<Answer, CallError> {
    let request = csi::CreateVolume {
        name,
        required_bytes: volume.capacity_min.try_into().unwrap_or(0),
        limit_bytes: volume.capacity_max.try_into().unwrap_or(0),
        capabilities: capabilities(volume),
        parameters: volume.parameters.clone(),
        secrets: secrets(&volume.secrets),
        source: options
            .snapshot_id
            .map(csi::ContentSource::Snapshot)
            .or(options.clone_id.map(csi::ContentSource::Volume)),
        requisite: options.required_topologies,
        preferred: options.preferred_topologies,
    };
    let made = client(shell, plugin).create_volume(&request, LONG_CALL).await.map_err(call_error)?;
    let capacity = made.capacity_bytes.try_into().unwrap_or(i64::MAX);
    let provided = Provided { capacity, context: made.context, topologies: made.topologies };
    Ok(Answer::Created { external_id: made.volume_id.into(), provided })
}

pub(crate) async fn validate(shell: &Shell, plugin: &PluginTask, volume: &Volume) -> Result<Answer, CallError> {
    let request = csi::ValidateCapabilities {
        volume_id: volume.disk.external_id.to_string(),
        capabilities: capabilities(volume),
        volume_context: volume.full_context(),
        parameters: volume.parameters.clone(),
        secrets: secrets(&volume.secrets),
    };
    match client(shell, plugin).validate_capabilities(&request, VALIDATION).await.map_err(call_error)? {
        // Some plugins confirm nothing and say nothing, whatever is asked.
        csi::Validation::Unconfirmed { message } if !message.is_empty() => {
            Err(CallError::new(CallErrorKind::Refused, bounded(message)))
        }
        _ => Ok(Answer::Done),
    }
}

pub(crate) async fn delete(
    shell: &Shell,
    plugin: &PluginTask,
    disk: &DiskId,
    given: &Secrets,
) -> Result<Answer, CallError> {
    let request = csi::DeleteVolume { volume_id: disk.external_id.to_string(), secrets: secrets(given) };
    client(shell, plugin).delete_volume(&request, LONG_CALL).await.map(|()| Answer::Done).map_err(call_error)
}
