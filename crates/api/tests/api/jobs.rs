//! Plans, launches, scaling and steering, by plain HTTP.

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, job};
use crate::node::NODE;

/// `changes` has JSON pointers into the job as its keys.
fn changed(mut body: Value, changes: Value) -> Value {
    for (pointer, value) in changes.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        body["Job"].pointer_mut(parent).unwrap()[key] = value.clone();
    }
    body
}

fn writer(flag: &str) -> Value {
    let volume = json!({
        "Type": "csi",
        "Source": "data",
        "AccessMode": "single-node-writer",
        "AttachmentMode": "file-system",
        "MountOptions": {"MountFlags": [flag, "noatime"]},
    });
    changed(job("db"), json!({"/Type": "batch", "/TaskGroups/0/Volumes": {"data": volume}}))
}

async fn refused(api: &Api, path: &str, body: Value, status: u16, words: &str) {
    let reply = api.call(Method::PUT, path, body).await;
    assert!(reply.0 == status && reply.1.contains(words), "{path}: {reply:?}");
}

fn scale_to(count: i64) -> Value {
    json!({"Count": count, "Target": {"Group": "group"}})
}

#[tokio::test]
async fn refusals_name_their_cause_and_change_nothing() {
    let Cluster { api, server, dir: _dir } = Cluster::empty().await;
    let bounded = json!({"/Type": "batch", "/TaskGroups/0/Scaling": {"Min": 1, "Max": 3}});
    let parameterized = json!({"/Type": "batch", "/ParameterizedJob": {"MetaRequired": ["k"]}});
    api.put("/jobs", writer("x")).await;
    api.put("/jobs", job("web")).await;
    api.put("/jobs", changed(job("bounded"), bounded)).await;
    api.put("/jobs", changed(job("p"), parameterized)).await;
    api.put("/jobs", changed(job("everywhere"), json!({"/Type": "system"}))).await;
    api.put("/jobs", job("stopped")).await;
    api.json(Method::DELETE, "/job/stopped", Value::Null).await;
    let id = api.get("/job/web/deployment").await["ID"].as_str().unwrap().to_owned();
    let steer = |action: &str| format!("/deployment/{action}/{id}");
    let config = "/operator/scheduler/configuration";

    let before = server.state().index();
    for (path, body, status, words) in [
        ("/job/other/plan", job("web"), 400, "the path names"),
        ("/job/web/plan", changed(job("web"), json!({"/Type": "batch"})), 400, "type cannot change"),
        ("/job/db/scale", scale_to(2), 400, "per_alloc"),
        ("/job/db/scale", scale_to(-1), 400, "negative"),
        ("/job/db/scale", scale_to(i64::MAX), 400, "too many"),
        ("/job/db/scale", json!({"Count": 1}), 400, "\"Target\""),
        ("/job/db/scale", json!({"Target": {"Group": "x"}}), 400, "no group \"x\""),
        ("/job/db/scale", json!({"Message": "x".repeat(1 << 17)}), 400, "64 KiB"),
        ("/job/bounded/scale", scale_to(4), 400, "allows 1 to 3"),
        ("/job/web/scale", scale_to(2), 400, "active deployment"),
        ("/job/everywhere/scale", scale_to(2), 400, "system job"),
        ("/job/stopped/scale", scale_to(2), 400, "stopped"),
        ("/job/web/revert", json!({"JobVersion": 0}), 400, "at version 0 already"),
        ("/job/web/revert", json!({"JobVersion": 7}), 404, "no version 7"),
        ("/job/stopped/revert", json!({"JobVersion": 0, "EnforcePriorVersion": 0}), 409, "at version 1, not 0"),
        ("/job/web/stable", json!({"JobVersion": 7}), 404, "no version 7"),
        ("/job/web/dispatch", Value::Null, 400, "not parameterized"),
        ("/job/web/periodic/force", Value::Null, 400, "not periodic"),
        ("/job/none/dispatch", Value::Null, 404, "not found"),
        ("/job/p/dispatch", Value::Null, 400, "requires the meta keys"),
        ("/job/p/dispatch", json!({"Payload": "%"}), 400, "base64"),
        ("/job/p/dispatch", json!({"IdPrefixTemplate": "a b"}), 400, "no spaces"),
        ("/job/p/evaluate", Value::Null, 400, "only launches"),
        (&steer("promote"), Value::Null, 400, "\"All\""),
        (&steer("promote"), json!({"All": true}), 400, "no canaries"),
        (&steer("allocation-health"), Value::Null, 400, "HealthyAllocationIDs"),
        (&steer("fail"), json!({"DeploymentID": "x"}), 400, "the path names"),
        (&steer("unblock"), Value::Null, 400, "federation"),
        ("/deployment/pause/zz", Value::Null, 404, "not found"),
        ("/client/allocation/zz/restart", Value::Null, 404, "not found"),
        ("/client/allocation/zz/restart", json!({"TaskName": "a", "AllTasks": true}), 400, "either"),
        (config, json!({"SchedulerAlgorithm": "best"}), 400, "\"binpack\""),
        (config, json!({"PauseEvalBroker": true}), 400, "not supported"),
    ] {
        refused(&api, path, body, status, words).await;
    }
    assert_eq!(api.put(&format!("{config}?cas=9999"), json!({})).await["Updated"], false);
    assert_eq!(api.put("/job/new/plan", job("new")).await["FailedTGAllocs"]["group"]["NodesEvaluated"], 0);
    assert_eq!(server.state().index(), before);
}

