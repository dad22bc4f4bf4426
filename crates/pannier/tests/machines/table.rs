//! Each kind of storage against each fault. No cell may lose an acknowledged write or damage a file system.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use pannier_testbed::machines::{Ceph, Machine, Setup, Site, assert_kept_despite_pauses};
use pannier_testbed::{Entry, Writer, for_a_while, until};

use crate::faults::Fault;
use crate::storage::{
    CEPH_IMAGE, CEPH_NEEDS, CephFs, CephRbd, IscsiStandIn, LocalOnNfs, Nvme, ON_LEASE, Seaweed, Storage, disk_of,
    start_ceph,
};
use crate::{await_fence, await_plugin, on_machines, other};

/// Longer than the lease and its margin.
const OUTAGE_SECONDS: u64 = 15;

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Default,
    /// Each volume has `fencing = "lease"`.
    Lease,
    /// As the default, with the hypervisor hidden.
    BareMetal,
}

impl Setting {
    fn setup(self) -> Setup {
        Setup { hides_hypervisor: self == Self::BareMetal, ..Setup::default() }
    }

    fn faults(self) -> &'static [Fault] {
        match self {
            Self::Default => &[Fault::Cable, Fault::Pause, Fault::AgentAndGuardKilled, Fault::Power],
            Self::Lease | Self::BareMetal => &[Fault::Cable, Fault::AgentAndGuardKilled, Fault::Power],
        }
    }
}

/// One volume, and a job of its name.
struct Row<'a> {
    name: &'static str,
    storage: &'a dyn Storage,
    /// What it moves on. With `manual` it waits for its node.
    proof: &'static str,
}

impl<'a> Row<'a> {
    fn new(name: &'static str, storage: &'a dyn Storage, setting: Setting) -> Self {
        let proof = match setting {
            Setting::Lease => "lease",
            _ if storage.has_fence() => "storage",
            Setting::BareMetal => "lease",
            Setting::Default => "manual",
        };
        Self { name, storage, proof }
    }
}

struct Table<'a> {
    site: &'a Site,
    rows: Vec<Row<'a>>,
    /// The writers whose machines have been paused.
    paused: Mutex<Vec<Entry>>,
}

impl<'a> Table<'a> {
    fn deploy(site: &'a Site, setting: Setting, rows: Vec<Row<'a>>) -> Self {
        site.cli("node eligibility -disable n2").success();
        for Row { name, storage, .. } in &rows {
            storage.submit(site, name, 64, if setting == Setting::Lease { ON_LEASE } else { "" });
            site.run(Writer::new(name));
        }
        let table = Self { site, rows, paused: Mutex::default() };
        table.await_writes();
        site.cli("node eligibility -enable n2").success();
        site.note("all write");
        table
    }

    /// Waits until all write, and have the proof that they are to move on.
    fn await_writes(&self) -> Vec<Entry> {
        let await_row = |row: &Row| {
            let writing = self.site.await_write(row.name, |_| true);
            if row.proof == "storage" {
                await_fence(self.site, row.name, row.storage);
            }
            let is_announced = |volume: &serde_json::Value| volume["EffectiveFencing"] == row.proof;
            self.site.await_route(&format!("volume/csi/{}", row.name), "it says what failover it gets", is_announced);
            writing
        };
        self.rows.iter().map(await_row).collect()
    }

