//! A CSI plugin that does as the test's provider says. It mounts for real, and as carelessly as real plugins do.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use pannier_csi::SocketPath;
use pannier_csi::proto::{
    Capabilities, Confirmed, ControllerExpandVolumeRequest, ControllerExpandVolumeResponse, ControllerFeature,
    ControllerGetVolumeRequest, ControllerPublishVolumeRequest, ControllerPublishVolumeResponse,
    ControllerUnpublishVolumeRequest, CreateSnapshotRequest, CreateVolumeRequest, CreateVolumeResponse,
    DeleteSnapshotRequest, DeleteVolumeRequest, Empty, Expansion, GetPluginInfoResponse, ListEntry,
    ListSnapshotsRequest, ListSnapshotsResponse, ListVolumesRequest, ListVolumesResponse, NodeExpandVolumeRequest,
    NodeExpandVolumeResponse, NodeFeature, NodeGetInfoResponse, NodeGetVolumeStatsRequest, NodeGetVolumeStatsResponse,
    NodePublishVolumeRequest, NodeStageVolumeRequest, NodeUnpublishVolumeRequest, NodeUnstageVolumeRequest,
    PluginFeature, ProbeResponse, Readiness, SnapshotEntry, Topology, TopologyRequirement,
    ValidateVolumeCapabilitiesRequest, ValidateVolumeCapabilitiesResponse, Volume, VolumeStatus, controller_server,
    identity_server, node_server,
};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_remount, unmount};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::provider::{Ask, Verdict};
use crate::{Rpc, Storage, Traits};

const UNPRIVILEGED_USER: libc::uid_t = 1000;

pub(super) type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Plugin {
    provider: String,
    storage: Storage,
    traits: Traits,
    host: String,
}

pub(super) fn run(provider: &str, storage: &str) -> io::Result<()> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let traits = serde_json::from_slice(&fs::read(Path::new(provider).with_file_name("traits.json"))?)?;
    let plugin = Plugin { provider: provider.into(), traits, storage: serde_json::from_value(storage.into())?, host };
    if plugin.traits.is_unprivileged {
        // SAFETY: it takes no pointer. It changes only this thread, which is the one that serves every call.
        unsafe { libc::setfsuid(UNPRIVILEGED_USER) };
    }
    let endpoint = env::var("CSI_ENDPOINT").map_err(io::Error::other)?;
    let socket = Path::new(endpoint.trim_start_matches("unix://"));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        plugin.ask(Ask::new(Rpc::Start, "", &plugin.host), |_| Ok(())).await.map_err(io::Error::other)?;
        let _absent = fs::remove_file(socket);
        let listener = UnixListener::bind(SocketPath::new(socket)?.path())?;
        tonic::transport::Server::builder()
            .add_service(identity_server::IdentityServer::new(plugin.clone()))
            .add_service(controller_server::ControllerServer::new(plugin.clone()))
            .add_service(node_server::NodeServer::new(plugin))
            .serve_with_incoming(UnixListenerStream::new(listener))
            .await
            .map_err(io::Error::other)
    })
}

impl Plugin {
    /// `work` is the node's part of the call. The provider sees the connection close if the caller hangs up.
    async fn ask(&self, ask: Ask, work: impl FnOnce(&str) -> io::Result<()>) -> Result<String, Status> {
        let mut stream = BufReader::new(UnixStream::connect(&self.provider).await?);
        let verdict = match exchange(&mut stream, &Ask { via: self.host.clone(), ..ask }).await? {
            Verdict::Work(source) => exchange(&mut stream, &work(&source).map_err(|error| error.to_string())).await?,
            answer => answer,
        };
        match verdict {
            Verdict::Work(value) | Verdict::Done(value) => Ok(value),
            Verdict::Failed(code, message) => Err(Status::new(code.into(), message)),
        }
    }

    /// Where a stage mounts.
    fn stage_point(&self, staging: String, disk: &str) -> String {
        if self.traits.stages_below { format!("{staging}/{disk}") } else { staging }
    }

