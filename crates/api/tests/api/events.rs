//! The event stream.

use std::time::Duration;

use pannier_model::{Eviction, Index};
use pannier_server::BACKLOG_COMMITS;
use pannier_state::Command;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::cluster::{Api, Cluster, PATIENCE, job, web};
use crate::node::NODE;

/// The status, and what a stream says before it first falls silent.
pub async fn backlog(api: &Api, path: &str) -> (u16, String) {
    let mut response = api.send(Method::GET, path, String::new()).await;
    let mut text = Vec::new();
    while let Ok(Ok(Some(chunk))) = timeout(Duration::from_millis(300), response.chunk()).await {
        text.extend(chunk);
    }
    (response.status().as_u16(), String::from_utf8(text).unwrap())
}

pub struct Stream {
    response: Response,
    unread: Vec<u8>,
    pub seen: Vec<Value>,
}

impl Stream {
    pub async fn open(api: &Api, query: &str) -> Self {
        let response = api.send(Method::GET, &format!("/event/stream?{query}"), String::new()).await;
        assert_eq!(response.status(), 200);
        Self { response, unread: Vec::new(), seen: Vec::new() }
    }

    async fn line(&mut self) -> Value {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(&Vec::from_iter(self.unread.drain(..=end))).unwrap();
            }
            self.unread.extend(self.response.chunk().await.unwrap().expect("the stream goes on"));
        }
    }

    /// Reads up to an event of this type, and returns it.
    pub async fn until(&mut self, kind: &str) -> Value {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let line = tokio::time::timeout_at(deadline, self.line()).await.expect("the event comes");
            let events = line["Events"].as_array().cloned().unwrap_or_default();
            self.seen.extend(events.clone());
            if let Some(event) = events.into_iter().find(|event| event["Type"] == kind) {
                return event;
            }
        }
    }

    fn has(&self, topic: &str, kind: &str) -> bool {
        self.seen.iter().any(|event| event["Topic"] == topic && event["Type"] == kind)
    }
}

#[tokio::test]
async fn each_reader_gets_the_events_that_it_asks_for_and_may_see() {
    let cluster = Cluster::with_acls().await.and_node().await;
    let admin = &cluster.api;
    admin.put("/namespace", json!({"Name": "prod"})).await;
    let reader = admin.holding("reader", r#"namespace "default" { policy = "read" }"#).await;
    let through_a_node = Api::guarded(None, cluster.server.leader()).await.with(&reader.token);
    let mut all = Stream::open(admin, "namespace=*").await;
    let mut own = Stream::open(&through_a_node, "namespace=*").await;
    let mut keyed = Stream::open(admin, "topic=Allocation:site&topic=Job:site").await;
    assert_eq!(backlog(&reader, "/event/stream?topic=Node").await.0, 403);

    admin.put("/jobs?namespace=prod", web("hidden", "a")).await;
    let registered = admin.put("/jobs", web("site", "a")).await["JobModifyIndex"].take();
    admin.until("/job/site", |job| job["Stable"] == true).await;
    admin.put(&format!("/node/{NODE}/eligibility"), json!({"Eligibility": "ineligible"})).await;
    admin.put("/node/pool/gpu", json!({"Name": "gpu"})).await;
    admin.json(Method::DELETE, "/job/site?purge=true", Value::Null).await;
    for stream in [&mut all, &mut own, &mut keyed] {
        assert_eq!(
            stream.until("JobDeregistered").await["Payload"]["Job"]["Stop"],
            false,
            "a purge shows it as it was"
        );
    }
    for expected in [
        "Node NodeRegistration",
        "Node NodeEligibility",
        "NodePool NodePoolUpserted",
        "ACLPolicy ACLPolicyUpserted",
        "ACLToken ACLTokenUpserted",
        "Job JobRegistered",
        "Evaluation EvaluationUpdated",
        "Allocation PlanResult",
        "Allocation AllocationUpdated",
        "Deployment DeploymentStatusUpdate",
        "Service ServiceRegistration",
    ] {
        let (topic, kind) = expected.split_once(' ').unwrap();
        assert!(all.has(topic, kind), "{expected}");
    }
    let text = json!(all.seen).to_string();
    assert!(text.contains("hidden") && !text.contains(&reader.token) && !text.contains(&admin.token));
    assert!(all.seen.is_sorted_by_key(|event| event["Index"].as_u64()));
    assert!(own.has("Service", "ServiceRegistration") && own.seen.iter().all(|event| event["Namespace"] == "default"));
    assert!(keyed.has("Allocation", "PlanResult"));
    assert!(keyed.seen.iter().all(|event| event["Key"] == "site" || event["Payload"]["Allocation"]["JobID"] == "site"));

    let mut resumed = Stream::open(admin, &format!("topic=Job&index={registered}")).await;
    assert_eq!(resumed.until("JobRegistered").await["Key"], "site");

    let accessor = reader.get("/acl/token/self").await["AccessorID"].take();
    admin.json(Method::DELETE, &format!("/acl/token/{}", accessor.as_str().unwrap()), Value::Null).await;
    admin.put("/jobs", job("later")).await;
    let rest = own.response.text().await.unwrap();
    assert!(rest.contains(r#"{"Error":"Permission denied"#) && !rest.contains("later"), "{rest}");
}

#[tokio::test]
async fn a_reader_that_stalls_holds_up_nobody_and_is_told_what_it_missed() {
    let Cluster { api, server, dir: _dir } = Cluster::empty().await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stalled = BufReader::new(socket.connect(api.address).await.unwrap());
    stalled.write_all(b"GET /v1/event/stream?topic=Job HTTP/1.0\r\n\r\n").await.unwrap();
    let mut prompt = Stream::open(&api, "topic=Job:last").await;

    // More than the kernel's buffers hold.
    for round in 0..12 {
        let mut large = job("large");
        large["Job"]["Meta"] = json!({"text": format!("{round}").repeat(600_000)});
        api.put("/jobs", large).await;
    }
    let mut index: Index = 0;
    for _ in 0..BACKLOG_COMMITS + 20 {
        index = server.submit(Command::Evict { allocs: Vec::new(), why: Eviction::Operator }).await.unwrap();
    }
    api.put("/jobs", job("last")).await;
    assert!(prompt.until("JobRegistered").await["Index"].as_u64() > Some(index));
    assert_eq!(Stream::open(&api, "index=1").await.until("JobRegistered").await["Key"], "last");

    let mut lines = stalled.lines();
    let mut last = String::new();
    while let Some(line) = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap() {
        last = line;
    }
    assert_eq!(last, r#"{"Error":"the reader is behind the commits that the server keeps"}"#);
}
