//! The directory of volumes. Each has a directory of its own, which appears and disappears by a rename.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use pannier_linux::mounts::remove_tree;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::attachments::{Attachment, Attachments, NodeName};
use crate::backing::{Backing, Ownership};
use crate::{Context, Result, share};

const RECORD: &str = "volume.json";
const ID_BYTES_MAX: usize = 128;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Always one plain file name, and never that of a lock or a draft, which start with a dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VolumeId(String);

impl VolumeId {
    /// `None` for text that no volume can have as its ID.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        if text.is_empty() {
            return Err(Status::invalid_argument("the volume ID is missing"));
        }
        let safe = text.len() <= ID_BYTES_MAX && !text.starts_with('.') && text.chars().all(Self::allows);
        Ok(safe.then(|| Self(text.into())))
    }

    pub fn for_name(name: &str) -> Self {
        Self::parse(name).ok().flatten().unwrap_or_else(|| {
            let plain: String =
                name.chars().map(|c| if c != '.' && Self::allows(c) { c } else { '_' }).take(100).collect();
            // FNV-1a. A collision is caught by the name in the record.
            let hash = name.bytes().fold(0x811c_9dc5_u32, |h, b| (h ^ u32::from(b)).wrapping_mul(0x0100_0193));
            Self(format!("{plain}-{hash:08x}"))
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn allows(c: char) -> bool {
        c.is_ascii_alphanumeric() || "._-".contains(c)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub backing: Backing,
    pub capacity_bytes: i64,
    pub ownership: Ownership,
    /// By node ID. Ask [`Attachments`], which knows whether this still counts.
    #[serde(default, rename = "attached")]
    pub attached_in_format_1: BTreeMap<String, Attachment>,
    #[serde(default)]
    pub source: Option<Source>,
    /// In seconds since 1970.
    #[serde(default)]
    pub created_at: i64,
    /// Its last expansion left the file system for a node to grow.
    #[serde(default)]
    pub is_grown_by_node: bool,
}

/// What a volume or a snapshot was copied from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Volume(String),
    Snapshot(String),
}

pub struct Volume {
    pub id: VolumeId,
    pub dir: PathBuf,
    pub record: Record,
}

impl Volume {
    pub fn data(&self) -> PathBuf {
        self.record.backing.path(&self.dir)
    }

    pub fn attached_nodes(&self) -> Result<Vec<NodeName>> {
        let listed = Attachments::of(self).list().doing("listing the volume's attachments")?;
        let mut nodes = Vec::new();
        for (node, _) in listed {
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
        Ok(nodes)
    }
}

pub fn seconds_now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs().cast_signed())
}

pub struct Store(PathBuf);

impl Store {
    pub fn open(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        Ok(Self(dir.canonicalize()?))
    }

    /// Snapshots are kept as volumes are, in a directory of their own.
    pub fn snapshots(&self) -> Result<Self> {
        Self::open(&self.0.join(".snapshots")).doing("opening the directory of snapshots")
    }

    /// A random name that the directory gets once. Nodes share the directory exactly if they find the same one.
    pub fn identity(&self) -> io::Result<String> {
        let dir = self.0.join(".identity");
        share::make_once(&dir, |draft| fs::create_dir(draft.join(share::random_name()?)))?;
        let name = share::names_in(&dir)?.unwrap_or_default().into_iter().next();
        name.ok_or_else(|| io::Error::other(format!("{} is empty", dir.display())))
    }

    fn node_file(&self, node: &NodeName) -> PathBuf {
        self.0.join(".nodes").join(node.as_str())
    }

    pub fn node_id(&self, node: &NodeName) -> String {
        let written = read(&self.node_file(node)).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        written.filter(|id| NodeName::of(id) == *node).unwrap_or_else(|| node.as_str().into())
    }

    /// Makes the node known to every controller that shares the directory.
    pub fn enrol(&self, node: &str) -> io::Result<()> {
        let file = self.node_file(&NodeName::of(node));
        if read(&file).is_ok_and(|written| written == node.as_bytes()) {
            return Ok(());
        }
        fs::create_dir_all(self.0.join(".nodes"))?;
        share::create(&file)?.write_all(node.as_bytes())
    }

    pub fn check_node(&self, node: &str) -> Result<()> {
        match self.node_file(&NodeName::of(node)).try_exists().doing("looking for the node")? {
            true => Ok(()),
            false => Err(Status::not_found(format!("no node {node:?} shares the directory {}", self.0.display()))),
        }
    }

    pub fn find(&self, id: &VolumeId) -> Result<Option<Volume>> {
        let dir = self.0.join(&id.0);
        let bytes = match read(&dir.join(RECORD)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            other => other.doing("reading the volume's record")?,
        };
        Ok(Some(Volume {
            id: id.clone(),
            dir,
            record: serde_json::from_slice(&bytes).doing("reading the volume's record")?,
        }))
    }

    pub fn get(&self, id: &str) -> Result<Volume> {
        let found = VolumeId::parse(id)?.map(|id| self.find(&id)).transpose()?.flatten();
        found.ok_or_else(|| Status::not_found(format!("there is no {id:?} in {}", self.0.display())))
    }

    /// In order. Some may turn out not to be volumes.
    fn ids(&self) -> Result<Vec<VolumeId>> {
        let entries =
            fs::read_dir(&self.0).and_then(Iterator::collect::<io::Result<Vec<_>>>).doing("listing volumes")?;
        let mut ids: Vec<_> = entries.iter().filter_map(|it| VolumeId::parse(it.file_name().to_str()?).ok()?).collect();
        ids.sort();
        Ok(ids)
    }

    /// A page's token is the first ID of the next, so it stays valid while volumes come and go.
    pub fn page(
        &self,
        token: &str,
        entries_max: i32,
        is_wanted: impl Fn(&Volume) -> bool,
    ) -> Result<(Vec<Volume>, String)> {
        let most = usize::try_from(entries_max).map_err(|_| Status::invalid_argument("max_entries is negative"))?;
        let first = match token {
            "" => "",
            token => token.strip_prefix("from:").ok_or_else(|| Status::aborted("the starting token is not valid"))?,
        };
        let mut page = Vec::new();
        for id in self.ids()?.into_iter().filter(|id| id.as_str() >= first) {
            let Some(volume) = self.find(&id)?.filter(&is_wanted) else { continue };
            if most > 0 && page.len() == most {
                return Ok((page, format!("from:{}", id.as_str())));
            }
            page.push(volume);
        }
        Ok((page, String::new()))
    }

    /// No call that is part of a move locks, since a dead node keeps its lock for as long as the server waits for it.
    pub fn lock<'a>(&'a self, id: &'a VolumeId) -> Result<Locked<'a>> {
        let path = self.0.join(format!(".lock-{}", id.0));
        let began = Instant::now();
        while began.elapsed() < LOCK_PATIENCE {
            let file = share::create(&path).doing("locking the volume")?;
            let is_current = || Some(fs::metadata(&path).ok()?.ino() == file.metadata().ok()?.ino());
            match file.try_lock() {
                // The last holder removes the file, and a lock on a removed file excludes nobody.
                Ok(()) if is_current() == Some(true) => return Ok(Locked { store: self, id, path, _file: file }),
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
                Err(TryLockError::Error(error)) => return Err(error).doing("locking the volume"),
            }
        }
        Err(busy())
    }
}

pub fn busy() -> Status {
    Status::aborted("another call for this volume is under way")
}

pub struct Locked<'a> {
    store: &'a Store,
    id: &'a VolumeId,
    path: PathBuf,
    _file: File,
}

