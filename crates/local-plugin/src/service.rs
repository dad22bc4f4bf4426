//! The three gRPC services. Each call runs to its end on a thread, even if its caller hangs up.

use std::sync::Arc;

use pannier_csi::proto::{
    Capabilities, ControllerExpandVolumeRequest, ControllerExpandVolumeResponse, ControllerFeature,
    ControllerGetVolumeRequest, ControllerPublishVolumeRequest, ControllerPublishVolumeResponse,
    ControllerUnpublishVolumeRequest, CreateSnapshotRequest, CreateVolumeRequest, CreateVolumeResponse,
    DeleteSnapshotRequest, DeleteVolumeRequest, Empty, Expansion, GetPluginInfoResponse, ListEntry,
    ListSnapshotsRequest, ListSnapshotsResponse, ListVolumesRequest, ListVolumesResponse, NodeExpandVolumeRequest,
    NodeExpandVolumeResponse, NodeFeature, NodeGetInfoResponse, NodeGetVolumeStatsRequest, NodeGetVolumeStatsResponse,
    NodePublishVolumeRequest, NodeStageVolumeRequest, NodeUnpublishVolumeRequest, NodeUnstageVolumeRequest,
    PluginFeature, ProbeResponse, Readiness, SnapshotEntry, ValidateVolumeCapabilitiesRequest,
    ValidateVolumeCapabilitiesResponse, controller_server, identity_server, node_server,
};
use tonic::{Request, Response};

use crate::node::Node;
use crate::{Context, PROVIDER, Result, controller, expansion, snapshots, statistics};

type Reply<T> = Result<Response<T>>;

#[derive(Clone)]
pub struct Plugin(pub Arc<Node>);

impl Plugin {
    async fn call<A, B>(&self, request: Request<A>, work: fn(&Node, A) -> Result<B>) -> Reply<B>
    where
        A: Send + 'static,
        B: Send + 'static,
    {
        let node = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&node, request.into_inner())).await;
        done.doing("running the call")?.map(Response::new)
    }
}

#[tonic::async_trait]
impl identity_server::Identity for Plugin {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<GetPluginInfoResponse> {
        Ok(Response::new(GetPluginInfoResponse {
            name: PROVIDER.into(),
            vendor_version: env!("CARGO_PKG_VERSION").into(),
        }))
    }

    async fn get_plugin_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        let features = [PluginFeature::ControllerService, PluginFeature::AccessibilityConstraints];
        Ok(Response::new(Capabilities::of(features).with_expansion(Expansion::Online)))
    }

    async fn probe(&self, _: Request<Empty>) -> Reply<ProbeResponse> {
        Ok(Response::new(ProbeResponse { ready: Some(Readiness { value: true }) }))
    }
}

#[tonic::async_trait]
impl controller_server::Controller for Plugin {
    async fn controller_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        use ControllerFeature::*;
        let features = [
            CreateDeleteVolume,
            PublishUnpublishVolume,
            ListVolumes,
            ListVolumesPublishedNodes,
            CreateDeleteSnapshot,
            ListSnapshots,
            CloneVolume,
            ExpandVolume,
            GetVolume,
            VolumeCondition,
            SingleNodeMultiWriter,
        ];
        Ok(Response::new(Capabilities::of(features)))
    }

    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Reply<CreateVolumeResponse> {
        self.call(request, controller::create).await
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Reply<Empty> {
        self.call(request, |node, request| controller::delete(&node.store, request)).await
    }

    async fn controller_publish_volume(
        &self,
        request: Request<ControllerPublishVolumeRequest>,
    ) -> Reply<ControllerPublishVolumeResponse> {
        self.call(request, |node, request| controller::publish(&node.store, request)).await
    }

    async fn controller_unpublish_volume(&self, request: Request<ControllerUnpublishVolumeRequest>) -> Reply<Empty> {
        self.call(request, |node, request| controller::unpublish(&node.store, request)).await
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<ValidateVolumeCapabilitiesResponse> {
        self.call(request, |node, request| controller::validate(&node.store, request)).await
    }

    async fn list_volumes(&self, request: Request<ListVolumesRequest>) -> Reply<ListVolumesResponse> {
        self.call(request, controller::list).await
    }

    async fn controller_get_volume(&self, request: Request<ControllerGetVolumeRequest>) -> Reply<ListEntry> {
        self.call(request, controller::get).await
    }

    async fn controller_expand_volume(
        &self,
        request: Request<ControllerExpandVolumeRequest>,
    ) -> Reply<ControllerExpandVolumeResponse> {
        self.call(request, |node, request| expansion::on_controller(&node.store, request)).await
    }

    async fn create_snapshot(&self, request: Request<CreateSnapshotRequest>) -> Reply<SnapshotEntry> {
        self.call(request, snapshots::create).await
    }

    async fn delete_snapshot(&self, request: Request<DeleteSnapshotRequest>) -> Reply<Empty> {
        self.call(request, |node, request| snapshots::delete(&node.store, request)).await
    }

    async fn list_snapshots(&self, request: Request<ListSnapshotsRequest>) -> Reply<ListSnapshotsResponse> {
        self.call(request, |node, request| snapshots::list(&node.store, request)).await
    }
}

#[tonic::async_trait]
impl node_server::Node for Plugin {
    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<Capabilities> {
        use NodeFeature::*;
        let features = [StageUnstageVolume, GetVolumeStats, ExpandVolume, VolumeCondition, SingleNodeMultiWriter];
        Ok(Response::new(Capabilities::of(features)))
    }

    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeGetInfoResponse> {
        let accessible_topology = Some(self.0.topology.clone());
        Ok(Response::new(NodeGetInfoResponse { node_id: self.0.id.clone(), accessible_topology, ..Default::default() }))
    }

    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Reply<Empty> {
        self.call(request, Node::stage).await
    }

    async fn node_unstage_volume(&self, request: Request<NodeUnstageVolumeRequest>) -> Reply<Empty> {
        self.call(request, Node::unstage).await
    }

    async fn node_publish_volume(&self, request: Request<NodePublishVolumeRequest>) -> Reply<Empty> {
        self.call(request, Node::publish).await
    }

    async fn node_unpublish_volume(&self, request: Request<NodeUnpublishVolumeRequest>) -> Reply<Empty> {
        self.call(request, Node::unpublish).await
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Reply<NodeExpandVolumeResponse> {
        self.call(request, expansion::on_node).await
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Reply<NodeGetVolumeStatsResponse> {
        self.call(request, statistics::measure).await
    }
}
