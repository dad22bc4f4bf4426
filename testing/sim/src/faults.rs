//! What goes wrong. Each run draws its own few kinds, so that those strike often and together.

use std::iter::repeat_n;

use pannier_model::Span;
use pannier_protocol::ToServer;

use crate::Rare;
use crate::focus::Focus;
use crate::machine::KILLED;
use crate::world::{World, note};

const KINDS: [Rare; 23] = [
    Rare::MountDied,
    Rare::DetachedByHand,
    Rare::PowerLoss,
    Rare::CleanShutdown,
    Rare::AgentKilled,
    Rare::AgentKilledBetweenSaveAndEffects,
    Rare::AgentHung,
    Rare::AgentUpgraded,
    Rare::GuardKilled,
    Rare::GuardToldToExit,
    Rare::AgentAndGuardKilled,
    Rare::PluginKilled,
    Rare::PluginUnhealthy,
    Rare::TaskCrashed,
    Rare::Partition,
    Rare::OneWayPartition,
    Rare::Flicker,
    Rare::StreamBroken,
    Rare::WallClockJumped,
    Rare::LeaderDeposed,
    Rare::LeaderAndNodeCutOff,
    Rare::LeaderPaused,
    Rare::LoneServerRestarted,
];

impl World {
    pub fn plan_faults(&mut self) {
        let share = if self.focus == Focus::Broad { 40 } else { 25 };
        let mut kinds: Vec<_> = KINDS.into_iter().filter(|_| self.chance.percent(share)).collect();
        kinds.extend(self.focus.faults());
        kinds.push(self.chance.pick(&[Rare::Partition, Rare::PowerLoss, Rare::AgentHung]));
        if self.hazards.has_late_writes {
            kinds.push(Rare::MachinePaused);
            let weight = if self.focus == Focus::Gate { 8 } else { 1 };
            kinds.extend(repeat_n(Rare::WritesHeldUp, weight).filter(|_| self.hazards.is_ungated));
        }
        self.plan_restore();
        // Most other faults would end the one writer that the restored servers do not know of.
        let is_sparse = self.focus.is_on_restores();
        let pause_max = if is_sparse { 100_000 } else { self.chance.pick(&[8_000, 20_000, 40_000]) };
        self.within(5_000, 15_000, move |world| world.storm(kinds, pause_max));
    }

    fn storm(&mut self, kinds: Vec<Rare>, pause_max: i64) {
        if !self.is_stormy() {
            return;
        }
        let kind = self.chance.pick(&kinds);
        // Most of what can go wrong does so while something changes.
        if self.chance.percent(35) {
            self.act();
        }
        let most = self.chance.pick(&[30, 300, 3_000]);
        self.within(0, most, move |world| world.strike(kind));
        self.within(0, pause_max, move |world| world.storm(kinds, pause_max));
    }

    /// Any machine, but more likely one that has a disk.
    pub fn victim(&mut self) -> usize {
        let busy = (0..self.machines.len()).filter(|&host| !self.machines[host].mounted.is_empty());
        let any = self.chance.below(self.machines.len());
        self.chance.any(busy).filter(|_| self.chance.percent(60)).unwrap_or(any)
    }

