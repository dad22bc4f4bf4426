//! The servers are lost, and new ones are given an old backup.

use pannier_model::{
    Alarm, ClaimState, Disk, Drain, Errand, EvalId, ExternalId, FENCE_MARGIN, Fencing, LONG_LEASE, Phase, Span, Volume,
};
use pannier_protocol::{decode, encode};
use pannier_state::{Batch, Command, Restore, State};
use pannier_volumes::{ErrandHold, errand_hold};

use crate::Rare;
use crate::focus::Focus;
use crate::world::{World, note};

/// What happens between a backup and its restore, beside the run's other faults.
#[derive(Clone, Copy, PartialEq)]
enum Interlude {
    Nothing,
    HolderCutOff,
    HolderDrained,
    /// The backup has a disk at rest, and then nothing but the restored servers' caution protects its new holder.
    JobStarted,
}

impl World {
    pub fn plan_restore(&mut self) {
        use Interlude::{HolderCutOff, HolderDrained, JobStarted, Nothing};
        let interludes: &[_] = match self.focus {
            Focus::RestoreOnLeases => &[HolderCutOff, HolderDrained, JobStarted, JobStarted, JobStarted],
            Focus::RestoreOnVirtualMachines => &[HolderDrained, JobStarted, JobStarted],
            Focus::Lease if self.chance.percent(60) => &[HolderCutOff],
            _ if self.chance.percent(20) => &[Nothing, HolderCutOff, HolderDrained],
            _ => return,
        };
        let interlude = self.chance.pick(interludes);
        self.within(8_000, 50_000, move |world| {
            if interlude == JobStarted {
                world.stop_all_jobs();
            }
            world.within(6_000, 14_000, move |world| world.take_backup(interlude));
        });
    }

    fn take_backup(&mut self, interlude: Interlude) {
        let backup = self.servers.state.clone();
        let most = self.chance.pick(&[25_000, 80_000]);
        let least = if interlude == Interlude::Nothing { 1_000 } else { 15_000 };
        let backup_age = self.chance.millis(least, most);
        match interlude {
            Interlude::Nothing => {}
            Interlude::HolderCutOff => self.isolate_a_holder(backup_age),
            Interlude::HolderDrained => self.drain_a_holder(),
            Interlude::JobStarted => self.start_all_jobs(),
        }
        self.after(backup_age, move |world| world.restore(&backup, interlude));
    }

    pub fn stop_all_jobs(&mut self) {
        for at in 0..self.workloads.len() {
            let eval = EvalId::from_bits(self.chance.id());
            self.submit(Command::StopJob { job: self.workloads[at].job.key(), purge: false, eval });
        }
    }

    pub fn start_all_jobs(&mut self) {
        for at in 0..self.workloads.len() {
            self.register(self.workloads[at].job.clone().into());
        }
    }

    /// It misses all that happens until the restore, so it returns with just the disks that the backup has there.
    fn isolate_a_holder(&mut self, backup_age: Span) {
        let holders = (0..self.machines.len()).filter(|&host| !self.machines[host].mounted.is_empty());
        let Some(host) = self.chance.any(holders) else { return };
        note!(self, "fault: n{host} is cut off from the backup until after the restore");
        let until = self.now + backup_age + self.chance.millis(0, 10_000);
        self.machines[host].cut_off_until(until);
    }

    /// Its disks get holders that the backup does not know of.
    fn drain_a_holder(&mut self) {
        let host = self.victim();
        let drain = Drain { force_at: Some(self.time_on(host).wall), ..Drain::default() };
        self.submit(Command::StartDrain { node: self.machines[host].id, drain });
    }

    /// It has got a disk since the backup, and writes on until its lease ends, unknown to the restored servers.
    fn isolate_a_successor(&mut self, backup: &State, is_hurried: bool) {
        let has_new_disk = |&host: &usize| {
            let machine = &self.machines[host];
            machine.mounted.keys().any(|disk| !backup.attachments_on(machine.id).any(|(id, _)| id.external_id == *disk))
        };
        let successors = Vec::from_iter((0..self.machines.len()).filter(has_new_disk));
        let Some(host) = self.chance.any(successors.into_iter()) else { return };
        note!(self, "fault: n{host} is cut off at the restore");
        if is_hurried {
            // Or its jobs would often be placed on it again, where they meet no other writer.
            let node = self.machines[host].id;
            self.within(100, 150, move |world| world.submit(Command::SetEligible { node, eligible: false }));
            self.within(20_000, 30_000, move |world| world.submit(Command::SetEligible { node, eligible: true }));
        }
        // The last outlasts the restored servers' wait for every lease.
        let (least, most) = self.chance.pick(&[(5_000, 70_000), (90_000, 120_000)]);
        let outage = self.chance.millis(least, most);
        if self.chance.percent(50) || !self.pause(host, outage) {
            self.machines[host].cut_off_until(self.now + outage);
        }
    }

