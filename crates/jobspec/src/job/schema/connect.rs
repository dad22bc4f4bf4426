//! Consul's service mesh.

use super::Kind::{Free, Keyed, Many, Map, One, Optional, Plain};
use super::Scalar::{Duration, Flag, Int, Ints, Text, Texts};
use super::task::{IDENTITY, LOGS, RESOURCES, VOLUME_MOUNT};
use super::{Schema, key, label, newer, unset};

pub(super) static CONNECT: Schema = Schema::new(&[
    key("native", "Native", Plain(Flag)),
    key("gateway", "Gateway", One(&GATEWAY)),
    key("sidecar_service", "SidecarService", One(&SIDECAR_SERVICE)),
    key("sidecar_task", "SidecarTask", One(&SIDECAR_TASK)),
]);

static GATEWAY: Schema = Schema::new(&[
    key("proxy", "Proxy", One(&GATEWAY_PROXY)),
    key("ingress", "Ingress", One(&INGRESS)),
    key("terminating", "Terminating", One(&TERMINATING)),
    key("mesh", "Mesh", One(&MESH)),
]);

static SIDECAR_SERVICE: Schema = Schema::new(&[
    key("tags", "Tags", Optional(Texts)),
    key("port", "Port", Plain(Text)),
    key("proxy", "Proxy", One(&PROXY)),
    key("disable_default_tcp_check", "DisableDefaultTCPCheck", Plain(Flag)),
    key("meta", "Meta", Map(Text)),
]);

