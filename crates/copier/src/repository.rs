//! One restic repository.
//!
//! restic also records a backup of which it could not read all. So each is made as a `draft`, and is tagged `whole`
//! only once it is known to be. No other is ever listed or restored.

use std::path::PathBuf;

use pannier_model::{BackupRetention, BackupStore, CopyProgram, Properties, Timestamp, VolumeKey};
use serde::Deserialize;

use crate::program::{Control, Run};
use crate::{Error, Result};

pub(crate) const DRAFT: &str = "draft";
pub(crate) const WHOLE: &str = "whole";
pub(crate) const SCHEDULED: &str = "scheduled";

/// Its secrets are in the clear.
pub struct Repository<'a> {
    url: String,
    secrets: Properties,
    /// In a directory: a file that only the real store has.
    landmark: Option<PathBuf>,
    cache: PathBuf,
    pub(crate) control: &'a Control,
}

/// One of restic's snapshots.
#[derive(Clone, Debug, Deserialize)]
pub struct StoredBackup {
    pub id: String,
    time: String,
    #[serde(default)]
    tags: Vec<String>,
}

impl StoredBackup {
    pub fn taken_at(&self) -> Timestamp {
        let parsed = self.time.parse::<jiff::Timestamp>().unwrap_or_default();
        Timestamp(parsed.as_nanosecond() as i64)
    }

    pub(crate) fn has(&self, tag: &str) -> bool {
        self.tags.iter().any(|each| each == tag)
    }

    /// The value of a tag such as `bytes=12`.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.tags.iter().find_map(|tag| tag.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn size(&self) -> i64 {
        self.value("bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    }

    pub fn is_scheduled(&self) -> bool {
        self.has(SCHEDULED)
    }

    pub fn short_id(&self) -> String {
        self.id.chars().take(8).collect()
    }
}

impl<'a> Repository<'a> {
    /// That of a volume, or with `None` of the servers. `cache` is where restic keeps what it has read.
    pub fn new(store: &BackupStore, volume: Option<&VolumeKey>, cache: PathBuf, control: &'a Control) -> Self {
        let url = volume.map_or_else(|| store.of_servers(), |volume| store.of_volume(volume));
        let landmark = store.is_directory().then(|| PathBuf::from(store.of_servers()).join("config"));
        Self { url, secrets: store.secrets.clone(), landmark, cache, control }
    }

    pub(crate) fn restic(&self, arguments: &[&str]) -> Run<'a> {
        let mut run = Run::of(CopyProgram::Restic, self.control);
        run.command.envs(&self.secrets).env("RESTIC_REPOSITORY", &self.url).env("RESTIC_CACHE_DIR", &self.cache);
        run.command.env("RESTIC_PROGRESS_FPS", "1").args(arguments);
        run
    }

    /// A backup must not go to the machine's own disk because a share is not mounted.
    fn require_store(&self) -> Result {
        match &self.landmark {
            Some(file) if !file.exists() => {
                let file = file.display();
                Err(Error::Refused(format!("this machine has no {file}; the store has to be mounted on every machine")))
            }
            _ => Ok(()),
        }
    }

    /// Also the drafts, oldest first. `None` if the repository does not exist.
    pub(crate) fn all(&self) -> Result<Option<Vec<StoredBackup>>> {
        let mut text = String::new();
        let ended = self.restic(&["snapshots", "--json", "--no-lock"]).follow(|line| text.push_str(line), |_| false)?;
        // A directory's words, S3's for a key and for a bucket, and those of restic 0.17 for any.
        let absences =
            ["no such file or directory", "key does not exist", "bucket does not exist", "repository does not exist"];
        if ended.code != Some(0) && ended.complaints.iter().any(|line| absences.iter().any(|it| line.contains(it))) {
            return Ok(None);
        }
        ended.success()?;
        let all: Option<Vec<StoredBackup>> = serde_json::from_str(&text).map_err(std::io::Error::from)?;
        let mut all = all.unwrap_or_default();
        all.sort_by_key(StoredBackup::taken_at);
        Ok(Some(all))
    }

    /// The whole backups, oldest first.
    pub fn list(&self) -> Result<Vec<StoredBackup>> {
        self.require_store()?;
        Ok(self.all()?.into_iter().flatten().filter(|backup| backup.has(WHOLE)).collect())
    }

    /// The one whose ID begins so, or with `None` the latest.
    pub fn find(&self, id: Option<&str>) -> Result<StoredBackup> {
        let mut found = self.list()?;
        found.retain(|backup| id.is_none_or(|id| backup.id.starts_with(id)));
        match (id, found.len()) {
            (Some(id), 0) => Err(Error::Refused(format!("{} has no backup {id:?}", self.url))),
            (Some(id), 2..) => Err(Error::Refused(format!("several backups in {} begin with {id:?}", self.url))),
            _ => found.pop().ok_or_else(|| Error::Refused(format!("{} has no backup", self.url))),
        }
    }

    /// Makes it if it does not exist, and returns all that it has. This is how a store begins.
    pub fn found(&self) -> Result<Vec<StoredBackup>> {
        match self.all()? {
            Some(all) => Ok(all),
            None => self.restic(&["init"]).output().map(|_| Vec::new()),
        }
    }

    /// The same within a store that exists.
    pub(crate) fn open(&self) -> Result<Vec<StoredBackup>> {
        self.require_store().and_then(|()| self.found())
    }

    /// Removes backups, and the data that no other has. It fails while any backup is being made here.
    pub fn forget(&self, ids: &[&str]) -> Result {
        self.restic(&["unlock"]).output()?;
        self.restic(&[&["forget", "--prune", "--cleanup-cache"], ids].concat()).output().map(drop)
    }

    /// Removes the scheduled backups that are no longer to be kept.
    pub(crate) fn prune(&self, retention: BackupRetention) -> Result {
        let BackupRetention { last, daily, weekly, monthly } = retention;
        let counts = [("last", last), ("daily", daily), ("weekly", weekly), ("monthly", monthly)];
        let policy: Vec<_> = counts.iter().map(|(name, count)| format!("--keep-{name}={count}")).collect();
        let tags = format!("--tag={WHOLE},{SCHEDULED}");
        // Each backup has another path, by which restic would otherwise group them.
        let arguments = ["--group-by=", &tags].into_iter().chain(policy.iter().map(String::as_str));
        self.forget(&Vec::from_iter(arguments))
    }
}