    /// The documented limit: a disk's fence must not have become stricter since the backup, nor its node be new.
    fn is_within_limits(&self, backup: &State) -> bool {
        let attachments =
            self.servers.state.disks().flat_map(|disk| disk.attachments.iter().map(move |each| (&disk.id, each)));
        attachments.filter(|(_, each)| each.blocks()).all(|(disk, attachment)| {
            let access = attachment.usage.capability.access;
            let mode_of = |volume| backup.situation_on(volume, access, attachment.node.id).mode();
            let was_so = |mode| backup.volumes_of(disk).any(|volume| mode_of(volume) == mode);
            attachment
                .fencing_modes()
                .all(|mode| mode == Fencing::Lease || was_so(mode) && backup.node(attachment.node.id).is_some())
        })
    }

    fn restore(&mut self, backup: &State, interlude: Interlude) {
        let is_into_same_servers = interlude != Interlude::JobStarted && self.chance.percent(40);
        // No restore brings back a disk that was deleted.
        let stock = &self.provider.stock;
        let exists =
            |volume: &Volume| stock.disks.get(&volume.disk.external_id).is_some_and(|it| it.size >= volume.capacity());
        let is_whole = backup.volumes().all(exists)
            && stock.pending.is_empty()
            // Nor does it know of later network fences, which an operator has to look for.
            && !self.provider.blocklist.was_used
            && (is_into_same_servers || !self.provider.has_reserved)
            && !self.servers.state.volumes().any(|it| it.deleting);
        if self.servers.elected.is_none() || !is_whole || !(is_into_same_servers || self.is_within_limits(backup)) {
            return;
        }
        note!(self, "the backup of index {} is restored", backup.index());
        self.tally.add(Rare::Restored);
        // Only a grant that comes within one lease can meet a holder that is about to freeze.
        let is_hurried = interlude == Interlude::JobStarted && self.focus == Focus::RestoreOnLeases;
        if is_hurried {
            self.within(200, 1_000, Self::start_all_jobs);
        } else if interlude == Interlude::JobStarted {
            self.within(26_000, 40_000, Self::start_all_jobs);
        }
        if interlude != Interlude::Nothing || self.chance.percent(60) {
            self.isolate_a_successor(backup, is_hurried);
        }
        self.replace_servers(backup, is_into_same_servers);
        let outage = if is_hurried { 20 } else { self.chance.pick(&[20, 1_500, 25_000]) };
        self.within(10, outage, Self::elect);
    }

    /// They have no leader yet.
    pub fn replace_servers(&mut self, backup: &State, is_into_same_servers: bool) {
        self.servers.elected = None;
        self.servers.terms.keys().copied().collect::<Vec<_>>().into_iter().for_each(|term| self.end_term(term));
        self.servers.forget_history();
        if !is_into_same_servers {
            self.servers.state = State::default();
        }
        let longest_lease = LONG_LEASE + FENCE_MARGIN;
        let snapshot =
            encode(&backup.snapshot()).and_then(|bytes| decode(&bytes)).expect("each election reads one back");
        let restore = Restore { snapshot, lineage: Vec::new(), longest_lease };
        self.append(Batch {
            after: self.servers.state.index(),
            at: self.time_on(0).wall,
            commands: vec![Command::Restore(restore)],
        });
    }

    /// Having looked at the machines, an operator releases the disks in doubt, and detaches what the cluster cannot.
    pub fn tidy_after_restore(&mut self) {
        let state = self.servers.state.clone();
        if state.restoration().is_none() || state.is_settling() {
            return;
        }
        let is_known = |disk: &ExternalId, host: usize| {
            state.attachments_on(self.machines[host].id).any(|(id, each)| id.external_id == *disk && each.blocks())
        };
        let is_mounted_unknown =
            self.machines.iter().enumerate().any(|(host, it)| it.mounted.keys().any(|disk| !is_known(disk, host)));
        let claims = || state.allocs(..).filter(|alloc| alloc.is_live()).flat_map(|alloc| &alloc.claims);
        let waiting = || claims().filter(|claim| claim.state == ClaimState::Waiting);
        let strays = self.provider.attached.iter().filter(|(disk, host)| {
            let is_failing = |each: &Disk| {
                each.attachments.iter().any(|it| it.phase == Phase::InUse && it.publish_context.is_none())
            };
            let is_sought = waiting().any(|claim| claim.disk.external_id == *disk)
                || state.disks().any(|each| each.id.external_id == *disk && is_failing(each));
            !is_known(disk, *host) && (self.machines[*host].stays_dead || !is_sought)
        });
        let strays: Vec<_> = strays.cloned().collect();
        if is_mounted_unknown {
            return;
        }
        strays.iter().for_each(|stray| _ = self.provider.attached.remove(stray));
        let mut alarm = Alarm::new(self.time_on(0).wall);
        let is_held =
            |errand: &&Errand| matches!(errand_hold(&state, errand, &mut alarm), Err(ErrandHold::Restored(_)));
        let to_grant = waiting().find(|claim| state.doubt_about(claim).is_some()).map(|claim| &claim.volume);
        let to_delete = state.open_errands().find(is_held).filter(|_| to_grant.is_none());
        // The release says that it is not wanted, whoever has mounted it since the delete was asked for.
        self.provider.stock.doomed.extend(to_delete.map(|errand| errand.disk.external_id.clone()));
        if let Some(volume) = to_grant.or(to_delete.map(|errand| &errand.volume)) {
            self.tally.add(Rare::ReleasedAfterRestore);
            self.submit(Command::ReleaseFromDoubt(Some(volume.clone())));
        }
    }
}
