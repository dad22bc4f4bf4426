//! The keys that seal variables and sign identities. They stay out of the log and its snapshots: each server keeps
//! them in files, and a quorum has a key before anything depends on it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use pannier_host::{new_id, random_seed, write_durably};
use pannier_model::{ClusterId, KeyId, KeyUse};
use pannier_rpc::{Purpose, Stream, channel};
use pannier_state::{Command, State};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use rsa::Generate;
use rsa::pkcs8::EncodePrivateKey;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::{Error, Server, lock};

const PEER_TIMEOUT: Duration = Duration::from_secs(3);
const GATHER_INTERVAL: Duration = Duration::from_secs(1);

/// An AES-256 key, or an RSA key in PKCS #8.
pub(crate) type Material = Arc<[u8]>;

pub(crate) struct Keyring {
    dir: PathBuf,
    keys: Mutex<BTreeMap<KeyId, Material>>,
    making: tokio::sync::Mutex<()>,
    writing: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Errand {
    cluster: Option<ClusterId>,
    id: KeyId,
    /// Without it, the key is asked for.
    to_keep: Option<Material>,
}

impl Keyring {
    /// A damaged key counts as missing, and is fetched again.
    pub fn open(server_dir: &Path) -> io::Result<Self> {
        let dir = server_dir.join("keys");
        let mut keys = BTreeMap::new();
        for entry in fs::read_dir(&dir).into_iter().flatten() {
            let path = entry?.path();
            let Some(id) = path.file_name().and_then(|name| name.to_str()?.parse().ok()) else { continue };
            match fs::read(&path)?.split_at_checked(SHA256_OUTPUT_LEN) {
                Some((sum, key)) if sum == digest(&SHA256, key).as_ref() => drop(keys.insert(id, key.into())),
                _ => tracing::error!("the key in {} is damaged", path.display()),
            }
        }
        Ok(Self { dir, keys: keys.into(), making: Default::default(), writing: Mutex::default() })
    }

    fn get(&self, id: KeyId) -> Option<Material> {
        lock(&self.keys).get(&id).cloned()
    }

    /// A key is never replaced.
    fn keep(&self, id: KeyId, key: Material) -> io::Result<Material> {
        let _turn = lock(&self.writing);
        if let Some(known) = self.get(id) {
            return Ok(known);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        self.dir.parent().map_or(Ok(()), |parent| fs::File::open(parent)?.sync_all())?;
        write_durably(&self.dir.join(id.to_string()), &[digest(&SHA256, &key).as_ref(), &key].concat())?;
        lock(&self.keys).insert(id, key.clone());
        Ok(key)
    }
}

fn generate(purpose: KeyUse) -> Result<Material, Error> {
    match purpose {
        KeyUse::Sealing => Ok([random_seed(), random_seed()].map(u128::to_le_bytes).concat().into()),
        KeyUse::Signing => {
            let encoded = rsa::PrivateKey::generate().to_pkcs8_der();
            Ok(encoded.map_err(|error| Error::Failed(error.to_string()))?.as_bytes().into())
        }
    }
}

impl Server {
    pub(crate) async fn keep_key(&self, id: KeyId, key: Material) -> Result<Material, Error> {
        let server = self.clone();
        let kept = spawn_blocking(move || server.0.keyring.keep(id, key)).await.map_err(io::Error::from).flatten();
        kept.map_err(|error| Error::Failed(format!("cannot store key {id}: {error}")))
    }

    pub(crate) async fn serve_keys(&self, stream: Stream) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let Errand { cluster, id, to_keep } = timeout(PEER_TIMEOUT, inbox.receive()).await??;
        let key = match to_keep {
            _ if cluster.is_none() || cluster != self.cluster() => None,
            Some(key) => self.keep_key(id, key).await.ok(),
            None => self.0.keyring.get(id),
        };
        outbox.send(&key).await
    }

    /// The key as that server has it afterwards.
    async fn trade_key(&self, peer: SocketAddr, id: KeyId, to_keep: Option<Material>) -> Option<Material> {
        let exchange = async {
            let (mut outbox, mut inbox) = channel(self.0.config.transport.dial(peer, Purpose::Keys).await?);
            outbox.send(&Errand { cluster: self.cluster(), id, to_keep }).await?;
            inbox.receive::<Option<Material>>().await
        };
        timeout(PEER_TIMEOUT, exchange).await.ok()?.ok()?
    }

    pub(crate) async fn key(&self, id: KeyId) -> Result<Material, Error> {
        if let Some(key) = self.0.keyring.get(id) {
            return Ok(key);
        }
        let answers = join_all(self.peers().into_iter().map(|peer| self.trade_key(peer, id, None))).await;
        self.keep_key(id, answers.into_iter().flatten().next().ok_or(Error::KeyMissing(id))?).await
    }

    /// The key in use. The first is made when it is first needed.
    pub(crate) async fn active_key(&self, purpose: KeyUse) -> Result<(KeyId, Material), Error> {
        let id = match self.state().active_key(purpose) {
            Some(id) => id,
            None => {
                let _turn = self.0.keyring.making.lock().await;
                match self.confirmed_state().await?.active_key(purpose) {
                    Some(id) => id,
                    None => self.rotate_key(purpose).await?,
                }
            }
        };
        Ok((id, self.key(id).await?))
    }

    /// Makes a key to use from now on. Earlier ones are kept, for what they sealed or signed.
    pub async fn rotate_key(&self, purpose: KeyUse) -> Result<KeyId, Error> {
        let key =
            spawn_blocking(move || generate(purpose)).await.map_err(|panic| Error::Failed(panic.to_string()))??;
        let id = KeyId::from_bits(new_id());
        self.spread_key(id, key).await?;
        self.submit(Command::AddRootKey { id, purpose }).await.map(|_| id)
    }

    /// Returns once a quorum has the key.
    pub(crate) async fn spread_key(&self, id: KeyId, key: Material) -> Result<(), Error> {
        let peers = self.peers();
        self.keep_key(id, key.clone()).await?;
        let others = peers.iter().filter(|peer| **peer != self.0.config.advertise.rpc);
        let holders = join_all(others.map(|peer| self.trade_key(*peer, id, Some(key.clone())))).await;
        if (1 + holders.iter().flatten().count()) * 2 <= peers.len() {
            return Err(Error::NoQuorum);
        }
        Ok(())
    }

    /// Fetches the keys that were made while this server was away.
    pub(crate) async fn gather_keys(self) {
        let mut changes = self.watch();
        let mut has_complained = false;
        let missing = |state: &State| state.root_keys().map(|key| key.id).find(|id| self.0.keyring.get(*id).is_none());
        while let Ok(Some(id)) = changes.wait_for(|state| missing(state).is_some()).await.map(|state| missing(&state)) {
            if let Err(error) = self.key(id).await {
                if !std::mem::replace(&mut has_complained, true) {
                    tracing::warn!(%error, "cannot fetch a key");
                }
                sleep(GATHER_INTERVAL).await;
            }
        }
    }
}
