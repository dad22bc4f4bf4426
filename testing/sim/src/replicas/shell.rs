//! What the agent's shell does for the copies: DRBD's commands, the readings, and the mounts.

use std::collections::BTreeMap;

use pannier_model::{
    CallErrorKind, CallKind, CopyData, ReplicaOrder, ReplicaSetId, SnapshotDuty, SnapshotFailure, SnapshotOrder, Span,
};
use pannier_node_core::{Event, Mounted, NodeCall, ReplicaAction, ReplicaEvent};

use super::drbd::{Device, Link, Store};
use super::ledger::{FORMAT, Write};
use crate::mounts::error;
use crate::world::{World, note};
use crate::{Breach, Rare};

/// How often something that waits for suspended writes looks again.
const PATIENCE: Span = Span::millis(200);

impl World {
    fn command_delay(&mut self) -> Span {
        if self.strikes(5) { self.chance.millis(200, 4_000) } else { self.chance.millis(1, 60) }
    }

    /// Tells the agent what the kernel shows, if it has asked or that has changed.
    pub fn read_copies(&mut self, host: usize) {
        let now = self.now;
        let Some(agent) = self.machines[host].agent.as_mut().filter(|agent| agent.hung_until <= now) else { return };
        let copies = self.replication.hosts[host].copies.values().filter(|copy| copy.store.is_some());
        let statuses = BTreeMap::from_iter(copies.map(|copy| (copy.slot, copy.device.status())));
        let reading = (agent.asked_reading, statuses);
        if agent.told_reading != reading {
            agent.told_reading = reading.clone();
            self.tell(host, Event::Replica(ReplicaEvent::Read(reading.0, reading.1)));
        }
    }

    pub fn act_on_copy(&mut self, host: usize, order: Box<ReplicaOrder>, action: ReplicaAction) {
        let delay = self.command_delay();
        self.in_agent(host, delay, move |world| {
            let set = order.layout.id;
            let outcome =
                if world.strikes(2) { Err("it was interrupted") } else { world.run_command(host, &order, &action) };
            world.copy(host, set).settle();
            if outcome.is_ok() && matches!(action, ReplicaAction::Promote | ReplicaAction::PromoteAlone { .. }) {
                world.ledger(set).holder = Some(host);
            }
            note!(world, "n{host}: {action:?} on {set:?}: {outcome:?}");
            world.answer_action(host, order, action, outcome.map_err(String::from));
        });
    }

    fn answer_action(
        &mut self,
        host: usize,
        order: Box<ReplicaOrder>,
        action: ReplicaAction,
        outcome: Result<(), String>,
    ) {
        let delay = self.command_delay();
        self.in_agent(host, delay, move |world| {
            if action == ReplicaAction::Format && !world.copy(host, order.layout.id).device.pending.is_empty() {
                return world.answer_action(host, order, action, outcome);
            }
            world.tell(host, Event::Replica(ReplicaEvent::ActionEnded { order, action, outcome }));
        });
    }