    async fn act(&self, ask: Ask, work: impl FnOnce(&str) -> io::Result<()>) -> Reply<Empty> {
        self.ask(ask, work).await.map(|_| Response::new(Empty {}))
    }
}

async fn exchange(stream: &mut BufReader<UnixStream>, message: &impl serde::Serialize) -> io::Result<Verdict> {
    let mut line = serde_json::to_string(message)? + "\n";
    stream.write_all(line.as_bytes()).await?;
    line.clear();
    stream.read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}

/// The provider's name for a host differs from the node's name and ID, so that a mix-up shows.
fn host_of(machine: &str) -> Result<&str, Status> {
    machine.strip_prefix("machine-").ok_or_else(|| Status::not_found(format!("no machine {machine:?}")))
}

fn is_mount(path: &str) -> bool {
    crate::mounts::of("self").iter().any(|mount| mount.point == path)
}

fn bind(source: &str, target: &str) -> io::Result<()> {
    if is_mount(target) { Ok(()) } else { Ok(mount_bind(source, target)?) }
}

/// The daemon outlives the call, and the mount dies with it.
fn serve_with_fuse(source: &str, target: &str) -> io::Result<()> {
    let is_served = is_mount(target) || Command::new("bindfs").args([source, target]).status()?.success();
    if is_served { Ok(()) } else { Err(io::Error::other("bindfs failed")) }
}

fn zone(name: &str) -> Topology {
    Topology { segments: [("zone".into(), name.into())].into() }
}

pub(super) fn lacking<T>() -> Reply<T> {
    Err(Status::unimplemented("this plugin has no such call"))
}

