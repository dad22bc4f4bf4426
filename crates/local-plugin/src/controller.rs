//! Creating volumes, and the bookkeeping of which node has them. A detach cuts no node off.

use pannier_csi::proto::content_source::Origin;
use pannier_csi::proto::{
    self, CapacityRange, Confirmed, ContentSource, ControllerGetVolumeRequest, ControllerPublishVolumeRequest,
    ControllerPublishVolumeResponse, ControllerUnpublishVolumeRequest, CreateVolumeRequest, CreateVolumeResponse,
    DeleteVolumeRequest, Empty, ListEntry, ListVolumesRequest, ListVolumesResponse, SourceId,
    ValidateVolumeCapabilitiesRequest, ValidateVolumeCapabilitiesResponse, VolumeCapability, VolumeCondition,
    VolumeStatus,
};
use tonic::Status;

use crate::attachments::{Attachment, Attachments, NodeName};
use crate::backing::{Backing, Parameters};
use crate::node::Node;
use crate::store::{Record, Source, Store, Volume, VolumeId, seconds_now};
use crate::usage::Usage;
use crate::{Context, Result, copy, expansion};

const DEFAULT_BYTES: i64 = 1 << 30;
/// Below this, ext4 has no room for a journal.
const SMALLEST_BYTES: i64 = 8 << 20;

pub fn create(node: &Node, request: CreateVolumeRequest) -> Result<CreateVolumeResponse> {
    if request.name.is_empty() {
        return Err(Status::invalid_argument("the name is missing"));
    }
    let requisite = request.accessibility_requirements.map(|asked| asked.requisite).unwrap_or_default();
    if !requisite.is_empty() && !requisite.contains(&node.topology) {
        let problem = format!("the required topology does not include this directory, {:?}", node.topology.segments);
        return Err(Status::resource_exhausted(problem));
    }
    let usages = usages(&request.volume_capabilities)?;
    let parameters = Parameters::parse(&request.parameters)?;
    let suits = |backing| usages.iter().try_for_each(|usage| usage.suits(backing));
    let CapacityRange { required_bytes, limit_bytes } = request.capacity_range.unwrap_or_default();
    let allowed = required_bytes..=if limit_bytes == 0 { i64::MAX } else { limit_bytes };
    let source = request.content_source.and_then(|source| source.origin).map(|origin| match origin {
        Origin::Snapshot(snapshot) => Source::Snapshot(snapshot.id),
        Origin::Volume(volume) => Source::Volume(volume.id),
    });

    let store = &node.store;
    let id = VolumeId::for_name(&request.name);
    let locked = store.lock(&id)?;
    if let Some(existing) = store.find(&id)?.map(|volume| volume.record) {
        let fits = existing.name == request.name
            && allowed.contains(&existing.capacity_bytes)
            && existing.ownership == parameters.ownership
            && existing.source == source
            && parameters.backing.is_none_or(|backing| backing == existing.backing)
            && suits(existing.backing).is_ok();
        if !fits {
            return Err(Status::already_exists("a volume of this name exists with another size or other settings"));
        }
        return Ok(CreateVolumeResponse { volume: Some(describe(node, &id, &existing)) });
    }
    let original = match &source {
        Some(Source::Snapshot(id)) => Some(store.snapshots()?.get(id)?),
        Some(Source::Volume(id)) => Some(store.get(id)?),
        None => None,
    };
    let least = original.as_ref().map_or(SMALLEST_BYTES, |original| original.record.capacity_bytes);
    let wanted =
        if required_bytes == 0 && original.is_none() { DEFAULT_BYTES.min(*allowed.end()) } else { required_bytes };
    let capacity_bytes = wanted.max(least);
    if required_bytes < 0 || !allowed.contains(&capacity_bytes) {
        return Err(Status::out_of_range(format!("the capacity range must allow at least {least} bytes")));
    }
    let backing = backing(parameters.backing, original.as_ref(), &usages)?;
    suits(backing)?;
    let record = Record {
        name: request.name,
        backing,
        capacity_bytes,
        ownership: parameters.ownership,
        attached_in_format_1: Default::default(),
        source,
        created_at: seconds_now(),
        is_grown_by_node: false,
    };
    let made = locked.create(&record, |dir| match &original {
        None => backing.make(dir, &record),
        Some(original) if capacity_bytes == least => copy::volume(node, original, dir),
        Some(original) => copy::volume(node, original, dir).and_then(|()| expansion::grow_unmounted(dir, &record)),
    });
    made.doing("creating the volume")?;
    Ok(CreateVolumeResponse { volume: Some(describe(node, &id, &record)) })
}

