//! Tasks and the blocks inside them.

use super::Kind::{Free, Many, Map, One, Optional, Plain};
use super::Scalar::{Count, Duration, Flag, Int, Text, Texts};
use super::job::{AFFINITY, CONSTRAINT, CONSUL, RESTART};
use super::service::{NETWORK, SERVICE};
use super::{Schema, finish, key, label, newer, unset};

pub(super) static TASK: Schema = Schema {
    finish: finish::task,
    fields: &[
        label("Name"),
        key("driver", "Driver", Plain(Text)),
        key("user", "User", Plain(Text)),
        key("lifecycle", "Lifecycle", One(&LIFECYCLE)),
        key("config", "Config", Free),
        key("constraint", "Constraints", Many(&CONSTRAINT)),
        key("affinity", "Affinities", Many(&AFFINITY)),
        key("env", "Env", Map(Text)),
        key("service", "Services", Many(&SERVICE)),
        key("resources", "Resources", One(&RESOURCES)),
        key("restart", "RestartPolicy", One(&RESTART)),
        key("meta", "Meta", Map(Text)),
        key("kill_timeout", "KillTimeout", Optional(Duration)),
        key("logs", "LogConfig", One(&LOGS)),
        key("artifact", "Artifacts", Many(&ARTIFACT)),
        key("vault", "Vault", One(&VAULT)),
        key("template", "Templates", Many(&TEMPLATE)),
        key("dispatch_payload", "DispatchPayload", One(&DISPATCH_PAYLOAD)),
        key("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
        key("csi_plugin", "CSIPluginConfig", One(&CSI_PLUGIN)),
        key("leader", "Leader", Plain(Flag)),
        key("shutdown_delay", "ShutdownDelay", Plain(Duration)),
        key("kill_signal", "KillSignal", Plain(Text)),
        key("kind", "Kind", Plain(Text)),
        key("scaling", "ScalingPolicies", Many(&TASK_SCALING)),
        key("identity", "Identity", Many(&IDENTITY)),
        newer("action", "Actions", Many(&ACTION)),
        newer("consul", "Consul", One(&CONSUL)),
        newer("schedule", "Schedule", One(&SCHEDULE)),
        newer("secret", "Secrets", Many(&SECRET)),
    ],
};

static LIFECYCLE: Schema = Schema::new(&[key("hook", "Hook", Plain(Text)), key("sidecar", "Sidecar", Plain(Flag))]);

pub(super) static RESOURCES: Schema = Schema::new(&[
    key("cpu", "CPU", Optional(Int)),
    key("cores", "Cores", Optional(Int)),
    key("memory", "MemoryMB", Optional(Int)),
    key("memory_max", "MemoryMaxMB", Optional(Int)),
    key("disk", "DiskMB", Optional(Int)),
    key("network", "Networks", Many(&NETWORK)),
    key("device", "Devices", Many(&DEVICE)),
    key("iops", "IOPS", Optional(Int)),
    newer("numa", "NUMA", One(&NUMA)),
    newer("secrets", "SecretsMB", Optional(Int)),
]);

pub(super) static LOGS: Schema = Schema::new(&[
    key("max_files", "MaxFiles", Optional(Int)),
    key("max_file_size", "MaxFileSizeMB", Optional(Int)),
    key("enabled", "Enabled", Optional(Flag)),
    key("disabled", "Disabled", Optional(Flag)),
]);

static ARTIFACT: Schema = Schema::new(&[
    key("source", "GetterSource", Optional(Text)),
    key("options", "GetterOptions", Map(Text)),
    key("headers", "GetterHeaders", Map(Text)),
    key("mode", "GetterMode", Optional(Text)),
    key("destination", "RelativeDest", Optional(Text)),
    newer("insecure", "GetterInsecure", Optional(Flag)),
    newer("chown", "Chown", Optional(Flag)),
]);

pub(super) static VAULT: Schema = Schema {
    finish: finish::vault,
    fields: &[
        key("policies", "Policies", Optional(Texts)),
        key("namespace", "Namespace", Optional(Text)),
        key("env", "Env", Optional(Flag)),
        key("disable_file", "DisableFile", Optional(Flag)),
        key("change_mode", "ChangeMode", Optional(Text)),
        key("change_signal", "ChangeSignal", Optional(Text)),
        newer("role", "Role", Optional(Text)),
        newer("cluster", "Cluster", Optional(Text)),
        newer("allow_token_expiration", "AllowTokenExpiration", Optional(Flag)),
    ],
};

static TEMPLATE: Schema = Schema {
    finish: finish::template,
    fields: &[
        key("source", "SourcePath", Optional(Text)),
        key("destination", "DestPath", Optional(Text)),
        key("data", "EmbeddedTmpl", Optional(Text)),
        key("change_mode", "ChangeMode", Optional(Text)),
        key("change_script", "ChangeScript", One(&CHANGE_SCRIPT)),
        key("change_signal", "ChangeSignal", Optional(Text)),
        key("splay", "Splay", Optional(Duration)),
        key("perms", "Perms", Optional(Text)),
        key("uid", "Uid", Optional(Int)),
        key("gid", "Gid", Optional(Int)),
        key("left_delimiter", "LeftDelim", Optional(Text)),
        key("right_delimiter", "RightDelim", Optional(Text)),
        key("env", "Envvars", Optional(Flag)),
        key("vault_grace", "VaultGrace", Optional(Duration)),
        key("wait", "Wait", One(&WAIT)),
        key("error_on_missing_key", "ErrMissingKey", Optional(Flag)),
        newer("once", "Once", Optional(Flag)),
        newer("rolling", "Rolling", Optional(Flag)),
    ],
};

static DISPATCH_PAYLOAD: Schema = Schema::new(&[key("file", "File", Plain(Text))]);

pub(super) static VOLUME_MOUNT: Schema = Schema::new(&[
    key("volume", "Volume", Optional(Text)),
    key("destination", "Destination", Optional(Text)),
    key("read_only", "ReadOnly", Optional(Flag)),
    key("propagation_mode", "PropagationMode", Optional(Text)),
    newer("selinux_label", "SELinuxLabel", Optional(Text)),
    newer("sub_path", "SubPath", Optional(Text)),
]);

static CSI_PLUGIN: Schema = Schema::new(&[
    key("id", "ID", Plain(Text)),
    key("type", "Type", Plain(Text)),
    key("mount_dir", "MountDir", Plain(Text)),
    key("stage_publish_base_dir", "StagePublishBaseDir", Plain(Text)),
    key("health_timeout", "HealthTimeout", Plain(Duration)),
]);

static TASK_SCALING: Schema = Schema {
    finish: finish::task_scaling,
    fields: &[
        label("label"),
        key("min", "Min", Optional(Int)),
        key("max", "Max", Optional(Int)),
        key("policy", "Policy", Free),
        key("enabled", "Enabled", Optional(Flag)),
        key("type", "Type", Plain(Text)),
        unset("ID", Plain(Text)),
        unset("Namespace", Plain(Text)),
        unset("Target", Map(Text)),
        unset("CreateIndex", Plain(Count)),
        unset("ModifyIndex", Plain(Count)),
    ],
};

pub(super) static IDENTITY: Schema = Schema::new(&[
    key("env", "Env", Plain(Flag)),
    key("file", "File", Plain(Flag)),
    newer("name", "Name", Optional(Text)),
    newer("aud", "Audience", Optional(Texts)),
    newer("change_mode", "ChangeMode", Optional(Text)),
    newer("change_signal", "ChangeSignal", Optional(Text)),
    newer("extra_claims", "ExtraClaims", Optional(Texts)),
    newer("filepath", "Filepath", Optional(Text)),
    newer("service_name", "ServiceName", Optional(Text)),
    newer("ttl", "TTL", Optional(Duration)),
]);

static ACTION: Schema =
    Schema::new(&[label("Name"), key("command", "Command", Plain(Text)), key("args", "Args", Optional(Texts))]);

pub(super) static SECRET: Schema = Schema::new(&[
    label("Name"),
    key("provider", "Provider", Plain(Text)),
    key("path", "Path", Plain(Text)),
    key("config", "Config", Free),
    key("env", "Env", Map(Text)),
]);

static SCHEDULE: Schema = Schema::new(&[key("cron", "Cron", One(&SCHEDULE_CRON))]);

static SCHEDULE_CRON: Schema = Schema::new(&[
    key("start", "Start", Plain(Text)),
    key("end", "End", Plain(Text)),
    key("timezone", "Timezone", Plain(Text)),
]);

static NUMA: Schema =
    Schema::new(&[key("affinity", "Affinity", Plain(Text)), key("devices", "Devices", Optional(Texts))]);

static DEVICE: Schema = Schema::new(&[
    label("Name"),
    key("count", "Count", Optional(Count)),
    key("constraint", "Constraints", Many(&CONSTRAINT)),
    key("affinity", "Affinities", Many(&AFFINITY)),
]);

static CHANGE_SCRIPT: Schema = Schema {
    finish: finish::change_script,
    fields: &[
        key("command", "Command", Optional(Text)),
        key("args", "Args", Optional(Texts)),
        key("timeout", "Timeout", Optional(Duration)),
        key("fail_on_error", "FailOnError", Optional(Flag)),
        newer("run_on_first_render", "RunOnFirstRender", Optional(Flag)),
    ],
};

static WAIT: Schema = Schema::new(&[key("min", "Min", Optional(Duration)), key("max", "Max", Optional(Duration))]);
