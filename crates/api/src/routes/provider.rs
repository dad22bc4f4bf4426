//! What only a volume's provider knows: its disks, their snapshots, and how full they are.

use axum::body::Bytes;
use axum::http::HeaderMap;
use pannier_model::{CSI_NAME_BYTES_MAX, DiskId, DiskSnapshot, ListedDisk, PluginId, Secrets, VariableKey};
use pannier_server::Page;
use pannier_wire as wire;

use super::volumes::{find, secrets_of};
use crate::body::decode;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::render::csi;
use crate::reply::Answer;

fn plugin(call: &Call) -> Result<PluginId> {
    Ok(call.params.required("plugin_id")?.into())
}

fn page(call: &Call) -> Result<Page> {
    let entries_max = call.params.number("per_page")?.unwrap_or(0).try_into().unwrap_or(u32::MAX);
    Ok(Page { entries_max, token: call.params.text("next_token").unwrap_or_default().into() })
}

/// For a call that is about no volume, and so has none of a volume's secrets.
fn secrets(call: &Call, headers: &HeaderMap, body: &Bytes) -> Result<Secrets> {
    let variable = call.params.text("secrets_variable");
    let variable = variable.map(|path| call.namespace().map(|namespace| VariableKey { namespace, path: path.into() }));
    let variable = variable.transpose()?;
    call.rights.check_secrets(variable.as_ref())?;
    let secrets = Secrets { variable, ..secrets_of(headers, body)? };
    if secrets.has_sealed() { Err(Error::invalid("a secret must be given in the clear")) } else { Ok(secrets) }
}

pub async fn disks(call: Call) -> Answer<wire::ExternalVolumes> {
    let plugin = plugin(&call)?;
    let listed = call.server.list_disks(&plugin, page(&call)?).await?;
    let state = call.server.state();
    let is_shown = |disk: &&ListedDisk| {
        call.rights.may_list(&state, &DiskId { plugin: plugin.clone(), external_id: disk.id.clone() }, None)
    };
    let volumes = listed.entries.iter().filter(is_shown).map(csi::listed_disk).collect();
    Ok(call.reply(state.index(), wire::ExternalVolumes { volumes, next_token: listed.next_token }))
}

pub async fn usage(call: Call) -> Answer<wire::VolumeUsage> {
    let state = call.state().await?;
    let measurement = call.server.measure(&state, &find(&call, &state, call.params.required("id")?)?.disk).await?;
    Ok(call.reply(state.index(), csi::measurement(measurement)))
}

pub async fn snapshots(call: Call, headers: HeaderMap, body: Bytes) -> Answer<wire::Snapshots> {
    let plugin = plugin(&call)?;
    let listed = call.server.list_snapshots(&plugin, page(&call)?, secrets(&call, &headers, &body)?).await?;
    let state = call.server.state();
    let entry = |snapshot: &DiskSnapshot| {
        let disk = DiskId { plugin: plugin.clone(), external_id: snapshot.source.clone() };
        let volume = state.volumes_of(&disk).find(|volume| call.covers(&volume.key.namespace));
        let owner = state.recorded_snapshot_owner(&plugin, &snapshot.id);
        call.rights.may_list(&state, &disk, owner).then(|| csi::snapshot(&plugin, volume, snapshot))
    };
    let snapshots = listed.entries.iter().filter_map(entry).collect();
    Ok(call.reply(state.index(), wire::Snapshots { snapshots, next_token: listed.next_token }))
}

pub async fn take_snapshot(call: Call, headers: HeaderMap, body: Bytes) -> Answer<wire::Snapshots> {
    let wanted = Some(decode::<wire::SnapshotsRequest>(&body)?.snapshots).filter(|wanted| !wanted.is_empty());
    let wanted = wanted.ok_or_else(|| Error::invalid("the request needs \"Snapshots\""))?;
    let state = call.server.confirmed_state().await?;
    let shared = secrets_of(&headers, &body)?;
    let mut taken = Vec::new();
    for wire::SnapshotSpec { volume, plugin, name, secrets, parameters } in wanted {
        let volume = find(&call, &state, &volume)?;
        if !(1..=CSI_NAME_BYTES_MAX).contains(&name.len()) || name.contains(char::is_control) {
            let rule =
                format!("a snapshot needs a name of at most {CSI_NAME_BYTES_MAX} bytes, without control characters");
            return Err(Error::invalid(rule));
        }
        if !plugin.is_empty() && plugin != volume.disk.plugin.as_str() {
            return Err(Error::invalid(format_args!("volume {} is not of plugin {plugin:?}", volume.key)));
        }
        let secrets = shared.with(&secrets.into());
        let snapshot = call.server.take_snapshot(&volume.key, name.clone(), parameters, secrets).await?;
        taken.push(wire::Snapshot { name: Some(name), ..csi::snapshot(&volume.disk.plugin, Some(volume), &snapshot) });
    }
    Ok(call.reply(call.server.state().index(), wire::Snapshots { snapshots: taken, next_token: String::new() }))
}

pub async fn delete_snapshot(call: Call, headers: HeaderMap, body: Bytes) -> Answer<()> {
    let snapshot = call.params.required("snapshot_id")?.into();
    let secrets = secrets(&call, &headers, &body)?;
    let plugin = plugin(&call)?;
    call.rights.check_snapshot(&call.server.state(), &plugin, &snapshot)?;
    Ok(call.reply(call.server.delete_snapshot(plugin, snapshot, secrets).await?, ()))
}
