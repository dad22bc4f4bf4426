//! Growth, snapshots, clones, comparison and a failed disk, in a directory and in a thin pool.

use pannier_testbed::machines::{Machine, Site, assert_kept};
use pannier_testbed::{Entry, Writer, until};

use super::{await_copies, await_state, backing, deploy, judge, open_copies, submit, three_machines};
use crate::storage::disk_of;
use crate::{on_machines, timeline};

/// Every eighteen seconds.
const OFTEN: &str = "parameters {\ncompare_every_hours = \"0.005\"\n}";

fn mebibytes_of(site: &Site, writing: &Entry) -> u32 {
    let size = format!("df -m --output=size /var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount", writing.alloc);
    site.machine(&writing.host).read(&size).split_whitespace().last().unwrap().parse().unwrap()
}

fn grow(site: &Site, writing: &Entry) {
    submit(site, "db", 1 << 20, OFTEN).refused(&["has room for"]);
    submit(site, "db", 96, OFTEN).success();
    until("the file system has grown", || mebibytes_of(site, writing) > 64);
    site.assert_undisturbed("db", writing);
    site.note("it has grown under its writer");
}

/// The new volume has all that was written before it was asked for.
fn derive(site: &Site, id: &str, source: &str, acknowledged: &[Entry]) {
    let writing = deploy(site, id, 160, source);
    until("it has its own size", || mebibytes_of(site, &writing) > 128);
    assert_kept(&[acknowledged, &site.writes(id)].concat(), &open_copies::<2>(site, id));
    site.cli(&format!("volume delete {id}")).success();
    site.note(&format!("{id} has the original's writes"));
}

fn snapshot_and_clone(site: &Site, writing: &Entry) {
    let acknowledged = site.writes("db");
    let table = site.cli("volume snapshot create db before").success();
    let snapshot = table.lines().nth(1).and_then(|row| row.split(' ').next()).unwrap();
    assert!(site.cli("volume snapshot list -plugin replicated").success().contains(snapshot));
    derive(site, "restored", &format!("snapshot_id = {snapshot:?}"), &acknowledged);
    site.cli(&format!("volume snapshot delete replicated {snapshot}")).success();
    let acknowledged = site.writes("db");
    derive(site, "clone", &format!("clone_id = {:?}", disk_of(site, "db")), &acknowledged);
    site.assert_undisturbed("db", writing);
}

fn repair(site: &Site, writing: &Entry) {
    let [primary, secondary] = await_copies(site, "db");
    let sum_of = |file: &str| format!("dd if={file} bs=64k skip=1400 count=2 iflag=direct status=none | md5sum");
    let sound = secondary.read(&sum_of(&backing(site, "db")));
    let spoil =
        format!("dd if=/dev/urandom of={} bs=64k seek=1400 count=2 oflag=direct conv=notrunc", backing(site, "db"));
    primary.sh(&spoil).success();
    let is_repair =
        |step: &serde_json::Value| step["Text"].as_str().is_some_and(|it| it.contains("differed in 128 KiB"));
    until("a comparison finds the damage", || timeline(site, "db").iter().any(is_repair));
    let snapshot = until("doctor names the snapshot", || {
        let findings = site.cli("doctor").stdout;
        Some(findings.split_once("The snapshot ")?.1.split(' ').next()?.to_owned())
    });
    until("the copies are alike", || secondary.read(&sum_of(&backing(site, "db"))) != sound);

    // The damage was the primary's, so only the snapshot has the right blocks.
    submit(site, "sound", 96, &format!("replicas = 1\nsnapshot_id = {snapshot:?}")).success();
    assert_eq!(secondary.read(&sum_of(&backing(site, "sound"))), sound);
    site.cli("volume delete sound").success();
    site.cli(&format!("volume snapshot delete replicated {snapshot}")).success();
    site.assert_undisturbed("db", writing);
    site.note("the copies were compared");
}

fn tour(site: &Site, then: impl FnOnce(&Entry)) {
    let writing = deploy(site, "db", 32, OFTEN);
    grow(site, &writing);
    snapshot_and_clone(site, &writing);
    repair(site, &writing);
    then(&writing);
    judge::<2>(site, "db", &[]);
    site.cli("volume delete db").success();
    let left = "ls /var/lib/pannier/replicas /dev/tank 2>/dev/null | grep pannier-; losetup; grep cs: /proc/drbd; true";
    site.on_each_node(|node| until("nothing is left", || node.read(&format!("set +e; {left}")).is_empty()));
}

