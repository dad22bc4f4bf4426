//! Tasks that are placed together.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Affinity, Constraint, Disconnect, EphemeralDisk, MigrateStrategy, NetworkResource, ReschedulePolicy, RestartPolicy,
    ScalingPolicy, Service, Spread, Task, UpdateStrategy, VolumeRequest,
};
use crate::{GroupName, Span};

/// A `group` block: tasks that are placed together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskGroup {
    pub name: GroupName,
    pub count: u32,
    pub update: Option<UpdateStrategy>,
    pub migrate: Option<MigrateStrategy>,
    pub constraints: Vec<Constraint>,
    pub scaling: Option<ScalingPolicy>,
    pub restart_policy: RestartPolicy,
    pub tasks: Vec<Task>,
    pub ephemeral_disk: EphemeralDisk,
    pub meta: BTreeMap<String, String>,
    /// `None` in system jobs.
    pub reschedule_policy: Option<ReschedulePolicy>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    pub networks: Vec<NetworkResource>,
    pub consul: Consul,
    pub services: Vec<Service>,
    pub volumes: BTreeMap<String, VolumeRequest>,
    pub shutdown_delay: Option<Span>,
    /// Also `disconnect.stop_on_client_after`.
    pub stop_after_client_disconnect: Option<Span>,
    /// Also `disconnect.lost_after`.
    pub max_client_disconnect: Option<Span>,
    pub disconnect: Option<Disconnect>,
    /// An allocation of a batch job is stopped this long after its node has received it. Zero is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_run_duration: Option<Span>,
    /// Services of the built-in catalogue. None of its allocations is placed until each has a healthy instance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wait_for: Vec<String>,
}

impl Default for TaskGroup {
    fn default() -> Self {
        Self {
            name: GroupName::default(),
            count: 1,
            update: None,
            migrate: None,
            constraints: Vec::new(),
            scaling: None,
            restart_policy: RestartPolicy::default(),
            tasks: Vec::new(),
            ephemeral_disk: EphemeralDisk::default(),
            meta: BTreeMap::new(),
            reschedule_policy: None,
            affinities: Vec::new(),
            spreads: Vec::new(),
            networks: Vec::new(),
            consul: Consul::default(),
            services: Vec::new(),
            volumes: BTreeMap::new(),
            shutdown_delay: None,
            stop_after_client_disconnect: None,
            max_client_disconnect: None,
            disconnect: None,
            max_run_duration: None,
            wait_for: Vec::new(),
        }
    }
}

impl TaskGroup {
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name.as_str() == name)
    }

    /// Its own and its tasks'.
    pub fn all_services(&self) -> impl Iterator<Item = &Service> {
        self.services.iter().chain(self.tasks.iter().flat_map(|task| &task.services))
    }

    /// Those of its tasks and its services.
    pub fn all_identities(&self) -> impl Iterator<Item = &super::WorkloadIdentity> {
        let of_tasks = self.tasks.iter().flat_map(|task| task.identity.iter().chain(&task.identities));
        of_tasks.chain(self.all_services().flat_map(|service| &service.identity))
    }

    /// Whether a drain starts an allocation's replacement before it stops the allocation.
    pub fn starts_first(&self) -> bool {
        self.migrate.as_ref().is_some_and(|migrate| migrate.start_first)
    }

    /// Whether a template has its allocations restart in turn.
    pub fn restarts_in_turn(&self) -> bool {
        self.tasks.iter().flat_map(|task| &task.templates).any(|template| template.rolling)
    }

    /// Whether it has a key that release 0.1.0 would drop, and so not honour.
    pub(super) fn has_later_keys(&self) -> bool {
        let backs_up = self.volumes.values().any(|volume| volume.create.as_ref().is_some_and(|it| it.backup.is_some()));
        backs_up || self.starts_first() || self.restarts_in_turn() || !self.wait_for.is_empty()
    }

    /// The network that its tasks share, unless they use the host's.
    pub fn own_network(&self) -> Option<&NetworkResource> {
        self.networks.first().filter(|network| !["", "host"].contains(&&*network.mode))
    }
}

/// A `consul` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Consul {
    pub namespace: String,
    pub cluster: String,
    pub partition: String,
}