fn unbind(path: &str) -> io::Result<()> {
    match unmount(path, UnmountFlags::empty()) {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[tonic::async_trait]
impl identity_server::Identity for Plugin {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<GetPluginInfoResponse> {
        // Pannier knows by the name which drivers really detach.
        let name = if self.storage == Storage::Cloud { "csi.hetzner.cloud" } else { "share.testbed" };
        Ok(Response::new(GetPluginInfoResponse { name: name.into(), vendor_version: "1".into() }))
    }

    async fn get_plugin_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        let zones = self.traits.has_zones.then_some(PluginFeature::AccessibilityConstraints);
        let expansion = if self.traits.expands_only_offline { Expansion::Offline } else { Expansion::Online };
        let features = Capabilities::of(zones.into_iter().chain([PluginFeature::ControllerService]));
        Ok(Response::new(features.with_expansion(expansion)))
    }

    async fn probe(&self, _: Request<Empty>) -> Reply<ProbeResponse> {
        Ok(Response::new(ProbeResponse { ready: Some(Readiness { value: true }) }))
    }
}

#[tonic::async_trait]
impl controller_server::Controller for Plugin {
    async fn controller_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        let features = [
            (ControllerFeature::CreateDeleteVolume, true),
            (ControllerFeature::PublishUnpublishVolume, self.storage != Storage::Share),
            (ControllerFeature::ExpandVolume, self.traits.expands),
            (ControllerFeature::ListVolumes, self.traits.lists),
            (ControllerFeature::ListVolumesPublishedNodes, self.traits.lists),
        ];
        Ok(Response::new(Capabilities::of(features.into_iter().filter(|(_, has)| *has).map(|(feature, _)| feature))))
    }

    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Reply<CreateVolumeResponse> {
        let CreateVolumeRequest { name, secrets, accessibility_requirements, .. } = request.into_inner();
        let TopologyRequirement { requisite, preferred } = accessibility_requirements.unwrap_or_default();
        let asked = preferred.iter().chain(&requisite).find_map(|topology| topology.segments.get("zone"));
        let volume_id = format!("disk-{name}");
        let detail = asked.cloned().unwrap_or("a".into());
        let accessible_topology = self.traits.has_zones.then(|| zone(&detail)).into_iter().collect();
        self.ask(Ask { secrets, detail, ..Ask::new(Rpc::Create, &volume_id, "") }, |_| Ok(())).await?;
        let volume_context = [("made-for".into(), name)].into();
        let volume =
            Volume { volume_id, capacity_bytes: 1 << 30, volume_context, accessible_topology, content_source: None };
        Ok(Response::new(CreateVolumeResponse { volume: Some(volume) }))
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Reply<Empty> {
        let DeleteVolumeRequest { volume_id, secrets } = request.into_inner();
        self.act(Ask { secrets, ..Ask::new(Rpc::Delete, &volume_id, "") }, |_| Ok(())).await
    }

    async fn controller_publish_volume(
        &self,
        request: Request<ControllerPublishVolumeRequest>,
    ) -> Reply<ControllerPublishVolumeResponse> {
        let ControllerPublishVolumeRequest { volume_id, node_id, secrets, .. } = request.into_inner();
        let ask = Ask { secrets, ..Ask::new(Rpc::Attach, &volume_id, host_of(&node_id)?) };
        let publish_context = [("device".into(), self.ask(ask, |_| Ok(())).await?)].into();
        Ok(Response::new(ControllerPublishVolumeResponse { publish_context }))
    }

    async fn controller_unpublish_volume(&self, request: Request<ControllerUnpublishVolumeRequest>) -> Reply<Empty> {
        let ControllerUnpublishVolumeRequest { volume_id, node_id, secrets } = request.into_inner();
        self.act(Ask { secrets, ..Ask::new(Rpc::Detach, &volume_id, host_of(&node_id)?) }, |_| Ok(())).await
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<ValidateVolumeCapabilitiesResponse> {
        let ValidateVolumeCapabilitiesRequest { volume_context, volume_capabilities, parameters, .. } =
            request.into_inner();
        let confirmed = Some(Confirmed { volume_context, volume_capabilities, parameters });
        Ok(Response::new(ValidateVolumeCapabilitiesResponse { confirmed, message: String::new() }))
    }

    async fn list_volumes(&self, _: Request<ListVolumesRequest>) -> Reply<ListVolumesResponse> {
        let listed = self.ask(Ask::new(Rpc::List, "", ""), |_| Ok(())).await?;
        let listed: BTreeMap<String, Vec<String>> = serde_json::from_str(&listed).map_err(io::Error::other)?;
        let entry = |(volume_id, hosts): (String, Vec<String>)| {
            let published_node_ids = hosts.iter().map(|host| format!("machine-{host}")).collect();
            let status = Some(VolumeStatus { published_node_ids, volume_condition: None });
            ListEntry { volume: Some(Volume { volume_id, ..Volume::default() }), status }
        };
        Ok(Response::new(ListVolumesResponse {
            entries: listed.into_iter().map(entry).collect(),
            next_token: String::new(),
        }))
    }

    async fn controller_expand_volume(
        &self,
        request: Request<ControllerExpandVolumeRequest>,
    ) -> Reply<ControllerExpandVolumeResponse> {
        let ControllerExpandVolumeRequest { volume_id, capacity_range, secrets, .. } = request.into_inner();
        let capacity_bytes = capacity_range.unwrap_or_default().required_bytes;
        self.act(Ask { secrets, detail: capacity_bytes.to_string(), ..Ask::new(Rpc::Expand, &volume_id, "") }, |_| {
            Ok(())
        })
        .await?;
        Ok(Response::new(ControllerExpandVolumeResponse { capacity_bytes, node_expansion_required: true }))
    }

    async fn controller_get_volume(&self, _: Request<ControllerGetVolumeRequest>) -> Reply<ListEntry> {
        lacking()
    }

    async fn create_snapshot(&self, _: Request<CreateSnapshotRequest>) -> Reply<SnapshotEntry> {
        lacking()
    }

    async fn delete_snapshot(&self, _: Request<DeleteSnapshotRequest>) -> Reply<Empty> {
        lacking()
    }

    async fn list_snapshots(&self, _: Request<ListSnapshotsRequest>) -> Reply<ListSnapshotsResponse> {
        lacking()
    }
}

#[tonic::async_trait]
impl node_server::Node for Plugin {
    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        let grows = self.traits.expands.then_some(NodeFeature::ExpandVolume);
        Ok(Response::new(Capabilities::of(grows.into_iter().chain([NodeFeature::StageUnstageVolume]))))
    }

    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeGetInfoResponse> {
        // A node says more of where it is than a disk does.
        let mut place = zone(if self.host.ends_with(['1', '3', '5']) { "a" } else { "b" });
        place.segments.insert("rack".into(), self.host.clone());
        Ok(Response::new(NodeGetInfoResponse {
            node_id: format!("machine-{}", self.host),
            max_volumes_per_node: self.traits.disks_per_node,
            accessible_topology: self.traits.has_zones.then_some(place),
        }))
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Reply<NodeExpandVolumeResponse> {
        let NodeExpandVolumeRequest { volume_id, volume_path, capacity_range, secrets, .. } = request.into_inner();
        let capacity_bytes = capacity_range.unwrap_or_default().required_bytes;
        let ask = Ask { secrets, detail: capacity_bytes.to_string(), ..Ask::new(Rpc::Grow, &volume_id, &self.host) };
        self.act(ask, |_| if is_mount(&volume_path) { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }).await?;
        Ok(Response::new(NodeExpandVolumeResponse { capacity_bytes }))
    }

    async fn node_get_volume_stats(&self, _: Request<NodeGetVolumeStatsRequest>) -> Reply<NodeGetVolumeStatsResponse> {
        lacking()
    }

    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Reply<Empty> {
        let NodeStageVolumeRequest { volume_id, staging_target_path: staging, mut publish_context, secrets, .. } =
            request.into_inner();
        let staging = self.stage_point(staging, &volume_id);
        let device = publish_context.remove("device").unwrap_or_default();
        let ask = Ask { staging: staging.clone(), device, secrets, ..Ask::new(Rpc::Stage, &volume_id, &self.host) };
        let mount = if self.traits.stages_with_fuse { serve_with_fuse } else { bind };
        let work = |source: &str| {
            if self.traits.stages_below && !is_mount(&staging) {
                fs::create_dir_all(&staging)?;
            }
            mount(source, &staging)
        };
        self.act(ask, work).await
    }

    async fn node_unstage_volume(&self, request: Request<NodeUnstageVolumeRequest>) -> Reply<Empty> {
        let NodeUnstageVolumeRequest { volume_id, staging_target_path: staging } = request.into_inner();
        let staging = self.stage_point(staging, &volume_id);
        let ask = Ask { staging: staging.clone(), ..Ask::new(Rpc::Unstage, &volume_id, &self.host) };
        self.act(ask, |_| unbind(&staging)).await
    }

    async fn node_publish_volume(&self, request: Request<NodePublishVolumeRequest>) -> Reply<Empty> {
        let NodePublishVolumeRequest {
            volume_id, staging_target_path: staging, target_path, readonly, secrets, ..
        } = request.into_inner();
        let staging = self.stage_point(staging, &volume_id);
        let ask = Ask { staging: staging.clone(), secrets, ..Ask::new(Rpc::Publish, &volume_id, &self.host) };
        let flags = MountFlags::BIND | if readonly { MountFlags::RDONLY } else { MountFlags::empty() };
        let work = |_: &str| {
            fs::create_dir_all(&target_path)?;
            bind(&staging, &target_path)?;
            Ok(mount_remount(&target_path, flags, "")?)
        };
        self.act(ask, work).await
    }

    async fn node_unpublish_volume(&self, request: Request<NodeUnpublishVolumeRequest>) -> Reply<Empty> {
        let NodeUnpublishVolumeRequest { volume_id, target_path } = request.into_inner();
        let work = |_: &str| unbind(&target_path).inspect(|()| drop(fs::remove_dir(&target_path)));
        self.act(Ask::new(Rpc::Unpublish, &volume_id, &self.host), work).await
    }
}
