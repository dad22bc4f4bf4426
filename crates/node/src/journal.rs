//! The node's redb file. Every write is synced before it returns.

use std::io;
use std::path::Path;
use std::sync::Arc;

use pannier_model::JobVersion;
use pannier_node_core::{AllocRecord, DiskRecord, Records, Save};
use pannier_protocol::{decode, encode};
use redb::{ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version of all that a node stores.
const FORMAT: u32 = 1;
const CACHE_BYTES: usize = 1 << 20;

type Table = TableDefinition<'static, &'static [u8], &'static [u8]>;

const SETTINGS: Table = TableDefinition::new("settings");
const JOBS: Table = TableDefinition::new("jobs");
const ALLOCS: Table = TableDefinition::new("allocs");
const DISKS: Table = TableDefinition::new("disks");

#[derive(Clone)]
pub(crate) struct Journal(Arc<redb::Database>);

fn failed(error: impl Into<redb::Error>) -> io::Error {
    io::Error::other(error.into())
}

fn put(
    change: &WriteTransaction,
    table: Table,
    key: &impl Serialize,
    value: Option<&impl Serialize>,
) -> io::Result<()> {
    let (mut table, key) = (change.open_table(table).map_err(failed)?, encode(key)?);
    match value {
        Some(value) => table.insert(key.as_slice(), encode(value)?.as_slice()).map(drop).map_err(failed),
        None => table.remove(key.as_slice()).map(drop).map_err(failed),
    }
}

impl Journal {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let database =
            redb::Builder::new().set_cache_size(CACHE_BYTES).create(dir.join("node.redb")).map_err(failed)?;
        let journal = Self(Arc::new(database));
        if journal.0.begin_read().map_err(failed)?.list_tables().map_err(failed)?.next().is_none() {
            journal.write(|change| {
                [JOBS, ALLOCS, DISKS]
                    .into_iter()
                    .try_for_each(|table| change.open_table(table).map(drop))
                    .map_err(failed)?;
                put(change, SETTINGS, &"format", Some(&FORMAT))
            })?;
            pannier_host::sync_dir(dir)?;
        }
        match journal.get::<u32>("format")? {
            Some(FORMAT) => Ok(journal),
            Some(other) => Err(io::Error::other(format!("its format is {other}, and this release reads {FORMAT}"))),
            None => Err(io::Error::other("it names no format")),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        let settings = self.0.begin_read().map_err(failed)?.open_table(SETTINGS).map_err(failed)?;
        settings.get(encode(&key)?.as_slice()).map_err(failed)?.map(|value| decode(value.value())).transpose()
    }

    pub fn set(&self, key: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(|change| put(change, SETTINGS, &key, Some(value)))
    }

    fn write(&self, work: impl FnOnce(&WriteTransaction) -> io::Result<()>) -> io::Result<()> {
        let change = self.0.begin_write().map_err(failed)?;
        work(&change)?;
        change.commit().map_err(failed)
    }

    fn all<T: DeserializeOwned, K, C: FromIterator<(K, Arc<T>)>>(
        &self,
        table: Table,
        key: fn(&T) -> K,
    ) -> io::Result<C> {
        let table = self.0.begin_read().map_err(failed)?.open_table(table).map_err(failed)?;
        let records = table.iter().map_err(failed)?.map(|row| decode::<T>(row.map_err(failed)?.1.value()));
        records.map(|record| record.map(|record| (key(&record), Arc::new(record)))).collect()
    }

    /// A record that cannot be read may stand for a mount, so it is an error and never skipped.
    pub fn load(&self) -> io::Result<Records> {
        Ok(Records {
            progress: self.get("progress")?.unwrap_or_default(),
            jobs: self.all(JOBS, |job: &JobVersion| job.index)?,
            allocs: self.all(ALLOCS, |alloc: &AllocRecord| alloc.order.id)?,
            disks: self.all(DISKS, |disk: &DiskRecord| disk.order.disk.clone())?,
        })
    }

    pub fn save(&self, saves: &[Save]) -> io::Result<()> {
        self.write(|change| {
            saves.iter().try_for_each(|save| match save {
                Save::Progress(progress) => put(change, SETTINGS, &"progress", Some(progress)),
                Save::Job(index, job) => put(change, JOBS, index, job.as_ref()),
                Save::Alloc(id, alloc) => put(change, ALLOCS, id, alloc.as_ref()),
                Save::Disk(id, disk) => put(change, DISKS, &(&id.plugin, &id.external_id), disk.as_ref()),
            })
        })
    }
}
