//! A job as its author specified it, with every default and merge applied. It serialises to Nomad's JSON.

mod connect;
mod errors;
mod group;
mod keyword;
mod pattern;
mod periodic;
mod placement;
mod policy;
mod recipe;
mod resources;
mod service;
mod storage;
mod task;
#[cfg(test)]
mod tests;
mod validate;
mod wire;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::connect::*;
pub use self::errors::{JobErrors, JobProblem};
pub use self::group::*;
pub use self::keyword::UnknownKeyword;
pub(crate) use self::keyword::keywords;
pub use self::pattern::regex_from_go;
pub use self::periodic::PeriodicConfig;
pub use self::placement::*;
pub use self::policy::*;
pub use self::recipe::*;
pub use self::resources::*;
pub use self::service::*;
pub use self::storage::*;
pub use self::task::*;
pub use self::wire::StrangeKey;
use crate::{JobId, JobKey, Namespace};

keywords! {
    JobType { Service = "service", Batch = "batch", System = "system", Sysbatch = "sysbatch" }
    /// Whether a dispatch may carry a payload.
    PayloadRule { Optional = "optional", Required = "required", Forbidden = "forbidden" }
}

impl JobType {
    /// Whether the job runs once on every eligible node, instead of `count` times.
    pub fn runs_on_every_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }

    /// Whether a task that exits with success is finished.
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }
}

/// Holds nothing that the cluster assigns, such as a version or a status, so equal jobs have the same specification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: JobId,
    pub name: String,
    pub namespace: Namespace,
    pub region: String,
    #[serde(rename = "Type")]
    pub job_type: JobType,
    pub priority: u32,
    pub all_at_once: bool,
    /// Names or patterns with `*`.
    pub datacenters: Vec<String>,
    pub node_pool: String,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    pub task_groups: Vec<TaskGroup>,
    pub update: JobUpdate,
    pub multiregion: Option<Multiregion>,
    pub periodic: Option<PeriodicConfig>,
    #[serde(rename = "ParameterizedJob")]
    pub parameterized: Option<ParameterizedConfig>,
    pub meta: BTreeMap<String, String>,
    pub consul_namespace: String,
    pub vault_namespace: String,
    #[serde(rename = "UI")]
    pub ui: Option<JobUi>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            id: JobId::default(),
            name: String::new(),
            namespace: Namespace::standard(),
            region: "global".into(),
            job_type: JobType::Service,
            priority: 50,
            all_at_once: false,
            datacenters: vec!["*".into()],
            node_pool: "default".into(),
            constraints: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            task_groups: Vec::new(),
            update: JobUpdate::default(),
            multiregion: None,
            periodic: None,
            parameterized: None,
            meta: BTreeMap::new(),
            consul_namespace: String::new(),
            vault_namespace: String::new(),
            ui: None,
        }
    }
}

impl Job {
    /// Its namespace and ID.
    pub fn key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.id.clone() }
    }

    /// The lowest at which every server can read it, and keeps all that its identities ask for.
    pub fn level(&self) -> crate::FeatureLevel {
        let mut services = self.task_groups.iter().flat_map(TaskGroup::all_services);
        let has_ipv6 = services.any(|service| service.uses_mode(AddressMode::AllocIpv6));
        let mut identities = self.task_groups.iter().flat_map(TaskGroup::all_identities);
        let has_claims = identities.any(|identity| !identity.extra_claims.is_empty());
        let has_later_keys = self.task_groups.iter().any(TaskGroup::has_later_keys);
        if has_ipv6 || has_claims || has_later_keys { crate::FeatureLevel::PROOFS } else { crate::FeatureLevel::FIRST }
    }

    pub fn group(&self, name: &str) -> Option<&TaskGroup> {
        self.task_groups.iter().find(|group| group.name.as_str() == name)
    }
}

/// A `parameterized` block: what a dispatch must and may bring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct ParameterizedConfig {
    pub payload: PayloadRule,
    pub meta_required: Vec<String>,
    pub meta_optional: Vec<String>,
}

/// A `multiregion` block, as Nomad's JSON has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Multiregion {
    pub strategy: MultiregionStrategy,
    pub regions: Vec<MultiregionRegion>,
}

/// The `strategy` of a `multiregion` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct MultiregionStrategy {
    pub max_parallel: u32,
    pub on_failure: String,
}

/// One `region` of a `multiregion` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct MultiregionRegion {
    pub name: String,
    pub count: u32,
    pub datacenters: Vec<String>,
    pub node_pool: String,
    pub meta: BTreeMap<String, String>,
}

impl Default for MultiregionRegion {
    fn default() -> Self {
        Self { name: String::new(), count: 1, datacenters: Vec::new(), node_pool: String::new(), meta: BTreeMap::new() }
    }
}

/// What a web page shows beside the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobUi {
    pub description: String,
    pub links: Vec<JobLink>,
}

/// A `link` in a job's `ui` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobLink {
    pub label: String,
    pub url: String,
}
