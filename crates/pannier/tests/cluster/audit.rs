//! The audit must find what it is there to find. These scenarios break the limits of each promise on purpose.

use std::fs;

use pannier_testbed::*;

use crate::scenario;

/// `storage` fencing trusts the provider, and these do not deserve it.
fn trust_a_detach_that_does_nothing(storage: Storage) {
    scenario(Plan { audit_finds: Some("two writers"), ..Plan::with(storage) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "fencing = \"storage\"");
        cluster.host(&first.host).cut_link();
        cluster.await_move("db", &first);
        cluster.await_write("db", |entry| entry.run == first.run);
    });
}

#[test]
fn two_writers_on_a_share_are_found() {
    trust_a_detach_that_does_nothing(Storage::Bookkeeping);
}

#[test]
fn two_writers_on_an_image_are_found() {
    trust_a_detach_that_does_nothing(Storage::Local);
}

#[test]
fn a_lost_write_is_found() {
    scenario(Plan { nodes: 1, audit_finds: Some("not on its disk"), ..Plan::with(Storage::Share) }, |cluster| {
        cluster.deploy(Writer::new("db"), "");
        fs::remove_file(cluster.root.join("disks/disk-db/data/log")).unwrap();
    });
}

#[test]
fn a_call_out_of_order_is_found() {
    scenario(Plan { nodes: 1, audit_finds: Some("still published"), ..Plan::with(Storage::Share) }, |cluster| {
        cluster.deploy(Writer::new("db"), "");
        let host = cluster.host("n1");
        host.sh("mkdir stray; mount --bind ../disks/disk-db/data stray").success();
        cluster.stop("db");
        cluster.await_free("db");
        host.sh("umount stray").success();
    });
}