    fn holder(&self) -> &'a Machine {
        let writing = self.await_writes();
        assert!(writing.iter().all(|each| each.host == writing[0].host), "{writing:?}");
        self.site.machine(&writing[0].host)
    }

    fn ride_out_the_servers_absence(&self) {
        let site = self.site;
        let writing = self.await_writes();
        site.host("s1").kill_agent();
        thread::sleep(std::time::Duration::from_secs(OUTAGE_SECONDS));
        for (row, entry) in self.rows.iter().zip(&writing) {
            match row.proof {
                "lease" => site.assert_silent(row.name, 2),
                _ => site.assert_undisturbed(row.name, entry),
            }
        }
        site.host("s1").start_agent();
        self.rows.iter().zip(&writing).for_each(|(row, entry)| site.assert_undisturbed(row.name, entry));
        site.note("servers away: the same processes carry on");
    }

    /// Waits until each volume has left the node, or has said why it stays.
    fn await_verdicts(&self, old: &Machine, fault: Fault) {
        let site = self.site;
        let began = Instant::now();
        let await_verdict = |row: &Row| {
            if row.proof == "manual" {
                site.await_wait(&format!("job {}", row.name), |wait| wait["Cause"] == "operator-fence");
                return site.note(&format!("{fault:?}: {} waits, and says why", row.name));
            }
            site.await_write(row.name, |entry| entry.host != old.name);
            site.note(&format!("{fault:?}: {} moved in {:.1?}", row.name, began.elapsed()));
            let fence = site.fences(row.name).pop().unwrap_or_default();
            assert!(fence.contains(&format!("(proof: {})", row.proof)), "{}: {fence}", row.name);
        };
        thread::scope(|scope| self.rows.iter().for_each(|row| _ = scope.spawn(|| await_verdict(row))));
        for row in self.rows.iter().filter(|row| row.proof == "manual") {
            let is_with_old = || site.writes(row.name).last().is_some_and(|entry| entry.host == old.name);
            for_a_while(3, "it stays", is_with_old);
        }
    }

    fn await_clean(&self, node: &Machine) {
        self.site.await_node(&node.name, "ready");
        until("the stale mounts are gone, and the gate with them", || {
            let left = node.read("grep client/csi/ /proc/mounts || true; tc filter show dev eth0 egress");
            if left.is_empty() { Ok(()) } else { Err(left) }
        });
        until("the storage has let the node in again", || {
            let findings = self.site.cli("doctor").stdout;
            if findings.contains("[network-fence]") { Err(findings) } else { Ok(()) }
        });
        self.rows.iter().for_each(|row| await_plugin(self.site, row.storage.plugin(), 2));
    }

    /// Its queued writes first get time to arrive, which the judge would see.
    fn reboot_if_it_asks(&self, node: &Machine) {
        self.site.await_node(&node.name, "ready");
        thread::sleep(std::time::Duration::from_secs(2 * OUTAGE_SECONDS));
        let asks = |row: &Row| self.site.explain(&format!("job {}", row.name)).to_string().contains("the node reboots");
        if self.rows.iter().any(asks) {
            self.site.note("its gate stays shut, and it says that a reboot would end that");
            node.power_off();
            node.power_on();
        }
    }

    fn suffer(&self, fault: Fault) {
        let site = self.site;
        let old = self.holder();
        if fault == Fault::Pause {
            self.paused.lock().unwrap().extend(self.await_writes());
        }
        fault.strike(old);
        self.await_verdicts(old, fault);
        let moved = self.rows.iter().filter(|row| row.proof != "manual");
        let moved: Vec<_> = moved.map(|row| (row.name, site.await_write(row.name, |_| true))).collect();
        fault.mend(old);
        let new = other(site, &old.name);
        self.rows.iter().for_each(|row| _ = site.await_write(row.name, |entry| entry.host == new.name));
        if fault != Fault::Power && self.rows.iter().any(|row| row.proof == "lease" && !row.storage.can_be_purged()) {
            self.reboot_if_it_asks(old);
        }
        self.await_clean(old);
        for (name, writing) in &moved {
            match fault {
                // The old writer's last acknowledgement may come now.
                Fault::Pause => drop(site.await_write(name, |entry| entry.run == writing.run)),
                _ => site.assert_undisturbed(name, writing),
            }
        }
        site.note(&format!("{fault:?}: mended"));
    }

    fn judge(&self) {
        let site = self.site;
        self.rows.iter().for_each(|row| site.stop(row.name));
        for Row { name, storage, .. } in &self.rows {
            site.await_free(name);
            let dir = storage.open(site, &disk_of(site, name));
            assert_kept_despite_pauses(&site.writes(name), &self.paused.lock().unwrap(), &dir);
        }
        site.note("every acknowledged write is on its disk");
    }

    fn run(&self, faults: &[Fault]) {
        self.ride_out_the_servers_absence();
        faults.iter().for_each(|fault| self.suffer(*fault));
        self.judge();
    }

    /// Shows that it was the fence that kept the old writer out: without it, there are two.
    fn take_out_the_fence(&self, name: &str, take_out: impl FnOnce(&Machine, &Machine)) {
        let site = self.site;
        let row = self.rows.iter().find(|row| row.name == name).unwrap();
        site.run(Writer::new(name));
        let first = site.await_write(name, |_| true);
        let old = site.machine(&first.host);
        if row.proof == "storage" {
            await_fence(site, name, row.storage);
        }
        Fault::AgentAndGuardKilled.strike(old);
        // A file system that the storage has refused once writes no more.
        if row.proof == "storage" {
            old.pause();
        }
        site.await_move(name, &first);
        take_out(old, other(site, &old.name));
        old.resume();
        // The first may be one that the disk took before the pause.
        let late = site.await_write(name, |entry| entry.run == first.run);
        site.await_write(name, |entry| entry.run == first.run && entry.number > late.number);
        site.note(&format!("without its fence, {name} has two writers"));
    }
}

