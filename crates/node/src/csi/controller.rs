//! Calls to a controller.

use pannier_csi as csi;
use pannier_model::{
    AccessMode, CallError, CallKind, CallOrder, ControllerAbilities, Done, ErrandOrder, Genesis, Properties, Provided,
    Volume, Work,
};
use pannier_node_core::PluginTask;

use super::{
    LONG_CALL, call_error, capabilities, capability, client, mount_options, secrets, secrets_if_any, snapshot,
};
use crate::shell::Shell;

pub(crate) async fn controller_call(
    shell: &Shell,
    plugin: &PluginTask,
    order: &CallOrder,
    abilities: ControllerAbilities,
) -> Result<Properties, CallError> {
    if order.kind.is_of_network_fence() {
        let call = super::network_fence::call(shell, plugin, order);
        return shell.meter.time(&order.disk, order.kind, call).await.map(|()| Properties::new());
    }
    shell.meter.time(&order.disk, order.kind, attach_or_detach(shell, plugin, order, abilities)).await
}

async fn attach_or_detach(
    shell: &Shell,
    plugin: &PluginTask,
    order: &CallOrder,
    abilities: ControllerAbilities,
) -> Result<Properties, CallError> {
    let volume_id = order.disk.external_id.to_string();
    let node_id = order.external_node.to_string();
    let client = client(shell, plugin);
    let usage = &order.usage;
    if order.kind == CallKind::Detach {
        let secrets = secrets_if_any(shell, &order.secrets).await?;
        let request = csi::ControllerUnpublish { volume_id, node_id, secrets };
        return client.controller_unpublish(&request, LONG_CALL).await.map(|()| Properties::new()).map_err(call_error);
    }
    // In any other mode a writer may join the attachment later.
    let is_reader =
        matches!(usage.capability.access, AccessMode::SingleNodeReaderOnly | AccessMode::MultiNodeReaderOnly);
    let options = mount_options(shell, &usage.mount_options).await?;
    let request = csi::ControllerPublish {
        volume_id,
        node_id,
        capability: capability(usage.capability, &options, abilities.knows_single_node_modes),
        readonly: abilities.attaches_read_only && is_reader,
        secrets: secrets(shell, &order.secrets).await?,
        volume_context: order.volume_context.clone(),
    };
    client.controller_publish(&request, LONG_CALL).await.map_err(call_error)
}

pub(crate) async fn errand_call(
    shell: &Shell,
    plugin: &PluginTask,
    order: ErrandOrder,
    abilities: ControllerAbilities,
) -> Result<Done, CallError> {
    shell.meter.time(&order.disk.clone(), order.work.kind(), run_errand(shell, plugin, order, abilities)).await
}

async fn run_errand(
    shell: &Shell,
    plugin: &PluginTask,
    order: ErrandOrder,
    abilities: ControllerAbilities,
) -> Result<Done, CallError> {
    let client = client(shell, plugin);
    let secrets = secrets(shell, &order.secrets).await?;
    let volume_id = order.disk.external_id.to_string();
    let done = match order.work {
        Work::Create { mut volume, .. } => {
            volume.mount_options = mount_options(shell, &volume.mount_options).await?;
            let made = client.create_volume(&creation(volume_id, *volume, secrets, abilities), LONG_CALL).await;
            made.map(|made| {
                let capacity = made.capacity_bytes.try_into().unwrap_or(i64::MAX);
                let topologies = made.topologies;
                let provided = Provided { capacity, context: made.context, topologies, grow_to: 0 };
                Done::Created { external_id: made.volume_id.into(), provided }
            })
        }
        Work::Delete => {
            client.delete_volume(&csi::DeleteVolume { volume_id, secrets }, LONG_CALL).await.map(|()| Done::Removed)
        }
        Work::Expand { capacity_min: required_bytes, capacity_max: limit_bytes, .. } => {
            let options = mount_options(shell, &order.usage.mount_options).await?;
            let capability = capability(order.usage.capability, &options, abilities.knows_single_node_modes);
            let request = csi::Expand { volume_id, required_bytes, limit_bytes, capability, secrets };
            let expanded = client.controller_expand(&request, LONG_CALL).await;
            expanded.map(|it| Done::Expanded { capacity: it.capacity_bytes, needs_node: it.needs_node })
        }
        Work::Snapshot { name, parameters, .. } => {
            let request = csi::CreateSnapshot { source_volume_id: volume_id, name, parameters, secrets };
            client.create_snapshot(&request, LONG_CALL).await.map(snapshot).map(Done::Snapshot)
        }
        Work::Prune(id) => client.delete_snapshot(&id, &secrets, LONG_CALL).await.map(|()| Done::Removed),
    };
    done.map_err(call_error)
}

fn creation(name: String, volume: Volume, secrets: csi::Secrets, abilities: ControllerAbilities) -> csi::CreateVolume {
    let capabilities = capabilities(&volume, abilities);
    let Genesis { snapshot, clone, required_topologies: requisite, preferred_topologies: preferred, .. } =
        volume.genesis;
    let snapshot = snapshot.map(|id| csi::ContentSource::Snapshot(id.to_string()));
    csi::CreateVolume {
        name,
        required_bytes: volume.capacity_min.try_into().unwrap_or(0),
        limit_bytes: volume.capacity_max.try_into().unwrap_or(0),
        capabilities,
        parameters: volume.parameters,
        secrets,
        source: snapshot.or(clone.map(|id| csi::ContentSource::Volume(id.to_string()))),
        requisite,
        preferred,
    }
}
