//! Raft's messages between servers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use openraft::alias::{LogIdOf, SnapshotOf, VoteOf};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use pannier_model::ClusterId;
use pannier_rpc::{Purpose, Stream, Transport, channel};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::format::{Checkpoint, Entry, Member, Position, ServerId, Types, Vote};
use crate::identity::Identity;
use crate::line::{Line, Link, Spares};
use crate::snapshot::Image;
use crate::{Store, blocking, lock};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// For each part of a snapshot, and for each gibibyte that the follower then has to read.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(300);
/// A follower hears from its leader far more often, so a peer that is silent for this long is gone.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Longer than the pause between two rounds of an election. An older line may have died in silence.
const SPARE_LIFE: Duration = Duration::from_secs(5);
const MESSAGE_BYTES_MAX: usize = 2 << 30;
const WHOLE_SNAPSHOT_BYTES_MAX: u64 = 16 << 20;
const SNAPSHOT_PART_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Introduction {
    cluster: ClusterId,
    to: ServerId,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Append {
        vote: Vote,
        previous: Option<Position>,
        entries: Vec<Entry>,
        committed: Option<Position>,
    },
    Vote {
        vote: Vote,
        last: Option<Position>,
        is_trial: bool,
        /// All that release 0.1.0 reads of `handed_over_by`.
        is_handover: bool,
        handed_over_by: Option<Vote>,
    },
    Snapshot {
        vote: Vote,
        checkpoint: Checkpoint,
    },
    /// The next bytes of a state that is too large for one message. A `Snapshot` without a state follows them.
    SnapshotPart {
        offset: u64,
        bytes: Bytes,
    },
    HandOver {
        vote: Vote,
        to: ServerId,
        last: Option<Position>,
    },
}

#[derive(Serialize, Deserialize)]
enum Response {
    Done,
    AppendedUpTo(Option<Position>),
    Conflict,
    /// The receiver's own vote.
    Following(Vote),
    Voted {
        vote: Vote,
        granted: bool,
        last: Option<Position>,
    },
}

/// Where each server last answered from.
#[derive(Clone, Default)]
pub(crate) struct Sightings(Arc<Mutex<BTreeMap<ServerId, SocketAddr>>>);

impl Sightings {
    pub fn note(&self, id: ServerId, address: SocketAddr) {
        lock(&self.0).insert(id, address);
    }

    fn of(&self, id: ServerId) -> Option<SocketAddr> {
        lock(&self.0).get(&id).copied()
    }
}

#[derive(Clone)]
pub(crate) struct Network {
    pub identity: Arc<Identity>,
    pub sightings: Sightings,
    pub spares: Spares,
    pub transport: Transport,
    /// Stretches every timeout.
    pub multiplier: u32,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: ServerId, member: &Member) -> Peer {
        Peer { network: self.clone(), id, address: member.rpc, line: Line::default() }
    }
}

pub(crate) struct Peer {
    network: Network,
    id: ServerId,
    address: SocketAddr,
    line: Line,
}

impl Drop for Peer {
    fn drop(&mut self) {
        if !self.line.is_blank() {
            self.network.spares.leave(self.id, std::mem::take(&mut self.line));
        }
    }
}

fn unreachable(error: &io::Error) -> Unreachable<Types> {
    Unreachable::new(error)
}

/// How far a follower's log reaches that has taken all of the request.
fn last_of(request: &AppendEntriesRequest<Types>) -> Option<LogIdOf<Types>> {
    request.entries.last().map(|entry| entry.log_id).or(request.prev_log_id)
}

fn out_of_turn() -> Unreachable<Types> {
    unreachable(&io::Error::other("the peer answered another question"))
}

async fn introduce(transport: Transport, address: SocketAddr, introduction: Introduction) -> io::Result<Link> {
    let (mut outbox, mut inbox) = channel(transport.dial(address, Purpose::Raft).await?);
    outbox.send(&introduction).await?;
    inbox.receive::<Result<(), String>>().await?.map_err(io::Error::other)?;
    Ok((outbox, inbox))
}

