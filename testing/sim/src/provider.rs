//! The storage provider and its controller, with the habits of real drivers.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::CallErrorKind::{Busy, NotFound, NotSent, Refused, Unanswered};
use pannier_model::{
    AccessMode, CallError, CallErrorKind, CallId, CallKind, CallOrder, Capability, ControllerAbilities, ExternalId,
    NodeAbilities, PluginReport, PluginType, Properties, ReservationKey, Span,
};
use pannier_node_core::{Event, TaskKey};

use crate::chance::Chance;
use crate::errands::{Expansion, Stock};
use crate::focus::Focus;
use crate::mounts::{Fate, error};
use crate::network_fence::Blocklist;
use crate::world::{World, note};
use crate::{Breach, Rare};

/// The one disk that several machines may use at once.
pub(crate) const SHARED_DISK: &str = "shared";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detach {
    /// The plugin has no attach and detach calls.
    Absent,
    /// It answers, and cuts nothing off.
    Bookkeeping,
    CutsOff,
}

/// What an attach does while another machine has the disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Elsewhere {
    Fails(CallErrorKind),
    Succeeds,
    Steals,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Habits {
    pub driver: &'static str,
    pub detach: Detach,
    pub elsewhere: Elsewhere,
    pub stages: bool,
    /// The answer while another call about the same machine is in flight.
    pub when_busy: Option<CallErrorKind>,
    pub drops_at_reboot: bool,
    /// A detach from a machine that is gone is answered with `NOT_FOUND`.
    pub forgets_machines: bool,
    /// Otherwise its volumes are directories of a file system that others share.
    pub has_block_devices: bool,
    pub fences_networks: bool,
    pub reserves: bool,
    /// Its traffic passes the machine's own network stack, and so the gate.
    pub is_on_network: bool,
}

impl Habits {
    /// One process serves the stage and all of its targets.
    pub fn has_fuse_mounts(self) -> bool {
        self.stages && !self.has_block_devices
    }
}

const CLOUD: Habits = Habits {
    driver: "ebs.csi.aws.com",
    detach: Detach::CutsOff,
    elsewhere: Elsewhere::Fails(Refused),
    stages: true,
    when_busy: None,
    drops_at_reboot: false,
    forgets_machines: false,
    has_block_devices: true,
    fences_networks: false,
    reserves: false,
    is_on_network: false,
};
const OPEN: Habits = Habits { detach: Detach::Absent, elsewhere: Elsewhere::Succeeds, ..CLOUD };

const DRIVERS: [Habits; 16] = [
    CLOUD,
    Habits { driver: "csi.hetzner.cloud", stages: false, when_busy: Some(Busy), ..CLOUD },
    Habits { driver: "dobs.csi.digitalocean.com", when_busy: Some(Busy), ..CLOUD },
    Habits { driver: "linodebs.csi.linode.com", when_busy: Some(Refused), drops_at_reboot: true, ..CLOUD },
    Habits { driver: "disk.csi.azure.com", elsewhere: Elsewhere::Steals, ..CLOUD },
    Habits { driver: "pd.csi.storage.gke.io", forgets_machines: true, ..CLOUD },
    Habits { driver: "linstor.csi.linbit.com", detach: Detach::Bookkeeping, stages: false, ..OPEN },
    Habits { driver: "seaweedfs-csi-driver", detach: Detach::Bookkeeping, has_block_devices: false, ..OPEN },
    Habits {
        driver: "hostpath.csi.k8s.io",
        detach: Detach::Bookkeeping,
        elsewhere: Elsewhere::Fails(NotFound),
        forgets_machines: true,
        has_block_devices: false,
        ..OPEN
    },
    Habits { driver: "rbd.csi.ceph.com", fences_networks: true, is_on_network: true, ..OPEN },
    // Later versions have attach calls.
    Habits { driver: "rbd.csi.ceph.com", fences_networks: true, detach: Detach::Bookkeeping, ..OPEN },
    Habits { driver: "rbd.csi.ceph.com", is_on_network: true, ..OPEN },
    Habits { driver: "org.democratic-csi.iscsi", is_on_network: true, ..OPEN },
    Habits { driver: "org.democratic-csi.iscsi", reserves: true, is_on_network: true, ..OPEN },
    Habits { driver: "iscsi.csi.k8s.io", stages: false, reserves: true, is_on_network: true, ..OPEN },
    Habits { driver: "nfs.csi.k8s.io", stages: false, has_block_devices: false, is_on_network: true, ..OPEN },
];

