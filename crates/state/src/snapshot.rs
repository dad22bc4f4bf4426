//! The state as plain lists, for storing. Indexes are rebuilt from the records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pannier_model::{
    AclPolicy, AclRole, AclToken, Allocation, BackupSettings, Deployment, Disk, DynamicVolume, Errand, Evaluation,
    FeatureLevel, FencePolicy, GroupName, Index, JobRecord, JobSource, JobVersion, NameSeed, Namespace,
    NamespaceRecord, Node, NodePool, Plugin, PluginId, RootKey, ScalingEvent, SchedulerConfig, SnapshotId, StickyClaim,
    Timestamp, Transfer, Variable, VaultGrant, VersionTag, Volume,
};
use serde::{Deserialize, Serialize};

use crate::enrolments::Enrolments;
use crate::sign_in::SignIn;
use crate::{Restoration, State};

/// The state as it is stored and sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    index: Index,
    level: FeatureLevel,
    restoration: Option<Restoration>,
    scheduler_config: Option<(SchedulerConfig, Index)>,
    fence_policy: Option<FencePolicy>,
    name_seed: Option<NameSeed>,
    /// Each once, however many jobs and allocations share it.
    versions: Vec<Arc<JobVersion>>,
    jobs: Vec<StoredJob>,
    allocs: Vec<Arc<Allocation>>,
    evals: Vec<Arc<Evaluation>>,
    deployments: Vec<Arc<Deployment>>,
    nodes: Vec<Arc<Node>>,
    volumes: Vec<Arc<Volume>>,
    plugins: Vec<Arc<Plugin>>,
    disks: Vec<Arc<Disk>>,
    variables: Vec<Arc<Variable>>,
    root_keys: Vec<RootKey>,
    vault_grants: Vec<VaultGrant>,
    errands: Vec<Arc<Errand>>,
    snapshot_owners: Vec<((PluginId, SnapshotId), Namespace)>,
    policies: Vec<Arc<AclPolicy>>,
    roles: Vec<Arc<AclRole>>,
    tokens: Vec<Arc<AclToken>>,
    bootstrap_index: Index,
    sign_in: SignIn,
    enrolments: Enrolments,
    namespaces: Vec<NamespaceRecord>,
    pools: Vec<NodePool>,
    host_volumes: Vec<Arc<DynamicVolume>>,
    sticky_claims: Vec<StickyClaim>,
    backup_settings: Option<Arc<BackupSettings>>,
    transfers: Vec<Arc<Transfer>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StoredJob {
    current: Index,
    earlier: Vec<Index>,
    stable: BTreeSet<u64>,
    #[serde(default)]
    launched_until: Timestamp,
    #[serde(default)]
    scalings: BTreeMap<GroupName, Vec<ScalingEvent>>,
    #[serde(default)]
    sources: BTreeMap<u64, Arc<JobSource>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<u64, VersionTag>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rebalancing: Option<(Index, Timestamp)>,
    modify_index: Index,
}

/// A snapshot whose records do not fit together.
#[derive(Debug, thiserror::Error)]
#[error("the snapshot refers to job version {0}, which it does not hold")]
pub struct BrokenSnapshot(Index);

impl Snapshot {
    pub(crate) fn level(&self) -> FeatureLevel {
        self.level
    }
}

impl State {
    /// All records, in the form that is stored. The indexes are left out.
    pub fn snapshot(&self) -> Snapshot {
        let of_jobs = self.jobs().flat_map(|job| job.earlier.iter().chain([&job.current]));
        let versions: BTreeMap<_, _> =
            of_jobs.chain(self.allocs(..).map(|alloc| &alloc.job)).map(|version| (version.index, version)).collect();
        let stored = |job: &JobRecord| StoredJob {
            current: job.current.index,
            earlier: job.earlier.iter().map(|version| version.index).collect(),
            stable: job.stable.clone(),
            launched_until: job.launched_until,
            scalings: job.scalings.clone(),
            sources: job.sources.clone(),
            tags: job.tags.clone(),
            rebalancing: job.rebalancing,
            modify_index: job.modify_index,
        };
        Snapshot {
            index: self.index,
            level: self.level,
            restoration: self.restoration.clone(),
            scheduler_config: self.scheduler_config,
            fence_policy: self.fence_policy.clone(),
            name_seed: self.name_seed,
            versions: versions.into_values().cloned().collect(),
            jobs: self.jobs().map(stored).collect(),
            allocs: self.allocs.values().cloned().collect(),
            evals: self.evals.values().cloned().collect(),
            deployments: self.deployments.values().cloned().collect(),
            nodes: self.nodes.values().cloned().collect(),
            volumes: self.volumes.values().cloned().collect(),
            plugins: self.plugins.values().cloned().collect(),
            disks: self.disks.values().cloned().collect(),
            variables: self.variables.values().cloned().collect(),
            root_keys: self.root_keys.values().cloned().collect(),
            vault_grants: self.vault_grants.values().cloned().collect(),
            errands: self.errands.values().cloned().collect(),
            snapshot_owners: self.snapshot_owners.clone().into_iter().collect(),
            policies: self.access.policies.values().cloned().collect(),
            roles: self.access.roles.values().cloned().collect(),
            tokens: self.access.tokens.values().cloned().collect(),
            bootstrap_index: self.access.bootstrap_index,
            sign_in: self.sign_in.clone(),
            enrolments: self.enrolments.clone(),
            namespaces: self.tenancy.namespaces.values().cloned().collect(),
            pools: self.tenancy.pools.values().cloned().collect(),
            host_volumes: self.host_volumes.records(),
            sticky_claims: self.sticky_claims().cloned().collect(),
            backup_settings: self.transfers.settings.clone(),
            transfers: self.transfers.all.values().cloned().collect(),
        }
    }

