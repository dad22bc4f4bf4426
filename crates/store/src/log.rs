//! The Raft log and the vote, in the server's database. Raft does not wait for the disk, so neither do renewals.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::{Arc, Mutex};

use openraft::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use pannier_database::{Database, Layout, failed, put_setting};
use pannier_protocol::{decode, encode};
use redb::{ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::{mpsc, oneshot};

use crate::format::{Entry, FORMAT, Position, Types, Vote};
use crate::machine::Machine;
use crate::{blocking, lock};

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const LAYOUT: Layout = Layout {
    file: "raft.redb",
    format: FORMAT,
    create_tables: |change| change.open_table(LOG).map(drop).map_err(failed),
};
/// How much of the log goes to a follower in one message, unless one entry is larger.
const REPLICATION_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Log {
    pub database: Database,
    ahead: Arc<Mutex<Ahead>>,
    writes: mpsc::UnboundedSender<Write>,
}

/// What readers see before the disk has it.
#[derive(Default)]
struct Ahead {
    entries: BTreeMap<u64, EntryOf<Types>>,
    purged: Option<LogIdOf<Types>>,
}

struct Write {
    work: Box<dyn FnOnce() -> io::Result<()> + Send>,
    then: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// After a failure nothing more is written, since the log would have a hole.
async fn write_in_order(mut writes: mpsc::UnboundedReceiver<Write>) {
    let mut outcome = Ok(());
    while let Some(Write { work, then }) = writes.recv().await {
        if outcome.is_ok() {
            outcome = blocking(work).await.map_err(Arc::new);
        }
        then(outcome.clone().map_err(io::Error::other));
    }
}

/// Opens the log, and the state as of the snapshot that it continues.
pub(crate) fn open(dir: &Path) -> io::Result<(Log, Machine)> {
    let mut checked = None;
    let database = Database::open(dir, &LAYOUT, |copy| {
        let machine = checked.insert(Machine::open(dir)?);
        if copy.get::<Position>("purged")?.map(Into::into) > machine.last_applied() {
            return Err(io::Error::other("its snapshot is missing, or older than its log"));
        }
        Ok(())
    })?;
    let machine = checked.map_or_else(|| Machine::open(dir), Ok)?;
    let ahead = Ahead { purged: database.get::<Position>("purged")?.map(Into::into), ..Ahead::default() };
    let (writes, queued) = mpsc::unbounded_channel();
    tokio::spawn(write_in_order(queued));
    Ok((Log { database, ahead: Arc::new(ahead.into()), writes }, machine))
}

impl Log {
    fn queue(
        &self,
        work: impl FnOnce(&Database) -> io::Result<()> + Send + 'static,
        then: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        let database = self.database.clone();
        let write = Write { work: Box::new(move || work(&database)), then: Box::new(then) };
        self.writes.send(write).map_err(|_| io::Error::other("the server has stopped"))
    }

    /// Returns once this work, and all before it, is on disk.
    pub async fn after_earlier(
        &self,
        work: impl FnOnce(&Database) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.queue(work, |outcome| drop(done.send(outcome)))?;
        outcome.await.map_err(io::Error::other)?
    }

    fn entries(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> io::Result<Vec<EntryOf<Types>>> {
        // First, since an entry leaves it only once the database has it.
        let (unwritten, first): (Vec<_>, _) = {
            let ahead = lock(&self.ahead);
            let first = ahead.purged.map_or(0, |purged| purged.index + 1);
            let wanted = ahead.entries.range(first..).filter(|(index, _)| range.contains(index));
            (wanted.map(|(_, entry)| entry.clone()).collect(), first)
        };
        let start = match range.start_bound() {
            Bound::Included(&start) => start.max(first),
            Bound::Excluded(&before) => before.saturating_add(1).max(first),
            Bound::Unbounded => first,
        };
        let end = unwritten.first().map_or(range.end_bound().cloned(), |next| Bound::Excluded(next.log_id.index));
        let log = self.database.read()?.open_table(LOG).map_err(failed)?;
        let mut entries = Vec::new();
        let mut bytes = 0;
        for row in log.range((Bound::Included(start), end)).map_err(failed)? {
            let (_, value) = row.map_err(failed)?;
            entries.push(decode::<Entry>(value.value())?.into_raft()?);
            bytes += value.value().len();
            if bytes >= bytes_max {
                return Ok(entries);
            }
        }
        entries.extend(unwritten);
        Ok(entries)
    }
}

fn remove(change: &WriteTransaction, first: u64, last: u64) -> io::Result<()> {
    change.open_table(LOG).map_err(failed)?.retain_in(first..=last, |_, _| false).map_err(failed)
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.entries(range, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        self.entries(start..end, REPLICATION_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.database.get::<Vote>("vote")?.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        self.after_earlier(|_| Ok(())).await?;
        let last_purged_log_id = lock(&self.ahead).purged;
        let log = self.database.read()?.open_table(LOG).map_err(failed)?;
        let last = log.last().map_err(failed)?.map(|(_, value)| decode::<Entry>(value.value())?.into_raft());
        Ok(LogState {
            last_purged_log_id,
            last_log_id: last.transpose()?.map(|entry| entry.log_id).or(last_purged_log_id),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let vote = Vote::from(*vote);
        self.after_earlier(move |database| database.set("vote", &vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let indexes: Vec<_> = entries.iter().map(|entry| entry.log_id.index).collect();
        lock(&self.ahead).entries.extend(indexes.iter().copied().zip(entries.clone()));
        let insert = move |change: &WriteTransaction| {
            let mut log = change.open_table(LOG).map_err(failed)?;
            for entry in entries {
                log.insert(entry.log_id.index, encode(&Entry::of(entry))?.as_slice()).map_err(failed)?;
            }
            Ok(())
        };
        let ahead = self.ahead.clone();
        let report = move |outcome| {
            lock(&ahead).entries.retain(|index, _| indexes.binary_search(index).is_err());
            flushed.io_completed(outcome);
        };
        self.queue(|database| database.write(insert), report)
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let first = last.map_or(0, |last| last.index + 1);
        self.after_earlier(move |database| database.write(|change| remove(change, first, u64::MAX))).await
    }

    /// A failure shows at the next write.
    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        lock(&self.ahead).purged = Some(last);
        let purge = move |change: &WriteTransaction| {
            remove(change, 0, last.index).and_then(|()| put_setting(change, "purged", &Position::from(last)))
        };
        self.queue(move |database| database.write(purge), drop)
    }
}
