//! Applies committed entries to the state in memory, and takes its snapshots.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot};
use pannier_protocol::{decode, decode_from, encode_into};
use pannier_state::{Refusal, State};
use tokio::sync::watch;

use crate::foreseen::Foreseen;
use crate::format::{Applied, Part, Proposal, Tenure, Types};
use crate::milestones::{Milestone, Milestones};
use crate::snapshot::{Image, SnapshotFile};
use crate::{blocking, lock};

pub(crate) struct Machine {
    meta: SnapshotMetaOf<Types>,
    state: watch::Sender<State>,
    pub file: SnapshotFile,
    pub foreseen: Arc<Mutex<Option<Foreseen>>>,
    /// Of the entries that were applied since the last snapshot was begun.
    pub bytes_applied: Arc<AtomicU64>,
    pub milestones: Arc<Milestones>,
    unfinished: Option<Unfinished>,
}

/// The parts so far of a batch that takes several entries.
struct Unfinished {
    bytes: Vec<u8>,
    /// As it was before the first. A snapshot must not claim the parts, or they would be lost with the log.
    meta: SnapshotMetaOf<Types>,
}

fn restore(image: Image) -> io::Result<State> {
    State::restore(decode_from(image.buffered())?).map_err(io::Error::other)
}

/// An error stops the server. If it passed over a batch that the others apply, it would differ from them for good.
pub(crate) fn replayed(mut state: State, batch: &[u8]) -> io::Result<(State, Applied)> {
    let unreadable =
        |error| io::Error::other(format!("a committed entry cannot be read, and may be of a later release: {error}"));
    match state.apply_batch(&decode(batch).map_err(unreadable)?) {
        Ok(_) => Ok((state, Applied::default())),
        // Another batch came first, which makes this one void on every server.
        Err(refusal @ Refusal::Outdated { expected, found }) if expected < found => {
            Ok((state, Applied(Some(refusal.to_string()))))
        }
        Err(refusal) => Err(io::Error::other(format!(
            "this server refuses a committed entry ({refusal}), so its state differs from the leader's; move its \
             `server` directory aside and start it again, so that it joins anew"
        ))),
    }
}

impl Machine {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let file = SnapshotFile::open(dir)?;
        let (meta, state) = match file.latest() {
            Some(Snapshot { meta, snapshot }) => (meta, restore(snapshot)?),
            None => Default::default(),
        };
        let (foreseen, bytes_applied, milestones) = Default::default();
        Ok(Self { meta, state: watch::Sender::new(state), file, foreseen, bytes_applied, milestones, unfinished: None })
    }

    pub fn last_applied(&self) -> Option<LogIdOf<Types>> {
        self.meta.last_log_id
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// The whole batch, once this is its last part. Parts whose rest never came are dropped with the next batch.
    fn assemble(&mut self, bytes: Bytes, part: Option<Part>) -> Option<Bytes> {
        let earlier = self.unfinished.take();
        let Some(Part { offset, total }) = part else { return Some(bytes) };
        let mut so_far = match offset {
            0 => Unfinished { bytes: Vec::with_capacity(total), meta: self.meta.clone() },
            _ => earlier.filter(|earlier| earlier.bytes.len() == offset)?,
        };
        so_far.bytes.extend_from_slice(&bytes);
        if so_far.bytes.len() == total {
            return Some(so_far.bytes.into());
        }
        self.unfinished = Some(so_far);
        None
    }

    async fn apply_batch(&mut self, at: LogIdOf<Types>, proposal: Proposal) -> io::Result<Applied> {
        let Proposal { tenure, batch, is_milestone, part } = proposal;
        let Some(batch) = self.assemble(batch, part) else {
            return Ok(Applied(self.unfinished.is_none().then(|| "an earlier part of the batch is missing".into())));
        };
        self.bytes_applied.fetch_add(batch.len() as u64, Ordering::Relaxed);
        let foreseen = lock(&self.foreseen).take();
        if tenure != Tenure::from(at.leader_id) {
            return Ok(Applied(Some("the batch was decided by an earlier leader".into())));
        }
        let present = self.state.borrow().clone();
        let milestone = is_milestone.then(|| self.milestones.clone());
        let published = self.state.clone();
        let publish = move |next: State| {
            if let Some(milestones) = milestone {
                milestones.reach(Milestone { entry: at.index, state: next.clone() });
            }
            published.send_replace(next);
        };
        // The leader's term still holds the earlier state, so nothing is freed here either.
        if let Some(foreseen) = foreseen.filter(|it| it.after == present.index() && it.batch == batch) {
            publish(foreseen.outcome);
            return Ok(Applied::default());
        }
        blocking(move || {
            let (next, applied) = replayed(present, &batch)?;
            publish(next);
            Ok(applied)
        })
        .await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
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
                EntryPayload::Normal(proposal) => self.apply_batch(entry.log_id, proposal).await?,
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
        self.bytes_applied.store(0, Ordering::Relaxed);
        let meta = self.unfinished.as_ref().map_or(&self.meta, |unfinished| &unfinished.meta).clone();
        Builder { meta, state: self.state.borrow().clone(), file: self.file.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, image: Image) -> io::Result<()> {
        let file = self.file.clone();
        let stored = meta.clone();
        let published = self.state.clone();
        blocking(move || {
            let state = restore(image.clone())?;
            file.write(&stored, |file| io::copy(&mut image.clone(), file).map(drop))?;
            published.send_replace(state);
            Ok(())
        })
        .await?;
        self.meta = meta.clone();
        self.unfinished = None;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(self.file.latest())
    }
}

pub(crate) struct Builder {
    meta: SnapshotMetaOf<Types>,
    state: State,
    file: SnapshotFile,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        let meta = self.meta.clone();
        let state = std::mem::take(&mut self.state);
        let file = self.file.clone();
        blocking(move || {
            let snapshot = state.snapshot();
            // Its indexes would keep alive what later commits replace.
            drop(state);
            file.write(&meta, |file| encode_into(file, &snapshot))
        })
        .await
    }
}
