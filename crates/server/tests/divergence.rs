//! Three real servers, one of which has another state than the others.

use std::fs;
use std::path::Path;
use std::time::Duration;

use pannier_model::NamespaceRecord;
use pannier_server::{Compaction, Config, Server};
use pannier_state::{Command, TenancyChange};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(120);

async fn start(dir: &Path, number: usize, join: Option<&Server>) -> Server {
    let mut config = Config::alone(dir.join(number.to_string()));
    config.advertise.name = format!("s{number}");
    config.bootstrap_expect = 3;
    config.join.extend(join.map(|other| other.config().advertise.rpc.to_string()));
    config.compaction = Compaction { entries_between_snapshots: 2, entries_kept: 1000 };
    fs::create_dir_all(&config.dir).unwrap();
    // The directory stays locked for a moment after a stop.
    until(async || Server::start(config.clone()).await.ok()).await
}

async fn until<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    timeout(PATIENCE, found).await.unwrap()
}

/// Returns the position of the leader that took it.
async fn describe(servers: &[Server], name: &str, description: &str) -> usize {
    let record = NamespaceRecord { name: name.into(), description: description.into(), ..NamespaceRecord::default() };
    let command = Command::Tenancy(TenancyChange::PutNamespace(record).into());
    until(async || {
        let leader = servers.iter().position(Server::is_leader)?;
        servers[leader].submit(command.clone()).await.ok().map(|_| leader)
    })
    .await
}

fn position_of(text: &str, snapshot: &[u8]) -> Option<usize> {
    snapshot.windows(text.len()).position(|bytes| bytes == text.as_bytes())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_whose_state_differs_stops_and_the_others_go_on() {
    let dir = TempDir::new().unwrap();
    let first = start(dir.path(), 0, None).await;
    let others = [start(dir.path(), 1, Some(&first)).await, start(dir.path(), 2, Some(&first)).await];
    let mut servers: Vec<_> = [first].into_iter().chain(others).collect();
    let leader = describe(&servers, "team", "the right words").await;
    let odd = (leader + 1) % 3;
    let file = dir.path().join(format!("{odd}/snapshot"));
    until(async || {
        describe(&servers, "filler", "").await;
        position_of("the right words", &fs::read(&file).ok()?)
    })
    .await;

    // Damage that the file's checksum does not show, as from bad memory.
    servers.remove(odd).stop().await;
    sleep(Duration::from_secs(1)).await;
    let mut snapshot = fs::read(&file).unwrap();
    let at = position_of("right", &snapshot).unwrap();
    snapshot[at..at + 5].copy_from_slice(b"wrong");
    snapshot.truncate(snapshot.len() - 4);
    snapshot.extend(crc32fast::hash(&snapshot).to_le_bytes());
    fs::write(&file, snapshot).unwrap();
    let damaged = start(dir.path(), odd, Some(&servers[0])).await;

    // A new leader's first entry has the states compared.
    let leader = describe(&servers, "filler", "").await;
    until(async || damaged.leader()).await;
    let name = servers[leader].config().advertise.name.clone();
    servers.remove(leader).stop().await;
    servers.push(start(dir.path(), name[1..].parse().unwrap(), Some(&servers[0])).await);
    servers.push(damaged.clone());
    describe(&servers, "filler", "").await;
    servers.pop();

    let reason = timeout(PATIENCE, damaged.failed()).await.unwrap();
    assert!(reason.contains("differs from that of most servers"), "{reason}");
    damaged.stop().await;
    describe(&servers, "filler", "").await;
    for server in &servers {
        assert!(timeout(Duration::ZERO, server.failed()).await.is_err());
        assert_eq!(server.state().namespace("team").unwrap().description, "the right words");
    }
}
