//! Making volumes, where they can go, and what is refused.

use pannier_testbed::*;

use super::shell::Shell;
use super::{assert_has, detail, plan, sized, submit};
use crate::script::await_running_on;
use crate::{says, scenario};

fn zoned(disks_per_node: i64) -> Plan {
    Plan { nodes: 2, traits: Traits { has_zones: true, disks_per_node, ..Traits::default() }, ..plan(Storage::Cloud) }
}

fn in_zone(zone: &str) -> String {
    format!("topology_request {{\nrequired {{\ntopology {{\nsegments {{\nzone = \"{zone}\"\n}}\n}}\n}}\n}}")
}

fn made(cluster: &Cluster) -> Vec<Call> {
    cluster.provider.calls().into_iter().filter(|call| call.rpc == Rpc::Create).collect()
}

#[test]
fn a_job_makes_a_volume_for_each_index_in_its_zone_and_never_deletes_one() {
    scenario(zoned(0), |cluster| {
        let volume = "per_alloc = true\ncreate {\nplugin_id = \"store\"\ncapacity_min = \"1GiB\"\n\
                      secrets {\nkey = \"hunter2\"\n}\n}";
        let two = Shell { volume, group: "count = 2\nconstraint {\ndistinct_hosts = true\n}", ..Shell::new("db") };
        let plan = cluster.cli(&format!("job plan {}", cluster.file(two)));
        assert_has(&plan.stdout, &["All tasks successfully allocated"]);
        assert!(made(cluster).is_empty() && !plan.stdout.contains("hunter2"), "{}", plan.stdout);

        two.start(cluster);
        let hosts = [0, 1].map(|index| two.sh_at(cluster, index, &format!("echo {index} > /data/own; echo $HOST")));
        assert_ne!(hosts[0], hosts[1]);
        for (index, host) in hosts.iter().enumerate() {
            let zone = &detail(cluster, &format!("db[{index}]"))["Topologies"][0]["Segments"]["zone"];
            assert_eq!(zone, if host == "n1" { "a" } else { "b" });
        }
        assert!(!cluster.cli("job inspect db").success().contains("hunter2"));

        cluster.cli("job scale -detach db 1").success();
        cluster.await_free("db[1]");
        cluster.cli("job stop -detach -purge db").success();
        cluster.await_free("db[0]");
        cluster.cli("system gc").success();
        two.start(cluster);
        assert_eq!([0, 1].map(|index| two.sh_at(cluster, index, "cat /data/own")), ["0", "1"]);
        assert_eq!((made(cluster).len(), cluster.provider.count(Rpc::Delete)), (2, 0));
        assert_eq!(made(cluster)[0].secrets["key"], "hunter2");
    });
}

#[test]
fn a_group_runs_only_where_all_its_disks_reach_and_the_node_has_a_free_slot() {
    scenario(zoned(2), |cluster| {
        for (id, zone) in [("west", "a"), ("east", "b"), ("logs", "b"), ("late", "b")] {
            cluster.create(Volume { extra: &in_zone(zone), ..Volume::new(id) });
        }
        let second = |source| {
            let modes = "access_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"";
            format!("volume \"second\" {{\ntype = \"csi\"\nsource = \"{source}\"\n{modes}\n}}")
        };
        cluster.run(Writer { group: &second("west"), ..Writer::new("east") });
        cluster.await_wait("job east", |wait| says(&wait["What"], "not reachable from the node's topology"));
        cluster.run(Writer { group: &second("logs"), ..Writer::new("east") });
        assert_eq!(cluster.await_write("east", |_| true).host, "n2");

        cluster.provider.spoil(Rpc::Detach, "", Fault::Hang);
        cluster.stop("east");
        cluster.provider.await_in_flight(Rpc::Detach);
        cluster.run(Writer::new("late"));
        cluster.await_wait("job late", |wait| says(&wait["What"], "attachments of CSI plugin"));
        cluster.provider.lift();
        assert_eq!(cluster.await_write("late", |_| true).host, "n2");
    });
}

#[test]
fn a_create_that_was_interrupted_ends_in_one_disk() {
    scenario(plan(Storage::Cloud), |cluster| {
        let server = cluster.host("s1");
        let file = cluster.file(Volume::new("db"));
        cluster.provider.spoil_next(1, Rpc::Create, "", Fault::FailAfter(Code::Internal));
        cluster.cli(&format!("volume create {file}")).refused(&["db", "out of order"]);
        cluster.provider.spoil(Rpc::Create, "", Fault::Hang);
        server.spawn(server.script(&format!("pannier volume create -address {} {file}", server.url())), "create.log");
        cluster.provider.await_in_flight(Rpc::Create);
        server.kill_agent();
        server.start_agent();
        cluster.await_plugin(1, 1);
        submit(cluster, sized(Volume::new("db"), "2GiB")).refused(&["may still be working"]);

        cluster.provider.lift();
        assert_eq!(detail(cluster, "db")["ExternalID"], "disk-db", "the new leader finishes it, although nobody waits");
        cluster.cli(&format!("volume create {file}")).success();
        assert_eq!(made(cluster).iter().map(|call| &call.disk).collect::<Vec<_>>(), ["disk-db"; 2]);
    });
}

