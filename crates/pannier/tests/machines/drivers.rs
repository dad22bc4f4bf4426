//! A volume's whole life on drivers that others wrote. Its writer is an `exec` task, and so not root.

use std::thread;
use std::time::Instant;

use pannier_testbed::machines::{Setup, Site};
use pannier_testbed::{Entry, Writer, until};

use crate::storage::{
    CEPH_IMAGE, CEPH_NEEDS, CephFs, CephRbd, ISCSI_IMAGE, IscsiLuns, IscsiStandIn, NFS_IMAGE, NfsDriver, Seaweed,
    Snapshots, Storage, Upkeep, disk_of, start_ceph,
};
use crate::{await_fence, await_plugin, events, on_machines, report_steps};

const MEBIBYTES: u32 = 64;

/// One volume and its job, which are both named after the plugin.
struct Tour<'a> {
    site: &'a Site,
    storage: &'a dyn Storage,
    name: String,
}

/// A snapshot's ID, and all that had been acknowledged when it was asked for.
type Snapshot = (String, Vec<Entry>);

impl Tour<'_> {
    fn run(&self, version: u32) -> Entry {
        self.site.run(Writer { version, ..Writer::new(&self.name) });
        self.site.await_write(&self.name, |entry| entry.version == version)
    }

    fn create_and_update(&self) {
        let Self { site, name, .. } = self;
        self.storage.submit(site, name, MEBIBYTES, self.storage.fencing());
        assert_eq!(self.run(1).host, "n1");
        site.note(&format!("{name} is created and written to"));
        let stages = events(site, name, "stage");
        assert_eq!(self.run(2).host, "n1");
        assert_eq!(events(site, name, "stage"), stages, "an update on one node keeps the stage");
    }

    fn snapshot(&self, upkeep: &dyn Upkeep) -> Snapshot {
        let Self { site, name, .. } = self;
        if upkeep.snapshots() == Snapshots::Archives {
            site.stop(name);
            site.await_free(name);
        }
        let acknowledged = site.writes(name);
        let [flags, _] = upkeep.snapshot_flags();
        let table = site.cli(&format!("volume snapshot create {flags}{name} {name}-snapshot")).success();
        let id = table.lines().nth(1).and_then(|row| row.split(' ').next()).expect("it prints the snapshot's ID");
        self.run(2);
        (id.into(), acknowledged)
    }

    fn expand(&self, upkeep: &dyn Upkeep) {
        let Self { site, name, .. } = self;
        let writing = site.await_write(name, |_| true);
        self.storage.submit(site, name, 4 * MEBIBYTES, self.storage.fencing());
        let is_grown = |volume: &serde_json::Value| volume["Capacity"] == u64::from(4 * MEBIBYTES) << 20;
        site.await_route(&format!("volume/csi/{name}"), "the disk has grown", is_grown);
        if upkeep.has_size() {
            let size =
                format!("df -m --output=size /var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount", writing.alloc);
            until("the file system has grown", || {
                let printed = site.machine(&writing.host).read(&size);
                let mebibytes: u32 = printed.split_whitespace().last().unwrap().parse().unwrap();
                if mebibytes > 3 * MEBIBYTES { Ok(()) } else { Err(printed) }
            });
        }
        site.assert_undisturbed(name, &writing);
    }

    fn await_node(&self, node: &str) {
        self.site.await_write(&self.name, |entry| entry.host == node);
    }

    fn judge(&self, name: &str, acknowledged: &[Entry]) {
        self.site.await_free(name);
        let dir = self.storage.open(self.site, &disk_of(self.site, name));
        pannier_testbed::machines::assert_kept(&[acknowledged, &self.site.writes(name)].concat(), &dir);
    }

    fn restore(&self, upkeep: &dyn Upkeep, (id, acknowledged): &Snapshot) {
        let Self { site, name, .. } = self;
        let copy = format!("{name}-copy");
        self.storage.submit(site, &copy, MEBIBYTES, &format!("snapshot_id = {id:?}"));
        if upkeep.snapshots() == Snapshots::AnyTime {
            site.run(Writer::new(&copy));
            site.await_write(&copy, |_| true);
            site.stop(&copy);
        }
        self.judge(&copy, acknowledged);
        site.cli(&format!("volume delete {copy}")).success();
        let [_, flags] = upkeep.snapshot_flags();
        site.cli(&format!("volume snapshot delete {flags}{} {id}", self.storage.plugin())).success();
    }

    fn end(&self, snapshot: Option<Snapshot>) {
        let Self { site, name, .. } = self;
        assert_eq!(events(site, name, "mount-broke"), 0);
        site.stop(name);
        self.judge(name, &[]);
        let Some(upkeep) = self.storage.upkeep() else {
            site.cli(&format!("volume deregister {name}")).success();
            return;
        };
        snapshot.iter().for_each(|snapshot| self.restore(upkeep, snapshot));
        assert_eq!(upkeep.inventory(site).len(), 1, "the storage has the disk, and nothing else");
        // Ceph takes an image to be in use for up to 30 s after its last user.
        until("the disk is deleted", || site.cli(&format!("volume delete {name}")).result());
        assert_eq!(upkeep.inventory(site), [""; 0]);
    }
}