fn on_a_nas(setting: Setting, more_faults: &[Fault], then: impl FnOnce(&Table)) {
    on_machines(setting.setup(), |site| {
        let iscsi = IscsiStandIn::start(site);
        let files = LocalOnNfs::start(site, "directory");
        let image = LocalOnNfs { backing: "ext4" };
        let rows = [("files", &files as &dyn Storage), ("image", &image), ("iscsi", &iscsi)];
        let table = Table::deploy(site, setting, rows.map(|(name, storage)| Row::new(name, storage, setting)).into());
        if setting != Setting::Default {
            until("doctor names the operator's mount", || site.cli("doctor").stdout.contains("lease: /srv/volumes."));
        }
        table.run(&[more_faults, setting.faults()].concat());
        site.on_each_node(|node| _ = node.sh("touch /srv/volumes/.still-mounted; findmnt /srv/volumes").success());
        then(&table);
    });
}

fn on_ceph(setting: Setting, then: impl FnOnce(&Table, &Ceph)) {
    on_machines(Setup { images: &[CEPH_IMAGE], has_nas: false, needs: CEPH_NEEDS, ..setting.setup() }, |site| {
        let ceph = start_ceph(site, &["rbd", "cephfs"]);
        let rows = [("rbd", &CephRbd(&ceph) as &dyn Storage), ("cephfs", &CephFs(&ceph))];
        let table = Table::deploy(site, setting, rows.map(|(name, storage)| Row::new(name, storage, setting)).into());
        table.run(setting.faults());
        then(&table, &ceph);
    });
}

fn on_fuse(setting: Setting, then: impl FnOnce(&Table)) {
    on_machines(Setup { has_nas: false, needs: &["$SEAWEEDFS", "curl"], ..setting.setup() }, |site| {
        let storage = Seaweed::start(site);
        let table = Table::deploy(site, setting, vec![Row::new("fuse", &storage, setting)]);
        table.run(setting.faults());
        then(&table);
    });
}

/// The cell that every run of the tests has.
#[test]
fn an_image_on_nfs_survives_a_pulled_cable() {
    on_machines(Setup::default(), |site| {
        let storage = LocalOnNfs::start(site, "ext4");
        let table = Table::deploy(site, Setting::Lease, vec![Row::new("image", &storage, Setting::Lease)]);
        table.suffer(Fault::Cable);
        table.judge();
    });
}

#[test]
#[ignore = "takes minutes"]
fn nas_by_default() {
    on_a_nas(Setting::Default, &[], |table| {
        table.take_out_the_fence("iscsi", |_, new| {
            let key = "$(sg_persist --read-reservation /dev/sda | grep -o '0x[0-9a-f]\\{16\\}')";
            new.sh(&format!("sg_persist --out --clear --param-rk={key} /dev/sda")).success();
        });
    });
}

#[test]
#[ignore = "takes minutes"]
fn nas_on_lease() {
    on_a_nas(Setting::Lease, &[Fault::AgentAndGuardStopped], |table| {
        table.take_out_the_fence("files", |old, _| _ = old.sh("tc qdisc delete dev eth0 clsact").success());
    });
}

#[test]
#[ignore = "takes minutes"]
fn nas_on_bare_metal() {
    on_a_nas(Setting::BareMetal, &[], |_| ());
}

#[test]
#[ignore = "takes minutes"]
fn ceph_by_default() {
    on_ceph(Setting::Default, |table, ceph| {
        table.take_out_the_fence("rbd", |_, _| _ = ceph.sh("ceph osd blocklist clear").success());
    });
}

#[test]
#[ignore = "takes minutes"]
fn ceph_on_lease() {
    on_ceph(Setting::Lease, |_, _| ());
}

#[test]
#[ignore = "takes minutes"]
fn ceph_on_bare_metal() {
    on_ceph(Setting::BareMetal, |_, _| ());
}

#[test]
#[ignore = "takes minutes"]
fn nvme_on_storage() {
    on_machines(Setup { has_nvme: true, ..Setup::default() }, |site| {
        let storage = Nvme::start(site);
        let table = Table::deploy(site, Setting::Default, vec![Row::new("nvme", &storage, Setting::Default)]);
        table.run(Setting::Default.faults());

        Nvme::register(site, "nvme", "");
        site.run(Writer::new("nvme"));
        let writing = site.await_write("nvme", |_| true);
        site.assert_undisturbed("nvme", &writing);
        assert_eq!(site.get("volume/csi/nvme")["EffectiveFencing"], "manual", "a forgetful target is trusted");
    });
}

#[test]
#[ignore = "takes minutes"]
fn fuse_by_default() {
    on_fuse(Setting::Default, |_| ());
}

#[test]
#[ignore = "takes minutes"]
fn fuse_on_lease() {
    on_fuse(Setting::Lease, |_| ());
}

#[test]
#[ignore = "takes minutes"]
fn fuse_on_bare_metal() {
    on_fuse(Setting::BareMetal, |table| {
        table.take_out_the_fence("fuse", |old, _| _ = old.sh(include_str!("open_cgroup_gates.sh")).success());
    });
}
