//! The store of backups: setting it, reading it, and the servers' own snapshots there.

use std::sync::Arc;
use std::time::Duration;

use pannier_copier::{BackupKind, Control, Repository, StoredBackup};
use pannier_host::wall_clock;
use pannier_model::{BackupPolicy, BackupRetention, BackupStore, Index, VolumeKey};
use pannier_state::{Command, Refusal, TransferChange, TransferRefusal};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::{Error, Server};

const SNAPSHOT_NAME: &str = "pannier.snap";
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// For what a user waits for. restic tries a store that does not answer for far longer.
const PATIENCE: Duration = Duration::from_secs(120);
const PRUNING_PATIENCE: Duration = Duration::from_secs(3600);
/// Each run of restic takes half a second of a processor to derive its key.
static RUNS: Semaphore = Semaphore::const_new(2);

/// The program ends with the request or the term that it was for.
struct StopsWhenDropped(Arc<Control>);

impl Drop for StopsWhenDropped {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Server {
    /// `store` has its secrets in the clear.
    async fn in_repository<T: Send + 'static>(
        &self,
        (store, volume): (BackupStore, Option<VolumeKey>),
        patience: Duration,
        work: impl FnOnce(&Repository) -> Result<T, pannier_copier::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cache = self.0.config.dir.join("backup-cache");
        let control = Arc::new(Control::default());
        let _stopper = StopsWhenDropped(control.clone());
        let run = async {
            let _turn = RUNS.acquire().await;
            // restic dies with the thread that has started it, so this one is no pool's.
            let (worker, outcome) = oneshot::channel();
            let work = move || worker.send(work(&Repository::new(&store, volume.as_ref(), cache, &control)));
            std::thread::Builder::new().spawn(work).map_err(|error| error.to_string())?;
            outcome.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
        };
        let outcome = timeout(patience, run).await.unwrap_or_else(|_| Err("the store does not answer".into()));
        outcome.map_err(|why| Error::Invalid(format!("on server {}, {why}", self.0.config.advertise.name)))
    }

    async fn opened_store(&self) -> Result<BackupStore, Error> {
        let stored = self.state().backup_settings().map(|settings| settings.store.clone());
        let BackupStore { url, secrets } = stored.ok_or(Refusal::from(TransferRefusal::NoStore))?;
        Ok(BackupStore { url, secrets: self.revealed(&secrets.into()).await?.given })
    }

    /// It stays the same when the servers are restored from a backup.
    fn label(&self) -> String {
        format!("{:016x}", self.state().name_seed().unwrap_or_default().0)
    }

    /// Makes the store if it is new, and has all backups go there from now on.
    pub async fn set_backup_store(&self, mut store: BackupStore, policy: BackupPolicy) -> Result<Index, Error> {
        let term = self.term_with_room().await?;
        let found = self.in_repository((store.clone(), None), PATIENCE, |repository| repository.found()).await?;
        // This cluster's backups would push the other's out.
        if found.iter().filter_map(|backup| backup.value("cluster")).any(|label| label != self.label()) {
            let advice = "give this one a path of its own, or restore the servers from there to become that cluster";
            return Err(Error::Invalid(format!("{} has another cluster's backups; {advice}", store.url)));
        }
        self.seal_secrets(&BackupStore::namespace(), &mut store.secrets).await?;
        term.submit(Command::Transfer(TransferChange::SetStore(store, policy).into())).await
    }

    /// A volume's, or with `None` the servers' own. They are read from the store, oldest first.
    pub async fn list_backups(&self, volume: Option<VolumeKey>) -> Result<Vec<StoredBackup>, Error> {
        self.in_repository((self.opened_store().await?, volume), PATIENCE, |repository| repository.list()).await
    }

    /// `id` is at least the short form of one backup's ID.
    pub async fn delete_backup(&self, volume: VolumeKey, id: String) -> Result<(), Error> {
        let delete = move |repository: &Repository| repository.forget(&[&repository.find(Some(&id))?.id]);
        self.in_repository((self.opened_store().await?, Some(volume)), PRUNING_PATIENCE, delete).await
    }

    async fn back_up_state(&self, retention: Option<BackupRetention>) -> Result<Option<String>, Error> {
        let state = self.confirmed_state().await?;
        let labels = vec![format!("cluster={}", self.label()), format!("index={}", state.index())];
        let file = self.save(state).await?;
        let kind = BackupKind { labels, retention };
        let send =
            move |repository: &Repository| pannier_copier::back_up_bytes(repository, SNAPSHOT_NAME, &file, &kind);
        Ok(self.in_repository((self.opened_store().await?, None), PRUNING_PATIENCE, send).await?.pruning_error)
    }

    /// Runs for as long as this server leads.
    pub(crate) async fn back_up_on_schedule(self) {
        loop {
            sleep(LOOK_INTERVAL).await;
            let began_at = wall_clock();
            let state = self.state();
            let due = state.backup_settings().filter(|settings| settings.next_due().is_some_and(|due| due <= began_at));
            let Some(retention) = due.map(|settings| settings.policy.retention()) else { continue };
            drop(state);
            let outcome = self.back_up_state(retention).await.map_err(|error| error.to_string());
            if let Err(error) = &outcome {
                tracing::warn!(%error, "cannot back up the servers' state");
            }
            let _made_again =
                self.submit(Command::Transfer(TransferChange::NoteOwnBackup { began_at, outcome }.into())).await;
        }
    }
}