pub(crate) struct Provider {
    pub habits: Habits,
    /// The chance in a hundred that a call goes wrong while there are faults.
    pub flakiness: usize,
    pub attached: BTreeSet<(ExternalId, usize)>,
    /// Calls that are still to land.
    pub pending: BTreeMap<CallId, (CallKind, ExternalId, usize)>,
    /// Attaches that were turned down. The caller cannot know that they did nothing.
    pub refused: BTreeSet<(ExternalId, usize)>,
    /// What was taken down since the users last acted.
    pub undone: Vec<(CallKind, ExternalId, usize, Capability)>,
    /// Until they are attached again.
    pub detached_by_hand: BTreeSet<(ExternalId, usize)>,
    pub stock: Stock,
    pub blocklist: Blocklist,
    pub reservations: BTreeMap<ExternalId, ReservationKey>,
    pub has_reserved: bool,
    pub usual_millis: i64,
}

impl Provider {
    pub fn new(chance: &mut Chance, focus: Focus) -> Self {
        let (attached, pending, refused, undone, detached_by_hand) = Default::default();
        let flakiness = chance.pick(&[0, 5, 15, 40]);
        let usual_millis = chance.pick(&[20, 20, 3_000]);
        let suitable: Vec<_> = DRIVERS.into_iter().filter(|driver| focus.suits(driver)).collect();
        let mut habits = chance.pick(&suitable);
        habits.drops_at_reboot |= focus == Focus::Cloud && chance.percent(40);
        let stock = Stock::new(chance);
        Self {
            habits,
            flakiness,
            attached,
            pending,
            refused,
            undone,
            detached_by_hand,
            stock,
            blocklist: Blocklist::default(),
            reservations: BTreeMap::new(),
            has_reserved: false,
            usual_millis,
        }
    }

    pub fn report(&self, host: usize, role: PluginType) -> PluginReport {
        let controller = ControllerAbilities {
            attaches: self.habits.detach != Detach::Absent,
            creates: true,
            fences_networks: self.habits.fences_networks,
            expands: true,
            expands_offline: self.stock.expansion == Expansion::Offline,
            ..Default::default()
        };
        let external_id = host.to_string().into();
        let stages = self.habits.stages;
        PluginReport {
            provider: self.habits.driver.into(),
            version: "1".into(),
            controller: (role != PluginType::Node).then_some(controller),
            node: (role != PluginType::Controller).then(|| NodeAbilities {
                external_id,
                stages,
                grows: true,
                ..Default::default()
            }),
        }
    }

    pub fn is_attached(&self, disk: &ExternalId, host: usize) -> bool {
        self.attached.contains(&(disk.clone(), host))
    }

    pub fn is_visible(&self, disk: &ExternalId, host: usize) -> bool {
        self.stock.has(disk)
            && !self.blocklist.hosts.contains(&host)
            && (self.habits.detach != Detach::CutsOff || self.is_attached(disk, host))
    }

    /// Returns whether anything was attached there.
    pub fn forget_host(&mut self, host: usize) -> bool {
        self.attached.extract_if(.., |(_, on)| *on == host).count() > 0
    }
}

