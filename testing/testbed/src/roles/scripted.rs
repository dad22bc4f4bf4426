//! A CSI plugin whose calls are a shell script's, for real storage whose own driver cannot be had.
//!
//! The script gets the call's name as its argument, and its fields as variables. A disk or snapshot has its name as
//! its ID. Like the drivers that it stands in for, it stages, and has no attach call.

use std::path::Path;
use std::{env, fs, io};

use pannier_csi::SocketPath;
use pannier_csi::proto::{self, Capabilities, ControllerFeature, Empty, NodeFeature};
use tokio::net::UnixListener;
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use super::plugin::{Reply, lacking};

#[derive(Clone)]
struct Scripted {
    name: String,
    script: String,
}

pub(super) fn run(name: &str, script: &str) -> io::Result<()> {
    let plugin = Scripted { name: name.into(), script: script.into() };
    let endpoint = env::var("CSI_ENDPOINT").map_err(io::Error::other)?;
    let socket = Path::new(endpoint.trim_start_matches("unix://"));
    let _absent = fs::remove_file(socket);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = UnixListener::bind(SocketPath::new(socket)?.path())?;
        tonic::transport::Server::builder()
            .add_service(proto::identity_server::IdentityServer::new(plugin.clone()))
            .add_service(proto::controller_server::ControllerServer::new(plugin.clone()))
            .add_service(proto::node_server::NodeServer::new(plugin))
            .serve_with_incoming(UnixListenerStream::new(listener))
            .await
            .map_err(io::Error::other)
    })
}

impl Scripted {
    async fn call(&self, call: &str, fields: &[(&str, &str)]) -> Reply<Empty> {
        eprintln!("{call} {fields:?}");
        let mut script = tokio::process::Command::new("/bin/sh");
        let status = script.args(["-eu", &self.script, call]).envs(fields.iter().copied()).status().await?;
        if status.success() { Ok(Response::new(Empty {})) } else { Err(Status::internal(format!("{call}: {status}"))) }
    }
}

#[tonic::async_trait]
impl proto::identity_server::Identity for Scripted {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<proto::GetPluginInfoResponse> {
        Ok(Response::new(proto::GetPluginInfoResponse { name: self.name.clone(), vendor_version: "1".into() }))
    }

    async fn get_plugin_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        let features = Capabilities::of([proto::PluginFeature::ControllerService]);
        Ok(Response::new(features.with_expansion(proto::Expansion::Online)))
    }

    async fn probe(&self, _: Request<Empty>) -> Reply<proto::ProbeResponse> {
        Ok(Response::new(proto::ProbeResponse { ready: None }))
    }
}

