//! What users do to volumes that takes a plugin.

use std::time::Duration;

use pannier_host::{new_id, random_seed, wall_clock};
use pannier_model::{
    Ability, CallErrorKind, CallKind, DiskSnapshot, Done, Errand, ErrandId, Goal, Index, NameSeed, Plugin, PluginId,
    Properties, Provided, Secrets, Timestamp, Transfer, Volume, VolumeKey, Work, lies_in_any,
};
use pannier_protocol::StorageQuestion;
use pannier_state::{Command, Refusal, State, TransferChange};
use pannier_volumes::{Purpose, Submission, controller_for, submission};
use tokio::time::{Instant, timeout_at};

use crate::{Error, Server};

/// How long a delete waits for a volume that is already being released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

fn require_controller(state: &State, plugin: &PluginId, places: &[Properties]) -> Result<(), Error> {
    if plugin.is_replicated() {
        return Ok(());
    }
    controller_for(state, plugin, &[], None, None).ok_or_else(|| Error::NoController(plugin.clone()))?;
    controller_for(state, plugin, places, None, None).map(drop).ok_or_else(|| Error::OutOfReach(plugin.clone()))
}

fn find<'a>(state: &'a State, key: &VolumeKey) -> Result<&'a Volume, Refusal> {
    state.volume(key).ok_or_else(|| Refusal::UnknownVolume(key.clone()))
}

impl Server {
    /// Creates or registers a volume. For one that exists, the user's settings change and the disk is expanded.
    pub async fn submit_volume(&self, mut volume: Volume, purpose: Purpose) -> Result<Volume, Error> {
        let term = self.term_with_room().await?;
        if self.state().name_seed().is_none() {
            // The leader's first batch is still on its way.
            term.submit(Command::SeedNames(NameSeed(random_seed() as u64))).await?;
        }
        let places = self.settle_place(&mut volume, purpose).await?;
        let state = self.confirmed_state().await?;
        // A create that is asked for again has to equal the first, to join it.
        let earlier = match state.errand_to(CallKind::Create, &volume.key).map(|errand| &errand.work) {
            Some(Work::Create { volume, .. }) => Some(&**volume),
            _ => state.volume(&volume.key),
        };
        self.keep_unchanged(&mut volume.secrets.given, earlier.map(|it| &it.secrets.given)).await;
        self.seal_flags(&mut volume.mount_options, earlier.map(|it| &it.mount_options), None).await?;
        let id = ErrandId::from_bits(new_id());
        let now = wall_clock();
        // Sealing may make a key, and what is refused must change nothing.
        submission(&state, volume.clone(), purpose, id, now)?;
        self.seal_secrets(&volume.key.namespace, &mut volume.secrets.given).await?;
        self.seal_flags(&mut volume.mount_options, None, Some(&volume.key.namespace)).await?;
        let key = &volume.key;
        let plugin = &volume.disk.plugin;
        let Submission { commands, errand } = submission(&state, volume.clone(), purpose, id, now)?;
        // A plugin without a controller may still grow a disk on its node.
        if errand.is_some() && (state.volume(key).is_none() || state.expects_controller(plugin)) {
            require_controller(&state, plugin, &places)?;
        }
        let secrets = self.revealed(&volume.secrets).await?;
        if purpose == Purpose::Register {
            let mount_options = self.revealed_flags(&volume.mount_options).await?;
            let question = StorageQuestion::Validate(Volume { secrets, mount_options, ..volume.clone() }.into());
            match self.ask_controller(&term, plugin, &places, &format!("validate volume {key}"), question).await {
                Ok(_) | Err(Error::NoController(_)) => {}
                Err(Error::Plugin { error, .. }) if error.kind == CallErrorKind::Unimplemented => {}
                Err(error) => return Err(error),
            }
        }
        for command in commands {
            term.submit(command).await?;
        }
        if let Some(errand) = errand {
            self.await_errand(&term, &state, errand).await?;
        }
        Ok(find(&self.state(), key)?.clone())
    }

