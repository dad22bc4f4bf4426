//! Networks, services and checks.

use super::Kind::{Many, Map, One, Optional, Plain};
use super::Scalar::{Duration, Flag, Int, Text, Texts};
use super::connect::CONNECT;
use super::task::IDENTITY;
use super::{Schema, finish, key, label, newer};

pub(super) static NETWORK: Schema = Schema {
    finish: finish::network,
    fields: &[
        key("mode", "Mode", Plain(Text)),
        key("device", "Device", Plain(Text)),
        key("cidr", "CIDR", Plain(Text)),
        key("ip", "IP", Plain(Text)),
        key("dns", "DNS", One(&DNS)),
        key("reserved_ports", "ReservedPorts", Many(&PORT)),
        key("port", "DynamicPorts", Many(&PORT)),
        key("hostname", "Hostname", Plain(Text)),
        key("mbits", "MBits", Optional(Int)),
        newer("cni", "CNI", One(&CNI)),
    ],
};

pub(super) static SERVICE: Schema = Schema::new(&[
    key("name", "Name", Plain(Text)),
    key("tags", "Tags", Optional(Texts)),
    key("canary_tags", "CanaryTags", Optional(Texts)),
    key("enable_tag_override", "EnableTagOverride", Plain(Flag)),
    key("port", "PortLabel", Plain(Text)),
    key("address_mode", "AddressMode", Plain(Text)),
    key("address", "Address", Plain(Text)),
    key("check", "Checks", Many(&CHECK)),
    key("check_restart", "CheckRestart", One(&CHECK_RESTART)),
    key("connect", "Connect", One(&CONNECT)),
    key("meta", "Meta", Map(Text)),
    key("canary_meta", "CanaryMeta", Map(Text)),
    key("tagged_addresses", "TaggedAddresses", Map(Text)),
    key("task", "TaskName", Plain(Text)),
    key("on_update", "OnUpdate", Plain(Text)),
    key("provider", "Provider", Plain(Text)),
    newer("cluster", "Cluster", Optional(Text)),
    newer("kind", "Kind", Optional(Text)),
    newer("identity", "Identity", One(&IDENTITY)),
    newer("weights", "Weights", One(&WEIGHTS)),
]);

static CNI: Schema = Schema::new(&[key("args", "Args", Map(Text))]);

static WEIGHTS: Schema = Schema::new(&[key("passing", "Passing", Plain(Int)), key("warning", "Warning", Plain(Int))]);

static DNS: Schema = Schema::new(&[
    key("servers", "Servers", Optional(Texts)),
    key("searches", "Searches", Optional(Texts)),
    key("options", "Options", Optional(Texts)),
]);

static PORT: Schema = Schema::new(&[
    label("Label"),
    key("static", "Value", Plain(Int)),
    key("to", "To", Plain(Int)),
    key("host_network", "HostNetwork", Plain(Text)),
    newer("ignore_collision", "IgnoreCollision", Optional(Flag)),
]);

static CHECK: Schema = Schema::new(&[
    key("name", "Name", Plain(Text)),
    key("type", "Type", Plain(Text)),
    key("command", "Command", Plain(Text)),
    key("args", "Args", Optional(Texts)),
    key("path", "Path", Plain(Text)),
    key("protocol", "Protocol", Plain(Text)),
    key("port", "PortLabel", Plain(Text)),
    key("expose", "Expose", Plain(Flag)),
    key("address_mode", "AddressMode", Plain(Text)),
    key("advertise", "Advertise", Plain(Text)),
    key("interval", "Interval", Plain(Duration)),
    key("timeout", "Timeout", Plain(Duration)),
    key("initial_status", "InitialStatus", Plain(Text)),
    key("tls_server_name", "TLSServerName", Plain(Text)),
    key("tls_skip_verify", "TLSSkipVerify", Plain(Flag)),
    key("header", "Header", Map(Texts)),
    key("method", "Method", Plain(Text)),
    key("check_restart", "CheckRestart", One(&CHECK_RESTART)),
    key("grpc_service", "GRPCService", Plain(Text)),
    key("grpc_use_tls", "GRPCUseTLS", Plain(Flag)),
    key("task", "TaskName", Plain(Text)),
    key("success_before_passing", "SuccessBeforePassing", Plain(Int)),
    key("failures_before_critical", "FailuresBeforeCritical", Plain(Int)),
    key("body", "Body", Plain(Text)),
    newer("notes", "Notes", Optional(Text)),
    newer("failures_before_warning", "FailuresBeforeWarning", Optional(Int)),
    key("on_update", "OnUpdate", Plain(Text)),
]);

static CHECK_RESTART: Schema = Schema::new(&[
    key("limit", "Limit", Plain(Int)),
    key("grace", "Grace", Optional(Duration)),
    key("ignore_warnings", "IgnoreWarnings", Plain(Flag)),
]);
