//! The client against a server that speaks raw HTTP/2, so that the bytes are not checked against our own codec.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use pannier_csi::*;
use tokio::net::UnixListener;
use tokio::task::JoinHandle;
use tonic::codegen::{Bytes, http};

const PATIENCE: Duration = Duration::from_secs(30);

enum Reply {
    Ok(Vec<u8>),
    Status(u8, &'static str),
    WithoutStatus,
    Hang,
}

/// Answers each call from its method name and its message.
fn serve(socket: &Path, answer: impl Fn(&str, &[u8]) -> Reply + Send + Sync + 'static) -> JoinHandle<()> {
    let listener = UnixListener::bind(SocketPath::new(socket).unwrap().path()).unwrap();
    let answer = Arc::new(answer);
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let answer = answer.clone();
        async move {
            assert_eq!(request.uri().authority().unwrap(), "localhost");
            let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
            let body = request.into_body().collect().await?.to_bytes();
            let (frame, status) = match answer(&method, &body[5..]) {
                Reply::Ok(reply) => ([&[0], &(reply.len() as u32).to_be_bytes()[..], &reply].concat(), Some((0, ""))),
                Reply::Status(code, message) => (Vec::new(), Some((code, message))),
                Reply::WithoutStatus => (Vec::new(), None),
                Reply::Hang => std::future::pending().await,
            };
            let trailers = status.map(|(code, message)| {
                let mut trailers = http::HeaderMap::new();
                trailers.insert("grpc-status", u16::from(code).into());
                trailers.insert("grpc-message", message.parse().unwrap());
                Ok(trailers)
            });
            let body = Full::new(Bytes::from(frame)).with_trailers(async { trailers });
            Ok::<_, hyper::Error>(http::Response::new(body))
        }
    });
    tokio::spawn(async move {
        loop {
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            let _ = server.serve_connection(stream, service.clone()).await;
        }
    })
}

fn bytes(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&[number << 3 | 2, value.as_ref().len() as u8], value.as_ref()].concat()
}

fn varint(number: u8, value: u8) -> Vec<u8> {
    vec![number << 3, value]
}

fn pair(number: u8, key: &str, value: &str) -> Vec<u8> {
    bytes(number, [bytes(1, key), bytes(2, value)].concat())
}

fn features(numbers: &[u8]) -> Vec<u8> {
    numbers.iter().flat_map(|number| bytes(1, bytes(1, varint(1, *number)))).collect()
}

fn socket() -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("csi.sock");
    (directory, socket)
}

fn publish() -> NodePublish {
    let mount_flags = MountFlags(vec!["pass=swordfish".into()]);
    NodePublish {
        volume_id: "v".into(),
        staging_path: Some("/s".into()),
        target_path: "/t".into(),
        capability: Capability {
            access_mode: AccessMode::MultiNodeMultiWriter,
            access_type: AccessType::Mount { fs_type: "xfs".into(), mount_flags },
        },
        readonly: true,
        publish_context: [("device".into(), "sdb".into())].into(),
        volume_context: [("pool".into(), "p".into())].into(),
        secrets: Secrets([("token".into(), "hunter2".into())].into()),
    }
}

#[tokio::test]
async fn describes_a_plugin_behind_a_long_path() {
    let (directory, _) = socket();
    let deep = directory.path().join("d".repeat(150));
    std::fs::create_dir(&deep).unwrap();
    serve(&deep.join("csi.sock"), |method, _| {
        Reply::Ok(match method {
            "GetPluginInfo" => [bytes(1, "disk.test"), bytes(2, "1.2")].concat(),
            // The second entry is offline expansion, which shares its number with topology.
            "GetPluginCapabilities" => [features(&[1]), bytes(1, bytes(2, varint(1, 2)))].concat(),
            "ControllerGetCapabilities" => features(&[2, 10, 99]),
            "NodeGetCapabilities" => features(&[1]),
            _ => [bytes(1, "i-1"), varint(2, 16), bytes(3, pair(1, "zone", "a"))].concat(),
        })
    });
    let described = Client::new(deep.join("csi.sock")).describe(true, true, PATIENCE).await.unwrap();
    let expected = Description {
        name: "disk.test".into(),
        version: "1.2".into(),
        has_controller: true,
        has_topology: false,
        expands_offline: true,
        controller: Some(ControllerCapabilities {
            publish_unpublish: true,
            list_published_nodes: true,
            ..Default::default()
        }),
        node: Some(NodeDescription {
            node_id: "i-1".into(),
            max_volumes: Some(16),
            topology: [("zone".into(), "a".into())].into(),
            capabilities: NodeCapabilities { stage_unstage: true, ..Default::default() },
        }),
    };
    assert_eq!(described, expected);
}