#[tonic::async_trait]
impl proto::controller_server::Controller for Scripted {
    async fn controller_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        Ok(Response::new(Capabilities::of([
            ControllerFeature::CreateDeleteVolume,
            ControllerFeature::CreateDeleteSnapshot,
            ControllerFeature::ExpandVolume,
        ])))
    }

    async fn create_volume(&self, request: Request<proto::CreateVolumeRequest>) -> Reply<proto::CreateVolumeResponse> {
        let proto::CreateVolumeRequest { name, capacity_range, content_source, parameters, .. } = request.into_inner();
        let capacity_bytes = capacity_range.unwrap_or_default().required_bytes;
        let snapshot = match content_source.clone().and_then(|source| source.origin) {
            Some(proto::content_source::Origin::Snapshot(snapshot)) => snapshot.id,
            _ => String::new(),
        };
        self.call("create", &[("disk", &name), ("bytes", &capacity_bytes.to_string()), ("snapshot", &snapshot)])
            .await?;
        let volume = proto::Volume {
            volume_id: name,
            capacity_bytes,
            volume_context: parameters,
            content_source,
            accessible_topology: Vec::new(),
        };
        Ok(Response::new(proto::CreateVolumeResponse { volume: Some(volume) }))
    }

    async fn delete_volume(&self, request: Request<proto::DeleteVolumeRequest>) -> Reply<Empty> {
        self.call("delete", &[("disk", &request.get_ref().volume_id)]).await
    }

    async fn controller_expand_volume(
        &self,
        request: Request<proto::ControllerExpandVolumeRequest>,
    ) -> Reply<proto::ControllerExpandVolumeResponse> {
        let proto::ControllerExpandVolumeRequest { volume_id, capacity_range, .. } = request.into_inner();
        let capacity_bytes = capacity_range.unwrap_or_default().required_bytes;
        self.call("expand", &[("disk", &volume_id), ("bytes", &capacity_bytes.to_string())]).await?;
        Ok(Response::new(proto::ControllerExpandVolumeResponse { capacity_bytes, node_expansion_required: true }))
    }

    async fn create_snapshot(&self, request: Request<proto::CreateSnapshotRequest>) -> Reply<proto::SnapshotEntry> {
        let proto::CreateSnapshotRequest { source_volume_id, name, .. } = request.into_inner();
        self.call("snapshot", &[("disk", &source_volume_id), ("snapshot", &name)]).await?;
        let snapshot =
            proto::Snapshot { snapshot_id: name, source_volume_id, ready_to_use: true, ..Default::default() };
        Ok(Response::new(proto::SnapshotEntry { snapshot: Some(snapshot) }))
    }

    async fn delete_snapshot(&self, request: Request<proto::DeleteSnapshotRequest>) -> Reply<Empty> {
        self.call("delete-snapshot", &[("snapshot", &request.get_ref().snapshot_id)]).await
    }

    async fn controller_publish_volume(
        &self,
        _: Request<proto::ControllerPublishVolumeRequest>,
    ) -> Reply<proto::ControllerPublishVolumeResponse> {
        lacking()
    }

    async fn controller_unpublish_volume(&self, _: Request<proto::ControllerUnpublishVolumeRequest>) -> Reply<Empty> {
        lacking()
    }

    async fn validate_volume_capabilities(
        &self,
        _: Request<proto::ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<proto::ValidateVolumeCapabilitiesResponse> {
        lacking()
    }

    async fn list_volumes(&self, _: Request<proto::ListVolumesRequest>) -> Reply<proto::ListVolumesResponse> {
        lacking()
    }

    async fn controller_get_volume(&self, _: Request<proto::ControllerGetVolumeRequest>) -> Reply<proto::ListEntry> {
        lacking()
    }

    async fn list_snapshots(&self, _: Request<proto::ListSnapshotsRequest>) -> Reply<proto::ListSnapshotsResponse> {
        lacking()
    }
}

#[tonic::async_trait]
impl proto::node_server::Node for Scripted {
    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        Ok(Response::new(Capabilities::of([NodeFeature::StageUnstageVolume, NodeFeature::ExpandVolume])))
    }

    async fn node_get_info(&self, _: Request<Empty>) -> Reply<proto::NodeGetInfoResponse> {
        let node_id = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Response::new(proto::NodeGetInfoResponse { node_id, ..Default::default() }))
    }

    async fn node_stage_volume(&self, request: Request<proto::NodeStageVolumeRequest>) -> Reply<Empty> {
        let proto::NodeStageVolumeRequest { volume_id, staging_target_path, volume_context, .. } = request.get_ref();
        let mut fields = vec![("disk", volume_id.as_str()), ("staging", staging_target_path)];
        fields.extend(volume_context.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        self.call("stage", &fields).await
    }

    async fn node_unstage_volume(&self, request: Request<proto::NodeUnstageVolumeRequest>) -> Reply<Empty> {
        let proto::NodeUnstageVolumeRequest { volume_id, staging_target_path } = request.get_ref();
        self.call("unstage", &[("disk", volume_id), ("staging", staging_target_path)]).await
    }

    async fn node_publish_volume(&self, request: Request<proto::NodePublishVolumeRequest>) -> Reply<Empty> {
        let proto::NodePublishVolumeRequest { staging_target_path, target_path, .. } = request.get_ref();
        self.call("publish", &[("staging", staging_target_path), ("path", target_path)]).await
    }

    async fn node_unpublish_volume(&self, request: Request<proto::NodeUnpublishVolumeRequest>) -> Reply<Empty> {
        self.call("unpublish", &[("path", &request.get_ref().target_path)]).await
    }

    async fn node_expand_volume(
        &self,
        request: Request<proto::NodeExpandVolumeRequest>,
    ) -> Reply<proto::NodeExpandVolumeResponse> {
        self.call("grow", &[("disk", &request.get_ref().volume_id)]).await?;
        Ok(Response::new(proto::NodeExpandVolumeResponse::default()))
    }

    async fn node_get_volume_stats(
        &self,
        _: Request<proto::NodeGetVolumeStatsRequest>,
    ) -> Reply<proto::NodeGetVolumeStatsResponse> {
        lacking()
    }
}
