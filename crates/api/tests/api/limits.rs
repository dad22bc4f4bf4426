//! Clients that ask too much, and pages that are not the agent's own.

use std::time::Duration;

use pannier_api::Security;
use pannier_model::Span;
use pannier_protocol::Greeting;
use pannier_rpc::{Purpose, Transport, channel};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use crate::cluster::{Api, Cluster, PATIENCE, job};

async fn send(from: [u8; 4], api: &Api, path: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((from, 0).into()).and_then(|()| socket.set_recv_buffer_size(4096)).unwrap();
    let mut stream = socket.connect(api.address).await.unwrap();
    stream.write_all(format!("GET /v1{path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await.unwrap();
    stream
}

async fn start_of_reply(stream: &mut TcpStream) -> String {
    let mut reply = Vec::with_capacity(1000);
    stream.read_buf(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply).into()
}

#[tokio::test]
async fn a_client_with_too_many_or_stalled_connections_holds_up_no_other() {
    let cluster = Cluster::empty().await;
    let mut security = Security::default();
    (security.limits.http_max_conns_per_client, security.limits.http_stall_timeout) = (2, Span::secs(3));
    let api = Api::serve(Some(cluster.server.clone()), None, security).await;
    let mut large = job("large");
    large["Job"]["Meta"] = json!({"filler": "x".repeat(1 << 20)});
    cluster.api.put("/jobs", large).await;

    let greedy = [127, 0, 0, 2];
    let mut stalled = [send(greedy, &api, "/job/large").await, send(greedy, &api, "/job/large").await];
    for stream in &mut stalled {
        assert!(start_of_reply(stream).await.starts_with("HTTP/1.1 200"));
    }
    let refusal = start_of_reply(&mut send(greedy, &api, "/regions").await).await;
    assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("http_max_conns_per_client"), "{refusal}");
    api.put("/jobs", job("small")).await;

    let has_room = async {
        while !start_of_reply(&mut send(greedy, &api, "/regions").await).await.starts_with("HTTP/1.1 200") {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(PATIENCE, has_room).await.expect("a reader that takes nothing is dropped");
}

#[tokio::test]
async fn what_is_past_a_limit_or_from_another_site_is_refused_by_name() {
    let cluster = Cluster::empty().await;
    let api = &cluster.api;
    let mut numbered = job("a");
    numbered["Job"]["TaskGroups"][0]["Count"] = "two".into();
    for (method, path, body, status, words) in [
        (Method::GET, "/jobs?index=1&wait=11m", Value::Null, 400, "wait is at most 10m"),
        (Method::PUT, "/jobs", json!({"EnforceIndex": 3}), 400, "at EnforceIndex: invalid type"),
        (Method::PUT, "/jobs", numbered, 400, "Count"),
        (Method::PUT, "/volume/csi/a", json!({"Volumes": [{}, {"PluginID": []}]}), 400, "at Volumes[1].PluginID"),
        (Method::PUT, "/namespace", json!({"Name": "a", "Meta": {"k": 1}}), 400, "at Meta.k"),
        (Method::PUT, "/namespace/a%20b", Value::Null, 400, "invalid namespace name"),
    ] {
        let answer = api.call(method, path, body).await;
        assert!(answer.0 == status && answer.1.contains(words), "{path}: {answer:?}");
    }
    let cut = api.send(Method::PUT, "/namespace", r#"{"Meta": {"k": "v"#.into()).await.text().await.unwrap();
    assert!(cut.contains("at Meta.k") && cut.contains("line 1"), "{cut}");

    let padded = api.request(Method::GET, "/jobs").header("x-filler", "x".repeat(65 << 10));
    assert_eq!(padded.send().await.unwrap().status(), 431);

    for (name, value, words) in
        [("origin", "https://other.example", "another origin"), ("host", "rebound.example", "http_allowed_hosts")]
    {
        let response = api.request(Method::POST, "/jobs").header(name, value).json(&job("a")).send().await.unwrap();
        assert!(response.status() == 403 && response.text().await.unwrap().contains(words), "{name}");
    }
    let own = api.request(Method::GET, "/jobs").header("origin", format!("http://{}", api.address));
    assert_eq!(own.send().await.unwrap().text().await.unwrap(), "[]");
}

#[tokio::test]
async fn a_peer_that_never_says_what_it_wants_gives_up_its_place() {
    let patience = Duration::from_secs(2);
    let cluster =
        Cluster::configured(|config| (config.handshakes_per_client, config.handshake_timeout) = (1, patience)).await;
    let address = cluster.server.config().advertise.rpc;
    let is_greeted = async || {
        let Ok(stream) = Transport::default().dial(address, Purpose::Node).await else { return false };
        channel(stream).1.receive::<Greeting>().await.is_ok()
    };
    let mut silent = TcpStream::connect(address).await.unwrap();
    assert!(!is_greeted().await);
    assert_eq!(timeout(PATIENCE, silent.read(&mut [0])).await.unwrap().unwrap(), 0);
    timeout(PATIENCE, async { while !is_greeted().await {} }).await.unwrap();
}
