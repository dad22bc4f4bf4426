//! The Raft log and the vote, in the server's database.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;

use openraft::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use pannier_database::{Database, Layout, failed, put_setting};
use pannier_protocol::{decode, encode};
use redb::{ReadableTable, TableDefinition, WriteTransaction};

use crate::format::{Entry, FORMAT, Position, Types, Vote};
use crate::machine::Machine;

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const LAYOUT: Layout = Layout {
    file: "raft.redb",
    format: FORMAT,
    create_tables: |change| change.open_table(LOG).map(drop).map_err(failed),
};
/// How much of the log goes to a follower in one message, unless one entry is larger.
const REPLICATION_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Log(pub Database);

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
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
    Ok((Log(database), checked.map_or_else(|| Machine::open(dir), Ok)?))
}

impl Log {
    async fn write_apart(
        &self,
        work: impl FnOnce(&WriteTransaction) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let database = self.0.clone();
        blocking(move || database.write(work)).await
    }

    fn entries(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> io::Result<Vec<EntryOf<Types>>> {
        let log = self.0.read()?.open_table(LOG).map_err(failed)?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for row in log.range((range.start_bound().cloned(), range.end_bound().cloned())).map_err(failed)? {
            let (_, value) = row.map_err(failed)?;
            entries.push(decode::<Entry>(value.value())?.into_raft()?);
            bytes += value.value().len();
            if bytes >= bytes_max {
                break;
            }
        }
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
        Ok(self.0.get::<Vote>("vote")?.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.0.get::<Position>("purged")?.map(Into::into);
        let log = self.0.read()?.open_table(LOG).map_err(failed)?;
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
        self.write_apart(move |change| put_setting(change, "vote", &vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        self.write_apart(move |change| {
            let mut log = change.open_table(LOG).map_err(failed)?;
            for entry in entries {
                log.insert(entry.log_id.index, encode(&Entry::of(entry))?.as_slice()).map_err(failed)?;
            }
            Ok(())
        })
        .await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.write_apart(move |change| remove(change, last.map_or(0, |last| last.index + 1), u64::MAX)).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.write_apart(move |change| {
            remove(change, 0, last.index).and_then(|()| put_setting(change, "purged", &Position::from(last)))
        })
        .await
    }
}
