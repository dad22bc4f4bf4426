//! Applies committed entries to the state in memory, and keeps its latest snapshot in a file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot};
use pannier_host::{despite_full_disk, write_durably};
use pannier_protocol::{decode, encode};
use pannier_state::State;
use tokio::sync::watch;

use crate::format::{Applied, Checkpoint, Proposal, Tenure, Types};
use crate::log::blocking;

pub(crate) struct Machine {
    meta: SnapshotMetaOf<Types>,
    state: watch::Sender<State>,
    file: SnapshotFile,
}

#[derive(Clone)]
struct SnapshotFile {
    path: PathBuf,
    /// The last entry that the file covers.
    covers: Arc<Mutex<Option<LogIdOf<Types>>>>,
}

impl SnapshotFile {
    fn read(&self) -> io::Result<Option<SnapshotOf<Types, Bytes>>> {
        let stored = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            stored => stored?,
        };
        let is_whole = |(bytes, sum): &(&[u8], &[u8; 4])| crc32fast::hash(bytes).to_le_bytes() == **sum;
        let (bytes, _) =
            stored.split_last_chunk().filter(is_whole).ok_or(io::Error::other("its snapshot is damaged"))?;
        decode::<Checkpoint>(bytes)?.into_raft().map(Some)
    }

    /// One that was slow to build must not replace a newer one from the leader.
    fn write(&self, meta: &SnapshotMetaOf<Types>, state: Bytes) -> io::Result<()> {
        let mut covers = self.covers.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if meta.last_log_id >= *covers {
            let mut bytes = encode(&Checkpoint::of(meta, state))?;
            bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
            // The part that fitted must not keep the room from the log.
            let write = || {
                write_durably(&self.path, &bytes)
                    .inspect_err(|_| drop(fs::remove_file(self.path.with_extension("new"))))
            };
            despite_full_disk(write, || false)?;
            *covers = meta.last_log_id;
        }
        Ok(())
    }
}

fn restore(bytes: &[u8]) -> io::Result<State> {
    State::restore(decode(bytes)?).map_err(io::Error::other)
}

impl Machine {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let file = SnapshotFile { path: dir.join("snapshot"), covers: Arc::default() };
        let (meta, state) = match file.read()? {
            Some(Snapshot { meta, snapshot }) => (meta, restore(&snapshot)?),
            None => Default::default(),
        };
        let file = SnapshotFile { covers: Arc::new(meta.last_log_id.into()), ..file };
        Ok(Self { meta, state: watch::Sender::new(state), file })
    }

    pub fn last_applied(&self) -> Option<LogIdOf<Types>> {
        self.meta.last_log_id
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    async fn apply_batch(&mut self, committed_in: Tenure, proposal: Proposal) -> io::Result<Applied> {
        if proposal.tenure != committed_in {
            return Ok(Applied(Some("the batch was decided by an earlier leader".into())));
        }
        let state = self.state.clone();
        blocking(move || {
            let mut next = state.borrow().clone();
            let refusal = next.apply_batch(&decode(&proposal.batch)?).err();
            state.send_replace(next);
            Ok(Applied(refusal.map(|refusal| refusal.to_string())))
        })
        .await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.meta.last_log_id, self.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let applied = match entry.payload {
                EntryPayload::Blank => Applied::default(),
                EntryPayload::Normal(proposal) => self.apply_batch(entry.log_id.leader_id.into(), proposal).await?,
                EntryPayload::Membership(membership) => {
                    self.meta.last_membership = StoredMembershipOf::<Types>::new(Some(entry.log_id), membership);
                    Applied::default()
                }
            };
            self.meta.last_log_id = Some(entry.log_id);
            if let Some(responder) = responder {
                responder.send(applied);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        Builder { meta: self.meta.clone(), state: self.state.borrow().clone(), file: self.file.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, snapshot: Bytes) -> io::Result<()> {
        let (file, stored) = (self.file.clone(), meta.clone());
        let state =
            blocking(move || restore(&snapshot).and_then(|state| file.write(&stored, snapshot).map(|()| state)))
                .await?;
        self.meta = meta.clone();
        self.state.send_replace(state);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Bytes>>> {
        let file = self.file.clone();
        blocking(move || file.read()).await
    }
}

pub(crate) struct Builder {
    meta: SnapshotMetaOf<Types>,
    state: State,
    file: SnapshotFile,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Bytes>> {
        let (meta, state, file) = (self.meta.clone(), self.state.clone(), self.file.clone());
        blocking(move || {
            let snapshot = Bytes::from(encode(&state.snapshot())?);
            file.write(&meta, snapshot.clone())?;
            Ok(Snapshot { meta, snapshot })
        })
        .await
    }
}