    /// Builds the state, with its indexes, from a snapshot.
    pub fn restore(snapshot: Snapshot) -> Result<Self, BrokenSnapshot> {
        let versions: BTreeMap<_, _> = snapshot.versions.into_iter().map(|version| (version.index, version)).collect();
        let version = |index: Index| versions.get(&index).cloned().ok_or(BrokenSnapshot(index));
        let mut state = Self { index: snapshot.index, scheduler_config: snapshot.scheduler_config, ..Self::default() };
        for StoredJob {
            current,
            earlier,
            stable,
            launched_until,
            scalings,
            sources,
            tags,
            rebalancing,
            modify_index,
        } in snapshot.jobs
        {
            let earlier = earlier.into_iter().map(version).collect::<Result<_, _>>()?;
            let job = JobRecord {
                current: version(current)?,
                earlier,
                stable,
                launched_until,
                scalings,
                sources,
                tags,
                rebalancing,
                modify_index,
            };
            state.set_job(&job.current.spec.key(), Some(job.into()));
        }
        for mut alloc in snapshot.allocs {
            Arc::make_mut(&mut alloc).job = version(alloc.job_index)?;
            state.set_alloc(alloc.id, Some(alloc));
        }
        for eval in snapshot.evals {
            state.set_eval(eval.id, Some(eval));
        }
        for deployment in snapshot.deployments {
            state.set_deployment(deployment.id, Some(deployment));
        }
        for node in snapshot.nodes {
            state.set_node(node.id(), Some(node));
        }
        for volume in snapshot.volumes {
            state.set_volume(&volume.key.clone(), Some(volume));
        }
        for errand in snapshot.errands {
            state.set_errand(errand.id, Some(errand));
        }
        for disk in snapshot.disks {
            state.set_disk(&disk.id.clone(), Some(disk));
        }
        state.level = snapshot.level;
        state.restoration = snapshot.restoration;
        state.fence_policy = snapshot.fence_policy;
        state.name_seed = snapshot.name_seed;
        state.snapshot_owners = snapshot.snapshot_owners.into_iter().collect();
        state.plugins = snapshot.plugins.into_iter().map(|plugin| (plugin.id.clone(), plugin)).collect();
        state.variables = snapshot.variables.into_iter().map(|each| (each.key.clone(), each)).collect();
        state.root_keys = snapshot.root_keys.into_iter().map(|each| (each.id, each)).collect();
        state.vault_grants = snapshot.vault_grants.into_iter().map(|each| (each.accessor.clone(), each)).collect();
        state.access.policies = snapshot.policies.into_iter().map(|each| (each.name.clone(), each)).collect();
        state.access.roles = snapshot.roles.into_iter().map(|each| (each.id, each)).collect();
        state.access.bootstrap_index = snapshot.bootstrap_index;
        snapshot.tokens.into_iter().for_each(|token| state.access.set_token(token.accessor, Some(token)));
        snapshot.host_volumes.into_iter().for_each(|volume| state.host_volumes.set(volume.spec.id, Some(volume)));
        state.host_volumes.claims = snapshot.sticky_claims.into_iter().map(|each| (each.key.clone(), each)).collect();
        state.transfers.settings = snapshot.backup_settings;
        snapshot.transfers.into_iter().for_each(|each| drop(state.transfers.set(each.id, Some(each))));
        state.sign_in = snapshot.sign_in;
        state.enrolments = snapshot.enrolments;
        state.tenancy.pools = snapshot.pools.into_iter().map(|each| (each.name.clone(), each)).collect();
        state.tenancy.namespaces = snapshot.namespaces.into_iter().map(|each| (each.name.clone(), each)).collect();
        Ok(state)
    }
}
