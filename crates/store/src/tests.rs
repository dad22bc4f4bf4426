use bytes::Bytes;
use openraft::StorageError;
use openraft::storage::RaftLogStorageExt;
use openraft::testing::log::{StoreBuilder, Suite};
use pannier_protocol::encode;
use pannier_state::{Batch, Command, Garbage};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, split};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

struct Fresh;

impl StoreBuilder<Types, Log, Machine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = log::open(dir.path()).unwrap();
        Ok((dir, log, machine))
    }
}

#[tokio::test]
async fn the_log_and_the_machine_pass_the_raft_library_s_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

async fn lead(store: &Store) -> Tenure {
    let tenure = store.watch_group().clone().wait_for(|group| group.tenure.is_some()).await.unwrap().tenure.unwrap();
    store.confirm(tenure).await.unwrap();
    tenure
}

async fn commit(store: &Store, tenure: Tenure, after: u64, garbage: Vec<Garbage>) -> Result<(), Error> {
    let batch = Batch { after, at: Default::default(), commands: vec![Command::Collect(garbage)] };
    let before = store.watch_state().borrow().clone();
    let mut outcome = before.clone();
    // An outdated batch changes nothing.
    if after == before.index() {
        outcome.apply_batch(&batch).unwrap();
    }
    store.commit(tenure, Foreseen::new(&before, &batch, outcome).unwrap()).await
}

async fn founded(dir: &Path, entries_between_snapshots: u64) -> (Store, Tenure) {
    let store = Store::open(dir, Compaction { entries_between_snapshots, entries_kept: 0 }, 1, Transport::default())
        .await
        .unwrap();
    store.found([(store.id(), Member::default())].into()).await.unwrap();
    let tenure = lead(&store).await;
    (store, tenure)
}

#[tokio::test]
async fn a_batch_is_void_in_another_tenure_and_on_another_state() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 100).await;
    let earlier = Tenure { term: tenure.term - 1, ..tenure };
    assert!(commit(&store, earlier, 0, Vec::new()).await.unwrap_err().to_string().contains("an earlier leader"));
    assert!(matches!(store.confirm(earlier).await, Err(Error::NotLeader)));
    assert_eq!(store.watch_state().borrow().index(), 0);
    commit(&store, tenure, 0, Vec::new()).await.unwrap();
    assert!(commit(&store, tenure, 0, Vec::new()).await.unwrap_err().to_string().contains("decided from state 0"));
    assert_eq!(store.watch_state().borrow().index(), 1);
}

#[tokio::test]
async fn a_server_that_cannot_follow_a_committed_batch_stops_and_says_so() {
    let unknown_node = Command::LoseNode(pannier_model::NodeId::MIN);
    for (after, command, words) in
        [(5, Command::Collect(Vec::new()), "decided from state 5"), (0, unknown_node, "not found")]
    {
        let dir = TempDir::new().unwrap();
        let (store, tenure) = founded(dir.path(), 100).await;
        // As a follower gets it: without the outcome that the leader has worked out.
        let batch = encode(&Batch { after, at: Default::default(), commands: vec![command] }).unwrap().into();
        assert!(store.raft.client_write(Proposal { tenure, batch, is_milestone: false, part: None }).await.is_err());
        let reason = store.stopped().await;
        assert!(reason.contains("refuses a committed entry") && reason.contains(words), "{reason}");
    }
}

#[tokio::test]
async fn a_damaged_or_missing_snapshot_is_refused_and_a_whole_one_opens() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 4).await;
    for index in 0..20 {
        commit(&store, tenure, index, Vec::new()).await.unwrap();
    }
    store.raft.wait(None).metrics(|metrics| metrics.purged.is_some(), "the log is compacted").await.unwrap();
    store.close().await;
    drop(store);

    let path = dir.path().join("snapshot");
    let compaction = Compaction { entries_between_snapshots: 100, entries_kept: 0 };
    let refusal =
        async || Store::open(dir.path(), compaction, 1, Transport::default()).await.err().unwrap().to_string();
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, [&whole[..9], &[!whole[9]], &whole[10..]].concat()).unwrap();
    assert_eq!(refusal().await, format!("cannot open {}: its snapshot is damaged", dir.path().display()));
    std::fs::remove_file(&path).unwrap();
    assert!(refusal().await.ends_with("its snapshot is missing, or older than its log"));
    std::fs::write(&path, whole).unwrap();
    let store = Store::open(dir.path(), compaction, 1, Transport::default()).await.unwrap();
    lead(&store).await;
    assert_eq!(store.watch_state().borrow().index(), 20);
}