    fn run_command(&mut self, host: usize, order: &ReplicaOrder, action: &ReplicaAction) -> Result<(), &'static str> {
        let set = order.layout.id;
        let now = self.now;
        let generation = self.chance.id();
        let is_open = self.machines[host].mounted.contains_key(&set.disk().external_id);
        let peer = self.peer_of(host, set).filter(|_| self.copy(host, set).device.session().is_some());
        let is_peer_primary = peer.is_some_and(|other| self.copy(other, set).device.is_primary);
        let wanted_host = order.peer.as_ref().map(|peer| self.host_of(peer.node));
        let copy = self.copy(host, set);
        let is_unanswered = copy.device.session().is_some() && peer.is_none();
        if matches!(action, ReplicaAction::Disconnect(_) | ReplicaAction::Attach { parts_from: Some(_), .. }) {
            copy.device.lose_peer();
            copy.device.link = None;
        }
        let is_unchecked = copy.device.is_primary && peer.is_some() && copy.device.peer_data == CopyData::UpToDate;
        match action {
            ReplicaAction::Attach { .. } if is_unchecked => {
                self.fail(Breach::CallOrder, format!("n{host} attaches a disk of {set:?} that DRBD cannot check"));
            }
            ReplicaAction::Attach { .. } if copy.broken_until > now => return Err("the disk cannot be read"),
            ReplicaAction::Attach { creation, is_alone, .. } => {
                copy.slot = order.slot;
                if creation.is_some() {
                    copy.store.get_or_insert_with(|| Store::blank(order.layout.size));
                }
                copy.attach(*is_alone)?;
            }
            ReplicaAction::Allocate | ReplicaAction::Compare(_) | ReplicaAction::Disconnect(_) => {}
            ReplicaAction::Connect { .. } if copy.device.link.is_some() => return Err("it has a network already"),
            ReplicaAction::Connect { peer, has_disk, discards } => {
                copy.device.suspends_without_peer |= has_disk;
                copy.device.link =
                    wanted_host.map(|host| Link { host, slot: peer.slot, discards: *discards, session: None });
            }
            ReplicaAction::SkipFirstSync => {
                for host in [host, peer.ok_or("it is not connected")?] {
                    let copy = self.copy(host, set);
                    copy.attached().ok_or("it has no disk")?.generations = vec![generation];
                    copy.device.data = CopyData::UpToDate;
                    copy.settle();
                }
            }
            ReplicaAction::Format if !copy.device.is_primary => return Err("wrong medium type"),
            ReplicaAction::Format => copy.device.pending.push(Write::new(FORMAT, None)),
            ReplicaAction::Promote if is_peer_primary || is_unanswered => return Err("the peer has not agreed"),
            ReplicaAction::Promote => copy.promote(false, generation)?,
            ReplicaAction::PromoteAlone { is_forced } => {
                copy.attached().ok_or("it has no disk")?;
                copy.device.suspends_without_peer = false;
                copy.promote(*is_forced, generation)?;
            }
            ReplicaAction::Resume => copy.device.resume(),
            ReplicaAction::Detach => copy.device.data = CopyData::Absent,
            ReplicaAction::Abandon => {
                copy.device.data = CopyData::Absent;
                copy.settle();
                copy.device.resume();
                self.tally.add(Rare::SuspendedWritesAbandoned);
            }
            ReplicaAction::Outdate if copy.device.is_primary || copy.device.session().is_some() => {
                return Err("it is in use");
            }
            ReplicaAction::Outdate if copy.device.data.is_whole() => copy.device.data = CopyData::Outdated,
            ReplicaAction::Outdate => return Err("it is lower than outdated"),
            ReplicaAction::Resize { .. } => {
                for host in [Some(host), peer].into_iter().flatten() {
                    let copy = self.copy(host, set);
                    copy.device.size = order.layout.served_size;
                    copy.attached().into_iter().for_each(|store| store.size = order.layout.served_size);
                }
            }
            _ if is_open || !copy.device.pending.is_empty() => return Err("the device is held open"),
            ReplicaAction::Demote => {
                copy.device.is_primary = false;
                copy.device.resume();
            }
            ReplicaAction::Close => copy.device = Device::default(),
            ReplicaAction::Reset => {
                copy.device = Device::default();
                copy.store = copy.store.take().map(|store| Store::blank(store.size));
            }
            ReplicaAction::Remove => {
                self.replication.hosts[host].copies.remove(&set);
                self.tally.add(Rare::CopyRemoved);
            }
        }
        Ok(())
    }

    /// A directory without reflinks, where a copy that is being written cannot be copied.
    pub fn snapshot_copy(&mut self, host: usize, order: SnapshotOrder) {
        let takes = self.chance.millis(10, 3_000);
        self.in_agent(host, takes, move |world| {
            let is_busy = order.duty == SnapshotDuty::Take && world.chance.percent(50);
            let outcome = if is_busy { Err(SnapshotFailure::Busy) } else { Ok(()) };
            if order.duty == SnapshotDuty::TakeInQuiet {
                world.tally.add(Rare::SnapshotTakenInQuiet);
            }
            world.tell(host, Event::Replica(ReplicaEvent::SnapshotEnded(order, outcome)));
        });
    }

    pub fn call_built_in(&mut self, host: usize, call: NodeCall, delay: Span) {
        self.in_agent(host, delay, move |world| {
            let disk = call.order.disk.clone();
            let set: ReplicaSetId = disk.external_id.parse().expect("a replicated disk is named after its copies");
            let device = &world.copy(host, set).device;
            if device.is_suspended() && !call.dir.is_empty() {
                return world.call_built_in(host, call, PATIENCE);
            }
            let outcome = match call.kind {
                CallKind::Stage if !(device.is_primary && device.had_data) => {
                    error(CallErrorKind::Refused, "wrong medium type")
                }
                _ => Ok(world.change_mounts(host, set, &call)),
            };
            note!(world, "n{host}: {} {set:?}: {:?}", call.kind, outcome.as_ref().map(drop));
            world.tell(host, Event::NodeCallEnded { disk, outcome: Box::new(outcome) });
        });
    }

    fn change_mounts(&mut self, host: usize, set: ReplicaSetId, call: &NodeCall) -> Mounted {
        let disk = &call.order.disk.external_id;
        let mounted = &mut self.machines[host].mounted;
        match call.kind {
            CallKind::Stage => {
                mounted.entry(disk.clone()).or_default().staging = Some(call.dir.clone());
                self.check_mount(host, set);
            }
            CallKind::Publish => match mounted.get_mut(disk) {
                Some(staged) => _ = staged.targets.insert(call.dir.clone()),
                None => self.fail(Breach::CallOrder, format!("n{host} publishes {set:?}, which is not staged")),
            },
            CallKind::Unstage | CallKind::Unpublish => self.unmount(host, disk, &call.dir),
            _ => {}
        }
        Mounted { is_mount: true, ..Mounted::default() }
    }
}
