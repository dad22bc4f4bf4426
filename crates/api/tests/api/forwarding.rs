//! Requests to agents that do not lead.

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, job};
use crate::node::LOG;

#[tokio::test]
async fn a_node_s_agent_passes_on_writes_errors_and_streams() {
    let cluster = Cluster::with_node().await;
    let api = Api::start(None, cluster.server.leader()).await;
    api.put("/jobs", job("a/b")).await;
    assert_eq!(api.call(Method::GET, "/job/none", Value::Null).await.0, 404);
    let alloc = api.get("/job/a/b/allocations").await[0]["ID"].clone();
    let logs = format!("/client/fs/logs/{}?task=main&type=stdout&plain=true", alloc.as_str().unwrap());
    assert_eq!(api.call(Method::GET, &logs, Value::Null).await, (200, LOG.into()));
    assert_eq!(api.get("/agent/self").await["config"]["Server"]["Enabled"], false);
}

#[tokio::test]
async fn two_hops_reach_the_leader_and_a_lost_quorum_is_reported() {
    let mut servers: Vec<Cluster> = Vec::new();
    for number in 0..3 {
        let join = servers.iter().map(|each| each.server.config().advertise.rpc.to_string()).collect();
        let name = format!("s{number}");
        servers.push(
            Cluster::configured(|config| {
                (config.bootstrap_expect, config.join, config.advertise.name) = (3, join, name)
            })
            .await,
        );
    }
    for each in &servers {
        each.api.until("/status/leader", Value::is_string).await;
    }
    let follower = servers.remove(servers.iter().position(|each| !each.server.is_leader()).unwrap());
    let node = Api::start(None, Some(follower.server.config().advertise.rpc)).await;
    node.put("/jobs", job("a")).await;
    assert_eq!(follower.api.get("/job/a").await["ID"], "a");
    assert_eq!(node.get("/agent/members").await["Members"].as_array().unwrap().len(), 3);

    for each in &servers {
        each.server.stop().await;
    }
    follower.api.until("/agent/health", |health| health["server"]["ok"] == false).await;
    let (status, text) = node.call(Method::PUT, "/jobs", job("b")).await;
    assert!(status == 503 && text.contains("quorum"), "{status} {text}");
    assert_eq!(follower.api.get("/job/a?stale").await["ID"], json!("a"));
}