    /// Where the volume's controller has to be, which a new volume also keeps.
    async fn settle_place(&self, volume: &mut Volume, purpose: Purpose) -> Result<Vec<Properties>, Error> {
        let state = self.confirmed_state().await?;
        let plugin = &volume.disk.plugin;
        if !state.plugin(plugin).is_some_and(Plugin::has_local_controllers) {
            return Ok(Vec::new());
        }
        if let Some(stored) = state.volume(&volume.key) {
            return Ok(state.places_of(&stored.disk).into());
        }
        if purpose == Purpose::Register {
            if volume.topologies().is_empty() {
                let topologies = self.find_disk(plugin, &volume.disk.external_id).await?;
                volume.provided = Some(Provided { topologies, ..Provided::default() });
            }
            return Ok(volume.topologies().into());
        }
        if volume.genesis.preferred_topologies.is_empty() {
            volume.genesis.preferred_topologies =
                match state.errand_to(CallKind::Create, &volume.key).map(|it| &it.work) {
                    Some(Work::Create { volume: earlier, .. }) => earlier.genesis.preferred_topologies.clone(),
                    _ => self.place_for_new(plugin, &volume.genesis).await?,
                };
        }
        Ok(volume.genesis.places().into())
    }

    /// Returns once it has begun. It goes on whatever becomes of the caller.
    pub async fn begin_transfer(&self, mut transfer: Transfer) -> Result<Index, Error> {
        let term = self.term_with_room().await?;
        if let Goal::Move(recipe) = &mut transfer.goal {
            let namespace = &transfer.volume.namespace;
            self.seal_secrets(namespace, &mut recipe.secrets.given).await?;
            self.seal_flags(&mut recipe.mount_options, None, Some(namespace)).await?;
        }
        term.submit(Command::Transfer(TransferChange::Begin(transfer).into())).await
    }

    /// Destroys the disk and deregisters the volume. `secrets` are added to the volume's own.
    pub async fn delete_volume(&self, key: VolumeKey, mut secrets: Secrets) -> Result<Index, Error> {
        let term = self.term().await?;
        let state = self.confirmed_state().await?;
        let volume = find(&state, &key)?;
        state.check_ability(&volume.disk.plugin, Ability::Create)?;
        self.require_place(volume).await?;
        require_controller(&state, &volume.disk.plugin, state.places_of(&volume.disk))?;
        self.seal_secrets(&key.namespace, &mut secrets.given).await?;
        let id = state.errand_to(CallKind::Delete, &key).map_or_else(|| ErrandId::from_bits(new_id()), |it| it.id);
        let begin = Command::BeginErrand(Errand { secrets, ..Errand::on(id, volume, Work::Delete) }.into());
        self.await_release(volume, &begin).await;
        term.submit(begin).await?;
        self.await_errand(&term, &state, id).await?;
        Ok(self.state().index())
    }

    async fn await_release(&self, volume: &Volume, begin: &Command) {
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        let mut changes = self.watch();
        loop {
            let mut state = changes.borrow_and_update().clone();
            let is_wanted = state.claims_on(&volume.disk).any(|(alloc, _)| alloc.is_live());
            let is_leaving = matches!(
                state.apply(Timestamp::default(), begin),
                Err(Refusal::VolumeInUse { .. } | Refusal::VolumeAttached { .. })
            );
            if is_wanted || !is_leaving || timeout_at(deadline, changes.changed()).await.is_err() {
                return;
            }
        }
    }

    pub async fn take_snapshot(
        &self,
        key: &VolumeKey,
        name: String,
        parameters: Properties,
        mut secrets: Secrets,
    ) -> Result<DiskSnapshot, Error> {
        let term = self.term_with_room().await?;
        let state = self.confirmed_state().await?;
        let volume = find(&state, key)?;
        let id = ErrandId::from_bits(new_id());
        state.check_ability(&volume.disk.plugin, Ability::Snapshot)?;
        self.require_place(volume).await?;
        require_controller(&state, &volume.disk.plugin, state.places_of(&volume.disk))?;
        self.seal_secrets(&key.namespace, &mut secrets.given).await?;
        // Snapshots are named without their place, so one name must not be in two.
        let namesake = self.find_snapshot(&volume.disk.plugin, &name.as_str().into()).await?;
        if namesake.iter().any(|place| !lies_in_any(place, self.state().places_of(&volume.disk))) {
            return Err(Error::Invalid(format!("a snapshot of another volume has the name {name:?}")));
        }
        let work = Work::Snapshot { name, parameters, is_scheduled: false };
        term.submit(Command::BeginErrand(Errand { secrets, ..Errand::on(id, volume, work) }.into())).await?;
        match self.await_errand(&term, &state, id).await? {
            Some(Done::Snapshot(snapshot)) => Ok(snapshot),
            _ => Err(Error::Mismatch),
        }
    }
}
