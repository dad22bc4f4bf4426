//! Applying commands. Each takes effect whole, or not at all.

mod access;
mod calls;
mod collect;
mod deployments;
mod disks;
mod drift;
mod enrolments;
mod errands;
mod exclusion;
mod host_volumes;
mod jobs;
mod launches;
mod network_fences;
mod nodes;
mod observe;
mod plan;
mod replica_news;
mod replicas;
mod reservations;
mod restore;
mod secrets;
mod sign_in;
mod tags;
mod tenancy;
mod transfers;
mod volumes;
mod writer;

use pannier_model::{FeatureLevel, Timestamp};

use self::writer::Writer;
use crate::{Batch, Changes, Command, Refusal, Snapshot, State};

impl State {
    /// Applies one command whole, or refuses it and changes nothing.
    pub fn apply(&mut self, at: Timestamp, command: &Command) -> Result<Changes, Refusal> {
        self.transact(|state| Writer::run(state, at, command))
    }

    /// As [`Self::apply`], but a refusal costs the state. In return it copies only what another state shares.
    pub fn into_applied(mut self, at: Timestamp, command: &Command) -> Result<(Self, Changes), Refusal> {
        Writer::run(&mut self, at, command).map(|changes| (self, changes))
    }

    /// Applies what a leader decided, whole or not at all, and only to the state that it decided on.
    pub fn apply_batch(&mut self, batch: &Batch) -> Result<Changes, Refusal> {
        if batch.after != self.index {
            return Err(Refusal::Outdated { expected: batch.after, found: self.index });
        }
        self.transact(|state| {
            let mut changes = Changes::default();
            for command in &batch.commands {
                changes.absorb(Writer::run(state, batch.at, command)?);
            }
            Ok(changes)
        })
    }

    fn transact(&mut self, work: impl FnOnce(&mut Self) -> Result<Changes, Refusal>) -> Result<Changes, Refusal> {
        let mut next = self.clone();
        let changes = work(&mut next)?;
        *self = next;
        Ok(changes)
    }
}