#[tokio::test]
async fn a_few_large_entries_are_compacted_too() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 1000).await;
    let megabyte = Garbage::Job(pannier_model::JobKey::new("default", "x".repeat(1 << 20)));
    let mut commits = 0;
    while store.raft.metrics().borrow_watched().snapshot.is_none_or(|last| last.index < 12) {
        commit(&store, tenure, commits, vec![megabyte.clone()]).await.unwrap();
        commits += 1;
        assert!(commits < 200, "snapshots do not keep up");
    }
    store.raft.wait(None).metrics(|metrics| metrics.purged.is_some(), "the log is compacted").await.unwrap();
}

#[tokio::test]
async fn the_leader_is_confirmed_while_its_disk_hangs() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 100).await;
    let (release, held) = std::sync::mpsc::channel::<()>();
    let hang = store.log.after_earlier(move |_| held.recv().map_err(io::Error::other));
    let meanwhile = async {
        store.raft.wait(None).log_index_at_least(Some(2), "the entry is appended").await.unwrap();
        store.confirm(tenure).await.unwrap();
        assert_eq!(store.watch_state().borrow().index(), 0, "it was applied before it was on disk");
        release.send(()).unwrap();
    };
    let (hung, committed, ()) = tokio::join!(biased; hang, commit(&store, tenure, 0, Vec::new()), meanwhile);
    assert!(hung.is_ok() && committed.is_ok());
    assert_eq!(store.watch_state().borrow().index(), 1);
}

/// How long each server takes to accept a connection, to answer, and for each write to its disk.
#[derive(Clone, Copy, Default)]
struct Delays {
    accepting: Duration,
    answering: Duration,
    writing: Duration,
}

async fn answer_after(delay: Duration, stream: tokio::net::TcpStream, store: &Store) {
    let (near, far) = tokio::io::duplex(1 << 16);
    let Ok(pannier_rpc::Arrival { stream, .. }) = Transport::default().accept(stream).await else { return };
    let (mut from_peer, mut to_peer) = split(stream);
    let (mut from_store, mut to_store) = split(near);
    let answers = async {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from_store.read(&mut bytes).await {
            tokio::time::sleep(delay).await;
            let _gone = to_peer.write_all(&bytes[..count]).await;
        }
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_peer, &mut to_store) => {}
        _ = store.serve_peer(Box::new(far)) => {}
        () = answers => {}
    }
}

async fn serve(listener: tokio::net::TcpListener, store: Arc<Store>, delays: Delays) {
    while let Ok((stream, _)) = listener.accept().await {
        let store = store.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delays.accepting).await;
            answer_after(delays.answering, stream, &store).await;
        });
    }
}

async fn elect_among_three(delays: Delays, multiplier: u32) -> (TempDir, Vec<Arc<Store>>) {
    let writing = delays.writing;
    let dir = TempDir::new().unwrap();
    let compaction = Compaction { entries_between_snapshots: 100, entries_kept: 0 };
    let mut stores = Vec::new();
    let mut members = BTreeMap::new();
    for name in ["a", "b", "c"] {
        let dir = dir.path().join(name);
        std::fs::create_dir(&dir).unwrap();
        let store = Arc::new(Store::open(&dir, compaction, multiplier, Transport::default()).await.unwrap());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        members.insert(store.id(), Member { rpc: listener.local_addr().unwrap(), ..Member::default() });
        stores.push(store.clone());
        let log = store.log.clone();
        if !writing.is_zero() {
            let delay = move |_: &_| {
                std::thread::sleep(writing);
                Ok(())
            };
            tokio::spawn(async move { while log.after_earlier(delay).await.is_ok() {} });
        }
        tokio::spawn(serve(listener, store, delays));
    }
    stores[0].found(members).await.unwrap();
    let mut group = stores[1].watch_group().clone();
    timeout(PATIENCE, group.wait_for(|group| group.leader.is_some())).await.expect("a leader").unwrap();
    (dir, stores)
}

#[tokio::test]
async fn a_leader_is_elected_although_connecting_takes_longer_than_a_vote_may() {
    elect_among_three(Delays { accepting: Duration::from_millis(700), ..Delays::default() }, 1).await;
}

#[tokio::test]
async fn the_multiplier_lets_servers_with_slow_disks_elect_a_leader() {
    elect_among_three(Delays { writing: Duration::from_millis(1500), ..Delays::default() }, 5).await;
}

#[tokio::test]
async fn a_leader_is_confirmed_by_followers_that_are_slow_to_answer() {
    let (_dir, stores) =
        elect_among_three(Delays { answering: Duration::from_millis(250), ..Delays::default() }, 1).await;
    let confirmations = async {
        // The answers to a term's first entry can confirm it once without any heartbeat.
        let mut in_a_row = 0;
        while in_a_row < 5 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let leader = stores.iter().find_map(|store| Some((store, store.group.borrow().tenure?)));
            let Some((store, tenure)) = leader else { continue };
            in_a_row = if store.confirm(tenure).await.is_ok() { in_a_row + 1 } else { 0 };
        }
    };
    timeout(PATIENCE, confirmations).await.expect("confirmations");
}