impl Peer {
    async fn connect(&mut self) -> io::Result<Link> {
        if self.line.dials.is_empty() {
            let cluster = self.network.identity.cluster();
            let cluster = cluster.ok_or_else(|| io::Error::other("this server is in no cluster"))?;
            let to = self.id;
            for address in self.network.sightings.of(to).into_iter().chain([self.address]).collect::<BTreeSet<_>>() {
                let transport = self.network.transport.clone();
                let patience = DIAL_TIMEOUT * self.network.multiplier;
                self.line.dials.spawn(async move {
                    timeout(patience, introduce(transport, address, Introduction { cluster, to })).await?
                });
            }
        }
        let mut link = Err(io::Error::other("it was not dialled"));
        while link.is_err()
            && let Some(dialled) = self.line.dials.join_next().await
        {
            link = dialled?;
        }
        self.line.dials = JoinSet::new();
        link
    }

    async fn exchange(&mut self, request: &Request) -> io::Result<Response> {
        let link = match self.line.take_link::<Response>(DIAL_TIMEOUT * self.network.multiplier).await {
            Some(link) => link,
            None => self.connect().await?,
        };
        self.line.ask(link, request).await
    }

    async fn call(&mut self, request: Request, patience: Duration) -> Result<Response, Unreachable<Types>> {
        let multiplier = self.network.multiplier;
        let exchange = async {
            if self.line.is_blank()
                && let Some(spare) = self.network.spares.take(self.id, SPARE_LIFE * multiplier)
            {
                self.line = spare;
                // If this fails, the peer may have restarted since.
                if let Ok(response) = self.exchange(&request).await {
                    return Ok(response);
                }
            }
            self.exchange(&request).await
        };
        let outcome = timeout(patience * multiplier, exchange).await.unwrap_or_else(|late| Err(late.into()));
        outcome.map_err(|error| unreachable(&error))
    }

    /// Sends a large state in parts. A small one is returned, to go in one message as release 0.1.0 needs it.
    async fn send_ahead(&mut self, mut image: Image) -> Result<Bytes, Unreachable<Types>> {
        let size = image.size();
        let is_small = size <= WHOLE_SNAPSHOT_BYTES_MAX;
        while image.size() > 0 {
            let offset = size - image.size();
            let mut bytes = vec![0; if is_small { size } else { image.size().min(SNAPSHOT_PART_BYTES) } as usize];
            let read = blocking(move || image.read_exact(&mut bytes).map(|()| (image, Bytes::from(bytes))));
            let (rest, bytes) = read.await.map_err(|error| unreachable(&error))?;
            if is_small {
                return Ok(bytes);
            }
            image = rest;
            self.call(Request::SnapshotPart { offset, bytes }, SNAPSHOT_TIMEOUT).await?;
        }
        Ok(Bytes::new())
    }