fn backing(asked: Option<Backing>, original: Option<&Volume>, usages: &[Usage]) -> Result<Backing> {
    let is_block = usages.iter().all(|usage| usage.is_block);
    match asked.or(original.map(|original| original.record.backing)).or(is_block.then_some(Backing::Block)) {
        Some(asked) if original.is_some_and(|original| original.record.backing != asked) => {
            Err(Status::invalid_argument("a copy has the backing of its source"))
        }
        Some(Backing::Ext4) if !Backing::can_make_images() => {
            Err(Status::invalid_argument("an ext4 volume needs root, loop devices and mkfs.ext4"))
        }
        Some(Backing::Block) if !crate::loop_device::available() => {
            Err(Status::invalid_argument("a block volume needs root and loop devices"))
        }
        Some(backing) => Ok(backing),
        None if Backing::can_make_images() && usages.iter().all(|usage| usage.suits(Backing::Ext4).is_ok()) => {
            Ok(Backing::Ext4)
        }
        None => Ok(Backing::Directory),
    }
}

pub fn delete(store: &Store, request: DeleteVolumeRequest) -> Result<Empty> {
    let Some(id) = VolumeId::parse(&request.volume_id)? else { return Ok(Empty {}) };
    let locked = store.lock(&id)?;
    match store.find(&id)? {
        Some(volume) if let Some(node) = volume.attached_nodes()?.first() => return Err(attached_to(store, node)),
        Some(_) => locked.delete(),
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
    let volume = store.get(&request.volume_id)?;
    store.check_node(&request.node_id)?;
    usage.suits(volume.record.backing)?;
    let wanted = if usage.multi_node { Attachment::Shared } else { Attachment::Exclusive };
    let attachments = Attachments::of(&volume);
    if let Some(rival) = attachments.add(&NodeName::of(&request.node_id), wanted).doing("recording the attachment")? {
        return Err(attached_to(store, &rival));
    }
    if attachments.is_closed().doing("looking for an expansion")? {
        // Whoever closed it is at work on the image for as long as it has the lock.
        let _locked = store.lock(&volume.id)?;
        attachments.reopen().doing("clearing up after an expansion")?;
    }
    Ok(ControllerPublishVolumeResponse::default())
}

pub fn unpublish(store: &Store, request: ControllerUnpublishVolumeRequest) -> Result<Empty> {
    let Some(id) = VolumeId::parse(&request.volume_id)? else { return Ok(Empty {}) };
    if let Some(volume) = store.find(&id)? {
        let is_leaving = |node: &NodeName| request.node_id.is_empty() || *node == NodeName::of(&request.node_id);
        Attachments::of(&volume).remove(is_leaving).doing("recording the detachment")?;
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

pub fn list(node: &Node, request: ListVolumesRequest) -> Result<ListVolumesResponse> {
    let (volumes, next_token) = node.store.page(&request.starting_token, request.max_entries, |_| true)?;
    let entries = volumes.iter().map(|volume| entry(node, volume)).collect::<Result<_>>()?;
    Ok(ListVolumesResponse { entries, next_token })
}

pub fn get(node: &Node, request: ControllerGetVolumeRequest) -> Result<ListEntry> {
    entry(node, &node.store.get(&request.volume_id)?)
}

fn entry(node: &Node, volume: &Volume) -> Result<ListEntry> {
    let fault = volume.data().metadata().err().map(|error| format!("{}: {error}", volume.data().display()));
    let status = VolumeStatus {
        published_node_ids: volume.attached_nodes()?.iter().map(|name| node.store.node_id(name)).collect(),
        volume_condition: Some(VolumeCondition {
            abnormal: fault.is_some(),
            message: fault.unwrap_or("its data is there".into()),
        }),
    };
    Ok(ListEntry { volume: Some(describe(node, &volume.id, &volume.record)), status: Some(status) })
}

fn usages(capabilities: &[VolumeCapability]) -> Result<Vec<Usage>> {
    if capabilities.is_empty() {
        return Err(Status::invalid_argument("the volume capabilities are missing"));
    }
    capabilities.iter().map(|capability| Usage::parse(Some(capability))).collect()
}

fn describe(node: &Node, id: &VolumeId, record: &Record) -> proto::Volume {
    let origin = record.source.clone().map(|source| match source {
        Source::Snapshot(id) => Origin::Snapshot(SourceId { id }),
        Source::Volume(id) => Origin::Volume(SourceId { id }),
    });
    proto::Volume {
        content_source: origin.map(|origin| ContentSource { origin: Some(origin) }),
        volume_id: id.as_str().into(),
        capacity_bytes: record.capacity_bytes,
        volume_context: [("backing".into(), record.backing.name().into())].into(),
        accessible_topology: vec![node.topology.clone()],
    }
}

fn attached_to(store: &Store, node: &NodeName) -> Status {
    Status::failed_precondition(format!("the volume is attached to the node {}", store.node_id(node)))
}
