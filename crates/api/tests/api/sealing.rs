//! Volumes' secrets, in the log and in replies.

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Cluster, job};

pub fn volume(secret: &str) -> Value {
    let modes = json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
    json!({"ID": "v", "PluginID": "disk", "RequestedCapabilities": [modes], "Secrets": {"key": secret}})
}

fn job_with(secret: &str) -> Value {
    let mut body = job("db");
    body["Diff"] = true.into();
    body["Job"]["TaskGroups"][0]["Volumes"] = json!({"data": {
        "Type": "csi", "Source": "own", "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
        "Create": {"PluginID": "disk", "PluginSecrets": {"key": secret}},
    }});
    body
}

#[tokio::test]
async fn a_volume_s_secrets_are_neither_stored_nor_shown() {
    let cluster = Cluster::with_node().await;
    let api = &cluster.api;
    let mut replies = vec![api.put("/volume/csi/v/create", json!({"Volumes": [volume("sesame-1")]})).await];
    api.put("/jobs", job_with("sesame-2")).await;
    api.until("/job/db/deployment", |it| it["Status"] == "successful").await;

    // The same secret under a new key is no change, so it restarts nothing.
    api.put("/operator/keyring/rotate", Value::Null).await;
    assert_eq!(api.put("/job/db/plan", job_with("sesame-2")).await["Diff"]["Type"], "None");
    assert_eq!(api.put("/jobs", job_with("sesame-2")).await["Warnings"], "");
    assert_eq!(api.get("/job/db").await["Version"], 0);
    replies.push(api.put("/job/db/plan", job_with("sesame-3")).await);
    assert_eq!(replies[1]["Diff"]["Type"], "Edited");

    let alloc = format!("/allocation/{}", api.get("/job/db/allocations").await[0]["ID"].as_str().unwrap());
    for path in ["/volumes", "/volume/csi/v", "/volume/csi/own", "/explain/volume/own", "/job/db/versions", &alloc] {
        replies.push(api.get(path).await);
    }
    let replies = json!(replies).to_string();
    assert!(!replies.contains("sesame") && !replies.contains("sealed") && replies.contains("[REDACTED]"), "{replies}");

    // What was sealed for one namespace cannot be opened through another.
    let state = cluster.server.state();
    let taken = volume(&state.volumes().next().unwrap().secrets.given["key"]);
    api.put("/namespace/other", Value::Null).await;
    let (status, text) = api.call(Method::PUT, "/volume/csi/v?namespace=other", json!({"Volumes": [taken]})).await;
    assert!(status == 400 && text.contains("another namespace's"), "{text}");

    api.json(Method::DELETE, "/volume/csi/v/delete", json!({"Secrets": {"more": "sesame-4"}})).await;
    cluster.assert_not_stored("sesame");
}

#[tokio::test]
async fn mount_flags_with_values_are_not_stored_and_the_same_ones_are_no_change() {
    let cluster = Cluster::with_node().await;
    let api = &cluster.api;
    let flags = json!({"MountFlags": ["noatime", "vers=3,password=sesame"]});
    let mut own = volume("k");
    let mut db = job_with("k");
    own["MountOptions"] = flags.clone();
    let request = &mut db["Job"]["TaskGroups"][0]["Volumes"]["data"];
    (request["MountOptions"], request["Create"]["MountOptions"]) = (flags.clone(), flags);
    api.put("/volume/csi/v/create", json!({"Volumes": [own]})).await;
    api.put("/jobs", db.clone()).await;
    api.until("/job/db/deployment", |it| it["Status"] == "successful").await;
    let state = cluster.server.state();
    let [first, second] = &Vec::from_iter(state.volumes().map(|it| it.mount_options.clone()))[..] else { panic!() };
    assert_eq!((first, &*first.mount_flags[0]), (second, "noatime"));

    api.put("/operator/keyring/rotate", Value::Null).await;
    assert_eq!(api.put("/job/db/plan", db.clone()).await["Diff"]["Type"], "None");
    assert_eq!(api.put("/jobs", db).await["Warnings"], "");
    assert_eq!(api.get("/job/db").await["Version"], 0);
    cluster.assert_not_stored("sesame");
}
