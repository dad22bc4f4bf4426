//! One process or container, and the files it is given.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::{keywords, or_empty};
use super::{
    Affinity, Constraint, Consul, CsiPluginConfig, Resources, RestartPolicy, ScalingPolicy, Service, VolumeMount,
};
use crate::{Span, TaskName};

keywords! {
    LifecycleHook { Prestart = "prestart", Poststart = "poststart", Poststop = "poststop" }
    /// What happens to a task when a template or a token changes.
    ChangeMode { Restart = "restart", Noop = "noop", Signal = "signal", Script = "script" }
    /// Where a `secret` block reads. A job may name another, which gives nothing.
    SecretProvider { Nomad = "nomad", Vault = "vault" }
    ArtifactMode { Any = "any", File = "file", Dir = "dir" }
}

/// A `task` block: one program, and the driver that runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Task {
    pub name: TaskName,
    pub driver: String,
    pub user: String,
    /// Read only by the driver. A nested block is a list of objects.
    pub config: BTreeMap<String, serde_json::Value>,
    pub env: BTreeMap<String, String>,
    pub services: Vec<Service>,
    pub vault: Option<Vault>,
    pub templates: Vec<Template>,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub resources: Resources,
    pub restart_policy: RestartPolicy,
    pub dispatch_payload: Option<DispatchPayloadConfig>,
    /// `None` in a main task.
    pub lifecycle: Option<Lifecycle>,
    pub meta: BTreeMap<String, String>,
    pub kill_timeout: Span,
    pub log_config: LogConfig,
    pub artifacts: Vec<Artifact>,
    pub leader: bool,
    pub shutdown_delay: Span,
    pub volume_mounts: Vec<VolumeMount>,
    pub scaling_policies: Vec<ScalingPolicy>,
    /// Empty leaves the choice to the driver.
    pub kill_signal: String,
    pub kind: String,
    #[serde(rename = "CSIPluginConfig")]
    pub csi_plugin_config: Option<CsiPluginConfig>,
    /// The one without a name.
    pub identity: Option<WorkloadIdentity>,
    pub identities: Vec<WorkloadIdentity>,
    pub actions: Vec<TaskAction>,
    pub consul: Option<Consul>,
    pub secrets: Vec<TaskSecret>,
}

impl Default for Task {
    fn default() -> Self {
        Self {
            name: TaskName::default(),
            driver: String::new(),
            user: String::new(),
            config: BTreeMap::new(),
            env: BTreeMap::new(),
            services: Vec::new(),
            vault: None,
            templates: Vec::new(),
            constraints: Vec::new(),
            affinities: Vec::new(),
            resources: Resources::default(),
            restart_policy: RestartPolicy::default(),
            dispatch_payload: None,
            lifecycle: None,
            meta: BTreeMap::new(),
            kill_timeout: Span::secs(5),
            log_config: LogConfig::default(),
            artifacts: Vec::new(),
            leader: false,
            shutdown_delay: Span::ZERO,
            volume_mounts: Vec::new(),
            scaling_policies: Vec::new(),
            kill_signal: String::new(),
            kind: String::new(),
            csi_plugin_config: None,
            identity: None,
            identities: Vec::new(),
            actions: Vec::new(),
            consul: None,
            secrets: Vec::new(),
        }
    }
}

/// A `lifecycle` block: when a task runs, if it is not a main one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Lifecycle {
    pub hook: LifecycleHook,
    pub sidecar: bool,
}

/// A `logs` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct LogConfig {
    pub max_files: u32,
    #[serde(rename = "MaxFileSizeMB")]
    pub max_file_size_mb: u32,
    pub disabled: bool,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { max_files: 10, max_file_size_mb: 10, disabled: false }
    }
}

