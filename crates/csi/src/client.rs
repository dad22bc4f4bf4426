use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tonic::codegen::http::uri::PathAndQuery;

use crate::connection::{Connection, Unanswered};
use crate::error::{CallError, Code, GrpcCode, Scrubber};
use crate::proto::{self, Empty, Expansion, PluginFeature};
use crate::types::{
    Context, ControllerPublish, ControllerUnpublish, CreateVolume, DeleteVolume, Description, ListedVolume,
    NodeDescription, NodePublish, NodeStage, NodeUnpublish, NodeUnstage, Page, ValidateCapabilities, Validation,
    Volume,
};

/// The longest deadline that is sent. The `grpc-timeout` header cannot express every `Duration`.
const DEADLINE_MAX: Duration = Duration::from_secs(24 * 3600);

/// Small enough for a page to fit in one message, and within what cloud providers accept.
const PAGE_ENTRIES: u32 = 100;

/// Calls the plugin that listens on one Unix socket.
///
/// Every method takes the time that it may last. Dropping its future cancels the call, with an unknown outcome.
#[derive(Clone, Debug)]
pub struct Client {
    socket: Arc<Path>,
}

impl Client {
    /// Does no I/O, so the socket need not exist yet.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into().into() }
    }

    /// Whether the plugin is ready. `false` means that it is healthy but still starting.
    pub async fn probe(&self, deadline: Duration) -> Result<bool, CallError> {
        let reply: proto::ProbeResponse = self.ask("/csi.v1.Identity/Probe", deadline).await?;
        Ok(reply.ready.is_none_or(|ready| ready.value))
    }

    /// Asks the plugin about itself, and about the services named. The deadline covers all the calls.
    pub async fn describe(&self, controller: bool, node: bool, deadline: Duration) -> Result<Description, CallError> {
        let began = Instant::now();
        let left = || deadline.saturating_sub(began.elapsed());
        let info: proto::GetPluginInfoResponse = self.ask("/csi.v1.Identity/GetPluginInfo", left()).await?;
        if info.name.is_empty() {
            return Err(CallError::malformed("GetPluginInfo returned no name"));
        }
        let features: proto::Capabilities = self.ask("/csi.v1.Identity/GetPluginCapabilities", left()).await?;
        let mut description = Description {
            name: info.name,
            version: info.vendor_version,
            has_controller: features.has(PluginFeature::ControllerService),
            has_topology: features.has(PluginFeature::AccessibilityConstraints),
            expands_offline: features.has_expansion(Expansion::Offline) && !features.has_expansion(Expansion::Online),
            controller: None,
            node: None,
        };
        if controller && description.has_controller {
            let features: proto::Capabilities =
                self.ask("/csi.v1.Controller/ControllerGetCapabilities", left()).await?;
            description.controller = Some(features.into());
        }
        if node {
            let features: proto::Capabilities = self.ask("/csi.v1.Node/NodeGetCapabilities", left()).await?;
            let info: proto::NodeGetInfoResponse = self.ask("/csi.v1.Node/NodeGetInfo", left()).await?;
            if info.node_id.is_empty() {
                return Err(CallError::malformed("NodeGetInfo returned no node ID"));
            }
            description.node = Some(NodeDescription {
                node_id: info.node_id,
                max_volumes: u64::try_from(info.max_volumes_per_node).ok().filter(|limit| *limit > 0),
                topology: info.accessible_topology.unwrap_or_default().segments,
                capabilities: features.into(),
            });
        }
        Ok(description)
    }

    pub async fn create_volume(&self, request: &CreateVolume, deadline: Duration) -> Result<Volume, CallError> {
        let scrubber = Scrubber::new(&request.secrets, &request.capabilities);
        let message = proto::CreateVolumeRequest::from(request);
        let reply: proto::CreateVolumeResponse =
            self.call("/csi.v1.Controller/CreateVolume", message, &scrubber, deadline).await?;
        let volume = reply.volume.filter(|volume| !volume.volume_id.is_empty());
        volume.map(Volume::from).ok_or_else(|| CallError::malformed("CreateVolume returned no volume ID"))
    }

    pub async fn delete_volume(&self, request: &DeleteVolume, deadline: Duration) -> Result<(), CallError> {
        let scrubber = Scrubber::new(&request.secrets, []);
        let message = proto::DeleteVolumeRequest::from(request);
        self.call("/csi.v1.Controller/DeleteVolume", message, &scrubber, deadline).await
    }

    pub async fn validate_capabilities(
        &self,
        request: &ValidateCapabilities,
        deadline: Duration,
    ) -> Result<Validation, CallError> {
        let scrubber = Scrubber::new(&request.secrets, &request.capabilities);
        let message = proto::ValidateVolumeCapabilitiesRequest::from(request);
        let asked = message.volume_capabilities.clone();
        let reply: proto::ValidateVolumeCapabilitiesResponse =
            self.call("/csi.v1.Controller/ValidateVolumeCapabilities", message, &scrubber, deadline).await?;
        let message = scrubber.scrub(&reply.message);
        let Some(confirmed) = reply.confirmed else { return Ok(Validation::Unconfirmed { message }) };
        // Plugins may echo a capability without its access type or mount options, so only modes are compared.
        let echoed = confirmed.volume_capabilities;
        let missing = asked.iter().position(|each| !echoed.iter().any(|echo| echo.access == each.access));
        Ok(match missing {
            Some(at) if !echoed.is_empty() => {
                let mode = request.capabilities[at].access_mode;
                Validation::Unconfirmed { message: format!("access mode {mode:?} was not confirmed") }
            }
            _ => Validation::Confirmed,
        })
    }

    /// Attaches a volume to a node, and returns the publish context for the node's calls.
    pub async fn controller_publish(
        &self,
        request: &ControllerPublish,
        deadline: Duration,
    ) -> Result<Context, CallError> {
        let scrubber = Scrubber::new(&request.secrets, [&request.capability]);
        let message = proto::ControllerPublishVolumeRequest::from(request);
        let reply: proto::ControllerPublishVolumeResponse =
            self.call("/csi.v1.Controller/ControllerPublishVolume", message, &scrubber, deadline).await?;
        Ok(reply.publish_context)
    }

    pub async fn controller_unpublish(
        &self,
        request: &ControllerUnpublish,
        deadline: Duration,
    ) -> Result<(), CallError> {
        let scrubber = Scrubber::new(&request.secrets, []);
        let message = proto::ControllerUnpublishVolumeRequest::from(request);
        self.call("/csi.v1.Controller/ControllerUnpublishVolume", message, &scrubber, deadline).await
    }

    /// Reads every page, within one deadline, and sorts by volume ID. A plugin may omit volumes that exist.
    pub async fn list_volumes(&self, deadline: Duration) -> Result<Vec<ListedVolume>, CallError> {
        let began = Instant::now();
        let mut volumes = BTreeMap::new();
        let mut tokens = BTreeSet::new();
        let mut wanted = Page { entries_max: PAGE_ENTRIES, token: String::new() };
        loop {
            let page = self.page_of_volumes(&wanted, deadline.saturating_sub(began.elapsed())).await?;
            volumes.extend(page.entries.into_iter().map(|entry| (entry.volume.volume_id.clone(), entry)));
            if page.next_token.is_empty() {
                return Ok(volumes.into_values().collect());
            }
            if !tokens.insert(page.next_token.clone()) {
                return Err(CallError::malformed("ListVolumes returned the same page token twice"));
            }
            wanted.token = page.next_token;
        }
    }

    pub async fn node_stage(&self, request: &NodeStage, deadline: Duration) -> Result<(), CallError> {
        let scrubber = Scrubber::new(&request.secrets, [&request.capability]);
        let message = proto::NodeStageVolumeRequest::from(request);
        self.call("/csi.v1.Node/NodeStageVolume", message, &scrubber, deadline).await
    }

    pub async fn node_unstage(&self, request: &NodeUnstage, deadline: Duration) -> Result<(), CallError> {
        let message = proto::NodeUnstageVolumeRequest::from(request);
        self.call("/csi.v1.Node/NodeUnstageVolume", message, &Scrubber::default(), deadline).await
    }

    pub async fn node_publish(&self, request: &NodePublish, deadline: Duration) -> Result<(), CallError> {
        let scrubber = Scrubber::new(&request.secrets, [&request.capability]);
        let message = proto::NodePublishVolumeRequest::from(request);
        self.call("/csi.v1.Node/NodePublishVolume", message, &scrubber, deadline).await
    }

    pub async fn node_unpublish(&self, request: &NodeUnpublish, deadline: Duration) -> Result<(), CallError> {
        let message = proto::NodeUnpublishVolumeRequest::from(request);
        self.call("/csi.v1.Node/NodeUnpublishVolume", message, &Scrubber::default(), deadline).await
    }

    async fn ask<Reply>(&self, method: &'static str, deadline: Duration) -> Result<Reply, CallError>
    where
        Reply: prost::Message + Default + 'static,
    {
        self.call(method, Empty {}, &Scrubber::default(), deadline).await
    }

    pub(crate) async fn call<Reply>(
        &self,
        method: &'static str,
        message: impl prost::Message + 'static,
        scrubber: &Scrubber,
        deadline: Duration,
    ) -> Result<Reply, CallError>
    where
        Reply: prost::Message + Default + 'static,
    {
        let began = Instant::now();
        let deadline = deadline.min(DEADLINE_MAX);
        let not_sent = |cause: &dyn std::fmt::Display| {
            CallError::new(Code::NotSent, format!("cannot connect to {}: {cause}", self.socket.display()))
        };
        let connection = timeout(deadline, Connection::open(&self.socket))
            .await
            .map_err(|elapsed| not_sent(&elapsed))?
            .map_err(|error| not_sent(&error))?;

        let left = deadline.saturating_sub(began.elapsed());
        let mut request = tonic::Request::new(message);
        request.set_timeout(left);
        let mut grpc = tonic::client::Grpc::with_origin(connection, Connection::origin());
        let call = grpc.unary(request, PathAndQuery::from_static(method), tonic_prost::ProstCodec::default());
        let late = || CallError::new(Code::NoAnswer, format!("the deadline of {deadline:.1?} passed"));
        let status = match timeout(left, call).await.map_err(|_| late())? {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(status) => status,
        };

        let message = scrubber.scrub(status.message());
        if status.source().is_some_and(<dyn Error>::is::<Unanswered>) {
            return Err(CallError::new(Code::NoAnswer, message));
        }
        match GrpcCode::of(&status) {
            // The plugin's gRPC library, whose timer rounds, ended the call. Its handler may well be running still.
            GrpcCode::Cancelled | GrpcCode::DeadlineExceeded if began.elapsed() >= deadline.mul_f64(0.9) => Err(late()),
            code => Err(CallError::new(Code::Answered(code), message)),
        }
    }
}
