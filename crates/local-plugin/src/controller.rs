//! Creating volumes, and the bookkeeping of which node has them. A detach cuts no node off.

use pannier_csi::proto::{self, *};
use tonic::Status;

use crate::backing::{Backing, Parameters};
use crate::store::{Attachment, Record, Store, VolumeId};
use crate::usage::Usage;
use crate::{Context, Result};

const DEFAULT_BYTES: i64 = 1 << 30;
/// Below this, ext4 has no room for a journal.
const SMALLEST_BYTES: i64 = 8 << 20;

pub fn create(store: &Store, request: CreateVolumeRequest) -> Result<CreateVolumeResponse> {
    if request.name.is_empty() {
        return Err(Status::invalid_argument("the name is missing"));
    }
    if request.content_source.is_some() {
        return Err(Status::invalid_argument("local volumes cannot be made from snapshots or other volumes"));
    }
    let (usages, parameters) = (usages(&request.volume_capabilities)?, Parameters::parse(&request.parameters)?);
    let suits = |backing| usages.iter().try_for_each(|usage| usage.suits(backing));
    let CapacityRange { required_bytes, limit_bytes } = request.capacity_range.unwrap_or_default();
    let allowed = required_bytes..=if limit_bytes == 0 { i64::MAX } else { limit_bytes };
    let wanted = if required_bytes == 0 { DEFAULT_BYTES.min(*allowed.end()) } else { required_bytes };
    let capacity_bytes = wanted.max(SMALLEST_BYTES);
    if required_bytes < 0 || !allowed.contains(&capacity_bytes) {
        return Err(Status::out_of_range("the capacity range must allow at least 8 MiB"));
    }

    let id = VolumeId::for_name(&request.name);
    let locked = store.lock(&id)?;
    if let Some(existing) = store.find(&id)?.map(|volume| volume.record) {
        let fits = existing.name == request.name
            && allowed.contains(&existing.capacity_bytes)
            && existing.ownership == parameters.ownership
            && parameters.backing.is_none_or(|backing| backing == existing.backing)
            && suits(existing.backing).is_ok();
        if !fits {
            return Err(Status::already_exists("a volume of this name exists with another size or other settings"));
        }
        return Ok(CreateVolumeResponse { volume: Some(describe(&id, &existing)) });
    }
    let backing = match (parameters.backing, Backing::can_make_images()) {
        (Some(Backing::Ext4), false) => {
            return Err(Status::invalid_argument("an ext4 volume needs root, loop devices and mkfs.ext4"));
        }
        (Some(backing), _) => backing,
        (None, true) if suits(Backing::Ext4).is_ok() => Backing::Ext4,
        (None, _) => Backing::Directory,
    };
    suits(backing)?;
    let ownership = parameters.ownership;
    let record = Record { name: request.name, backing, capacity_bytes, ownership, attached: Default::default() };
    locked.create(&record).doing("creating the volume")?;
    Ok(CreateVolumeResponse { volume: Some(describe(&id, &record)) })
}

pub fn delete(store: &Store, request: DeleteVolumeRequest) -> Result<Empty> {
    let Some(id) = VolumeId::parse(&request.volume_id)? else { return Ok(Empty {}) };
    let locked = store.lock(&id)?;
    match store.find(&id)?.map(|volume| volume.record.attached.into_keys().next()) {
        Some(Some(node)) => return Err(attached_to(&node)),
        Some(None) => locked.delete(),
        None => locked.scratch().map(drop),
    }
    .doing("deleting the volume")?;
    Ok(Empty {})
}