#[tokio::test]
async fn a_mount_that_hides_a_template_or_cannot_be_read_only_is_warned_about() {
    let Cluster { api, dir: _dir, .. } = Cluster::empty().await;
    let changes = json!({
        "/TaskGroups/0/Volumes/data/AttachmentMode": "block-device",
        "/TaskGroups/0/Volumes/data/MountOptions": null,
        "/TaskGroups/0/Tasks/0/Driver": "exec",
        "/TaskGroups/0/Tasks/0/VolumeMounts": [{"Volume": "data", "Destination": "/local/conf", "ReadOnly": true}],
        "/TaskGroups/0/Tasks/0/Templates": [
            {"DestPath": "local/conf/hidden", "EmbeddedTmpl": "a"},
            {"DestPath": "local/config", "EmbeddedTmpl": "b"},
        ],
    });
    let reply = api.put("/validate/job", changed(writer("ro"), changes)).await;
    let warnings = reply["Warnings"].as_str().unwrap();
    let found = ["local/conf/hidden", "local/config", "block device \"data\""].map(|words| warnings.contains(words));
    assert_eq!(found, [true, false, true], "{reply}");
}

#[tokio::test]
async fn a_diff_shows_that_mount_flags_changed_but_not_to_what() {
    let Cluster { api, dir: _dir, .. } = Cluster::empty().await;
    let plan = |flag| json!({"Job": writer(flag)["Job"], "Diff": true});
    let first = api.put("/job/db/plan", plan("key=hunter1")).await;
    api.put("/jobs", writer("key=hunter1")).await;
    let second = api.put("/job/db/plan", plan("key=hunter2")).await;
    api.put("/jobs", writer("key=hunter2")).await;
    let history = api.get("/job/db/versions?diffs=true").await;
    assert!(!format!("{first}{second}{history}").contains("hunter"));
    for diff in [&second["Diff"], &history["Diffs"][0]] {
        let flags = &diff["TaskGroups"][0]["Objects"][0]["Objects"][0]["Objects"][0];
        assert_eq!([&flags["Name"], &flags["Type"]], ["MountFlags", "Edited"]);
    }
    let unchanged = json!({"Job": api.get("/job/db").await, "Diff": true});
    assert_eq!(api.put("/job/db/plan", unchanged).await["Diff"]["Type"], "None");
}

#[tokio::test]
async fn a_task_s_annotation_agrees_with_the_scheduler() {
    let Cluster { api, dir: _dir, .. } = Cluster::with_node().await;
    api.put("/jobs", job("web")).await;
    api.until("/job/web", |job| job["Stable"] == true).await;
    for (key, value, effect) in [
        ("KillTimeout", json!(1), "in-place update"),
        ("KillSignal", json!("SIGINT"), "in-place update"),
        ("ShutdownDelay", json!(1), "in-place update"),
        ("LogConfig", json!({"MaxFiles": 2}), "in-place update"),
        ("RestartPolicy", json!({"Attempts": 1}), "in-place update"),
        ("Services", json!([{"Name": "s", "Provider": "nomad"}]), "in-place update"),
        ("LogConfig", json!({"Disabled": true}), "create/destroy update"),
        ("Env", json!({"A": "b"}), "create/destroy update"),
        ("CSIPluginConfig", json!({"ID": "x", "Type": "node"}), "create/destroy update"),
    ] {
        let mut body = changed(job("web"), json!({format!("/TaskGroups/0/Tasks/0/{key}"): value}));
        body["Diff"] = true.into();
        let group = &api.put("/job/web/plan", body).await["Diff"]["TaskGroups"][0];
        assert_eq!(group["Updates"], json!({effect: 1}), "{key}");
        assert_eq!(group["Tasks"][0]["Annotations"], json!([format!("forces {effect}")]), "{key}");
    }
}