/// The volumes of all these plugins go through each step together.
fn tour(site: &Site, storages: &[&dyn Storage]) {
    let tour_of = |storage: &&'_ dyn Storage| storage.plugin().to_owned();
    let tours: Vec<_> =
        storages.iter().map(|storage| Tour { site, storage: *storage, name: tour_of(storage) }).collect();
    site.note("the plugins are healthy");

    site.cli("node eligibility -disable n2").success();
    let mut snapshots = Vec::new();
    for tour in &tours {
        tour.create_and_update();
        let upkeep = tour.storage.upkeep();
        snapshots
            .push(upkeep.filter(|upkeep| upkeep.snapshots() != Snapshots::Never).map(|upkeep| tour.snapshot(upkeep)));
        upkeep.into_iter().for_each(|upkeep| tour.expand(upkeep));
    }
    site.note("updated, and snapshots and expansions done");

    site.cli("node eligibility -enable n2").success();
    site.cli("node drain -enable -yes n1").success();
    tours.iter().for_each(|tour| tour.await_node("n2"));
    let left =
        site.machine("n1").read("grep client/csi/ /proc/mounts || true; ls /dev/rbd? /dev/sd? 2>/dev/null || true");
    assert_eq!(left, "", "a drained node has no mount or device left");
    site.cli("node eligibility -enable n1").success();
    storages.iter().for_each(|storage| await_plugin(site, storage.plugin(), 2));
    tours.iter().for_each(|tour| await_fence(site, &tour.name, tour.storage));
    site.note("drained");

    site.machine("n2").power_off();
    let cut = Instant::now();
    thread::scope(|scope| {
        for tour in &tours {
            scope.spawn(move || {
                tour.await_node("n1");
                site.note(&format!("{} writes again {:.1?} after a power cut", tour.name, cut.elapsed()));
                report_steps(site, &tour.name, cut);
            });
        }
    });

    tours.iter().zip(snapshots).for_each(|(tour, snapshot)| tour.end(snapshot));
    site.note("judged, restored and deleted");
}

#[test]
#[ignore = "takes minutes"]
fn nfs() {
    on_machines(Setup { images: &[NFS_IMAGE], needs: &["$NFS_PLUGIN"], ..Setup::default() }, |site| {
        tour(site, &[&NfsDriver::start(site)]);
    });
}

#[test]
#[ignore = "takes minutes"]
fn ceph() {
    on_machines(Setup { images: &[CEPH_IMAGE], has_nas: false, needs: CEPH_NEEDS, ..Setup::default() }, |site| {
        let ceph = start_ceph(site, &["rbd", "cephfs"]);
        tour(site, &[&CephRbd(&ceph), &CephFs(&ceph)]);
    });
}

#[test]
#[ignore = "takes minutes"]
fn iscsi() {
    on_machines(Setup { images: &[ISCSI_IMAGE], needs: &["$ISCSI_PLUGIN"], ..Setup::default() }, |site| {
        tour(site, &[&IscsiLuns::start(site), &IscsiStandIn::start(site)]);
    });
}

#[test]
#[ignore = "takes minutes"]
fn seaweedfs() {
    on_machines(Setup { has_nas: false, needs: &["$SEAWEEDFS", "curl"], ..Setup::default() }, |site| {
        tour(site, &[&Seaweed::start(site)]);
    });
}