pub fn publish(store: &Store, request: ControllerPublishVolumeRequest) -> Result<ControllerPublishVolumeResponse> {
    if request.node_id.is_empty() {
        return Err(Status::invalid_argument("the node ID is missing"));
    }
    let usage = Usage::parse(request.volume_capability.as_ref())?;
    let id = store.get(&request.volume_id)?.id;
    let locked = store.lock(&id)?;
    let mut record = store.get(&request.volume_id)?.record;
    usage.suits(record.backing)?;
    let wanted = if usage.multi_node { Attachment::Shared } else { Attachment::Exclusive };
    let mut others = record.attached.iter().filter(|(node, _)| **node != request.node_id);
    if let Some((node, _)) = others.find(|(_, held)| [wanted, **held].contains(&Attachment::Exclusive)) {
        return Err(attached_to(node));
    }
    let held = record.attached.get(&request.node_id);
    if held != Some(&wanted) && held != Some(&Attachment::Exclusive) {
        record.attached.insert(request.node_id, wanted);
        locked.update(&record).doing("recording the attachment")?;
    }
    Ok(ControllerPublishVolumeResponse::default())
}

pub fn unpublish(store: &Store, request: ControllerUnpublishVolumeRequest) -> Result<Empty> {
    let Some(id) = VolumeId::parse(&request.volume_id)? else { return Ok(Empty {}) };
    let locked = store.lock(&id)?;
    if let Some(mut record) = store.find(&id)?.map(|volume| volume.record) {
        record.attached.retain(|node, _| !request.node_id.is_empty() && *node != request.node_id);
        locked.update(&record).doing("recording the detachment")?;
    }
    Ok(Empty {})
}

pub fn validate(
    store: &Store,
    request: ValidateVolumeCapabilitiesRequest,
) -> Result<ValidateVolumeCapabilitiesResponse> {
    let ValidateVolumeCapabilitiesRequest { volume_id, volume_context, volume_capabilities, parameters, .. } = request;
    let backing = store.get(&volume_id)?.record.backing;
    let verdict = usages(&volume_capabilities).and_then(|usages| usages.iter().try_for_each(|it| it.suits(backing)));
    match verdict {
        Ok(()) => {
            let confirmed = Some(Confirmed { volume_context, volume_capabilities, parameters });
            Ok(ValidateVolumeCapabilitiesResponse { confirmed, message: String::new() })
        }
        Err(status) if volume_capabilities.is_empty() => Err(status),
        Err(status) => Ok(ValidateVolumeCapabilitiesResponse { confirmed: None, message: status.message().into() }),
    }
}

/// A page's token is the first ID of the next, so it stays valid while volumes come and go.
pub fn list(store: &Store, request: ListVolumesRequest) -> Result<ListVolumesResponse> {
    let page = usize::try_from(request.max_entries).map_err(|_| Status::invalid_argument("max_entries is negative"))?;
    let first = match request.starting_token.as_str() {
        "" => "",
        token => token.strip_prefix("from:").ok_or_else(|| Status::aborted("the starting token is not valid"))?,
    };
    let mut response = ListVolumesResponse::default();
    for id in store.ids()?.into_iter().filter(|id| id.as_str() >= first) {
        let Some(volume) = store.find(&id)? else { continue };
        if page > 0 && response.entries.len() == page {
            response.next_token = format!("from:{}", id.as_str());
            break;
        }
        let status = VolumeStatus { published_node_ids: volume.record.attached.keys().cloned().collect() };
        response.entries.push(ListEntry { volume: Some(describe(&id, &volume.record)), status: Some(status) });
    }
    Ok(response)
}

fn usages(capabilities: &[VolumeCapability]) -> Result<Vec<Usage>> {
    if capabilities.is_empty() {
        return Err(Status::invalid_argument("the volume capabilities are missing"));
    }
    capabilities.iter().map(|capability| Usage::parse(Some(capability))).collect()
}

fn describe(id: &VolumeId, record: &Record) -> proto::Volume {
    proto::Volume {
        volume_id: id.as_str().into(),
        capacity_bytes: record.capacity_bytes,
        volume_context: [("backing".into(), record.backing.name().into())].into(),
        accessible_topology: Vec::new(),
    }
}

fn attached_to(node: &str) -> Status {
    Status::failed_precondition(format!("the volume is attached to the node {node}"))
}
