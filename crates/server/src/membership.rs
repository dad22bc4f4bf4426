//! Servers finding each other, founding a cluster, and being let in or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use pannier_host::uptime;
use pannier_model::{ClusterId, FeatureLevel, Index, Span, Validity};
use pannier_rpc::{DEFAULT_SERF_PORT, Purpose, Stream, channel, resolve};
use pannier_store::{Member, ServerId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::digests::Digest;
use crate::{Error, Server, lock};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
const SEARCH_INTERVAL_MAX: Duration = Duration::from_secs(3);
const FIRST_COMPLAINT: Span = Span::secs(5);
const COMPLAINT_INTERVAL: Span = Span::secs(15);
/// How long a server that may found a cluster alone looks for an existing one.
const LONE_PATIENCE: Span = Span::secs(10);
const ACQUAINTANCES_MAX: usize = 64;

/// The servers that this one has heard of.
#[derive(Default)]
pub(crate) struct Acquaintances {
    addresses: Mutex<BTreeSet<SocketAddr>>,
    is_founding: AtomicBool,
    /// Raft takes one change of members at a time.
    changing: tokio::sync::Mutex<()>,
}

impl Acquaintances {
    fn meet(&self, addresses: impl IntoIterator<Item = SocketAddr>) {
        let mut known = lock(&self.addresses);
        let room = ACQUAINTANCES_MAX.saturating_sub(known.len());
        known.extend(addresses.into_iter().take(room));
    }

    /// Either a newcomer is noticed here, or it is told that the cluster has been founded.
    fn begin_founding(&self, asked: &BTreeSet<SocketAddr>) -> bool {
        let known = lock(&self.addresses);
        self.is_founding.store(known.is_subset(asked), Ordering::SeqCst);
        known.is_subset(asked)
    }
}

#[derive(Clone, Debug)]
pub struct MemberStatus {
    pub id: ServerId,
    pub member: Member,
    pub is_voter: bool,
    pub is_leader: bool,
    /// It answered just now.
    pub is_alive: bool,
    pub is_disk_full: bool,
    /// The highest that it knows, if it answered.
    pub level: Option<FeatureLevel>,
    pub digest: Option<Digest>,
    /// Its digest contradicts this server's.
    pub has_other_state: bool,
    pub certificate: Option<Validity>,
}

/// What a server says about itself.
#[derive(Clone, Serialize, Deserialize)]
struct Card {
    id: ServerId,
    member: Member,
    region: String,
    cluster: Option<ClusterId>,
    /// It has taken part in Raft, so no new cluster may be founded with it.
    is_initialized: bool,
    bootstrap_expect: u32,
    leader: Option<SocketAddr>,
    knows: BTreeSet<SocketAddr>,
    #[serde(default)]
    is_disk_full: bool,
    #[serde(default)]
    level: FeatureLevel,
    digest: Option<Digest>,
    certificate: Option<Validity>,
}

#[derive(Serialize, Deserialize)]
enum Errand {
    Probe(Card),
    Admit(Card),
    Leave(Card),
}

async fn run_errand<T: DeserializeOwned>(
    server: &Server,
    address: SocketAddr,
    errand: Errand,
    patience: Duration,
) -> Result<T, String> {
    let exchange = async {
        let (mut outbox, mut inbox) = channel(server.0.config.transport.dial(address, Purpose::Membership).await?);
        outbox.send(&errand).await?;
        inbox.receive::<Result<T, String>>().await
    };
    let answer = timeout(patience, exchange).await.unwrap_or_else(|late| Err(late.into()));
    answer.unwrap_or_else(|error| Err(error.to_string())).map_err(|error| format!("{address}: {error}"))
}

impl Server {
    async fn card(&self) -> Card {
        let config = &self.0.config;
        let is_initialized = self.0.acquaintances.is_founding.load(Ordering::SeqCst)
            || self.0.store.is_initialized().await.unwrap_or(true);
        let mut knows = lock(&self.0.acquaintances.addresses).clone();
        knows.extend(self.peers());
        Card {
            id: self.id(),
            member: config.advertise.clone(),
            region: config.region.clone(),
            cluster: self.cluster(),
            is_initialized,
            bootstrap_expect: config.bootstrap_expect,
            leader: self.leader(),
            knows,
            is_disk_full: !self.has_room(),
            level: FeatureLevel::KNOWN,
            digest: *lock(&self.0.digest),
            certificate: config.transport.validity(),
        }
    }

    fn check_fellow(&self, card: &Card) -> Result<(), String> {
        let theirs = &card.member.name;
        let ours = &self.0.config.advertise.name;
        match (card.cluster, self.cluster()) {
            _ if card.region != self.0.config.region => {
                Err(format!("{theirs} is in region {:?}, and {ours} in {:?}", card.region, self.0.config.region))
            }
            (Some(other), Some(own)) if other != own => {
                Err(format!("{theirs} is in another cluster than {ours}: {other}, not {own}"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn serve_membership(&self, stream: Stream) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let errand = timeout(PROBE_TIMEOUT, inbox.receive()).await??;
        let (Errand::Probe(card) | Errand::Admit(card) | Errand::Leave(card)) = &errand;
        if let Err(refusal) = self.check_fellow(card) {
            return outbox.send(&Err::<(), _>(refusal)).await;
        }
        self.0.store.locate(card.id, card.member.rpc);
        let changed = match errand {
            Errand::Probe(card) => {
                self.0.acquaintances.meet([card.member.rpc]);
                return outbox.send(&Ok::<_, String>(self.card().await)).await;
            }
            Errand::Admit(card) => self.admit(card).await,
            Errand::Leave(card) => self.remove(card.id).await,
        };
        outbox.send(&changed.map_err(|error| error.to_string())).await
    }

    async fn probe(&self, address: SocketAddr) -> Result<Card, String> {
        let card: Card = run_errand(self, address, Errand::Probe(self.card().await), PROBE_TIMEOUT).await?;
        self.0.store.locate(card.id, card.member.rpc);
        Ok(card)
    }

    /// Runs from the start until a leader has this server as a voter, at its present address.
    pub(crate) async fn find_cluster(self) {
        let give_up_at = self.0.config.join_patience.map(|patience| uptime() + patience);
        let impatient_from = uptime() + LONE_PATIENCE;
        let mut complain_at = uptime() + FIRST_COMPLAINT;
        loop {
            let began = Instant::now();
            let Err(reason) = self.search(uptime() < impatient_from).await else { return };
            if give_up_at.is_some_and(|deadline| uptime() > deadline) && self.cluster().is_none() {
                self.0.failure.send_replace(Some(format!("gave up joining a cluster: {reason}")));
                return;
            }
            if uptime() > complain_at {
                complain_at = uptime() + COMPLAINT_INTERVAL;
                tracing::info!(reason, "not in a cluster with a leader yet");
            }
            // On machines so busy that probes time out, more of them would take the time that an election needs.
            sleep((began.elapsed() * 3).clamp(SEARCH_INTERVAL, SEARCH_INTERVAL_MAX)).await;
        }
    }

    async fn search(&self, is_patient: bool) -> Result<(), String> {
        let own = self.card().await;
        // One that has others to ask may have been wiped, and they may be its cluster.
        if !own.is_initialized && own.bootstrap_expect == 1 && self.0.config.join.is_empty() {
            return self.0.store.found([(own.id, own.member)].into()).await.map_err(|error| error.to_string());
        }
        if self.is_leader() {
            return self.admit(own).await.map_err(|error| error.to_string());
        }
        let mut addresses = own.knows.clone();
        let mut trouble = Vec::new();
        addresses.insert(own.member.rpc);
        let discovered = self.0.config.discovered.borrow().clone();
        for written in self.0.config.join.iter().chain(&discovered) {
            resolve(written, DEFAULT_SERF_PORT)
                .await
                .map(|found| addresses.extend(found))
                .unwrap_or_else(|error| trouble.push(error.to_string()));
        }
        let mut cards = BTreeMap::from([(own.id, own.clone())]);
        for answer in join_all(addresses.iter().map(|&address| self.probe(address))).await {
            answer.map(|card| drop(cards.insert(card.id, card))).unwrap_or_else(|error| trouble.push(error));
        }
        if let Some(leader) = cards.values().find_map(|card| card.leader) {
            return run_errand(self, leader, Errand::Admit(own), CHANGE_TIMEOUT).await;
        }
        let named: BTreeSet<_> =
            cards.values().flat_map(|card| card.knows.iter().copied().chain([card.member.rpc])).collect();
        self.0.acquaintances.meet(named.iter().copied());
        let expected = own.bootstrap_expect as usize;
        if cards.values().any(|card| card.is_initialized) {
            trouble.push("the cluster has no leader".into());
        } else if let Some(odd) =
            cards.values().find(|card| ![0, own.bootstrap_expect].contains(&card.bootstrap_expect))
        {
            trouble.push(format!("{} has bootstrap_expect = {}", odd.member.name, odd.bootstrap_expect));
        } else if expected != 1 || trouble.is_empty() || !is_patient {
            cards.retain(|_, card| card.bootstrap_expect > 0);
            trouble.push(format!("found {} of {expected} expected servers", cards.len()));
            // Every server that anyone names has been asked, so all agree on which of them founds the cluster.
            if expected > 0
                && cards.len() >= expected
                && named.is_subset(&addresses)
                && cards.keys().next() == Some(&own.id)
                && self.0.acquaintances.begin_founding(&addresses)
            {
                let members = cards.into_values().map(|card| (card.id, card.member)).collect();
                let founded = self.0.store.found(members).await;
                self.0.acquaintances.is_founding.store(false, Ordering::SeqCst);
                founded.map_err(|error| error.to_string())?;
            }
        }
        Err(trouble.join("; "))
    }

    async fn admit(&self, card: Card) -> Result<(), Error> {
        let _turn = self.0.acquaintances.changing.lock().await;
        let level = self.term().await?.level.max(self.confirmed_state().await?.level());
        if card.level < level {
            let name = card.member.name;
            return Err(Error::Invalid(format!("the cluster uses features that {name} lacks; upgrade that server")));
        }
        let members = self.0.store.watch_group().borrow().members.clone();
        let is_namesake = |member: &Member| member.name == card.member.name || member.rpc == card.member.rpc;
        for (id, member) in members.into_iter().filter(|(id, member)| *id != card.id && is_namesake(member)) {
            if self.is_alive(id, &member).await {
                return Err(Error::Invalid(format!(
                    "the cluster already has a server named {:?}, at {}",
                    member.name, member.rpc
                )));
            }
            tracing::info!(server = member.name, "replacing a server that has lost its data");
            self.0.store.remove(id).await?;
        }
        Ok(self.0.store.admit(card.id, card.member).await?)
    }

    /// A change of voters has two steps, and the leader or the request may not have lasted for the second.
    pub(crate) async fn finish_member_changes(self) {
        let mut group = self.0.store.watch_group().clone();
        while group.wait_for(|group| group.is_changing).await.is_ok() {
            sleep(SEARCH_INTERVAL).await;
            let _turn = self.0.acquaintances.changing.lock().await;
            if let Err(error) = self.0.store.finish_change().await {
                tracing::warn!(%error, "cannot finish a change of the servers that vote");
            }
        }
    }

    pub(crate) async fn remove(&self, id: ServerId) -> Result<(), Error> {
        let _turn = self.0.acquaintances.changing.lock().await;
        self.confirmed_state().await?;
        let staying: Vec<_> = self.members().await.into_iter().filter(|each| each.is_voter && each.id != id).collect();
        if staying.iter().filter(|each| each.is_alive).count() * 2 <= staying.len() {
            return Err(Error::Invalid("the servers that would remain could not form a quorum".into()));
        }
        Ok(self.0.store.remove(id).await?)
    }

    async fn is_alive(&self, id: ServerId, member: &Member) -> bool {
        self.card_of(id, member).await.is_some()
    }

    async fn card_of(&self, id: ServerId, member: &Member) -> Option<Card> {
        if id == self.id() {
            return Some(self.card().await);
        }
        self.probe(member.rpc).await.ok().filter(|card| card.id == id)
    }

    /// The servers as this one knows them. Before it is in a cluster, that is only itself.
    pub async fn members(&self) -> Vec<MemberStatus> {
        let mut group = self.0.store.watch_group().borrow().clone();
        if group.members.is_empty() {
            group.members.insert(self.id(), self.0.config.advertise.clone());
        }
        let group = &group;
        join_all(group.members.iter().map(|(&id, member)| async move {
            let card = self.card_of(id, member).await;
            let digest = card.as_ref().and_then(|card| card.digest);
            MemberStatus {
                id,
                member: member.clone(),
                is_voter: group.voters.contains(&id),
                is_leader: group.leader == Some(id),
                is_alive: card.is_some(),
                is_disk_full: card.as_ref().is_some_and(|card| card.is_disk_full),
                certificate: card.as_ref().and_then(|card| card.certificate),
                level: card.map(|card| card.level),
                digest,
                has_other_state: digest.zip(*lock(&self.0.digest)).is_some_and(|(theirs, own)| theirs.contradicts(own)),
            }
        }))
        .await
    }

    /// Introduces this server to others, and returns how many answered. Whichever is in no cluster then asks to be let in.
    pub async fn join(&self, addresses: &[String]) -> Result<usize, Error> {
        let mut met = 0;
        let mut trouble = Vec::new();
        for written in addresses {
            let found = resolve(written, DEFAULT_SERF_PORT).await.inspect_err(|error| trouble.push(error.to_string()));
            for address in found.unwrap_or_default() {
                match self.probe(address).await {
                    Ok(card) => {
                        self.0.acquaintances.meet([card.member.rpc]);
                        self.readmit(card).await;
                        met += 1;
                    }
                    Err(error) => trouble.push(error),
                }
            }
        }
        if met == 0 { Err(Error::Invalid(format!("joined no server: {}", trouble.join("; ")))) } else { Ok(met) }
    }

    /// A server that was removed while it ran has stopped searching. It may be either of the two.
    async fn readmit(&self, other: Card) {
        let own = self.card().await;
        for (leader, card) in [(own.leader, other.clone()), (other.leader, own)] {
            if let Some(leader) = leader.filter(|_| card.is_initialized)
                && let Err(error) = run_errand::<()>(self, leader, Errand::Admit(card), CHANGE_TIMEOUT).await
            {
                tracing::warn!(error, "a server was not let in again");
            }
        }
    }

    /// Removes the server that has this name, ID or RPC address. Only the leader can.
    pub async fn remove_peer(&self, wanted: &str) -> Result<Index, Error> {
        let index = self.confirmed_state().await?.index();
        let members = self.0.store.watch_group().borrow().members.clone();
        let is_wanted = |(id, member): &(ServerId, Member)| {
            let with_region = format!("{}.{}", member.name, self.0.config.region);
            [id.to_string(), member.name.clone(), with_region, member.rpc.to_string()].iter().any(|name| name == wanted)
        };
        let (id, _) =
            members.into_iter().find(is_wanted).ok_or_else(|| Error::NotFound(format!("no server {wanted:?}")))?;
        self.remove(id).await.map(|()| index)
    }

    /// Has this server removed from its cluster, unless it is the only one.
    pub async fn leave(&self) -> Result<(), Error> {
        if self.peers().len() < 2 {
            return Ok(());
        }
        self.0.store.resign().await;
        let leader = self.leader().ok_or(Error::NoQuorum)?;
        run_errand(self, leader, Errand::Leave(self.card().await), CHANGE_TIMEOUT).await.map_err(Error::Failed)
    }
}