    async fn ask_for_vote(
        &mut self,
        request: VoteRequest<Types>,
        is_trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let request = Request::Vote {
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            is_trial,
            is_handover: request.leadership_transfer_from.is_some(),
            handed_over_by: request.leadership_transfer_from.map(Into::into),
        };
        match self.call(request, CALL_TIMEOUT).await? {
            Response::Voted { vote, granted, last } => {
                Ok(VoteResponse::new(VoteOf::<Types>::from(vote), last.map(Into::into), granted))
            }
            _ => Err(out_of_turn().into()),
        }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let previous = request.prev_log_id;
        let last = last_of(&request);
        let request = Request::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Entry::of).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Ok(match self.call(request, CALL_TIMEOUT).await? {
            Response::Done => Ok(last),
            Response::AppendedUpTo(last) => Ok(last.map(Into::into)),
            Response::Conflict => Err(AppendError::Conflict { log_id: previous.ok_or_else(out_of_turn)?, hint: None }),
            Response::Following(vote) => Err(AppendError::HigherVote(vote.into())),
            Response::Voted { .. } => return Err(out_of_turn().into()),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Image>,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let patience = SNAPSHOT_TIMEOUT * (1 + (snapshot.size() >> 30) as u32);
            let state = self.send_ahead(snapshot).await?;
            self.call(Request::Snapshot { vote: vote.into(), checkpoint: Checkpoint::of(&meta, state) }, patience).await
        };
        tokio::select! {
            closed = cancelled => Err(closed.into()),
            response = send => match response? {
                Response::Following(vote) => Ok(SnapshotResponse::new(vote.into())),
                _ => Err(out_of_turn().into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let vote = (*request.from_leader()).into();
        let to = *request.to_node_id();
        let last = request.last_log_id().copied();
        match self.call(Request::HandOver { vote, to, last: last.map(Into::into) }, CALL_TIMEOUT).await? {
            Response::Done => Ok(Ok(())),
            _ => Err(unreachable(&io::Error::other("the peer is not ready to take over")).into()),
        }
    }
}

impl Store {
    /// Answers another server, until it closes the stream or sends something garbled.
    pub async fn serve_peer(&self, stream: Stream) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let Introduction { cluster, to } = timeout(CALL_TIMEOUT, inbox.receive()).await??;
        let verdict = match to == self.id() {
            true => self.identity.enter(cluster).await,
            false => Err(io::Error::other("another server has this address now")),
        };
        outbox.send(&verdict.as_ref().map_err(io::Error::to_string)).await?;
        verdict?;
        inbox.allow_bytes(MESSAGE_BYTES_MAX);
        let mut received = None;
        loop {
            let response = self.answer(timeout(IDLE_TIMEOUT, inbox.receive()).await??, &mut received).await?;
            outbox.send(&response).await?;
        }
    }

    /// Adds to the parts of a state that have come on one connection.
    async fn keep_part(&self, earlier: Option<File>, offset: u64, bytes: Bytes) -> io::Result<File> {
        let stored = self.snapshot_file.clone();
        blocking(move || {
            let mut file = earlier.filter(|_| offset > 0).map_or_else(|| stored.scratch(), Ok)?;
            if file.metadata()?.len() != offset {
                return Err(io::Error::other("a part of the snapshot is missing"));
            }
            file.write_all(&bytes).map(|()| file)
        })
        .await
    }

    async fn answer(&self, request: Request, received: &mut Option<File>) -> io::Result<Response> {
        Ok(match request {
            Request::SnapshotPart { offset, bytes } => {
                *received = Some(self.keep_part(received.take(), offset, bytes).await?);
                Response::Done
            }
            Request::Append { vote, previous, entries, committed } => {
                let request = AppendEntriesRequest {
                    vote: vote.into(),
                    prev_log_id: previous.map(Into::into),
                    entries: entries.into_iter().map(Entry::into_raft).collect::<io::Result<_>>()?,
                    leader_commit: committed.map(Into::into),
                };
                let last = last_of(&request);
                match self.raft.append_entries(request).await.map_err(io::Error::other)? {
                    Ok(accepted) if accepted == last => Response::Done,
                    Ok(accepted) => Response::AppendedUpTo(accepted.map(Into::into)),
                    Err(AppendError::Conflict { .. }) => Response::Conflict,
                    Err(AppendError::HigherVote(vote)) => Response::Following(vote.into()),
                }
            }
            Request::Vote { vote, last, is_trial, handed_over_by, .. } => {
                let mut request = VoteRequest::new(vote.into(), last.map(Into::into));
                request.leadership_transfer_from = handed_over_by.map(Into::into);
                let response = if is_trial { self.raft.pre_vote(request).await } else { self.raft.vote(request).await };
                let VoteResponse { vote, vote_granted, last_log_id } = response.map_err(io::Error::other)?;
                Response::Voted { vote: vote.into(), granted: vote_granted, last: last_log_id.map(Into::into) }
            }
            Request::Snapshot { vote, checkpoint } => {
                let Snapshot { meta, snapshot } = checkpoint.into_raft()?;
                let file = match snapshot.is_empty() {
                    true => received.take().ok_or_else(|| io::Error::other("the snapshot's state is missing"))?,
                    false => self.keep_part(None, 0, snapshot).await?,
                };
                let snapshot = Snapshot { meta, snapshot: Image::of(file)? };
                let response = self.raft.install_full_snapshot(vote.into(), snapshot).await;
                Response::Following(response.map_err(io::Error::other)?.vote.into())
            }
            Request::HandOver { vote, to, last } => {
                let request = TransferLeaderRequest::new(vote.into(), to, last.map(Into::into));
                let outcome = self.raft.handle_transfer_leader(request).await.map_err(io::Error::other)?;
                if outcome.is_ok() { Response::Done } else { Response::Conflict }
            }
        })
    }
}
