//! Filters, pages, searches and encodings.

use std::collections::BTreeSet;
use std::io::Read;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, column, job, web};

/// Every entry, two at a time. `between` runs after the first page.
async fn pages(api: &Api, path: &str, between: impl Future<Output = ()>) -> Value {
    let mut all = Vec::new();
    let mut token = String::new();
    let mut between = Some(between);
    loop {
        let response = api.send(Method::GET, &format!("{path}&per_page=2&next_token={token}"), String::new()).await;
        let next = response.headers().get("x-nomad-nexttoken").map(|token| token.to_str().unwrap().to_owned());
        let page: Vec<Value> = response.json().await.unwrap();
        assert!(page.len() == 2 || (page.len() < 2 && next.is_none()), "{path}");
        all.extend(page);
        let Some(next) = next else { return all.into() };
        token = next;
        if let Some(work) = between.take() {
            work.await;
        }
    }
}

async fn check_pages(api: &Api) {
    for list in ["jobs", "allocations", "evaluations", "deployments", "vars", "volumes", "service/web", "acl/tokens"] {
        let path = format!("/{list}?namespace={}", if list == "service/web" { "default" } else { "*" });
        let mut whole = api.get(&path).await;
        assert!(whole.as_array().unwrap().len() > 2, "{list}");
        assert_eq!(pages(api, &path, async {}).await, whole, "{list}");
        whole.as_array_mut().unwrap().reverse();
        assert_eq!(pages(api, &format!("{path}&reverse=true"), async {}).await, whole, "{list}");
    }
    let purge = async { assert_eq!(api.call(Method::DELETE, "/var/c", Value::Null).await.0, 204) };
    assert_eq!(column(&pages(api, "/vars?", purge).await, "Path"), ["a", "b", "d"]);
}

async fn check_agreement(api: &Api) {
    for (list, one) in [
        ("jobs", "job"),
        ("allocations", "allocation"),
        ("evaluations", "evaluation"),
        ("deployments", "deployment"),
        ("nodes", "node"),
        ("volumes", "volume/csi"),
        ("plugins", "plugin/csi"),
        ("scaling/policies", "scaling/policy"),
    ] {
        let entry = api.get(&format!("/{list}")).await[0].take();
        let detail = api.get(&format!("/{one}/{}", entry["ID"].as_str().unwrap())).await;
        // Nomad's lists abridge these.
        let is_abridged = |key: &str| ["Attributes", "JobSummary", "ParameterizedJob", "Periodic"].contains(&key);
        for (key, value) in entry.as_object().unwrap().iter().filter(|(key, _)| !is_abridged(key)) {
            assert_eq!(detail[key], *value, "{list}: {key}");
        }
    }
}