#[tokio::test]
async fn every_field_of_a_publish_has_the_specified_number() {
    let (_directory, socket) = socket();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    serve(&socket, move |_, message| {
        *record.lock().unwrap() = message.to_vec();
        Reply::Ok(Vec::new())
    });
    Client::new(socket).node_publish(&publish(), PATIENCE).await.unwrap();
    let mount = bytes(2, [bytes(1, "xfs"), bytes(2, "pass=swordfish")].concat());
    let expected = [
        bytes(1, "v"),
        pair(2, "device", "sdb"),
        bytes(3, "/s"),
        bytes(4, "/t"),
        bytes(5, [mount, bytes(3, varint(1, 5))].concat()),
        varint(6, 1),
        pair(7, "token", "hunter2"),
        pair(8, "pool", "p"),
    ];
    assert_eq!(*seen.lock().unwrap(), expected.concat());
}

#[tokio::test]
async fn secrets_reach_neither_errors_nor_debug_output() {
    let (_directory, socket) = socket();
    serve(&socket, |_, _| Reply::Status(14, "hunter2 and swordfish were refused"));
    let error = Client::new(socket).node_publish(&publish(), PATIENCE).await.unwrap_err();
    assert_eq!(error.code, Code::Answered(GrpcCode::Unavailable));
    assert_eq!(error.to_string(), "UNAVAILABLE: <redacted> and <redacted> were refused");
    let printed = format!("{:?} {:?}", publish(), proto::NodePublishVolumeRequest::from(&publish()));
    assert!(!printed.contains("hunter2") && !printed.contains("swordfish"), "{printed}");
}

#[tokio::test]
async fn a_plugin_that_is_down_was_sent_nothing_and_is_reached_once_it_is_back() {
    let (_directory, socket) = socket();
    let client = Client::new(&socket);
    for _ in 0..2 {
        assert_eq!(client.probe(PATIENCE).await.unwrap_err().code, Code::NotSent);
        let _ = std::fs::remove_file(&socket);
        let server = serve(&socket, |_, _| Reply::Ok(Vec::new()));
        assert_eq!(client.probe(PATIENCE).await, Ok(true));
        server.abort();
        assert!(server.await.unwrap_err().is_cancelled());
    }
}

#[tokio::test]
async fn silence_a_broken_connection_and_a_missing_status_are_no_answer() {
    let (_directory, socket) = socket();
    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let server = serve(&socket, move |method, _| match method {
        "Probe" => Reply::Hang,
        "ListVolumes" => Reply::WithoutStatus,
        _ => {
            arrived.send(()).unwrap();
            Reply::Hang
        }
    });
    let client = Client::new(socket);
    assert_eq!(client.probe(Duration::from_millis(300)).await.unwrap_err().code, Code::NoAnswer);
    assert_eq!(client.list_volumes(PATIENCE).await.unwrap_err().code, Code::NoAnswer);
    let call = tokio::spawn(async move { client.node_publish(&publish(), Duration::MAX).await });
    arrivals.recv().await;
    server.abort();
    assert_eq!(call.await.unwrap().unwrap_err().code, Code::NoAnswer);
}

#[tokio::test]
async fn listing_follows_pages_and_merges_repeats() {
    let (_directory, socket) = socket();
    let entry = |id: &str, node: &str| bytes(1, [bytes(1, bytes(2, id)), bytes(2, bytes(1, node))].concat());
    serve(&socket, move |_, message| match message.ends_with(b"next") {
        false => Reply::Ok([entry("a", "n1"), bytes(2, "next")].concat()),
        true => Reply::Ok([entry("a", "n2"), entry("b", "n1")].concat()),
    });
    let listed = Client::new(socket).list_volumes(PATIENCE).await.unwrap();
    let listed: Vec<_> = listed.iter().map(|each| (&*each.volume.volume_id, &*each.published_nodes[0])).collect();
    assert_eq!(listed, [("a", "n2"), ("b", "n1")]);
}

#[tokio::test]
async fn listing_that_goes_in_circles_ends() {
    let (_directory, socket) = socket();
    serve(&socket, |_, _| Reply::Ok(bytes(2, "again")));
    let error = Client::new(socket).list_volumes(PATIENCE).await.unwrap_err();
    assert!(error.message.contains("same page token"), "{error}");
}
