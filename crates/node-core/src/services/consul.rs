//! A service in the terms of Consul's agent API.

use pannier_model::{CheckType, Registration, Service, ServiceCheck, Span, host_and_port};
use serde_json::{Map, Value, json};

use super::address::Addresses;
use super::{Check, Offered};
use crate::errors::ServiceFault;

/// Beyond its interval, before Consul gives up on a script's result. It outlasts a restart of the agent.
const SCRIPT_PATIENCE: Span = Span::secs(31);

/// Consul refuses keys that its version does not know, so only what is set is sent.
fn pruned(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        let blanks = [json!(null), json!(""), json!(0), json!(false), json!([]), json!({})];
        fields.retain(|_, field| !blanks.contains(field));
    }
    value
}

fn duration(span: Span) -> String {
    format!("{}ms", span.to_std().as_millis())
}

pub(super) fn define(
    offered: &mut Offered,
    service: &Service,
    is_canary: bool,
    at: &Addresses,
) -> Result<(), ServiceFault> {
    let Registration { id, name, tags, address, port, .. } = &offered.registration;
    let mut meta =
        if is_canary && !service.canary_meta.is_empty() { &service.canary_meta } else { &service.meta }.clone();
    meta.insert("external-source".into(), "nomad".into());
    let tagged = service.tagged_addresses.iter().map(|(tag, written)| {
        let own = written.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let own = own.and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
        let (host, port) = own.unwrap_or((written, *port));
        (tag.clone(), json!({"Address": host, "Port": port}))
    });
    let checks: Vec<_> = offered.checks.iter().map(check).collect();
    let connect = match service.sidecar() {
        Some(block) => json!({"SidecarService": sidecar(id, service, block, at, &mut offered.checks)?}),
        None => pruned(json!({"Native": service.is_connect_native()})),
    };
    offered.definition = Some(pruned(json!({
        "ID": id, "Name": name, "Tags": tags, "Address": address, "Port": port, "Meta": meta, "Kind": service.kind,
        "EnableTagOverride": service.enable_tag_override, "TaggedAddresses": Map::from_iter(tagged),
        "Weights": service.weights, "Checks": checks, "Connect": connect,
    })));
    Ok(())
}

fn check(check @ Check { id, spec, address }: &Check) -> Value {
    let mut fields = json!({
        "CheckID": id, "Name": spec.name, "Status": spec.initial_status, "Notes": spec.notes,
        "Interval": duration(spec.interval), "Timeout": duration(spec.timeout),
        "TLSSkipVerify": spec.tls_skip_verify, "TLSServerName": spec.tls_server_name,
        "SuccessBeforePassing": spec.success_before_passing, "FailuresBeforeCritical": spec.failures_before_critical,
        "FailuresBeforeWarning": spec.failures_before_warning,
    });
    let own = match spec.check_type {
        CheckType::Tcp => vec![("TCP", json!(address))],
        CheckType::Http => vec![
            ("HTTP", json!(check.url())),
            ("Method", json!(spec.method)),
            ("Header", json!(spec.header)),
            ("Body", json!(spec.body)),
        ],
        CheckType::Grpc => {
            vec![("GRPC", json!(format!("{address}/{}", spec.grpc_service))), ("GRPCUseTLS", json!(spec.grpc_use_tls))]
        }
        CheckType::Script => vec![("TTL", json!(duration(spec.interval + SCRIPT_PATIENCE))), ("Interval", Value::Null)],
    };
    own.into_iter().for_each(|(key, value)| fields[key] = value);
    pruned(fields)
}

fn sidecar(
    id: &str,
    service: &Service,
    block: &Value,
    at: &Addresses,
    checks: &mut Vec<Check>,
) -> Result<Value, ServiceFault> {
    let port = |label: &str| at.port(label).ok_or_else(|| ServiceFault::UnknownPort(label.into()));
    let listener = port(&service.sidecar_port().unwrap_or_default())?;
    let proxy = &block["Proxy"];
    let host = listener.ip_on(&at.reach.node);
    let mut config = proxy["Config"].as_object().cloned().unwrap_or_default();
    config.entry("bind_address").or_insert("0.0.0.0".into());
    config.entry("bind_port").or_insert(listener.to.unwrap_or(listener.host).into());

    let upstream = |each: &Value| {
        let keys = "DestinationName DestinationNamespace DestinationPeer DestinationPartition DestinationType \
                    Datacenter LocalBindAddress LocalBindPort LocalBindSocketPath LocalBindSocketMode Config";
        let mut fields: Value = keys.split(' ').map(|key| (key.to_owned(), each[key].clone())).collect();
        fields["MeshGateway"] = pruned(each["MeshGateway"].clone());
        pruned(fields)
    };
    let mut paths = Vec::new();
    for path in service.exposed_paths() {
        let listener = port(path["ListenerPort"].as_str().unwrap_or_default())?;
        paths.push(pruned(json!({
            "Path": path["Path"], "Protocol": path["Protocol"], "LocalPathPort": path["LocalPathPort"],
            "ListenerPort": listener.to.unwrap_or(listener.host),
        })));
    }
    // The proxy is inside the network, where the service has its own port and not the host's.
    let inside = at.port(&service.port_label).map(|port| json!(port.to.unwrap_or(port.host)));
    let local_port = Some(proxy["LocalServicePort"].clone()).filter(|port| port.as_u64() > Some(0)).or(inside);

    let mut own = vec![json!({"Name": format!("Connect Sidecar Aliasing {id}"), "AliasService": id})];
    if block["DisableDefaultTCPCheck"] != true {
        let name = "Connect Sidecar Listening".into();
        let interval = Span::secs(10);
        let spec = ServiceCheck { name, interval, timeout: interval, ..ServiceCheck::default() };
        let listening = Check { id: format!("{id}:sidecar"), spec, address: host_and_port(&host, listener.host) };
        own.push(check(&listening));
        checks.push(listening);
    }
    Ok(pruned(json!({
        "Address": host, "Port": listener.host, "Tags": block["Tags"], "Meta": block["Meta"], "Checks": own,
        "Proxy": pruned(json!({
            "LocalServiceAddress": proxy["LocalServiceAddress"], "LocalServicePort": local_port, "Config": config,
            "Upstreams": Value::from_iter(service.upstreams().iter().map(upstream)),
            "Expose": pruned(json!({"Paths": paths})),
        })),
    })))
}
