//! A redb file for an agent's records. Every write is synced, a full disk delays a write instead of failing it, and a
//! file that is damaged or of a later format is refused before a byte of it changes.

mod backend;
mod reserve;
#[cfg(test)]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use pannier_protocol::{decode, encode};
use redb::{ReadTransaction, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::backend::{Patient, Rehearsal};
use self::reserve::Reserve;

const SETTINGS: TableDefinition<&str, &[u8]> = TableDefinition::new("settings");
const FORMAT_FILE: &str = "format";
const CACHE_BYTES: usize = 2 << 20;

/// What one kind of data directory holds.
pub struct Layout {
    pub file: &'static str,
    /// The version of everything in the directory.
    pub format: u32,
    pub create_tables: fn(&WriteTransaction) -> io::Result<()>,
}

#[derive(Clone)]
pub struct Database {
    inner: Arc<redb::Database>,
    reserve: Arc<Reserve>,
}

pub fn failed(error: impl Into<redb::Error>) -> io::Error {
    io::Error::other(error.into())
}

pub fn put_setting(change: &WriteTransaction, key: &str, value: &impl Serialize) -> io::Result<()> {
    change.open_table(SETTINGS).map_err(failed)?.insert(key, encode(value)?.as_slice()).map(drop).map_err(failed)
}

fn load(backend: impl StorageBackend) -> io::Result<redb::Database> {
    redb::Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(backend).map_err(failed)
}

impl Database {
    /// Opens the directory's database, or makes it. `check` sees the records before anything on disk changes.
    pub fn open(dir: &Path, layout: &Layout, check: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<Self> {
        let path = dir.join(layout.file);
        let reserve = Arc::new(Reserve::new(dir));
        let is_marked = check_format(dir, layout.format)?;
        if is_marked || path.exists() {
            let rehearse = || {
                let mut copy = load(Rehearsal::of(File::open(&path)?)?)?;
                if !copy.check_integrity().map_err(failed)? {
                    return Err(io::Error::other("its checksums do not match"));
                }
                Ok(Self { inner: copy.into(), reserve: reserve.clone() })
            };
            // redb trusts its pages, and may panic on a damaged one.
            let copy =
                catch_unwind(AssertUnwindSafe(rehearse)).unwrap_or_else(|_| Err(io::Error::other("it cannot be read")));
            check(&copy.map_err(|error| io::Error::other(format!("{} is damaged: {error}", layout.file)))?)?;
        } else {
            create(&path, layout, reserve.clone())?;
        }
        if !is_marked {
            pannier_host::write_durably(&dir.join(FORMAT_FILE), format!("{}\n", layout.format).as_bytes())?;
        }
        reserve.restore();
        let file = OpenOptions::new().read(true).write(true).open(&path)?;
        Ok(Self { inner: load(Patient { file, reserve: reserve.clone() })?.into(), reserve })
    }

    pub fn read(&self) -> io::Result<ReadTransaction> {
        self.inner.begin_read().map_err(failed)
    }

    pub fn write(&self, work: impl FnOnce(&WriteTransaction) -> io::Result<()>) -> io::Result<()> {
        self.reserve.restore();
        let change = self.inner.begin_write().map_err(failed)?;
        work(&change)?;
        change.commit().map_err(failed)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        let settings = self.read()?.open_table(SETTINGS).map_err(failed)?;
        settings.get(key).map_err(failed)?.map(|value| decode(value.value())).transpose()
    }

    pub fn set(&self, key: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(|change| put_setting(change, key, value))
    }

    /// Without room, what is left is for the writes that keep the cluster safe.
    pub fn has_room(&self) -> bool {
        self.reserve.has_room()
    }
}

/// Returns whether the directory names a format at all.
fn check_format(dir: &Path, known: u32) -> io::Result<bool> {
    let written = match fs::read(dir.join(FORMAT_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        written => written?,
    };
    match String::from_utf8_lossy(&written).trim().parse::<u32>() {
        Ok(format) if format == known => Ok(true),
        Ok(format) => Err(io::Error::other(format!("its format is {format}, and this release reads format {known}"))),
        Err(_) => Err(io::Error::other(format!("its file `{FORMAT_FILE}` is damaged"))),
    }
}

/// Under another name first, so that a crash leaves a whole file or none.
fn create(path: &Path, layout: &Layout, reserve: Arc<Reserve>) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let file = OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let database = load(Patient { file, reserve })?;
    let change = database.begin_write().map_err(failed)?;
    change.open_table(SETTINGS).map_err(failed)?;
    (layout.create_tables)(&change)?;
    change.commit().map_err(failed)?;
    drop(database);
    fs::rename(draft, path)
}