#[tokio::test]
async fn children_are_reached_by_their_slashed_ids() {
    let Cluster { api, dir: _dir, .. } = Cluster::empty().await;
    let both = json!({"/Type": "batch", "/ParameterizedJob": {}, "/Periodic": {"Spec": "0 0 1 1 * 2099"}});
    assert_eq!(api.put("/jobs", changed(job("a/b"), both)).await["EvalID"], "");
    let dispatch =
        || api.put("/job/a/b/dispatch?idempotency_token=t", json!({"Payload": "aGk=", "IdPrefixTemplate": "x"}));
    let first = dispatch().await;
    let second = dispatch().await;
    assert_eq!([&first["DispatchedJobID"], &first["EvalID"]], [&second["DispatchedJobID"], &json!("")]);
    let id = first["DispatchedJobID"].as_str().unwrap();
    assert!(id.starts_with("a/b/dispatch-x-"), "{id}");
    let child = api.get(&format!("/job/{id}")).await;
    let facts = ["ParentID", "Dispatched", "Payload", "DispatchIdempotencyToken", "NextPeriodicLaunch"];
    assert_eq!(json!(facts.map(|key| &child[key])), json!(["a/b", true, "aGk=", "t", "2099-01-01T00:00:00Z"]));

    for _ in 0..2 {
        api.put(&format!("/job/{id}/periodic/force"), Value::Null).await;
    }
    assert_eq!(
        api.get(&format!("/job/{id}/summary")).await["Children"],
        json!({"Pending": 2, "Running": 0, "Dead": 0})
    );
    assert_eq!(api.get("/job/a/b/summary").await["Children"]["Running"], 1);
}

#[tokio::test]
async fn an_operator_s_verdict_ends_a_manual_deployment() {
    let Cluster { api, dir: _dir, .. } = Cluster::with_node().await;
    for (user, verdict, status, reverted) in
        [("a", "HealthyAllocationIDs", "successful", None), ("b", "UnhealthyAllocationIDs", "failed", Some(0))]
    {
        let changes =
            json!({"/Update": {"HealthCheck": "manual", "AutoRevert": true}, "/TaskGroups/0/Tasks/0/User": user});
        api.put("/jobs", changed(job("web"), changes)).await;
        let id = api.get("/job/web/deployment").await["ID"].as_str().unwrap().to_owned();
        let allocs =
            api.until(&format!("/deployment/allocations/{id}"), |all| all[0]["ClientStatus"] == "running").await;
        let reply = api.put(&format!("/deployment/allocation-health/{id}"), json!({verdict: [allocs[0]["ID"]]})).await;
        assert_eq!(reply["RevertedJobVersion"].as_u64(), reverted);
        api.until(&format!("/deployment/{id}"), |deployment| deployment["Status"] == status).await;
    }
    api.put("/job/web/stable", json!({"JobVersion": 1, "Stable": true})).await;
    assert_eq!(api.get("/job/web/versions").await["Versions"][1]["Stable"], true);
}

#[tokio::test]
async fn allocations_show_their_cores_addresses_and_preemptions() {
    let Cluster { api, dir: _dir, .. } = Cluster::with_node().await;
    let node = api.get(&format!("/node/{NODE}")).await;
    assert_eq!(node["NodeResources"]["Cpu"]["ReservableCpuCores"], json!([0, 1, 2, 3]));
    assert_eq!(node["HostNetworks"]["lan"]["CIDR"], "192.0.2.7/32");

    let resources = json!({"Cores": 1, "MemoryMB": 2000, "MemoryMaxMB": 3000});
    let ports = json!([{"DynamicPorts": [{"Label": "p", "HostNetwork": "lan"}]}]);
    let sized = |id, priority| {
        let changes = json!({"/Priority": priority, "/TaskGroups/0/Networks": ports, "/TaskGroups/0/Tasks/0/Resources": resources});
        changed(job(id), changes)
    };
    assert!(
        api.put("/jobs", sized("low", 10)).await["Warnings"].as_str().unwrap().contains("-memory-oversubscription")
    );
    let config = json!({"MemoryOversubscriptionEnabled": true, "PreemptionConfig": {"ServiceSchedulerEnabled": true}});
    api.put("/operator/scheduler/configuration", config).await;
    let low = api.get("/job/low/allocations").await[0]["ID"].clone();
    let plan = api.put("/job/high/plan", sized("high", 90)).await;
    assert_eq!([&plan["Annotations"]["PreemptedAllocs"][0]["ID"], &plan["Warnings"]], [&low, &json!("")]);

    api.put("/jobs", sized("high", 90)).await;
    let low = api.get(&format!("/allocation/{}", low.as_str().unwrap())).await;
    assert_eq!(low["DesiredStatus"], "evict");
    let high = api.get(&format!("/allocation/{}", low["PreemptedByAllocation"].as_str().unwrap())).await;
    assert_eq!(high["PreemptedAllocations"], json!([low["ID"]]));
    let task = &high["AllocatedResources"]["Tasks"]["main"];
    let shared = &high["AllocatedResources"]["Shared"];
    assert_eq!(task["Cpu"]["ReservedCores"].as_array().unwrap().len(), 1);
    assert_eq!([&task["Cpu"]["CpuShares"], &task["Memory"]["MemoryMaxMB"]], [1000, 3000]);
    assert_eq!(shared["Ports"][0]["HostIP"], "192.0.2.7");
}

#[tokio::test]
async fn a_name_that_a_url_would_change_is_refused() {
    let cluster = Cluster::empty().await;
    for id in ["web\n", "we\tb", "..", "."] {
        let (status, text) = cluster.api.call(Method::PUT, "/jobs", job(id)).await;
        assert!(status == 400 && text.contains("control character"), "{id:?}: {status} {text}");
    }
}
