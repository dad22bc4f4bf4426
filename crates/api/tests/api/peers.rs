//! What an agent may be to a server.

use std::path::Path;

use pannier_model::*;
use pannier_protocol::*;
use pannier_rpc::{Inbox, Outbox, Purpose, Transport, channel};
use pannier_tls::Role;
use serde_json::{Value, json};

use crate::certificates::{issue, make_authority};
use crate::cluster::{Cluster, job};
use crate::node::NODE;

fn transport(dir: &Path, signer: &str, role: Role, region: &str, checks_roles: bool) -> Transport {
    let transport = Transport::default();
    transport.set(Some(issue(dir, signer, role, region, checks_roles)), false);
    transport
}

/// Whether both ends go on.
async fn meet(caller: &Transport, callee: &Transport, purpose: Purpose) -> bool {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let accept = async { callee.accept(listener.accept().await?.0).await };
    let (dialled, accepted) = tokio::join!(caller.dial(listener.local_addr().unwrap(), purpose), accept);
    dialled.is_ok() && accepted.is_ok_and(|arrival| arrival.purpose == purpose)
}

async fn join(cluster: &Cluster, id: NodeId) -> (Outbox, Inbox) {
    let (mut outbox, mut inbox) =
        channel(Transport::default().dial(cluster.server.leader().unwrap(), Purpose::Node).await.unwrap());
    let cluster = inbox.receive::<Greeting>().await.unwrap().cluster.unwrap();
    let facts = NodeFacts { id, pool: "spare".into(), ..NodeFacts::default() }.into();
    let hello = Hello {
        facts,
        cluster,
        secret: Secret("n2".into()),
        takes_amendments: true,
        takes_jobs_ahead: false,
        jobs_kept: [].into(),
        recollection: None,
    };
    outbox.send(&hello).await.unwrap();
    (outbox, inbox)
}

#[tokio::test]
async fn a_node_s_hello_counts_as_a_renewal() {
    let lease = Span::secs(4);
    let cluster = Cluster::configured(|config| config.node_lease = lease).await;
    cluster.api.until("/status/leader", Value::is_string).await;
    let began = tokio::time::Instant::now();
    while began.elapsed() < lease.times(2).to_std() {
        join(&cluster, NODE).await.1.receive::<ToNode>().await.unwrap();
        assert!(cluster.server.state().node(NODE).unwrap().loss.is_none());
        tokio::time::sleep(lease.over(20).to_std()).await;
    }
    cluster.api.until(&format!("/node/{NODE}"), |node| node["Status"] == "down").await;
}

#[tokio::test]
async fn a_certificate_allows_only_what_its_role_does() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["own", "other"] {
        make_authority(dir.path(), name);
    }
    let signed = |signer, role, region| transport(dir.path(), signer, role, region, true);
    let server = signed("own", Role::Server, "eu");
    let node = signed("own", Role::Client, "eu");
    let user = signed("own", Role::Cli, "eu");
    let distant = signed("own", Role::Server, "us");
    let stranger = signed("other", Role::Server, "eu");
    let plain = Transport::default();
    use Purpose::*;
    for purpose in [Raft, Membership, Keys, Node, Http, CallBack] {
        assert!(meet(&server, &server, purpose).await, "{purpose:?}");
        assert_eq!(meet(&node, &server, purpose).await, [Node, Http, CallBack].contains(&purpose), "{purpose:?}");
        for outsider in [&user, &distant, &stranger, &plain] {
            assert!(!meet(outsider, &server, purpose).await, "{purpose:?}");
        }
    }
    for impostor in [&node, &distant, &stranger, &plain] {
        assert!(!meet(&node, impostor, Node).await);
    }
    let lax = transport(dir.path(), "own", Role::Client, "eu", false);
    assert!(meet(&lax, &lax, Raft).await && !meet(&lax, &stranger, Raft).await && !meet(&stranger, &lax, Raft).await);
}

#[tokio::test]
async fn a_node_speaks_only_for_itself_and_gets_only_its_own_secrets() {
    let cluster = Cluster::with_node().await;
    let api = &cluster.api;
    api.put("/jobs", job("db")).await;
    api.put("/var/keys", json!({"Items": {"k": "v"}})).await;
    api.put("/volume/csi/v", json!({"Volumes": [crate::sealing::volume("sesame")]})).await;
    let sealed = cluster.server.state().volumes().next().unwrap().secrets.given.clone();
    let running = api.until("/job/db/allocations", |all| all[0]["ClientStatus"] == "running").await;
    let alloc: AllocId = running[0]["ID"].as_str().unwrap().parse().unwrap();
    let answer = join(&cluster, NODE).await.1.receive().await.unwrap();
    assert!(matches!(&answer, ToNode::Refused(why) if why.contains("another secret")), "{answer:?}");

    let (mut outbox, mut inbox) = join(&cluster, NodeId::from_bits(2)).await;
    let ended = AllocReport { status: ClientStatus::Failed, released: true, revision: 99, ..AllocReport::default() };
    let drain = ToServer::Drain { deadline: None, ignore_system_jobs: false };
    for message in [
        ToServer::Observed(vec![Observation::Alloc(alloc, ended.into())]),
        ToServer::Facts(NodeFacts { id: NODE, name: "renamed".into(), ..NodeFacts::default() }.into()),
        ToServer::Petition {
            id: 1,
            petition: Petition { alloc, task: "main".into(), wanted: Wanted::Identity("".into()) },
        },
        ToServer::ReadSecrets {
            id: 2,
            variable: VariableKey { namespace: Namespace::standard(), path: "keys".into() },
        },
        ToServer::OpenSecrets { id: 3, sealed },
        drain,
    ] {
        outbox.send(&message).await.unwrap();
    }
    let mut refusals = 0;
    while refusals < 3 {
        match inbox.receive().await.unwrap() {
            ToNode::Reply { reply: Err(_), .. } | ToNode::Secrets { secrets: Err(_), .. } => refusals += 1,
            ToNode::Amendment { amendment, jobs } => assert!(amendment.news.allocs.is_empty() && jobs.is_empty()),
            ToNode::Reply { .. } | ToNode::Secrets { .. } => panic!("it was given another node's secret"),
            _ => {}
        }
    }
    // Its own drain was sent last, so the rest has been dealt with.
    api.until("/node/pool/spare/nodes", |all| all[0]["SchedulingEligibility"] == "ineligible").await;
    assert_eq!(api.get(&format!("/allocation/{alloc}")).await["ClientStatus"], "running");
    assert_eq!(api.get(&format!("/node/{NODE}")).await["Name"], Value::from("n1"));
}