impl Locked<'_> {
    /// `fill` puts the data in the directory that it is given.
    pub fn create(&self, record: &Record, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let draft = self.scratch()?;
        // The data may be open to all, for any task's sake. This keeps the host's other users out.
        fs::DirBuilder::new().mode(0o700).create(&draft)?;
        let made =
            fill(&draft).and_then(|()| Attachments::start_in(&draft)).and_then(|()| write_record(&draft, record));
        made.and_then(|()| self.rename(&draft, &self.dir())).inspect_err(|_| drop(self.scratch()))
    }

    pub fn update(&self, record: &Record) -> io::Result<()> {
        write_record(&self.dir(), record)
    }

    pub fn delete(&self) -> io::Result<()> {
        self.rename(&self.dir(), &self.scratch()?)?;
        self.scratch().map(drop)
    }

    /// A free path. Asking for it removes whatever an interrupted call left there.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        let path = self.store.0.join(format!(".scratch-{}", self.id.0));
        remove_tree(&path).map(|()| path)
    }

    fn dir(&self) -> PathBuf {
        self.store.0.join(&self.id.0)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        share::sync_dir(&self.store.0)
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    share::open_to_read(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write_record(dir: &Path, record: &Record) -> io::Result<()> {
    let draft = dir.join(RECORD).with_extension("new");
    let mut file = share::create(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(record)?)?;
    file.sync_all()?;
    fs::rename(draft, dir.join(RECORD))?;
    share::sync_dir(dir)
}
