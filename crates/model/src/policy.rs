//! What a policy grants, in the words of Nomad's policy language.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::FeatureLevel;
use crate::job::keywords;

keywords! {
    NamespaceRight {
        Deny = "deny", ListJobs = "list-jobs", ParseJob = "parse-job", ReadJob = "read-job", SubmitJob = "submit-job",
        DispatchJob = "dispatch-job", ReadLogs = "read-logs", ReadFs = "read-fs", AllocExec = "alloc-exec",
        AllocNodeExec = "alloc-node-exec", AllocLifecycle = "alloc-lifecycle",
        RegisterPlugin = "csi-register-plugin", WriteVolume = "csi-write-volume", ReadVolume = "csi-read-volume",
        ListVolume = "csi-list-volume", MountVolume = "csi-mount-volume",
        ListScalingPolicies = "list-scaling-policies", ReadScalingPolicy = "read-scaling-policy",
        ReadJobScaling = "read-job-scaling", ScaleJob = "scale-job",
        SentinelOverride = "sentinel-override", SubmitRecommendation = "submit-recommendation",
        RegisterJob = "register-job", PlanJob = "plan-job", RevertJob = "revert-job", StableJob = "stable-job",
        DeregisterJob = "deregister-job", PurgeJob = "purge-job", EvaluateJob = "evaluate-job",
        ForcePeriodicJob = "force-periodic-job", TagJobVersion = "tag-job-version",
        FailDeployment = "fail-deployment", PauseDeployment = "pause-deployment",
        PromoteDeployment = "promote-deployment", UnblockDeployment = "unblock-deployment",
        CancelDeployment = "cancel-deployment", SetAllocHealth = "set-alloc-health-deployment",
        CollectAlloc = "gc-allocation", PauseAlloc = "pause-allocation",
        DeleteRegistration = "delete-service-registration",
        CreateHostVolume = "host-volume-create", DeleteHostVolume = "host-volume-delete",
        ReadHostVolume = "host-volume-read", RegisterHostVolume = "host-volume-register",
        WriteHostVolume = "host-volume-write",
    }
    VariableRight { Deny = "deny", List = "list", Read = "read", Write = "write", Destroy = "destroy" }
    PoolRight { Deny = "deny", Read = "read", Write = "write", Delete = "delete" }
    HostVolumeRight { Deny = "deny", ReadOnly = "mount-readonly", ReadWrite = "mount-readwrite" }
    /// What otherwise takes a management token.
    OperatorRight {
        Deny = "deny", ReadKeys = "keyring-read", RotateKeys = "keyring-rotate", DeleteKeys = "keyring-delete",
        ReadLicense = "license-read", SaveSnapshot = "snapshot-save",
    }
    /// What a policy grants as a whole, without names.
    Area { Agent = "agent", Node = "node", Operator = "operator", Plugin = "plugin", Quota = "quota" }
    /// Of two that apply, the later wins.
    Level { List = "list", Read = "read", Write = "write", Deny = "deny" }
}

/// Rights by name, or by a pattern with `*`. The default of each kind of right is `deny`.
pub type Grants<Right> = BTreeMap<String, BTreeSet<Right>>;

/// What a policy allows and denies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub namespaces: Grants<NamespaceRight>,
    /// By [`Rules::variable_key`].
    pub variables: Grants<VariableRight>,
    pub pools: Grants<PoolRight>,
    pub host_volumes: Grants<HostVolumeRight>,
    pub areas: BTreeMap<Area, Level>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub operator: BTreeSet<OperatorRight>,
}

impl Rules {
    /// A namespace and a path are matched as one text. Neither can hold what parts them.
    pub fn variable_key(namespace: &str, path: &str) -> String {
        format!("{namespace}\0{path}")
    }

    /// Adds another policy's rules, as for a token that has both.
    pub fn absorb(&mut self, other: &Self) {
        fn merge<Right: Copy + Ord>(own: &mut Grants<Right>, other: &Grants<Right>) {
            other.iter().for_each(|(name, rights)| own.entry(name.clone()).or_default().extend(rights));
        }
        merge(&mut self.namespaces, &other.namespaces);
        merge(&mut self.variables, &other.variables);
        merge(&mut self.pools, &other.pools);
        merge(&mut self.host_volumes, &other.host_volumes);
        self.operator.extend(&other.operator);
        other.areas.iter().for_each(|(area, level)| self.set_level(*area, *level));
    }

    /// The lowest level at which every server knows all of its words.
    pub fn level(&self) -> FeatureLevel {
        let has_newer = self.namespaces.values().flatten().any(|right| *right >= NamespaceRight::RegisterJob);
        if has_newer || !self.operator.is_empty() { FeatureLevel::PROOFS } else { FeatureLevel::FIRST }
    }

    /// Of two levels for one area the higher counts, and `deny` is the highest.
    pub fn set_level(&mut self, area: Area, level: Level) {
        self.areas.entry(area).and_modify(|own| *own = level.max(*own)).or_insert(level);
    }
}
