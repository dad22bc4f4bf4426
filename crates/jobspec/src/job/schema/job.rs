//! Jobs, groups, and the rules that place and update them.

use super::Kind::{Free, Keyed, Many, Map, One, Optional, Plain};
use super::Scalar::{Count, Duration, Flag, Int, Percent, Text, Texts, Weight};
use super::service::{NETWORK, SERVICE};
use super::task::{SECRET, TASK, VAULT};
use super::volume::VOLUME;
use super::{Schema, finish, key, label, newer, unset};

pub(in crate::job) static JOB: Schema = Schema {
    finish: finish::job,
    fields: &[
        label("label"),
        key("region", "Region", Optional(Text)),
        key("namespace", "Namespace", Optional(Text)),
        key("id", "ID", Optional(Text)),
        key("name", "Name", Optional(Text)),
        key("type", "Type", Optional(Text)),
        key("priority", "Priority", Optional(Int)),
        key("all_at_once", "AllAtOnce", Optional(Flag)),
        key("datacenters", "Datacenters", Optional(Texts)),
        key("node_pool", "NodePool", Optional(Text)),
        key("constraint", "Constraints", Many(&CONSTRAINT)),
        key("affinity", "Affinities", Many(&AFFINITY)),
        key("group", "TaskGroups", Many(&GROUP)),
        key("update", "Update", One(&UPDATE)),
        key("multiregion", "Multiregion", One(&MULTIREGION)),
        key("spread", "Spreads", Many(&SPREAD)),
        key("periodic", "Periodic", One(&PERIODIC)),
        key("parameterized", "ParameterizedJob", One(&PARAMETERIZED)),
        key("reschedule", "Reschedule", One(&RESCHEDULE)),
        key("migrate", "Migrate", One(&MIGRATE)),
        key("meta", "Meta", Map(Text)),
        key("consul_token", "ConsulToken", Optional(Text)),
        key("vault_token", "VaultToken", Optional(Text)),
        key("task", "task", Many(&TASK)),
        key("vault", "vault", One(&VAULT)),
        newer("ui", "UI", One(&UI)),
        newer("secret", "secret", Many(&SECRET)),
        unset("Stop", Optional(Flag)),
        unset("ParentID", Optional(Text)),
        unset("Dispatched", Plain(Flag)),
        unset("DispatchIdempotencyToken", Optional(Text)),
        unset("Payload", Optional(Text)),
        unset("ConsulNamespace", Optional(Text)),
        unset("VaultNamespace", Optional(Text)),
        unset("NomadTokenID", Optional(Text)),
        unset("Status", Optional(Text)),
        unset("StatusDescription", Optional(Text)),
        unset("Stable", Optional(Flag)),
        unset("Version", Optional(Count)),
        unset("SubmitTime", Optional(Int)),
        unset("CreateIndex", Optional(Count)),
        unset("ModifyIndex", Optional(Count)),
        unset("JobModifyIndex", Optional(Count)),
    ],
};

pub(super) static CONSTRAINT: Schema = Schema {
    finish: finish::constraint,
    fields: &[
        key("attribute", "LTarget", Plain(Text)),
        key("value", "RTarget", Plain(Text)),
        key("operator", "Operand", Plain(Text)),
        key("version", "version", Plain(Text)),
        key("semver", "semver", Plain(Text)),
        key("regexp", "regexp", Plain(Text)),
        key("set_contains", "set_contains", Plain(Text)),
        key("set_contains_all", "set_contains_all", Plain(Text)),
        key("set_contains_any", "set_contains_any", Plain(Text)),
        key("distinct_property", "distinct_property", Plain(Text)),
        key("distinct_hosts", "distinct_hosts", Optional(Flag)),
        key("is_set", "is_set", Optional(Text)),
        key("is_not_set", "is_not_set", Optional(Text)),
    ],
};

pub(super) static AFFINITY: Schema = Schema {
    finish: finish::affinity,
    fields: &[
        key("attribute", "LTarget", Plain(Text)),
        key("value", "RTarget", Plain(Text)),
        key("operator", "Operand", Plain(Text)),
        key("weight", "Weight", Optional(Weight)),
        key("version", "version", Plain(Text)),
        key("semver", "semver", Plain(Text)),
        key("regexp", "regexp", Plain(Text)),
        key("set_contains", "set_contains", Plain(Text)),
        key("set_contains_all", "set_contains_all", Plain(Text)),
        key("set_contains_any", "set_contains_any", Plain(Text)),
    ],
};

pub(in crate::job) static GROUP: Schema = Schema {
    finish: finish::group,
    fields: &[
        label("Name"),
        key("count", "Count", Optional(Int)),
        key("constraint", "Constraints", Many(&CONSTRAINT)),
        key("affinity", "Affinities", Many(&AFFINITY)),
        key("task", "Tasks", Many(&TASK)),
        key("spread", "Spreads", Many(&SPREAD)),
        key("volume", "Volumes", Keyed(&VOLUME)),
        key("restart", "RestartPolicy", One(&RESTART)),
        key("reschedule", "ReschedulePolicy", One(&RESCHEDULE)),
        key("ephemeral_disk", "EphemeralDisk", One(&EPHEMERAL_DISK)),
        key("update", "Update", One(&UPDATE)),
        key("migrate", "Migrate", One(&MIGRATE)),
        key("network", "Networks", Many(&NETWORK)),
        key("meta", "Meta", Map(Text)),
        key("service", "Services", Many(&SERVICE)),
        key("shutdown_delay", "ShutdownDelay", Optional(Duration)),
        key("stop_after_client_disconnect", "StopAfterClientDisconnect", Optional(Duration)),
        key("max_client_disconnect", "MaxClientDisconnect", Optional(Duration)),
        key("scaling", "Scaling", One(&GROUP_SCALING)),
        key("consul", "Consul", One(&CONSUL)),
        key("vault", "vault", One(&VAULT)),
        newer("secret", "secret", Many(&SECRET)),
        newer("disconnect", "Disconnect", One(&DISCONNECT)),
        newer("max_run_duration", "MaxRunDuration", Optional(Duration)),
        newer("wait_for", "WaitFor", Optional(Texts)),
        newer("prevent_reschedule_on_lost", "PreventRescheduleOnLost", Optional(Flag)),
    ],
};