static SIDECAR_TASK: Schema = Schema::new(&[
    key("name", "Name", Plain(Text)),
    key("driver", "Driver", Plain(Text)),
    key("user", "User", Plain(Text)),
    key("config", "Config", Free),
    key("env", "Env", Map(Text)),
    key("resources", "Resources", One(&RESOURCES)),
    key("meta", "Meta", Map(Text)),
    key("kill_timeout", "KillTimeout", Optional(Duration)),
    key("logs", "LogConfig", One(&LOGS)),
    key("shutdown_delay", "ShutdownDelay", Optional(Duration)),
    key("kill_signal", "KillSignal", Plain(Text)),
    newer("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
    newer("identity", "Identities", Many(&IDENTITY)),
]);

static GATEWAY_PROXY: Schema = Schema::new(&[
    key("connect_timeout", "ConnectTimeout", Optional(Duration)),
    key("envoy_gateway_bind_tagged_addresses", "EnvoyGatewayBindTaggedAddresses", Plain(Flag)),
    key("envoy_gateway_bind_addresses", "EnvoyGatewayBindAddresses", Keyed(&GATEWAY_BIND_ADDRESS)),
    key("envoy_gateway_no_default_bind", "EnvoyGatewayNoDefaultBind", Plain(Flag)),
    key("envoy_dns_discovery_type", "EnvoyDNSDiscoveryType", Plain(Text)),
    key("config", "Config", Free),
]);

static INGRESS: Schema =
    Schema::new(&[key("tls", "TLS", One(&GATEWAY_TLS)), key("listener", "Listeners", Many(&INGRESS_LISTENER))]);

static TERMINATING: Schema = Schema::new(&[key("service", "Services", Many(&LINKED_SERVICE))]);

static MESH: Schema = Schema::new(&[]);

static PROXY: Schema = Schema::new(&[
    key("local_service_address", "LocalServiceAddress", Plain(Text)),
    key("local_service_port", "LocalServicePort", Plain(Int)),
    key("expose", "Expose", One(&EXPOSE)),
    key("upstreams", "Upstreams", Many(&UPSTREAM)),
    newer("transparent_proxy", "TransparentProxy", One(&TRANSPARENT_PROXY)),
    key("config", "Config", Free),
    unset("ExposeConfig", One(&EXPOSE)),
]);

static GATEWAY_BIND_ADDRESS: Schema =
    Schema::new(&[label("Name"), key("address", "Address", Plain(Text)), key("port", "Port", Plain(Int))]);

static GATEWAY_TLS: Schema = Schema::new(&[
    key("enabled", "Enabled", Plain(Flag)),
    key("tls_min_version", "TLSMinVersion", Plain(Text)),
    key("tls_max_version", "TLSMaxVersion", Plain(Text)),
    key("cipher_suites", "CipherSuites", Optional(Texts)),
    newer("sds", "SDS", One(&SDS)),
]);

static INGRESS_LISTENER: Schema = Schema::new(&[
    key("port", "Port", Plain(Int)),
    key("protocol", "Protocol", Plain(Text)),
    key("service", "Services", Many(&INGRESS_SERVICE)),
]);

static LINKED_SERVICE: Schema = Schema::new(&[
    key("name", "Name", Plain(Text)),
    key("ca_file", "CAFile", Plain(Text)),
    key("cert_file", "CertFile", Plain(Text)),
    key("key_file", "KeyFile", Plain(Text)),
    key("sni", "SNI", Plain(Text)),
]);

static EXPOSE: Schema = Schema::new(&[key("path", "Paths", Many(&EXPOSE_PATH)), unset("Path", Many(&EXPOSE_PATH))]);

static UPSTREAM: Schema = Schema::new(&[
    key("destination_name", "DestinationName", Plain(Text)),
    key("destination_namespace", "DestinationNamespace", Plain(Text)),
    key("destination_peer", "DestinationPeer", Plain(Text)),
    key("destination_type", "DestinationType", Plain(Text)),
    newer("destination_partition", "DestinationPartition", Optional(Text)),
    key("local_bind_port", "LocalBindPort", Plain(Int)),
    key("datacenter", "Datacenter", Plain(Text)),
    key("local_bind_address", "LocalBindAddress", Plain(Text)),
    key("local_bind_socket_path", "LocalBindSocketPath", Plain(Text)),
    key("local_bind_socket_mode", "LocalBindSocketMode", Plain(Text)),
    key("mesh_gateway", "MeshGateway", One(&MESH_GATEWAY)),
    key("config", "Config", Free),
]);

static INGRESS_SERVICE: Schema = Schema::new(&[
    key("name", "Name", Plain(Text)),
    key("hosts", "Hosts", Optional(Texts)),
    newer("tls", "TLS", One(&GATEWAY_TLS)),
    newer("request_headers", "RequestHeaders", One(&HEADER_CHANGES)),
    newer("response_headers", "ResponseHeaders", One(&HEADER_CHANGES)),
    newer("max_connections", "MaxConnections", Optional(Int)),
    newer("max_pending_requests", "MaxPendingRequests", Optional(Int)),
    newer("max_concurrent_requests", "MaxConcurrentRequests", Optional(Int)),
]);

static EXPOSE_PATH: Schema = Schema::new(&[
    key("path", "Path", Plain(Text)),
    key("protocol", "Protocol", Plain(Text)),
    key("local_path_port", "LocalPathPort", Plain(Int)),
    key("listener_port", "ListenerPort", Plain(Text)),
]);

static MESH_GATEWAY: Schema = Schema::new(&[key("mode", "Mode", Plain(Text))]);

static TRANSPARENT_PROXY: Schema = Schema::new(&[
    key("uid", "UID", Plain(Text)),
    key("outbound_port", "OutboundPort", Plain(Int)),
    key("exclude_inbound_ports", "ExcludeInboundPorts", Optional(Texts)),
    key("exclude_outbound_ports", "ExcludeOutboundPorts", Optional(Ints)),
    key("exclude_outbound_cidrs", "ExcludeOutboundCIDRs", Optional(Texts)),
    key("exclude_uids", "ExcludeUIDs", Optional(Texts)),
    key("no_dns", "NoDNS", Plain(Flag)),
]);

static SDS: Schema =
    Schema::new(&[key("cluster_name", "ClusterName", Plain(Text)), key("cert_resource", "CertResource", Plain(Text))]);

static HEADER_CHANGES: Schema = Schema::new(&[
    key("add", "Add", Map(Text)),
    key("set", "Set", Map(Text)),
    key("remove", "Remove", Optional(Texts)),
]);
