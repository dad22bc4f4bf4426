//! A volume or a node with all that its page says of it, from one state, so that the parts cannot disagree.

use axum::extract::Path;
use pannier_explain::{Explainer, Fleet, fencing_limit, proof_of, stage_of};
use pannier_model::{Attachment, DiskId};
use serde_json::{Value, json};

use super::lists::{holders, node_entry, volume_standing};
use crate::call::{Call, View};
use crate::json::merged;
use crate::render;
use crate::reply::Answer;
use crate::routes::{nodes, volumes};
use crate::rules::READ_VOLUME;

pub async fn volume(call: Call, Path(id): Path<String>) -> Answer<Value> {
    call.read(|state| {
        let volume = volumes::find(&call, state, &id)?;
        let explainer = Explainer::new(state, pannier_host::wall_clock());
        let can = state.plugin(&volume.disk.plugin).and_then(|plugin| plugin.controller).unwrap_or_default();
        let stranded =
            state.attachments_of(&volume.disk).iter().filter(|it| it.blocks() && state.is_node_lost(it.node.id));
        let transfers = Vec::from_iter(state.transfers_of(&volume.key));
        let more = json!({
            "Standing": volume_standing(state, volume),
            "Holders": holders(&call, state, volume),
            "Explanation": explainer.volume(volume),
            "Handovers": explainer.handovers(&volume.disk),
            "FenceLimit": fencing_limit(state, volume, &Fleet::of(state, &volume.disk.plugin)),
            "DownNodes": Value::from_iter(stranded.map(|it| json!({"ID": it.node.id, "Name": it.node.name}))),
            "TakesSnapshots": can.snapshots,
            "ListsSnapshots": can.lists_snapshots,
            "HasBackupStore": state.backup_settings().is_some(),
            "Transfers": Value::from_iter(transfers.iter().rev().map(|it| json!(explainer.transfer(it)))),
        });
        Ok(View::at(None, merged(render::csi::volume_detail(state, volume), more)))
    })
    .await
}

/// A purged node is shown too, since it may still have to be fenced.
pub async fn node(call: Call, Path(id): Path<String>) -> Answer<Value> {
    call.read(|state| {
        let node = nodes::find_even_purged(state, &id)?;
        let is_shown = |(_, it): &(&DiskId, &Attachment)| it.blocks() && call.may(READ_VOLUME, &it.volume.namespace);
        let disks = state.attachments_on(node.id()).filter(is_shown).map(|(disk, attachment)| {
            json!({
                "VolumeID": attachment.volume.id,
                "Namespace": attachment.volume.namespace,
                "ExternalID": disk.external_id,
                "PluginID": disk.plugin,
                "State": stage_of(attachment),
                "Since": attachment.phase_since,
                "Fencing": proof_of(state, attachment),
            })
        });
        let record = merged(node_entry(state, node), render::node::detail(state, node));
        Ok(View::at(None, merged(record, json!({"Disks": Value::from_iter(disks)}))))
    })
    .await
}
