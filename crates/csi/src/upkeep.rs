//! The calls that list, measure, expand and snapshot volumes.

use std::time::Duration;

use crate::Client;
use crate::error::{CallError, Scrubber};
use crate::proto;
use crate::types::{
    Condition, CreateSnapshot, Expand, Expanded, ListedVolume, Page, Paged, Paths, Secrets, Snapshot, Statistics,
};

impl Page {
    fn max_entries(&self) -> i32 {
        self.entries_max.try_into().unwrap_or(i32::MAX)
    }
}

impl Client {
    pub async fn page_of_volumes(&self, page: &Page, deadline: Duration) -> Result<Paged<ListedVolume>, CallError> {
        let message = proto::ListVolumesRequest { max_entries: page.max_entries(), starting_token: page.token.clone() };
        let reply: proto::ListVolumesResponse =
            self.call("/csi.v1.Controller/ListVolumes", message, &Scrubber::default(), deadline).await?;
        let listed = |entry: proto::ListEntry| {
            let status = entry.status.unwrap_or_default();
            let published_nodes = status.published_node_ids;
            let condition = status.volume_condition.map(Into::into);
            Some(ListedVolume { volume: entry.volume?.into(), published_nodes, condition })
        };
        Ok(Paged { entries: reply.entries.into_iter().filter_map(listed).collect(), next_token: reply.next_token })
    }

    /// As the controller sees it.
    pub async fn condition(&self, volume_id: &str, deadline: Duration) -> Result<Option<Condition>, CallError> {
        let message = proto::ControllerGetVolumeRequest { volume_id: volume_id.into() };
        let reply: proto::ListEntry =
            self.call("/csi.v1.Controller/ControllerGetVolume", message, &Scrubber::default(), deadline).await?;
        Ok(reply.status.and_then(|status| status.volume_condition).map(Into::into))
    }

    pub async fn statistics(&self, volume_id: &str, at: &Paths, deadline: Duration) -> Result<Statistics, CallError> {
        let message = proto::NodeGetVolumeStatsRequest {
            volume_id: volume_id.into(),
            volume_path: at.target.clone(),
            staging_target_path: at.staging.clone().unwrap_or_default(),
        };
        let reply: proto::NodeGetVolumeStatsResponse =
            self.call("/csi.v1.Node/NodeGetVolumeStats", message, &Scrubber::default(), deadline).await?;
        Ok(reply.into())
    }

    pub async fn controller_expand(&self, request: &Expand, deadline: Duration) -> Result<Expanded, CallError> {
        let scrubber = Scrubber::new(&request.secrets, [&request.capability]);
        let message = proto::ControllerExpandVolumeRequest {
            volume_id: request.volume_id.clone(),
            capacity_range: Some(request.into()),
            secrets: request.secrets.0.clone(),
            volume_capability: Some((&request.capability).into()),
        };
        let reply: proto::ControllerExpandVolumeResponse =
            self.call("/csi.v1.Controller/ControllerExpandVolume", message, &scrubber, deadline).await?;
        Ok(Expanded { capacity_bytes: reply.capacity_bytes, needs_node: reply.node_expansion_required })
    }

    pub async fn node_expand(&self, request: &Expand, at: &Paths, deadline: Duration) -> Result<(), CallError> {
        let scrubber = Scrubber::new(&request.secrets, [&request.capability]);
        let message = proto::NodeExpandVolumeRequest {
            volume_id: request.volume_id.clone(),
            volume_path: at.target.clone(),
            capacity_range: Some(request.into()),
            staging_target_path: at.staging.clone().unwrap_or_default(),
            volume_capability: Some((&request.capability).into()),
            secrets: request.secrets.0.clone(),
        };
        self.call("/csi.v1.Node/NodeExpandVolume", message, &scrubber, deadline).await
    }

    pub async fn create_snapshot(&self, request: &CreateSnapshot, deadline: Duration) -> Result<Snapshot, CallError> {
        let message = proto::CreateSnapshotRequest {
            source_volume_id: request.source_volume_id.clone(),
            name: request.name.clone(),
            secrets: request.secrets.0.clone(),
            parameters: request.parameters.clone(),
        };
        let scrubber = Scrubber::new(&request.secrets, []);
        let reply: proto::SnapshotEntry =
            self.call("/csi.v1.Controller/CreateSnapshot", message, &scrubber, deadline).await?;
        let snapshot = reply.snapshot.filter(|snapshot| !snapshot.snapshot_id.is_empty());
        snapshot.map(Into::into).ok_or_else(|| CallError::malformed("CreateSnapshot returned no snapshot ID"))
    }

    pub async fn delete_snapshot(&self, id: &str, secrets: &Secrets, deadline: Duration) -> Result<(), CallError> {
        let message = proto::DeleteSnapshotRequest { snapshot_id: id.into(), secrets: secrets.0.clone() };
        self.call("/csi.v1.Controller/DeleteSnapshot", message, &Scrubber::new(secrets, []), deadline).await
    }

    pub async fn page_of_snapshots(
        &self,
        page: &Page,
        secrets: &Secrets,
        deadline: Duration,
    ) -> Result<Paged<Snapshot>, CallError> {
        let message = proto::ListSnapshotsRequest {
            max_entries: page.max_entries(),
            starting_token: page.token.clone(),
            secrets: secrets.0.clone(),
            ..Default::default()
        };
        let reply: proto::ListSnapshotsResponse =
            self.call("/csi.v1.Controller/ListSnapshots", message, &Scrubber::new(secrets, []), deadline).await?;
        let entries = reply.entries.into_iter().filter_map(|entry| entry.snapshot).map(Into::into).collect();
        Ok(Paged { entries, next_token: reply.next_token })
    }
}