#[test]
fn what_a_plugin_lacks_or_a_holder_forbids_is_refused_before_any_call() {
    scenario(plan(Storage::Cloud), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let earlier = cluster.provider.calls().len();
        submit(cluster, sized(Volume::new("db"), "2GiB")).refused(&["store", "EXPAND_VOLUME"]);
        for (extra, capability) in [
            ("snapshot_id = \"monday\"", "CREATE_DELETE_SNAPSHOT"),
            ("snapshot_schedule {\ncron = \"@daily\"\nkeep = 1\n}", "CREATE_DELETE_SNAPSHOT"),
            ("clone_id = \"disk-db\"", "CLONE_VOLUME"),
            (&in_zone("a"), "VOLUME_ACCESSIBILITY_CONSTRAINTS"),
        ] {
            submit(cluster, Volume { extra, ..Volume::new("new") }).refused(&[capability]);
            let volume = format!("create {{\nplugin_id = \"store\"\n{extra}\n}}");
            let job = cluster.file(Shell { volume: &volume, ..Shell::new("new") });
            cluster.cli(&format!("job run {job}")).refused(&["volume \"data\"", capability]);
        }
        cluster.cli("volume snapshot create db monday").refused(&["CREATE_DELETE_SNAPSHOT"]);
        cluster.cli("volume snapshot delete store monday").refused(&["CREATE_DELETE_SNAPSHOT"]);
        cluster.cli("volume snapshot list").refused(&["LIST_SNAPSHOTS"]);
        assert_has(&cluster.try_get("volumes/external?plugin_id=store").unwrap_err(), &["LIST_VOLUMES"]);
        for command in ["delete", "deregister"] {
            cluster.cli(&format!("volume {command} db")).refused(&["in use", &first.alloc[..8]]);
            cluster.cli(&format!("volume {command} d")).refused(&["not found"]);
        }
        assert_eq!(cluster.provider.steps_after(earlier), [""; 0]);
        // The node measures what its plugin does not.
        assert_has(&cluster.cli("volume status db").success(), &["Usage", "%)"]);
    });
}

#[test]
fn each_call_has_the_secrets_that_the_variable_has_then() {
    scenario(plan(Storage::Cloud), |cluster| {
        let extra = "variable \"path\" {}\nsecrets_variable = var.path\nsecrets {\nuser = upper(\"me\")\n}";
        let create =
            format!("volume create -var path=storage/keys {}", cluster.file(Volume { extra, ..Volume::new("db") }));
        cluster.cli(&create).refused(&["secrets_variable", "storage/keys"]);
        cluster.cli("var put storage/keys token=first-sesame").success();
        cluster.cli(&create).success();
        cluster.run(Writer::new("db"));
        cluster.await_write("db", |_| true);

        cluster.cli("var put -force storage/keys token=second-sesame").success();
        cluster.stop("db");
        cluster.cli("volume delete db").success();
        let calls = cluster.provider.calls().into_iter().filter(|call| !call.secrets.is_empty());
        let sent: Vec<_> =
            calls.map(|it| format!("{:?} {} {}", it.rpc, it.secrets["user"], it.secrets["token"])).collect();
        let first = ["Create", "Attach", "Stage", "Publish"].map(|rpc| format!("{rpc} ME first-sesame"));
        assert_eq!(sent, [&first[..], &["Detach", "Delete"].map(|rpc| format!("{rpc} ME second-sesame"))].concat());
        for host in cluster.hosts() {
            assert_eq!(
                host.sh("grep -rlsD skip sesame agent.log data || true").success(),
                "",
                "they are written nowhere"
            );
        }
    });
}

#[test]
fn each_access_mode_admits_the_users_that_it_names() {
    scenario(Plan { nodes: 2, ..plan(Storage::Local) }, |cluster| {
        let write = "touch /data/$NOMAD_JOB_ID && ls /data | xargs";
        let refused = "Read-only file system";
        let user = |job, access, on, volume| Shell { source: access, access, on, volume, ..Shell::new(job) };
        let create = |access| drop(submit(cluster, sized(Volume { access, ..Volume::new(access) }, "8MiB")).success());
        let await_rival = |job| cluster.await_wait(&format!("job {job}"), |wait| says(&wait["What"], "is in use by"));

        let mode = "single-node-multi-writer";
        create(mode);
        user("a", mode, "n2", "").start(cluster).sh(cluster, write);
        assert_eq!(user("b", mode, "", "").start(cluster).sh(cluster, write), "a b");
        await_running_on(cluster, "b", &["n2"]);
        await_rival(user("c", mode, "n1", "").start(cluster).job);

        let mode = "single-node-single-writer";
        create(mode);
        assert_eq!(user("d", mode, "n1", "").start(cluster).sh(cluster, write), "d");
        await_rival(user("e", mode, "n1", "").start(cluster).job);

        let mode = "single-node-reader-only";
        create(mode);
        assert_has(&user("f", mode, "n1", "read_only = true").start(cluster).sh(cluster, write), &[refused]);

        let mode = "multi-node-single-writer";
        create(mode);
        user("g", mode, "n1", "").start(cluster).sh(cluster, write);
        let reader = user("h", mode, "n2", "read_only = true").start(cluster);
        assert_has(&reader.sh(cluster, &format!("{write}; test -e /data/g && echo shared")), &[refused, "shared"]);
        await_rival(user("i", mode, "n2", "").start(cluster).job);

        let mode = "multi-node-reader-only";
        create(mode);
        for (job, on) in [("j", "n1"), ("k", "n2")] {
            assert_has(&user(job, mode, on, "read_only = true").start(cluster).sh(cluster, write), &[refused]);
        }

        let mode = "multi-node-multi-writer";
        create(mode);
        user("l", mode, "n1", "").start(cluster).sh(cluster, write);
        assert_eq!(user("m", mode, "n2", "").start(cluster).sh(cluster, write), "l m");
    });
}
