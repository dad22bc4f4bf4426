//! The server's redb file: its identity, its vote and the log. Every write is synced before it returns.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use openraft::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use pannier_protocol::{decode, encode};
use redb::{ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::{Entry, FORMAT, Position, Types, Vote};

const SETTINGS: TableDefinition<&str, &[u8]> = TableDefinition::new("settings");
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const CACHE_BYTES: usize = 4 << 20;
/// How much of the log goes to a follower in one message, unless one entry is larger.
const REPLICATION_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Database(Arc<redb::Database>);

fn failed(error: impl Into<redb::Error>) -> io::Error {
    io::Error::other(error.into())
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Database {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let database =
            redb::Builder::new().set_cache_size(CACHE_BYTES).create(dir.join("raft.redb")).map_err(failed)?;
        let database = Self(Arc::new(database));
        let is_new = matches!(
            database.0.begin_read().map_err(failed)?.open_table(LOG),
            Err(redb::TableError::TableDoesNotExist(_))
        );
        if is_new {
            database
                .write(|change| change.open_table(LOG).map_err(failed).and_then(|_| put(change, "format", &FORMAT)))?;
            pannier_host::sync_dir(dir)?;
        }
        match database.get::<u32>("format")? {
            Some(FORMAT) => Ok(database),
            Some(other) => Err(io::Error::other(format!("its format is {other}, and this release reads {FORMAT}"))),
            None => Err(io::Error::other("it names no format")),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        let settings = self.0.begin_read().map_err(failed)?.open_table(SETTINGS).map_err(failed)?;
        settings.get(key).map_err(failed)?.map(|value| decode(value.value())).transpose()
    }

    pub fn set(&self, key: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(|change| put(change, key, value))
    }

    fn write(&self, work: impl FnOnce(&WriteTransaction) -> io::Result<()>) -> io::Result<()> {
        let change = self.0.begin_write().map_err(failed)?;
        work(&change)?;
        change.commit().map_err(failed)
    }

    async fn write_apart(
        &self,
        work: impl FnOnce(&WriteTransaction) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let database = self.clone();
        blocking(move || database.write(work)).await
    }

    fn entries(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> io::Result<Vec<EntryOf<Types>>> {
        let log = self.0.begin_read().map_err(failed)?.open_table(LOG).map_err(failed)?;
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

fn put(change: &WriteTransaction, key: &str, value: &impl Serialize) -> io::Result<()> {
    change.open_table(SETTINGS).map_err(failed)?.insert(key, encode(value)?.as_slice()).map(drop).map_err(failed)
}

fn remove(change: &WriteTransaction, first: u64, last: u64) -> io::Result<()> {
    change.open_table(LOG).map_err(failed)?.retain_in(first..=last, |_, _| false).map_err(failed)
}

impl RaftLogReader<Types> for Database {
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
        Ok(self.get::<Vote>("vote")?.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Database {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.get::<Position>("purged")?.map(Into::into);
        let log = self.0.begin_read().map_err(failed)?.open_table(LOG).map_err(failed)?;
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
        self.write_apart(move |change| put(change, "vote", &vote)).await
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
            remove(change, 0, last.index).and_then(|()| put(change, "purged", &Position::from(last)))
        })
        .await
    }
}
