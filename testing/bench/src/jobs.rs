//! What is submitted.

use serde_json::{Value, json};

/// A node has room for 128 of them.
pub const TASK_MHZ: u64 = 500;
/// The class of the node that runs the plugin's controller, and nothing that has a volume.
pub const CONTROL: &str = "control";

fn job(name: &str, job_type: &str, count: u32) -> Value {
    let task = json!({
        "Name": "main",
        "Driver": "exec",
        "Config": {"command": "/bin/sleep", "args": ["infinity"]},
        "Resources": {"CPU": TASK_MHZ, "MemoryMB": 256},
    });
    json!({"Job": {"ID": name, "Type": job_type, "TaskGroups": [{"Name": "main", "Count": count, "Tasks": [task]}]}})
}

fn constraint(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}

pub fn service(name: &str, count: u32) -> Value {
    job(name, "service", count)
}

/// A quarter of the nodes suit it.
pub fn choosy(name: &str, count: u32) -> Value {
    let mut job = service(name, count);
    job["Job"]["Constraints"] = json!([
        constraint("${attr.kernel.name}", "=", "linux"),
        constraint("${meta.disk}", "=", "ssd"),
        constraint("", "distinct_hosts", "true"),
    ]);
    job["Job"]["Spreads"] = json!([{"Attribute": "${meta.rack}", "Weight": 50}]);
    job
}

/// The `role` is `node` or `controller`.
pub fn plugin(role: &str) -> Value {
    let mut job = job(&format!("plugin-{role}"), if role == "node" { "system" } else { "service" }, 1);
    job["Job"]["Constraints"] = json!([constraint("${node.class}", if role == "node" { "!=" } else { "=" }, CONTROL)]);
    job["Job"]["TaskGroups"][0]["Tasks"][0]["CSIPluginConfig"] =
        json!({"ID": "disk", "Type": role, "MountDir": "/csi"});
    job
}

/// With `storage` fencing there is no margin, so the fence falls in the commit that loses the node.
pub fn volume(name: &str) -> Value {
    let capability = json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
    json!({"Volumes": [{
        "ID": name,
        "Name": name,
        "PluginID": "disk",
        "ExternalID": name,
        "Fencing": "storage",
        "RequestedCapabilities": [capability],
    }]})
}

/// It uses the volume of the same name.
pub fn database(name: &str) -> Value {
    let mut job = service(name, 1);
    let group = &mut job["Job"]["TaskGroups"][0];
    group["Volumes"] = json!({"data": {
        "Name": "data",
        "Type": "csi",
        "Source": name,
        "AccessMode": "single-node-writer",
        "AttachmentMode": "file-system",
    }});
    group["Tasks"][0]["VolumeMounts"] = json!([{"Volume": "data", "Destination": "/data"}]);
    job
}
