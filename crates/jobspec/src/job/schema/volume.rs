//! A group's volumes, and how those that are missing are made.

use super::Kind::{Many, Map, One, Optional, Plain};
use super::Scalar::{Count, Flag, Mode, Size, Text, Texts};
use super::{Schema, finish, key, label, newer};

pub(super) static VOLUME: Schema = Schema::new(&[
    label("Name"),
    key("type", "Type", Plain(Text)),
    key("source", "Source", Plain(Text)),
    key("read_only", "ReadOnly", Plain(Flag)),
    key("access_mode", "AccessMode", Plain(Text)),
    key("attachment_mode", "AttachmentMode", Plain(Text)),
    key("mount_options", "MountOptions", One(&MOUNT_OPTIONS)),
    key("per_alloc", "PerAlloc", Plain(Flag)),
    newer("sticky", "Sticky", Optional(Flag)),
    newer("uid", "UID", Optional(Count)),
    newer("gid", "GID", Optional(Count)),
    newer("mode", "Mode", Optional(Mode)),
    newer("create", "Create", One(&CREATE)),
]);

static MOUNT_OPTIONS: Schema =
    Schema::new(&[key("fs_type", "FSType", Plain(Text)), key("mount_flags", "MountFlags", Optional(Texts))]);

static CREATE: Schema = Schema::new(&[
    key("plugin_id", "PluginID", Plain(Text)),
    key("name", "Name", Plain(Text)),
    key("capacity_min", "CapacityMin", Plain(Size)),
    key("capacity_max", "CapacityMax", Plain(Size)),
    key("capability", "Capabilities", Many(&CAPABILITY)),
    key("mount_options", "MountOptions", One(&MOUNT_OPTIONS)),
    key("secrets", "PluginSecrets", Map(Text)),
    key("secrets_variable", "SecretsVariable", Plain(Text)),
    key("parameters", "Parameters", Map(Text)),
    key("context", "Context", Map(Text)),
    key("snapshot_id", "SnapshotID", Plain(Text)),
    key("clone_id", "CloneID", Plain(Text)),
    key("topology_request", "TopologyRequest", One(&TOPOLOGY_REQUEST)),
    key("fencing", "Fencing", Plain(Text)),
    key("release_after_frozen", "ReleaseAfterFrozen", Plain(Flag)),
    key("uid", "UID", Optional(Count)),
    key("gid", "GID", Optional(Count)),
    key("mode", "Mode", Optional(Mode)),
    key("replicas", "Replicas", Optional(Count)),
    key("snapshot_schedule", "SnapshotSchedule", One(&SNAPSHOT_SCHEDULE)),
    newer("backup", "Backup", One(&BACKUP)),
]);

static BACKUP: Schema = Schema::new(&[
    key("cron", "Cron", Plain(Text)),
    key("time_zone", "TimeZone", Plain(Text)),
    key("keep", "Keep", Plain(Count)),
    key("keep_daily", "KeepDaily", Plain(Count)),
    key("keep_weekly", "KeepWeekly", Plain(Count)),
    key("keep_monthly", "KeepMonthly", Plain(Count)),
    key("before", "Before", Plain(Text)),
    key("after", "After", Plain(Text)),
    key("allow_live", "AllowLive", Plain(Flag)),
]);

static CAPABILITY: Schema = Schema::new(&[
    key("access_mode", "AccessMode", Plain(Text)),
    key("attachment_mode", "AttachmentMode", Plain(Text)),
]);

static TOPOLOGY_REQUEST: Schema = Schema {
    finish: finish::topology_request,
    fields: &[key("required", "Required", One(&TOPOLOGIES)), key("preferred", "Preferred", One(&TOPOLOGIES))],
};

static TOPOLOGIES: Schema = Schema::new(&[key("topology", "topologies", Many(&TOPOLOGY))]);

static TOPOLOGY: Schema = Schema::new(&[key("segments", "Segments", Map(Text))]);

static SNAPSHOT_SCHEDULE: Schema = Schema::new(&[
    key("cron", "Cron", Plain(Text)),
    key("time_zone", "TimeZone", Plain(Text)),
    key("keep", "Keep", Plain(Count)),
    key("parameters", "Parameters", Map(Text)),
]);