async fn check_filters(api: &Api) {
    let found = async |api: &Api, list: &str, filter: &str, field: &str| {
        let response = api.request(Method::GET, list).query(&[("filter", filter)]).send().await.unwrap();
        if response.status() == 200 {
            Ok(column(&response.json().await.unwrap(), field))
        } else {
            Err(response.text().await.unwrap())
        }
    };
    for (list, filter, field, expected) in [
        (
            "/jobs?namespace=*",
            r#"ID matches "^[aé]" and Type == service"#,
            "Namespace",
            &["default", "prod", "default"][..],
        ),
        ("/jobs?per_page=1", r#"TaskGroups.0.Services is not empty and ID != a"#, "ID", &["b"]),
        ("/allocations", r#"Job.TaskGroups.0.Services.0.Tags contains "tag-b""#, "JobID", &["b"]),
        ("/nodes", r#"HostNetworks contains lan"#, "Name", &["n1"]),
        ("/nodes", r#"Meta["no.such"] == x"#, "Name", &[]),
        ("/job/b/allocations", r#"ClientStatus != running"#, "ID", &[]),
        ("/namespaces", r#"Name != default"#, "Name", &["prod"]),
    ] {
        assert_eq!(found(api, list, filter, field).await.unwrap(), expected, "{filter}");
    }
    let lister = api.holding("lister", r#"namespace "default" { capabilities = ["list-jobs"] }"#).await;
    assert_eq!(found(&lister, "/jobs", "ID == a", "ID").await.unwrap(), ["a"]);
    assert!(found(&lister, "/jobs", "TaskGroups is empty", "ID").await.unwrap_err().contains("no such field"));
    assert!(found(api, "/vars", "Items.k == v", "Path").await.unwrap_err().contains("no such field"));

    let entry = api.get("/allocations?resources=true&task_states=false").await[0].take();
    assert!(entry["AllocatedResources"]["Tasks"].is_object() && entry["TaskStates"].is_null());
    let matches = api.put("/search/fuzzy?namespace=*", json!({"Text": "RO", "Context": "all"})).await["Matches"].take();
    assert_eq!(matches["namespaces"], json!([{"ID": "prod", "Scope": []}]));
    assert_eq!(matches["groups"][0], json!({"ID": "group", "Scope": ["default", "a"]}));
}

async fn check_encodings(api: &Api) {
    let plain = api.get("/jobs").await;
    let get =
        async |path, accepted| api.request(Method::GET, path).header("accept-encoding", accepted).send().await.unwrap();
    let packed = get("/jobs?pretty", "br, GZIP;q=0.5").await;
    let mut text = String::new();
    assert!(packed.headers()["content-encoding"] == "gzip" && packed.headers().contains_key("x-nomad-index"));
    flate2::read::GzDecoder::new(&*packed.bytes().await.unwrap()).read_to_string(&mut text).unwrap();
    assert!(text.starts_with("[\n    {\n") && serde_json::from_str::<Value>(&text).unwrap() == plain);
    assert_eq!(get("/jobs", "gzip;q=0").await.json::<Value>().await.unwrap(), plain);
}

#[tokio::test]
async fn lists_are_paged_filtered_and_encoded_and_agree_with_their_details() {
    let cluster = Cluster::with_acls().await.and_node().await;
    let api = &cluster.api;
    api.put("/namespace", json!({"Name": "prod"})).await;
    api.put("/jobs?namespace=prod", job("a")).await;
    for (id, path) in [("b", "a"), ("a", "b"), ("é/[0]", "c"), ("c", "d")] {
        let mut body = web(id, &format!("tag-{id}"));
        body["Job"]["TaskGroups"][0]["Scaling"] = json!({"Min": 1, "Max": 2});
        api.put("/jobs", body).await;
        api.put(&format!("/var/{path}"), json!({"Items": {"k": "v"}})).await;
        api.put("/acl/token", json!({"Type": "management"})).await;
        let modes = [json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"})];
        api.put(
            "/volume/csi/v",
            json!({"Volumes": [{"ID": path, "PluginID": "disk", "RequestedCapabilities": modes}]}),
        )
        .await;
    }
    api.until("/deployments?namespace=*", |all| column(all, "Status") == ["successful"; 5]).await;
    check_pages(api).await;
    check_agreement(api).await;
    check_filters(api).await;
    check_encodings(api).await;
    check_encodings(&Api::guarded(None, cluster.server.leader()).await.with(&api.token)).await;
}

#[tokio::test]
async fn a_list_that_is_too_long_to_hold_is_streamed_with_the_same_entries() {
    const JOBS: usize = 6;
    const COUNT: usize = 360;
    let cluster = Cluster::with_acls().await.and_node().await;
    let api = &cluster.api;
    let mut expected = column(&api.get("/allocations").await, "ID");
    // The node has room for one at a time.
    for name in (0..JOBS).map(|number| format!("j{number}")) {
        let mut body = job(&name);
        body["Job"]["Type"] = "batch".into();
        let group = &mut body["Job"]["TaskGroups"][0];
        group["Count"] = COUNT.into();
        group["EphemeralDisk"] = json!({"SizeMB": 10});
        group["Tasks"][0]["LogConfig"] = json!({"MaxFiles": 1, "MaxFileSizeMB": 1});
        group["Tasks"][0]["Resources"] = json!({"CPU": 1, "MemoryMB": 10});
        api.put("/jobs", body).await;
        let own = format!("/job/{name}/allocations");
        api.until(&format!("/job/{name}/summary"), |it| it["Summary"]["group"]["Running"] == COUNT).await;
        expected.extend(column(&api.get(&own).await, "ID"));
        api.call(Method::DELETE, &format!("/job/{name}"), Value::Null).await;
        api.until(&format!("/job/{name}/summary"), |it| it["Summary"]["group"]["Running"] == 0).await;
    }
    let ids = async |query: &str| {
        let response = api.send(Method::GET, &format!("/allocations?task_states=false&{query}"), String::new()).await;
        let next = response.headers().get("x-nomad-nexttoken").map(|token| token.to_str().unwrap().to_owned());
        (column(&response.json().await.unwrap(), "ID"), next)
    };
    let (whole, next) = ids("").await;
    assert_eq!(
        (BTreeSet::from_iter(&whole), whole.len(), next),
        (BTreeSet::from_iter(&expected), expected.len(), None)
    );
    assert!(ids("reverse=true").await.0.iter().eq(whole.iter().rev()));
    let (first, next) = ids("per_page=2100").await;
    let (second, end) = ids(&format!("per_page=2100&next_token={}", next.unwrap())).await;
    assert_eq!((first.len(), [first, second].concat(), end), (2100, whole, None));
}