impl Writer<'_> {
    fn run(state: &mut State, at: Timestamp, command: &Command) -> Result<Changes, Refusal> {
        state.index += 1;
        let mut writer = Writer { index: state.index, state, at, changes: Changes::default() };
        writer.dispatch(command)?;
        writer.record_names_in(command);
        for disk in &writer.changes.disks {
            exclusion::check(writer.state, disk)?;
        }
        Ok(writer.changes)
    }

    fn raise_level(&mut self, level: FeatureLevel, leaders: &Snapshot) -> Result<(), Refusal> {
        let leaders = State::restore(leaders.clone()).map_err(|_| Refusal::Illegal("a state that is not whole"))?;
        *self.state = State { index: self.index, level, ..leaders };
        Ok(())
    }

    fn dispatch(&mut self, command: &Command) -> Result<(), Refusal> {
        match command {
            Command::RegisterJob { spec, eval, check_index } => self.register_job(spec, *eval, *check_index),
            Command::StopJob { job, purge, eval } => self.stop_job(job, *purge, *eval),
            Command::Evaluate { job, trigger, eval } => self.evaluate(job, *trigger, *eval),
            Command::Evict { allocs, why } => self.evict(allocs, *why),
            Command::SkipShutdownDelay(allocs) => self.skip_shutdown_delay(allocs),
            Command::KeepSource { job, registered, source } => self.keep_source(job, *registered, source),
            Command::Launch { parent, child, occasion, eval } => self.launch(parent, child, occasion, *eval),
            Command::SkipLaunch(job) => self.pass_launches(job, self.at),
            Command::SetStable { job, version, stable } => self.set_stable(job, *version, *stable),
            Command::TagVersion { job, version, tag } => self.tag_version(job, *version, tag),
            Command::UntagVersion { job, name } => self.untag_version(job, name),
            Command::NoteScaling { job, group, event } => self.note_scaling(job, group, event),
            Command::Steer { deployment, steering, eval } => self.steer(*deployment, steering, *eval),
            Command::ConfigureScheduler(config) => {
                (self.state.scheduler_config, self.changes.room) = (Some((*config, self.index)), true);
                Ok(())
            }
            Command::ConfigureFences(policy) => {
                self.state.fence_policy = Some(policy.clone());
                self.changes.disks.extend(self.state.disks().map(|disk| disk.id.clone()));
                Ok(())
            }
            Command::SeedNames(seed) => {
                self.state.name_seed.get_or_insert(*seed);
                Ok(())
            }
            Command::Restore(restore) => self.restore(restore),
            Command::RaiseLevel { level, state } => self.raise_level(*level, state),
            Command::EndHold(epoch) => self.end_hold(*epoch),
            Command::ReleaseFromDoubt(volume) => self.release_from_doubt(volume.as_ref()),
            Command::Plan(plan) => self.plan(plan),
            Command::PutVolume(volume) => self.put_volume(volume),
            Command::DeregisterVolume { volume, force } => self.deregister_volume(volume, *force),
            Command::BeginErrand(errand) => self.begin_errand(errand),
            Command::StepErrand { errand, step } => self.step_errand(*errand, step),
            Command::ForgetSnapshot { plugin, snapshot } => self.forget_snapshot(plugin, snapshot),
            Command::LocateDisk { disk, place } => self.locate_disk(disk, place),
            Command::NoteDrift { disk, severed, strangers } => self.note_drift(disk, severed, strangers),
            Command::RegisterNode { facts, lease } => self.register_node(facts, *lease),
            Command::Observe { node, seen } => self.observe(*node, seen),
            Command::SetLease { node, length } => self.set_lease(*node, *length),
            Command::ConfirmLease { node, terms } => self.confirm_lease(*node, *terms),
            Command::StepReplicas { set, step } => self.step_replicas(*set, step),
            Command::NoteSilence { node, is_silent } => self.note_silence(*node, *is_silent),
            Command::LoseNode(node) => self.lose_node(*node),
            Command::FenceNode { node, loss, evidence } => self.fence_node(*node, *loss, *evidence),
            Command::NotePowerFenceError { node, loss, error } => self.note_power_fence_error(*node, *loss, error),
            Command::PurgeNode(node) => self.purge_node(*node),
            Command::SetEligible { node, eligible } => self.set_eligible(*node, *eligible),
            Command::StartDrain { node, drain } => self.start_drain(*node, drain),
            Command::CancelDrain { node, mark_eligible } => self.end_drain(*node, true, *mark_eligible),
            Command::FinishDrain(node) => self.end_drain(*node, false, false),
            Command::Grant { alloc, offers } => self.grant(*alloc, offers),
            Command::Step { disk, attachment, step } => self.step(disk, *attachment, *step),
            Command::UseLock { key, holder, change, check_index } => self.use_lock(key, holder, change, *check_index),
            Command::SetVariable { key, items, check_index } => self.set_variable(key, items.as_ref(), *check_index),
            Command::AddRootKey { id, purpose } => self.add_root_key(*id, *purpose),
            Command::NoteVaultGrant(grant) => {
                self.state.vault_grants.insert(grant.accessor.clone(), grant.clone());
                Ok(())
            }
            Command::DropVaultGrants(accessors) => {
                accessors.iter().for_each(|accessor| drop(self.state.vault_grants.remove(accessor)));
                Ok(())
            }
            Command::DeleteRegistration { alloc, id } => self.alloc(*alloc).map(|mut alloc| {
                alloc.deleted_services.insert(id.clone());
                self.put_alloc(alloc);
            }),
            Command::HostVolume(change) => self.change_host_volume(change),
            Command::Transfer(change) => self.change_transfers(change),
            Command::Rebalance { job, is_wanted } => self.rebalance(job, *is_wanted),
            Command::Access(change) => self.change_access(change),
            Command::SignIn(change) => self.change_sign_in(change),
            Command::Enrolment(change) => self.change_enrolments(change),
            Command::Tenancy(change) => self.change_tenancy(change),
            Command::Collect(garbage) => garbage.iter().try_for_each(|each| self.collect(each)),
        }
    }
}
