//! Compares this server's state with the others', after each entry that asks for it.

use std::io::{self, BufWriter};
use std::time::Duration;
use std::{fmt, thread};

use pannier_model::FeatureLevel;
use pannier_protocol::encode_into;
use pannier_server_core::{Verdict, judge_digests};
use pannier_store::Milestone;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::{Server, lock};

/// A server that replays its log passes many such entries, and only the last counts.
const SETTLING: Duration = Duration::from_secs(1);
const ASK_INTERVAL: Duration = Duration::from_secs(1);
/// The others may be slower, or away.
const ASKS_MAX: usize = 120;
const LOWEST_PRIORITY: i32 = 19;

/// A hash of the whole state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The index in Raft's log of the last entry that the state holds.
    entry: u64,
    hash: [u8; 8],
}

impl Digest {
    fn of(Milestone { entry, state }: Milestone) -> io::Result<Self> {
        let mut hasher = BufWriter::new(Sha256::new());
        encode_into(&mut hasher, &state.snapshot())?;
        let whole = hasher.into_inner()?.finalize();
        Ok(Self { entry, hash: std::array::from_fn(|at| whole[at]) })
    }

    /// Digests after different entries say nothing about each other.
    pub(crate) fn contradicts(self, other: Self) -> bool {
        self.entry == other.entry && self.hash != other.hash
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.entry, u64::from_be_bytes(self.hash))
    }
}

/// A large state takes seconds, for which nothing else is to wait.
async fn digest_when_idle(milestone: Milestone) -> io::Result<Digest> {
    let (done, digest) = oneshot::channel();
    thread::Builder::new().name("digest".into()).spawn(move || {
        let _it_only_takes_longer = rustix::process::nice(LOWEST_PRIORITY);
        let _stopped = done.send(Digest::of(milestone));
    })?;
    digest.await.map_err(io::Error::other)?
}

impl Server {
    pub(crate) async fn compare_digests(self) {
        loop {
            let milestone = self.0.store.next_milestone(SETTLING).await;
            // Only at its own level does a release store exactly what the others do.
            if milestone.state.level() != FeatureLevel::KNOWN {
                continue;
            }
            match digest_when_idle(milestone).await {
                Ok(digest) => {
                    *lock(&self.0.digest) = Some(digest);
                    self.spawn(self.clone().compare(digest));
                }
                Err(error) => tracing::warn!(%error, "cannot make a digest of the state"),
            }
        }
    }

    async fn compare(self, own: Digest) {
        let mut verdict = Verdict::Sound;
        for _ in 0..ASKS_MAX {
            let mut voters = self.members().await;
            voters.retain(|member| member.is_voter);
            let fellows = voters.iter().filter(|member| member.id != self.id());
            let others: Vec<_> =
                fellows.filter_map(|member| member.digest).filter(|it| it.entry == own.entry).collect();
            verdict = judge_digests(&own, &others, voters.len());
            if verdict == Verdict::Outvoted || others.len() + 1 >= voters.len() || *lock(&self.0.digest) != Some(own) {
                break;
            }
            sleep(ASK_INTERVAL).await;
        }
        let entry = own.entry;
        match verdict {
            Verdict::Sound => {}
            Verdict::Disputed => tracing::error!(entry, "the servers' states differ, and no majority agrees on one"),
            Verdict::Outvoted => {
                let dir = self.0.config.dir.display();
                self.0.failure.send_replace(Some(format!(
                    "after entry {entry} this server's state differs from that of most servers, so it stops; move {dir} \
                     aside and start it again, so that it joins anew"
                )));
            }
        }
    }
}