static UI: Schema =
    Schema::new(&[key("description", "Description", Plain(Text)), key("link", "Links", Many(&UI_LINK))]);

static UI_LINK: Schema = Schema::new(&[key("label", "Label", Plain(Text)), key("url", "Url", Plain(Text))]);

static DISCONNECT: Schema = Schema::new(&[
    key("lost_after", "LostAfter", Optional(Duration)),
    key("replace", "Replace", Optional(Flag)),
    key("reconcile", "Reconcile", Optional(Text)),
    key("stop_on_client_after", "StopOnClientAfter", Optional(Duration)),
]);

static UPDATE: Schema = Schema::new(&[
    key("stagger", "Stagger", Optional(Duration)),
    key("max_parallel", "MaxParallel", Optional(Int)),
    key("health_check", "HealthCheck", Optional(Text)),
    key("min_healthy_time", "MinHealthyTime", Optional(Duration)),
    key("healthy_deadline", "HealthyDeadline", Optional(Duration)),
    key("progress_deadline", "ProgressDeadline", Optional(Duration)),
    key("canary", "Canary", Optional(Int)),
    key("auto_revert", "AutoRevert", Optional(Flag)),
    key("auto_promote", "AutoPromote", Optional(Flag)),
]);

static MULTIREGION: Schema = Schema::new(&[
    key("strategy", "Strategy", One(&MULTIREGION_STRATEGY)),
    key("region", "Regions", Many(&MULTIREGION_REGION)),
]);

static SPREAD: Schema = Schema::new(&[
    key("attribute", "Attribute", Plain(Text)),
    key("weight", "Weight", Optional(Weight)),
    key("target", "SpreadTarget", Many(&SPREAD_TARGET)),
]);

static PERIODIC: Schema = Schema {
    finish: finish::periodic,
    fields: &[
        key("enabled", "Enabled", Optional(Flag)),
        key("cron", "Spec", Optional(Text)),
        key("crons", "Specs", Optional(Texts)),
        key("prohibit_overlap", "ProhibitOverlap", Optional(Flag)),
        key("time_zone", "TimeZone", Optional(Text)),
        unset("SpecType", Optional(Text)),
    ],
};

static PARAMETERIZED: Schema = Schema::new(&[
    key("payload", "Payload", Plain(Text)),
    key("meta_required", "MetaRequired", Optional(Texts)),
    key("meta_optional", "MetaOptional", Optional(Texts)),
]);

static RESCHEDULE: Schema = Schema::new(&[
    key("attempts", "Attempts", Optional(Int)),
    key("interval", "Interval", Optional(Duration)),
    key("delay", "Delay", Optional(Duration)),
    key("delay_function", "DelayFunction", Optional(Text)),
    key("max_delay", "MaxDelay", Optional(Duration)),
    key("unlimited", "Unlimited", Optional(Flag)),
]);

static MIGRATE: Schema = Schema::new(&[
    key("max_parallel", "MaxParallel", Optional(Int)),
    key("health_check", "HealthCheck", Optional(Text)),
    key("min_healthy_time", "MinHealthyTime", Optional(Duration)),
    key("healthy_deadline", "HealthyDeadline", Optional(Duration)),
    newer("start_first", "StartFirst", Optional(Flag)),
]);

pub(super) static RESTART: Schema = Schema::new(&[
    key("interval", "Interval", Optional(Duration)),
    key("attempts", "Attempts", Optional(Int)),
    key("delay", "Delay", Optional(Duration)),
    key("mode", "Mode", Optional(Text)),
    key("render_templates", "RenderTemplates", Optional(Flag)),
]);

static EPHEMERAL_DISK: Schema = Schema::new(&[
    key("sticky", "Sticky", Optional(Flag)),
    key("migrate", "Migrate", Optional(Flag)),
    key("size", "SizeMB", Optional(Int)),
]);

static GROUP_SCALING: Schema = Schema {
    finish: finish::group_scaling,
    fields: &[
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

pub(super) static CONSUL: Schema = Schema::new(&[
    key("namespace", "Namespace", Plain(Text)),
    newer("cluster", "Cluster", Optional(Text)),
    newer("partition", "Partition", Optional(Text)),
]);

static MULTIREGION_STRATEGY: Schema =
    Schema::new(&[key("max_parallel", "MaxParallel", Optional(Int)), key("on_failure", "OnFailure", Optional(Text))]);

static MULTIREGION_REGION: Schema = Schema::new(&[
    label("Name"),
    key("count", "Count", Optional(Int)),
    key("datacenters", "Datacenters", Optional(Texts)),
    key("node_pool", "NodePool", Plain(Text)),
    key("meta", "Meta", Map(Text)),
]);

static SPREAD_TARGET: Schema = Schema::new(&[label("Value"), key("percent", "Percent", Plain(Percent))]);
