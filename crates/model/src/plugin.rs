//! CSI plugins. Their health is computed from allocations, so only what they can do is kept here.

use serde::{Deserialize, Serialize};

use crate::{ExternalNodeId, Index, PluginId, Properties, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plugin {
    pub id: PluginId,
    /// The driver's own name, such as `ebs.csi.aws.com`.
    pub provider: String,
    pub version: String,
    /// What a controller last said. It outlives the controller, since a detach is owed all the same.
    pub controller: Option<ControllerAbilities>,
    pub create_index: Index,
    pub modify_index: Index,
    pub modified_at: Timestamp,
}

impl Plugin {
    pub fn attaches(&self) -> bool {
        self.controller.is_some_and(|controller| controller.attaches)
    }
}

/// What one running plugin task says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PluginReport {
    pub provider: String,
    pub version: String,
    pub controller: Option<ControllerAbilities>,
    pub node: Option<NodeAbilities>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControllerAbilities {
    pub creates: bool,
    pub attaches: bool,
    pub attaches_read_only: bool,
    pub lists: bool,
    pub lists_attachments: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeAbilities {
    pub external_id: ExternalNodeId,
    pub stages: bool,
    /// Zero means no limit.
    pub max_volumes: u64,
    pub topology: Properties,
}
