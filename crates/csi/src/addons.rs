//! csi-addons' NetworkFence, which a controller serves on a socket of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::Scrubber;
use crate::proto::Empty;
use crate::{CallError, Client, Secrets};

mod proto {
    tonic::include_proto!("addons");
}

const NETWORK_FENCE: i32 = 1;

/// It holds secrets.
impl fmt::Debug for proto::FenceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FenceRequest").field("cidrs", &self.cidrs).finish_non_exhaustive()
    }
}

pub struct FenceOrder {
    pub address: IpAddr,
    /// They name the storage system, as Ceph's `clusterID` does.
    pub parameters: BTreeMap<String, String>,
    pub secrets: Secrets,
}

#[derive(Clone, Debug)]
pub struct AddonsClient(Client);

impl AddonsClient {
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self(Client::new(socket))
    }

    pub async fn fences_networks(&self, deadline: Duration) -> Result<bool, CallError> {
        let method = "/identity.Identity/GetCapabilities";
        let reply: proto::Capabilities = self.0.call(method, Empty {}, &Scrubber::default(), deadline).await?;
        Ok(reply.capabilities.iter().filter_map(|each| each.network_fence).any(|fence| fence.kind == NETWORK_FENCE))
    }

    pub async fn fence(&self, order: &FenceOrder, deadline: Duration) -> Result<(), CallError> {
        self.send("/fence.FenceController/FenceClusterNetwork", order, deadline).await
    }

    pub async fn unfence(&self, order: &FenceOrder, deadline: Duration) -> Result<(), CallError> {
        self.send("/fence.FenceController/UnfenceClusterNetwork", order, deadline).await
    }

    async fn send(&self, method: &'static str, order: &FenceOrder, deadline: Duration) -> Result<(), CallError> {
        let bits = if order.address.is_ipv4() { 32 } else { 128 };
        let request = proto::FenceRequest {
            parameters: order.parameters.clone(),
            secrets: order.secrets.0.clone(),
            cidrs: vec![proto::Block { cidr: format!("{}/{bits}", order.address) }],
        };
        self.0.call(method, request, &Scrubber::new(&order.secrets, []), deadline).await
    }
}