#[tokio::test]
async fn a_state_and_a_batch_larger_than_any_message_reach_the_followers() {
    let (_dir, stores) = elect_among_three(Delays::default(), 3).await;
    let leading = async {
        loop {
            tokio::time::sleep(Duration::from_millis(20)).await;
            if let Some(leader) = stores.iter().find(|store| store.group.borrow().tenure.is_some()) {
                return leader;
            }
        }
    };
    let leader = timeout(PATIENCE, leading).await.unwrap();
    let tenure = lead(leader).await;
    let job = pannier_model::Job { id: "large".into(), name: "x".repeat(20 << 20), ..Default::default() };
    let commands = vec![
        Command::RaiseLevel { level: FeatureLevel::KNOWN, state: State::default().snapshot().into() },
        Command::RegisterJob { spec: job.into(), eval: Default::default(), check_index: None },
    ];
    let batch = Batch { after: 0, at: Default::default(), commands };
    let mut outcome = State::default();
    outcome.apply_batch(&batch).unwrap();
    leader.commit(tenure, Foreseen::new(&State::default(), &batch, outcome.clone()).unwrap()).await.unwrap();
    assert!(leader.raft.metrics().borrow_watched().last_log_index > Some(10), "it took one entry");

    // With the log gone, a new server can only be sent the snapshot.
    let has_snapshot = |metrics: &openraft::RaftMetrics<Types>| metrics.snapshot == metrics.last_applied;
    leader.raft.wait(None).metrics(has_snapshot, "it has a snapshot").await.unwrap();
    leader.raft.wait(None).metrics(|metrics| metrics.purged.is_some(), "the log is compacted").await.unwrap();
    let dir = TempDir::new().unwrap();
    let compaction = Compaction { entries_between_snapshots: 100, entries_kept: 0 };
    let newcomer = Arc::new(Store::open(dir.path(), compaction, 3, Transport::default()).await.unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let member = Member { rpc: listener.local_addr().unwrap(), ..Member::default() };
    tokio::spawn(serve(listener, newcomer.clone(), Delays::default()));
    leader.admit(newcomer.id(), member).await.unwrap();
    for store in stores.iter().chain([&newcomer]) {
        timeout(PATIENCE, store.watch_state().clone().wait_for(|state| *state == outcome)).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_whole_part_takes_little_more_of_the_disk_than_its_size() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 100).await;
    let log_id = store.raft.metrics().borrow_watched().last_applied.unwrap();
    let part = Some(Part { offset: usize::MAX, total: usize::MAX });
    let proposal = Proposal { tenure, batch: vec![0xff; PART_BYTES].into(), is_milestone: true, part };
    let entry = openraft::Entry { log_id, payload: openraft::EntryPayload::Normal(proposal) };

    let (_dir, mut log, _) = Fresh.build().await.unwrap();
    log.blocking_append([entry]).await.unwrap();
    let check = |change: &redb::WriteTransaction| {
        let stats = change.stats().unwrap();
        let taken = stats.allocated_pages() as usize * stats.page_size();
        assert!((PART_BYTES..PART_BYTES * 11 / 10).contains(&taken), "it takes {taken} bytes");
        Ok(())
    };
    log.database.write(check).unwrap();
}

#[tokio::test]
async fn a_snapshot_amid_the_parts_of_a_batch_loses_none_of_them() {
    let dir = TempDir::new().unwrap();
    let (store, tenure) = founded(dir.path(), 100).await;
    let batch = Batch { after: 0, at: Default::default(), commands: vec![Command::Collect(Vec::new())] };
    let bytes = Bytes::from(encode(&batch).unwrap());
    let part = |offset, end| {
        let part = Some(Part { offset, total: bytes.len() });
        Proposal { tenure, batch: bytes.slice(offset..end), is_milestone: false, part }
    };
    store.propose(part(0, 3)).await.unwrap();
    store.propose(part(0, 5)).await.unwrap();
    store.raft.trigger().snapshot().await.unwrap();
    store.raft.wait(None).metrics(|metrics| metrics.snapshot.is_some(), "it has a snapshot").await.unwrap();
    store.propose(part(5, bytes.len())).await.unwrap();
    store.close().await;
    drop(store);

    let compaction = Compaction { entries_between_snapshots: 100, entries_kept: 0 };
    let store = Store::open(dir.path(), compaction, 1, Transport::default()).await.unwrap();
    lead(&store).await;
    assert_eq!(store.watch_state().borrow().index(), 1);
}
