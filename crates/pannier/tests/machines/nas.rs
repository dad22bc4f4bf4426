//! Storage that goes away for a while, and plugins that do.

use pannier_testbed::machines::{Setup, Site, assert_kept};
use pannier_testbed::{Entry, Writer, for_a_while, until};

use crate::storage::{IscsiStandIn, LocalOnNfs, ON_LEASE, Storage, disk_of, example};
use crate::{await_plugin, events, on_machines};

fn deploy(site: &Site, storage: &dyn Storage, extra: &str) -> Entry {
    storage.submit(site, "db", 64, &format!("{ON_LEASE}\n{extra}"));
    site.run(Writer::new("db"));
    site.await_write("db", |_| true)
}

fn await_words(site: &Site, subject: &str, words: &str) {
    site.await_wait(subject, |wait| wait.to_string().contains(words));
}

fn is_attached(site: &Site) -> bool {
    site.get("volume/csi/db")["Attachments"].as_array().is_some_and(|all| !all.is_empty())
}

#[test]
#[ignore = "takes minutes"]
fn tasks_and_releases_wait_for_an_nfs_server_that_is_away() {
    on_machines(Setup { nodes: 1, ..Setup::default() }, |site| {
        let storage = LocalOnNfs::start(site, "directory");
        let first = deploy(site, &storage, "");
        let node = site.machine("n1");

        site.nas().pull_cable();
        await_words(site, "job db", "does not answer");
        for_a_while(30, "the mount is left alone", || events(site, "db", "mount-broke") == 0);
        site.nas().restore_cable();
        site.assert_undisturbed("db", &first);

        // These bytes stay in the node's memory, since their file stays open. The plugin's own mount of the share
        // would let every unmount of the volume succeed.
        let file = format!("$(find /srv/volumes -path '*/{}/data')/unsynced", disk_of(site, "db"));
        node.sh(&format!("systemd-run sh -c \"exec > {file}; echo kept; touch /run/written; exec sleep 900\""))
            .success();
        until("they are written", || node.sh("test -e /run/written").result());
        site.nas().pull_cable();
        site.stop("db");
        await_words(site, &format!("alloc {}", first.alloc), "may still have writes");
        assert!(is_attached(site));
        site.nas().restore_cable();
        site.await_free("db");

        let dir = storage.open(site, &disk_of(site, "db"));
        assert_kept(&site.writes("db"), &dir);
        assert_eq!(std::fs::read_to_string(dir.join("unsynced")).unwrap(), "kept\n");
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_node_plugins_update_leaves_a_mount_alone_and_a_bad_one_is_reverted() {
    on_machines(Setup::default(), |site| {
        let storage = LocalOnNfs::start(site, "ext4");
        let first = deploy(site, &storage, "");
        let update = |binary: &str| {
            let policy = "update {\nstagger = \"1s\"\nmin_healthy_time = \"2s\"\nhealthy_deadline = \"40s\"\nprogress_deadline = \"45s\"\nauto_revert = true\n}";
            let job = example("local-plugin.nomad.hcl").replacen("  group ", &format!("{policy}\n  group "), 1);
            site.cli(&format!("job run -var binary={binary} -var dir=/srv/volumes {}", site.file(job))).result()
        };

        update("/usr/bin/../bin/pannier").unwrap();
        site.assert_undisturbed("db", &first);
        let outcome = update("/usr/bin/missing");
        assert!(outcome.as_ref().is_err_and(|said| said.contains("rolling back to job version 1")), "{outcome:?}");
        await_plugin(site, "local", 2);
        site.assert_undisturbed("db", &first);

        // The plugin that came last undoes what the first one did.
        site.stop("db");
        site.await_free("db");
        assert_kept(&site.writes("db"), &storage.open(site, &disk_of(site, "db")));
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_plugin_that_returns_closes_the_luks_mapping_and_the_session_that_it_left() {
    on_machines(Setup { nodes: 1, ..Setup::default() }, |site| {
        let storage = IscsiStandIn::start(site);
        deploy(site, &storage, "parameters {\nluks = \"yes\"\n}");
        let node = site.machine("n1");
        let leftovers =
            || node.read("dmsetup ls --target crypt | grep -c db; ls /sys/class/iscsi_session | wc -l || true");

        site.stop("luns-node");
        until("the plugin is gone", || node.sh("pgrep -f 'scripted org[.]'").result().is_err());
        site.stop("db");
        site.await_free("db");
        assert_eq!(leftovers(), "1\n1");

        site.run(&storage.node_job);
        until("the plugin has cleaned up", || {
            node.sh("ls /dev/mapper/*db* || ls /sys/class/iscsi_session/*").result().is_err()
        });
    });
}