#[test]
#[ignore = "takes minutes"]
fn in_a_directory_whose_disk_fills() {
    on_machines(three_machines(), |site| {
        tour(site, |writing| {
            let [_, secondary] = await_copies(site, "db");
            let fill = "f=/var/lib/pannier/ballast; fallocate -l $(($(df -B1 --output=avail / | tail -1) - 1000000)) $f
                dd if=/dev/zero bs=1M >> $f || true";
            secondary.sh(fill).success();
            let mount = format!("/var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount", writing.alloc);
            site.machine(&writing.host)
                .sh(&format!("cd {mount}; dd if=/dev/urandom of=more bs=1M count=40 conv=fsync"))
                .success();
            assert!(secondary.read("cat /proc/drbd").contains("ds:UpToDate/UpToDate"));
            secondary.sh("rm /var/lib/pannier/ballast").success();
            site.note("a full disk takes the volume's writes");
        });
    });
}

fn use_thin_pool(node: &Machine) {
    node.sh("wipefs -aq /dev/vdb; vgcreate -q tank /dev/vdb; lvcreate -q --thinpool tank/pool --size 2G
        printf 'client {\\nreplication {\\nthin_pool = \"tank/pool\"\\n}\\n}\\n' > /etc/pannier/pool.hcl
        systemctl restart pannier")
        .success();
}

fn fail_disk(site: &Site, node: &Machine, writing: &Entry) {
    let volume = format!("tank/pannier-{}.data", disk_of(site, "db"));
    node.sh(&format!("dmsetup wipe_table /dev/{volume}")).success();
    await_state(site, "db", node, "failed");
    site.assert_undisturbed("db", writing);
    assert!(site.cli("doctor").stdout.contains("disk has failed"));
    node.sh(&format!("lvchange --refresh {volume}")).success();
    site.note(&format!("it wrote on while the disk of {} had failed", node.name));
}

#[test]
#[ignore = "takes minutes"]
fn in_a_thin_pool_whose_disk_fails() {
    on_machines(three_machines(), |site| {
        site.on_each_node(use_thin_pool);
        tour(site, |writing| {
            let [primary, secondary] = await_copies(site, "db");
            fail_disk(site, secondary, writing);
            await_copies::<2>(site, "db");
            site.assert_undisturbed("db", writing);

            // A primary's disk is used again once the job has left it.
            fail_disk(site, primary, writing);
            site.run(Writer { version: 2, ..Writer::new("db") });
            assert_eq!(site.await_write("db", |entry| entry.version == 2).host, secondary.name);
        });
    });
}

#[test]
#[ignore = "takes minutes"]
fn one_copy_of_xfs_keeps_its_size_waits_for_its_node_and_moves_in_a_drain() {
    on_machines(three_machines(), |site| {
        let writing = deploy(site, "db", 300, "replicas = 1\nmount_options {\nfs_type = \"xfs\"\n}");
        let [home] = await_copies(site, "db");
        let mount = format!("/var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount", writing.alloc);
        home.sh(&format!("cd {mount}; trap 'rm more' EXIT; fallocate -l 400M more")).refused(&["No space left"]);

        home.power_off();
        site.await_wait("job db", |wait| wait["Text"].as_str().is_some_and(|it| it.contains("newest data")));
        home.power_on();
        site.await_write("db", |entry| entry.host == home.name);

        site.cli(&format!("node drain -enable -yes {}", home.name)).success();
        let moved = site.await_write("db", |entry| entry.host != home.name);
        let [heir] = await_copies(site, "db");
        assert_eq!(heir.name, moved.host);
        let acknowledged = site.writes("db");
        site.run(Writer { version: 2, ..Writer::new("db") });
        let last = site.await_write("db", |entry| entry.version == 2);
        heir.sh(&format!("cp /var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount/log /shared", last.alloc))
            .success();
        assert_kept(&acknowledged, &site.root.join("shared"));
    });
}