    pub fn strike(&mut self, kind: Rare) {
        let host = self.victim();
        let machine = &self.machines[host];
        let outage = self.chance.outage();
        let has_agent = machine.agent.as_ref().is_some_and(|agent| agent.hung_until <= self.now);
        let has_both = has_agent && self.is_guard_safe(host);
        note!(self, "fault: {kind:?} on n{host} for {}", outage.rounded());
        match kind {
            // It is back within its lease, so it mounts again what the servers know to be behind its gate.
            Rare::PowerLoss if self.focus == Focus::Gate && self.chance.percent(70) => {
                let reboot = self.chance.millis(500, 3_000);
                self.power_cycle(host, reboot);
            }
            Rare::PowerLoss => {
                self.power_cycle(host, outage);
                if self.chance.percent(30) {
                    self.within(5_000, 40_000, move |world| world.fence_by_hand(host));
                }
            }
            Rare::CleanShutdown if has_both => {
                self.send_to_server(host, ToServer::Drain { deadline: Some(Span::ZERO), ignore_system_jobs: false });
                self.shut_down(host, 60, outage);
            }
            Rare::AgentKilled if has_both => self.stop_agent(host, outage),
            Rare::AgentKilledBetweenSaveAndEffects if has_both => return self.agent(host).is_doomed = true,
            Rare::AgentHung if has_both => self.agent(host).hung_until = self.now + outage,
            Rare::AgentUpgraded if has_both => {
                self.send_to_server(host, ToServer::Pausing);
                let patience = self.chance.millis(5, 3_000);
                self.in_agent(host, patience, move |world| {
                    if world.is_guard_safe(host) {
                        world.stop_agent(host, outage);
                    }
                });
            }
            Rare::GuardKilled if has_both => self.end_guard(host, false),
            Rare::AgentAndGuardKilled if has_both && self.is_all_gated(host) => self.kill_agent_and_guard(host, outage),
            Rare::GuardToldToExit if has_both => self.end_guard(host, true),
            Rare::PluginKilled | Rare::PluginUnhealthy | Rare::TaskCrashed => {
                let machine = &mut self.machines[host];
                let victims = machine.processes.iter_mut().filter(|(task, process)| {
                    process.plugin.is_some() != (kind == Rare::TaskCrashed) && !machine.frozen.contains(task)
                });
                let Some((task, process)) = self.chance.any(victims) else { return };
                if kind == Rare::PluginUnhealthy {
                    process.answers_from = self.now + outage;
                } else {
                    let task = task.clone();
                    self.end_process(host, &task, KILLED);
                }
            }
            // The disk's next holder lets go of it while the last one's mount is still there.
            Rare::Partition if self.focus == Focus::Reservation && self.chance.percent(25) => {
                self.machines[host].cut_off_until(self.now + Span::secs(45));
                self.within(20_000, 25_000, Self::stop_all_jobs);
                self.within(35_000, 40_000, Self::start_all_jobs);
            }
            Rare::Partition => {
                // Sometimes it is the servers that are cut off.
                let hosts = if self.chance.percent(12) { 0..self.machines.len() } else { host..host + 1 };
                for machine in &mut self.machines[hosts] {
                    machine.cut_off_until(self.now + outage);
                }
                if self.chance.percent(self.focus.changes_in_outages()) {
                    self.within(0, 8_000, move |world| world.change_fencing_on(host));
                }
            }
            Rare::OneWayPartition => {
                let machine = &mut self.machines[host];
                let cut_until = if self.chance.percent(50) { &mut machine.deaf_until } else { &mut machine.mute_until };
                *cut_until = (self.now + outage).max(*cut_until);
            }
            // What it has sent gets through for a moment, just as its lease ends.
            Rare::Flicker => {
                let silence = self.chance.millis(8_500, 11_500);
                self.machines[host].cut_off_until(self.now + silence);
                self.after(silence + Span::millis(1), move |world| {
                    let mute_until = &mut world.machines[host].mute_until;
                    *mute_until = (world.now + outage).max(*mute_until);
                });
            }
            Rare::StreamBroken if has_agent => {
                let Some(stream) = self.agent(host).stream else { return };
                self.break_stream(stream);
            }
            Rare::WallClockJumped => {
                let skew = self.chance.millis(-20_000, 20_000);
                match self.servers.elected.filter(|_| self.chance.percent(50)) {
                    Some(term) => self.term(term).clock.skew = skew,
                    None => self.machines[host].clock.skew = skew,
                }
            }
            // The old leader keeps this one node for longer than a lease, and the others find the new one.
            Rare::LeaderDeposed if self.servers.elected.is_some() && self.focus == Focus::Lease => {
                self.depose_leader(Span::secs(40), 300);
                let others = self.machines.iter().enumerate().filter(|(other, _)| *other != host);
                let streams: Vec<_> = others.filter_map(|(_, machine)| machine.agent.as_ref()?.stream).collect();
                streams.into_iter().for_each(|stream| self.break_stream(stream));
            }
            Rare::LeaderDeposed if self.servers.elected.is_some() => {
                let learns_in = self.chance.pick(&[Span::ZERO, outage]);
                let election_millis = self.chance.pick(&[20, 1_500, 25_000]);
                self.depose_leader(learns_in, election_millis);
            }
            // As when their rack loses its switch. The next leader cannot know when the node last renewed.
            Rare::LeaderAndNodeCutOff if self.servers.elected.is_some() => {
                self.machines[host].cut_off_until(self.now + outage);
                self.depose_leader(outage, 300);
            }
            Rare::LeaderPaused => {
                let Some(term) = self.servers.elected else { return };
                self.term(term).paused_until = self.now + outage.min(Span::secs(25));
            }
            Rare::LoneServerRestarted => {
                let Some(term) = self.servers.elected else { return };
                self.in_term(term, Span::ZERO, move |world| {
                    world.restart_lone_server(term, outage.min(Span::secs(25)))
                });
            }
            Rare::MachinePaused if self.pause(host, outage) => {}
            Rare::WritesHeldUp if self.hold_up_writes(host, outage) => {}
            Rare::MountDied if self.kill_mount(host) => {}
            Rare::DetachedByHand if self.detach_by_hand(host) => {}
            _ => return,
        }
        self.tally.add(kind);
    }

    fn depose_leader(&mut self, learns_in: Span, election_millis: i64) {
        let Some(term) = self.servers.elected.take() else { return };
        self.in_term(term, learns_in, move |world| world.end_term(term));
        self.within(10, election_millis, Self::elect);
    }

    fn shut_down(&mut self, host: usize, seconds_left: u32, off_for: Span) {
        self.in_agent(host, Span::secs(1), move |world| {
            if seconds_left > 0 && !world.agent(host).core.is_vacated(false) {
                return world.shut_down(host, seconds_left - 1, off_for);
            }
            world.end_guard(host, true);
            world.power_cycle(host, off_for);
        });
    }
}
