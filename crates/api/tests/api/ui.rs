//! What the web UI is served, without a browser.

use pannier_agent_config::AgentConfig;
use pannier_hcl::Source;
use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, column, job};

async fn fetch(api: &Api, path: &str) -> Response {
    let http = pannier_https::builder().no_proxy().build().unwrap();
    http.get(format!("http://{}{path}", api.address)).send().await.unwrap()
}

async fn with_block(text: &str) -> Api {
    let config = AgentConfig::default().load(&[Source::new("a.hcl", text)]).unwrap();
    assert_eq!(config.warnings.len(), 0);
    Api::serve_ui(None, None, Default::default(), config.value.ui).await
}

#[tokio::test]
async fn the_page_needs_no_token_or_leader_and_follows_the_ui_block() {
    let page = fetch(&Api::guarded(None, None).await, "/").await;
    assert_eq!(page.url().path(), "/ui/");
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"), "{policy}");

    let block = r#"ui {
      vault { ui_url = "https://vault.example/ui" }
      content_security_policy { frame_ancestors = ["https://wall.example"] }
    }"#;
    let api = with_block(block).await;
    let page = fetch(&api, "/ui/jobs/a%2Fb@default").await;
    assert!(page.headers()["content-security-policy"].to_str().unwrap().contains("ancestors https://wall.example;"));
    assert_eq!(api.get("/ui/settings").await["VaultURL"], "https://vault.example/ui");
    assert_eq!(fetch(&api, "/ui/assets/any/absent.js").await.status(), 404);
    assert_eq!(fetch(&with_block("ui { enabled = false }").await, "/ui/").await.status(), 404);
}

#[tokio::test]
async fn pages_hold_each_record_once_and_count_those_of_every_status() {
    let cluster = Cluster::with_node().await;
    let api = &cluster.api;
    let ids = Vec::from_iter((0..7).map(|number| format!("Job-{number}")));
    for id in ids.iter().rev() {
        api.put("/jobs", job(id)).await;
    }
    api.json(Method::DELETE, "/job/Job-3", Value::Null).await;
    let mut seen = Vec::new();
    for page in 1..=3 {
        let listed = api.get(&format!("/ui/jobs?text=jOB&per_page=3&page={page}")).await;
        assert_eq!((&listed["Total"], &listed["Counts"]), (&json!(7), &json!({"running": 6, "dead": 1})));
        seen.extend(column(&listed["Entries"], "ID"));
    }
    assert_eq!(seen, ids);
    let beyond = api.get("/ui/jobs?status=dead&page=18446744073709551615").await;
    assert_eq!((&beyond["Page"], column(&beyond["Entries"], "ID")), (&json!(1), vec!["Job-3".to_owned()]));
    assert_eq!(api.call(Method::GET, "/ui/jobs?per_page=0", Value::Null).await.0, 400);

    let newest = api.get("/ui/allocations?per_page=2").await["Entries"].take();
    assert_eq!(column(&newest, "JobID"), ["Job-0", "Job-1"]);
    let by_id = api.get(&format!("/ui/allocations?text={}", &column(&newest, "ID")[1][..8])).await;
    assert_eq!(column(&by_id["Entries"], "JobID"), ["Job-1"]);
    assert_eq!(api.get("/ui/allocations?job=Job-5").await["Total"], 1);
}
