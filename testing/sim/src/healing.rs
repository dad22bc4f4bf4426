//! Mounts that die under their tasks, disks that someone detaches at the provider, and what notices each.

use pannier_model::{Disk, DiskId, ExternalId, ListedDisk, PluginId, Span};
use pannier_node_core::Event;
use pannier_volumes::{SURVEY_INTERVAL, Surveyor, controller_for};

use crate::Rare;
use crate::jobs::PLUGIN;
use crate::provider::Detach;
use crate::world::{World, note};

impl World {
    /// Returns whether there was a disk to do it to.
    pub fn detach_by_hand(&mut self, host: usize) -> bool {
        let attached = self.provider.attached.iter().filter(|(_, on)| *on == host).cloned();
        let Some(pair) = self.chance.any(attached).filter(|_| self.provider.habits.detach == Detach::CutsOff) else {
            return false;
        };
        self.detach_unasked(pair.0, host);
        true
    }

    pub fn detach_unasked(&mut self, disk: ExternalId, host: usize) {
        note!(self, "provider: someone detaches {disk} from n{host}");
        let cuts_off = self.provider.habits.detach == Detach::CutsOff;
        if let Some(mounted) = self.machines[host].mounted.get_mut(&disk).filter(|_| cuts_off) {
            (mounted.is_severed, mounted.is_sabotaged) = (true, true);
        }
        self.provider.attached.remove(&(disk.clone(), host));
        self.provider.detached_by_hand.insert((disk, host));
    }

    pub fn kill_mount(&mut self, host: usize) -> bool {
        let victims = self.machines[host].mounted.values_mut().filter(|_| self.provider.habits.has_fuse_mounts());
        self.chance.any(victims).map(|mounted| (mounted.is_severed, mounted.is_sabotaged) = (true, true)).is_some()
    }

    pub fn probe_mounts(&mut self, host: usize, disk: DiskId, mut dirs: Vec<String>) {
        let takes = if self.strikes(20) { self.chance.millis(100, 15_000) } else { Span::millis(1) };
        self.in_agent(host, takes, move |world| {
            let mounted = world.machines[host].mounted.get(&disk.external_id);
            dirs.retain(|dir| mounted.is_none_or(|each| each.is_severed || !each.has(dir)));
            if !dirs.is_empty() {
                world.tally.add(Rare::DeadMountNoticed);
            }
            let broken = dirs.into_iter().map(|dir| (dir, "it is not connected".into())).collect();
            world.tell(host, Event::Probed { disk, broken });
        });
    }

    /// The list is slow to come, and while there are faults it leaves disks out.
    pub fn survey(&mut self, id: u64, mut surveyor: Surveyor, pause: Span) {
        self.in_term(id, pause, move |world| {
            let before = world.term(id).state.clone();
            let plugin = PluginId::from(PLUGIN);
            if controller_for(&before, &plugin, &[], None, None).is_none() {
                return world.survey(id, surveyor, SURVEY_INTERVAL);
            }
            let entry = |disk: &Disk| {
                let hosts = world.provider.attached.iter().filter(|(each, _)| *each == disk.id.external_id);
                let attached_to = hosts.map(|(_, host)| host.to_string().into()).collect();
                ListedDisk { id: disk.id.external_id.clone(), attached_to, ..ListedDisk::default() }
            };
            let mut listed: Vec<_> = before.disks().map(entry).collect();
            listed.retain(|_| !world.strikes(10));
            let takes = world.chance.millis(1, 5_000);
            world.in_term(id, takes, move |world| {
                let drift = surveyor.compare(&before, &world.term(id).state, &plugin, &listed);
                drift.commands.into_iter().for_each(|command| world.queue(id, command));
                world.survey(id, surveyor, drift.next_survey_in);
            });
        });
    }
}