/// A `template` block: a file that is rendered for a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Template {
    pub source_path: String,
    pub dest_path: String,
    pub embedded_tmpl: String,
    pub change_mode: ChangeMode,
    pub change_signal: String,
    pub change_script: Option<ChangeScript>,
    pub splay: Span,
    /// In octal.
    pub perms: String,
    pub uid: Option<i64>,
    pub gid: Option<i64>,
    pub left_delim: String,
    pub right_delim: String,
    pub envvars: bool,
    pub vault_grace: Span,
    pub wait: Option<WaitConfig>,
    pub err_missing_key: bool,
    pub once: bool,
    /// The group's allocations restart for it in turn, by their `update` block.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rolling: bool,
}

impl Default for Template {
    fn default() -> Self {
        Self {
            source_path: String::new(),
            dest_path: String::new(),
            embedded_tmpl: String::new(),
            change_mode: ChangeMode::Restart,
            change_signal: String::new(),
            change_script: None,
            splay: Span::secs(5),
            perms: "0644".into(),
            uid: None,
            gid: None,
            left_delim: "{{".into(),
            right_delim: "}}".into(),
            envvars: false,
            vault_grace: Span::ZERO,
            wait: None,
            err_missing_key: false,
            once: false,
            rolling: false,
        }
    }
}

/// What is run in a task when such a file changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct ChangeScript {
    pub command: String,
    pub args: Vec<String>,
    pub timeout: Span,
    pub fail_on_error: bool,
    /// It also runs after each start of the task.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub run_on_first_render: bool,
}

impl Default for ChangeScript {
    fn default() -> Self {
        Self {
            command: String::new(),
            args: Vec::new(),
            timeout: Span::secs(5),
            fail_on_error: false,
            run_on_first_render: false,
        }
    }
}

/// How long a template waits for its inputs to settle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct WaitConfig {
    pub min: Option<Span>,
    pub max: Option<Span>,
}

/// An `artifact` block: what is fetched before a task starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Artifact {
    pub getter_source: String,
    pub getter_options: BTreeMap<String, String>,
    pub getter_headers: BTreeMap<String, String>,
    pub getter_mode: ArtifactMode,
    pub getter_insecure: bool,
    pub relative_dest: String,
    pub chown: bool,
}

/// A `vault` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Vault {
    pub policies: Vec<String>,
    pub role: String,
    pub cluster: String,
    pub allow_token_expiration: bool,
    pub namespace: String,
    pub env: bool,
    pub disable_file: bool,
    pub change_mode: ChangeMode,
    pub change_signal: String,
}

impl Default for Vault {
    fn default() -> Self {
        Self {
            policies: Vec::new(),
            role: String::new(),
            cluster: String::new(),
            allow_token_expiration: false,
            namespace: String::new(),
            env: true,
            disable_file: false,
            change_mode: ChangeMode::Restart,
            change_signal: "SIGHUP".into(),
        }
    }
}

/// Where a dispatched job's payload is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct DispatchPayloadConfig {
    pub file: String,
}

/// An `identity` block: a signed token that names the task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct WorkloadIdentity {
    pub name: String,
    pub audience: Vec<String>,
    pub env: bool,
    pub file: bool,
    pub filepath: String,
    #[serde(with = "or_empty")]
    #[schemars(with = "String")]
    pub change_mode: Option<ChangeMode>,
    pub change_signal: String,
    pub service_name: String,
    /// Zero never expires.
    #[serde(rename = "TTL")]
    pub ttl: Span,
    /// Which of its namespace's optional claims it carries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_claims: Vec<String>,
}

/// A command that a user may run in the task, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskAction {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
}

/// Where to fetch the values that a task reads as `${secret.NAME.KEY}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskSecret {
    pub name: String,
    pub provider: String,
    pub path: String,
    pub config: BTreeMap<String, serde_json::Value>,
    pub env: BTreeMap<String, String>,
}

impl TaskSecret {
    /// A key of its `config` block, if that is a text which is not empty.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.config.get(key)?.as_str().filter(|text| !text.is_empty())
    }
}
