//! Making a backup.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::thread;

use pannier_model::{BackupRetention, ChoreResult, Reading};
use serde::Deserialize;

use crate::program::Run;
use crate::repository::{DRAFT, SCHEDULED, WHOLE};
use crate::{Data, Error, Repository, Result, StoredBackup, tree};

/// What a block device is called in its backups.
pub(crate) const IMAGE_NAME: &str = "disk.img";
/// A later pass reads only what has changed, so it has a better chance that nothing changes meanwhile.
const PASSES_MAX: usize = 3;
/// restic's, when it could not read every file.
const INCOMPLETE: i32 = 3;
const REMEDY: &str = "its plugin takes no snapshots, so give its `backup` block a `before` action that makes the \
                      data safe to copy, or set `allow_live`";

/// What a backup is recorded with.
pub struct BackupKind {
    /// Tags such as `transfer=ID`.
    pub labels: Vec<String>,
    /// Set for a scheduled one.
    pub retention: Option<BackupRetention>,
}

/// A line of restic's JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    bytes_done: i64,
    total_bytes: i64,
    total_bytes_processed: i64,
    snapshot_id: Option<String>,
}

struct Draft {
    id: String,
    bytes: i64,
}

/// A file that was deleted while restic was on its way to it. The second form is that of restic before 0.17.
fn has_vanished(complaint: &str) -> bool {
    ["no such file or directory", "\"Err\":2}", "could not be read"].iter().any(|words| complaint.contains(words))
}

impl Repository<'_> {
    fn backup_command(&self, parent: Option<&str>) -> Run<'_> {
        let mut run = self.restic(&["backup", "--json", "--host=pannier", "--tag", DRAFT]);
        run.command.args(parent.map(|id| format!("--parent={id}")));
        run
    }

    /// `size` is that of what restic reads from its input.
    fn draft(&self, run: Run, size: i64, may_change: bool) -> Result<Draft> {
        let mut draft = None;
        let take = |line: &str| match serde_json::from_str(line).unwrap_or_default() {
            Message { snapshot_id: Some(id), total_bytes_processed: bytes, .. } => draft = Some(Draft { id, bytes }),
            Message { bytes_done: 0, .. } => {}
            Message { bytes_done, total_bytes, .. } => self.control.set_progress(bytes_done, total_bytes.max(size)),
        };
        let ended = run.follow(take, if may_change { has_vanished } else { |_| false })?;
        let is_whole =
            ended.code == Some(0) || (ended.code == Some(INCOMPLETE) && may_change && ended.complaints.is_empty());
        draft.filter(|_| is_whole).ok_or_else(|| ended.error())
    }

    /// A tag needs no lock, and one that a dead node has left must not hold the backup up.
    fn seal(&self, draft: &Draft, kind: &BackupKind, mut tags: Vec<String>) -> Result<ChoreResult> {
        tags.extend(kind.labels.iter().cloned().chain([WHOLE.into(), format!("bytes={}", draft.bytes)]));
        tags.extend(kind.retention.map(|_| SCHEDULED.into()));
        self.restic(&["tag", "--no-lock", "--set", &tags.join(","), &draft.id]).output()?;

        // That has given it another ID.
        let all = self.all()?.unwrap_or_default();
        let sealed = all.iter().rfind(|backup| tags.iter().all(|tag| backup.has(tag)));
        let sealed = sealed.ok_or_else(|| io::Error::other("the store does not list the new backup"))?;
        let drafts: Vec<_> = all.iter().filter(|backup| backup.has(DRAFT)).map(|backup| backup.id.as_str()).collect();
        let tidied = if drafts.is_empty() { Ok(()) } else { self.forget(&drafts) };
        let pruned = tidied.and_then(|()| kind.retention.map_or(Ok(()), |retention| self.prune(retention)));
        let pruning_error = pruned.err().map(|error| error.to_string());
        Ok(ChoreResult { backup: Some(sealed.short_id()), pruning_error, ..ChoreResult::default() })
    }
}

/// Returns once the store has all of it.
pub fn back_up(repository: &Repository, data: &Data, reading: Reading, kind: &BackupKind) -> Result<ChoreResult> {
    let earlier = repository.open()?;
    let read_as = if reading == Reading::Live { "read=live" } else { "read=still" }.to_owned();
    let dir = match data {
        Data::Files(dir) => dir,
        Data::Device(_) if reading == Reading::Unchanged => {
            return Err(Error::Refused(format!(
                "nothing shows whether a block device changes while it is read; {REMEDY}"
            )));
        }
        Data::Device(path) => {
            let mut device = File::open(path)?;
            let size = crate::device::size_of(&mut device)?;
            let mut run = repository.backup_command(None);
            run.command.args(["--stdin", "--stdin-filename", IMAGE_NAME]).stdin(device);
            return repository.seal(&repository.draft(run, size, false)?, kind, vec![read_as]);
        }
    };
    let mut parent = earlier.iter().rfind(|backup| backup.has(WHOLE)).map(|StoredBackup { id, .. }| id.clone());
    let fingerprint =
        || (reading == Reading::Unchanged).then(|| tree::fingerprint(dir, repository.control)).transpose();
    for _ in 0..PASSES_MAX {
        let before = fingerprint()?;
        let mut run = repository.backup_command(parent.as_deref());
        run.command.arg(".").current_dir(dir);
        let draft = repository.draft(run, 0, reading != Reading::Snapshot)?;
        if fingerprint()? == before {
            // restic records what is in the directory, and not the directory.
            let top = fs::metadata(dir)?;
            let top = format!("top={}:{}:{:o}", top.uid(), top.gid(), top.mode() & 0o7777);
            return repository.seal(&draft, kind, vec![read_as, top]);
        }
        parent = Some(draft.id);
    }
    Err(Error::Refused(format!("the volume kept changing while it was read; {REMEDY}")))
}

/// Backs up one file of this name, which is written to no disk.
pub fn back_up_bytes(repository: &Repository, name: &str, bytes: &[u8], kind: &BackupKind) -> Result<ChoreResult> {
    repository.open()?;
    let (reader, mut writer) = io::pipe()?;
    let mut run = repository.backup_command(None);
    run.command.args(["--stdin", "--stdin-filename", name]).stdin(reader);
    let draft = thread::scope(|scope| {
        scope.spawn(move || writer.write_all(bytes));
        repository.draft(run, 0, false)
    })?;
    if draft.bytes != bytes.len() as i64 {
        return Err(io::Error::other("restic did not take all of it").into());
    }
    repository.seal(&draft, kind, Vec::new())
}
