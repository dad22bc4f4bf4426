//! Snapshots, each a whole copy that outlives its volume.

use pannier_csi::proto::{
    CreateSnapshotRequest, DeleteSnapshotRequest, DeleteVolumeRequest, Empty, ListSnapshotsRequest,
    ListSnapshotsResponse, Moment, Snapshot, SnapshotEntry,
};
use tonic::Status;

use crate::node::Node;
use crate::store::{Record, Source, Store, Volume, VolumeId, seconds_now};
use crate::{Context, Result, controller, copy};

pub fn create(node: &Node, request: CreateSnapshotRequest) -> Result<SnapshotEntry> {
    let CreateSnapshotRequest { name, source_volume_id, parameters, .. } = request;
    if name.is_empty() || source_volume_id.is_empty() {
        return Err(Status::invalid_argument("the name or the volume ID is missing"));
    }
    if let Some(key) = parameters.keys().next() {
        return Err(Status::invalid_argument(format!("there is no parameter {key:?}; snapshots have none")));
    }
    let snapshots = node.store.snapshots()?;
    let id = VolumeId::for_name(&name);
    let locked = snapshots.lock(&id)?;
    let source = Some(Source::Volume(source_volume_id.clone()));
    match snapshots.find(&id)? {
        Some(existing) if existing.record.name == name && existing.record.source == source => {}
        Some(_) => return Err(Status::already_exists("a snapshot of another volume has this name")),
        None => {
            let volume = node.store.get(&source_volume_id)?;
            let record = Record {
                name,
                source,
                created_at: seconds_now(),
                attached_in_format_1: Default::default(),
                ..volume.record.clone()
            };
            locked.create(&record, |dir| copy::volume(node, &volume, dir)).doing("taking the snapshot")?;
        }
    }
    Ok(entry(&snapshots.get(id.as_str())?))
}

pub fn delete(store: &Store, request: DeleteSnapshotRequest) -> Result<Empty> {
    controller::delete(
        &store.snapshots()?,
        DeleteVolumeRequest { volume_id: request.snapshot_id, ..Default::default() },
    )
}

pub fn list(store: &Store, request: ListSnapshotsRequest) -> Result<ListSnapshotsResponse> {
    let is_wanted = |snapshot: &Volume| {
        ["", snapshot.id.as_str()].contains(&&*request.snapshot_id)
            && ["", source_of(snapshot)].contains(&&*request.source_volume_id)
    };
    let (snapshots, next_token) = store.snapshots()?.page(&request.starting_token, request.max_entries, is_wanted)?;
    Ok(ListSnapshotsResponse { entries: snapshots.iter().map(entry).collect(), next_token })
}

fn source_of(snapshot: &Volume) -> &str {
    if let Some(Source::Volume(id)) = &snapshot.record.source { id } else { "" }
}

fn entry(snapshot: &Volume) -> SnapshotEntry {
    let snapshot = Snapshot {
        snapshot_id: snapshot.id.as_str().into(),
        source_volume_id: source_of(snapshot).into(),
        size_bytes: snapshot.record.capacity_bytes,
        creation_time: Some(Moment { seconds: snapshot.record.created_at, nanos: 0 }),
        ready_to_use: true,
    };
    SnapshotEntry { snapshot: Some(snapshot) }
}