impl World {
    pub fn controller_call(&mut self, runner: usize, order: CallOrder, plugin: TaskKey) {
        let run = self.agent(runner).facts.run;
        let call = order.id;
        let disk = order.disk.external_id.clone();
        let answer = move |world: &mut Self, delay, outcome: Result<(), CallError>| {
            let outcome = outcome.map(|()| Properties::from([("device".into(), "sdb".into())]));
            world.in_run(runner, run, delay, move |world| {
                world.tell(runner, Event::ControllerCallEnded { call, outcome });
            });
        };
        let Ok(host) = order.external_node.parse::<usize>() else {
            return self.fail(Breach::CallOrder, format!("{} {disk} names no machine", order.kind));
        };
        let process = self.machines[runner].processes.get(&plugin).filter(|each| each.answers_from <= self.now);
        let Some(pid) = process.map(|process| process.pid) else {
            return answer(self, Span::millis(1), error(NotSent, "the plugin does not listen"));
        };
        note!(self, "n{runner} calls {} {disk} for n{host}", order.kind);
        let is_stray = self.has_overslept(runner);
        self.provider.blocklist.was_used |= order.kind == CallKind::Block;
        if !order.kind.is_of_network_fence() {
            self.check_controller_call(host, &order);
        }
        let is_busy = self.provider.pending.values().any(|(_, other, on)| *on == host && *other != disk);
        if let Some(kind) = self.provider.habits.when_busy.filter(|_| is_busy) {
            self.tally.add(Rare::ProviderBusy);
            self.provider.refused.extend((order.kind == CallKind::Attach).then_some((disk, host)));
            return answer(self, Span::millis(20), error(kind, "the machine is locked"));
        }
        // The provider keeps a detach from overtaking a later call about the same disk and machine.
        self.provider.pending.retain(|_, earlier| *earlier != (CallKind::Detach, disk.clone(), host));
        self.provider.refused.remove(&(disk.clone(), host));
        self.provider.pending.insert(call, (order.kind, disk, host));
        let (fate, takes) = if order.kind == CallKind::Block && self.strikes(20) {
            // Late enough for the node to have come back.
            (Fate::TimesOut(Span::secs(1)), self.chance.millis(20_000, 120_000))
        } else {
            self.draw_fate(self.provider.usual_millis, 120_000)
        };
        if let Fate::TimesOut(patience) = fate {
            answer(self, patience, error(Unanswered, "deadline exceeded"));
        }
        self.after(takes, move |world| {
            let is_heard = world.machines[runner].runs(&plugin, pid);
            let landed = match world.provider.pending.remove(&call) {
                None => error(Refused, "a later call has taken its place"),
                Some(_) if fate == Fate::Fails => error(Refused, "internal"),
                // Nothing can recall it. To the disk's present holder, it is someone else's detach.
                Some(_) if is_stray && order.kind == CallKind::Detach && world.holds_lease(host) => {
                    world.detach_unasked(order.disk.external_id.clone(), host);
                    Ok(())
                }
                Some(_) => {
                    if !is_heard || matches!(fate, Fate::TimesOut(_)) {
                        world.tally.add(Rare::CallLandedLate);
                    }
                    world.land_call(host, &order)
                }
            };
            match fate {
                Fate::TimesOut(_) => {}
                _ if !is_heard => answer(world, Span::ZERO, error(Unanswered, "the plugin died")),
                Fate::Answered => answer(world, Span::millis(1), landed),
                _ => answer(world, Span::millis(1), error(Refused, "internal")),
            }
        });
    }

    fn land_call(&mut self, host: usize, order: &CallOrder) -> Result<(), CallError> {
        let disk = &order.disk.external_id;
        let habits = self.provider.habits;
        if order.kind.is_of_network_fence() {
            return self.land_fence_call(order);
        }
        if habits.forgets_machines && self.machines[host].stays_dead {
            self.tally.add(Rare::DetachNotFound);
            return error(NotFound, "no such machine");
        }
        if order.kind == CallKind::Detach {
            self.detach(disk, host);
            return Ok(());
        }
        if !self.provider.stock.has(disk) {
            return error(NotFound, "no such disk");
        }
        let is_single = order.usage.capability.access == AccessMode::SingleNodeWriter;
        let others = self.provider.attached.iter().filter(|(each, on)| is_single && each == disk && *on != host);
        for other in others.map(|(_, on)| *on).collect::<Vec<_>>() {
            self.tally.add(Rare::AttachedElsewhere);
            match habits.elsewhere {
                Elsewhere::Fails(kind) => return error(kind, "the disk is attached to another machine"),
                Elsewhere::Succeeds => {}
                Elsewhere::Steals => self.detach(disk, other),
            }
        }
        note!(self, "provider: {disk} is attached to n{host}");
        self.provider.attached.insert((disk.clone(), host));
        self.provider.detached_by_hand.remove(&(disk.clone(), host));
        // A late attach that steals the disk is beyond what any orchestrator can prevent.
        if habits.elsewhere == Elsewhere::Steals {
            self.provider.pending.retain(|_, (kind, each, _)| !(*kind == CallKind::Attach && each == disk));
        }
        Ok(())
    }

    fn detach(&mut self, disk: &ExternalId, host: usize) {
        note!(self, "provider: {disk} is detached from n{host}");
        self.check_detach(disk, host);
        self.provider.attached.remove(&(disk.clone(), host));
        if let Some(mounted) = self.machines[host].mounted.get_mut(disk) {
            mounted.is_severed |= self.provider.habits.detach == Detach::CutsOff;
        }
    }
}
