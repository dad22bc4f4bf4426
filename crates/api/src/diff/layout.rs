//! Where Nomad's diffs depart from the job's JSON: names, order, and what is left out.

use serde_json::{Value, json};

use self::Pairing::{By, Equal, Only};

/// How a block in an old list finds itself in the new one.
pub enum Pairing {
    /// Any change makes it another block.
    Equal,
    By(&'static str),
    /// Each list has just the one.
    Only,
}

/// Keys of the JSON in the order of a diff, each with its name there. Other keys follow under their own names.
const BLOCKS: &[(&str, &str, &[Pairing])] = &[
    ("Datacenters", "Datacenters", &[]),
    ("Constraints", "Constraint", &[Equal]),
    ("Affinities", "Affinity", &[Equal]),
    ("Periodic", "Periodic", &[]),
    ("ParameterizedJob", "ParameterizedJob", &[]),
    ("RestartPolicy", "RestartPolicy", &[]),
    ("ReschedulePolicy", "ReschedulePolicy", &[]),
    ("EphemeralDisk", "EphemeralDisk", &[]),
    ("Consul", "Consul", &[]),
    ("Update", "Update", &[]),
    ("Upstreams", "ConsulUpstreams", &[By("DestinationName")]),
    ("Config", "Config", &[]),
    ("Resources", "Resources", &[]),
    ("Networks", "Network", &[Equal]),
    ("Devices", "Device", &[By("Name")]),
    ("ReservedPorts", "Static Port", &[By("Label")]),
    ("DynamicPorts", "Dynamic Port", &[By("Label")]),
    ("Scaling", "Scaling", &[]),
    ("LogConfig", "LogConfig", &[]),
    ("DispatchPayload", "DispatchPayload", &[]),
    ("Artifacts", "Artifact", &[Equal, By("RelativeDest")]),
    ("Services", "Service", &[Only, Equal, By("Name"), By("PortLabel")]),
    ("CanaryTags", "CanaryTags", &[]),
    ("Tags", "Tags", &[]),
    ("Checks", "Check", &[Equal, By("Name")]),
    ("Connect", "ConsulConnect", &[]),
    ("Proxy", "ConsulProxy", &[]),
    ("Header", "Header", &[]),
    ("Volumes", "Volume", &[By("Name")]),
    ("Vault", "Vault", &[]),
    ("Templates", "Template", &[Only, By("DestPath")]),
    ("Wait", "Template", &[]),
    ("Identity", "Identity", &[]),
    ("Regions", "Region", &[By("Name")]),
    ("Spreads", "Spread", &[By("Attribute")]),
    ("VolumeMounts", "VolumeMount", &[By("Destination")]),
    ("ScalingPolicies", "Scaling", &[By("Type")]),
];

pub fn rank(key: &str) -> usize {
    BLOCKS.iter().position(|(each, ..)| *each == key).unwrap_or(BLOCKS.len())
}

pub fn block(key: &str) -> (&str, &'static [Pairing]) {
    BLOCKS.get(rank(key)).map_or((key, &[Equal]), |&(_, name, pairings)| (name, pairings))
}

/// Whether the key's contents are listed as fields of the block that has it.
pub fn is_flat(kind: &str, key: &str) -> bool {
    matches!(kind, "Config" | "Policy" | "Header")
        || matches!(key, "Meta" | "CanaryMeta" | "Env" | "TaggedAddresses" | "GetterOptions" | "GetterHeaders")
}

/// Nomad leaves these out, so its plan can replace tasks without showing why. Here they show when they are edited.
pub fn is_extra(kind: &str, key: &str) -> bool {
    matches!(key, "Spreads" | "Migrate" | "Lifecycle" | "VolumeMounts" | "CSIPluginConfig" | "ScalingPolicies")
        || matches!((kind, key), ("Task", "RestartPolicy") | ("Check", "Args") | ("Device", _))
}

/// Whether what is unchanged is listed too.
pub fn shows_context(kind: &str) -> bool {
    !matches!(kind, "Job" | "Group" | "Task" | "Scaling" | "Policy" | "SidecarTask" | "Datacenters" | "Specs")
}

/// Settings that Nomad 1.6 lacks, which are listed only if they are set.
fn is_newer(kind: &str, key: &str) -> bool {
    matches!(
        (kind, key),
        ("Artifact", "Chown" | "GetterInsecure")
            | ("Template", "Once")
            | ("Consul", "Cluster" | "Partition")
            | ("Service", "Cluster" | "Kind")
            | ("Check", "FailuresBeforeWarning" | "Notes")
            | ("Vault", "Role" | "Cluster" | "AllowTokenExpiration")
            | ("Identity", "Name" | "Filepath" | "ChangeMode" | "ChangeSignal" | "ServiceName" | "TTL")
    )
}

pub fn as_shown(kind: &str, block: &Value) -> Value {
    let Value::Object(fields) = block else { return Value::Null };
    let hidden: &[&str] = match kind {
        // Its `update` block is merged into those of its groups.
        "Job" => &["ID", "TaskGroups", "Update"],
        "Group" => &["Name", "Tasks"],
        "Task" => &["Name"],
        "Update" => &["Stagger"],
        "Scaling" => &["Type"],
        "Network" => &["Device", "CIDR", "IP"],
        "Dynamic Port" => &["Value"],
        _ => &[],
    };
    let is_unset = |value: &Value| *value == "" || *value == false || *value == 0;
    let is_shown = |key: &str, value| !(hidden.contains(&key) || (is_newer(kind, key) && is_unset(value)));
    let mut shown: Value =
        fields.iter().filter(|(key, each)| is_shown(key, each)).map(|(key, each)| (key, each.clone())).collect();
    match kind {
        "Consul" if fields.values().all(|each| each == "") => return Value::Null,
        "Config" | "Policy" | "Header" if fields.is_empty() => return Value::Null,
        "Resources" => (shown["DiskMB"], shown["IOPS"]) = (json!(0), json!(0)),
        "DNS" => {
            let joined = |list: &Value| {
                list.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
            };
            return fields.iter().map(|(key, list)| (key, joined(list))).filter(|(_, text)| !text.is_empty()).collect();
        }
        _ => {}
    }
    shown
}
