//! Controller calls that fail, hang, collide or land late.

use pannier_testbed::*;

use crate::{other, running_on, says, scenario};

fn plan() -> Plan {
    Plan::with(Storage::Cloud).patient()
}

#[test]
fn attaches_take_turns_on_a_locked_node() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        let names = ["db[0]", "db[1]", "db[2]", "db[3]"];
        names.iter().for_each(|name| cluster.create(Volume::new(name)));
        cluster.provider.lock_hosts();
        // The first attach keeps the lock until the others have met it.
        cluster.provider.spoil_next(1, Rpc::Attach, "", Fault::Hang);
        cluster.run(Writer { count: 4, ..Writer::new("db") });
        cluster.await_wait("job db", |wait| wait["Cause"] == "taking-turns");
        let attaches = || cluster.provider.count(Rpc::Attach);
        until("every disk was tried", || attaches() >= 4);
        for_a_while(2, "no attach is repeated against the lock", || attaches() == 4);

        cluster.provider.lift();
        names.iter().for_each(|name| drop(cluster.await_write(name, |_| true)));
        assert_eq!(cluster.allocs("db").len(), 4, "a busy answer fails no allocation");
    });
}

#[test]
fn one_bad_disk_holds_up_no_other_and_says_why() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        cluster.provider.spoil(Rpc::Attach, "disk-failing", Fault::Fail(Code::Internal));
        cluster.provider.spoil(Rpc::Attach, "disk-hanging", Fault::Hang);
        for name in ["failing", "hanging"] {
            cluster.create(Volume::new(name));
            cluster.run(Writer::new(name));
        }
        cluster.provider.await_in_flight(Rpc::Attach);
        cluster.deploy(Writer::new("good"), "");

        let wait = cluster.await_wait("job failing", |wait| !wait["RetryAt"].is_null());
        assert!(says(&wait["LastError"], "out of order") && says(&wait["What"], "disk-failing"), "{wait}");
        let alloc = cluster.allocs("failing")[0]["ID"].as_str().unwrap().to_owned();
        for command in
            ["explain job failing", "explain volume failing", "job status failing", &format!("alloc status {alloc}")]
        {
            let said = cluster.cli(command).success();
            assert!(said.contains("has waited") && said.contains("out of order"), "{command}: {said}");
        }
        let wait = cluster.await_wait("volume hanging", |wait| wait["Cause"] == "call");
        assert!(says(&wait["What"], "attach") && says(&wait["EndsWhen"], "success"), "{wait}");
        assert_eq!(cluster.explain("volume good")["Waits"], serde_json::json!([]));
        assert!(!cluster.host("s1").log().contains("ERROR"), "waiting is not an error");

        cluster.provider.lift();
        cluster.await_write("hanging", |_| true);
        assert_eq!(cluster.await_write("failing", |_| true).alloc, alloc);
        assert_eq!(cluster.await_alloc(&alloc, "running")["TaskStates"]["writer"]["Restarts"], 0);
    });
}

#[test]
fn an_attach_that_failed_but_happened_is_undone() {
    scenario(plan(), |cluster| {
        cluster.provider.spoil(Rpc::Attach, "", Fault::FailAfter(Code::Internal));
        cluster.create(Volume::new("db"));
        cluster.run(Writer::new("db"));
        until("the disk is attached", || !cluster.provider.attached().is_empty());
        cluster.stop("db");
        cluster.await_free("db");
        assert_eq!(cluster.provider.attached(), []);
        assert_eq!(cluster.provider.count(Rpc::Stage), 0);
    });
}

#[test]
fn an_attach_that_lands_late_is_detached_again() {
    scenario(plan(), |cluster| {
        cluster.provider.spoil(Rpc::Attach, "n1", Fault::LandLate);
        cluster.create(Volume::new("db"));
        cluster.run(Writer { on: "n1", ..Writer::new("db") });
        until("an attach has timed out", || cluster.provider.count(Rpc::Attach) > 0);
        cluster.stop("db");
        until("it is undone", || {
            cluster.provider.calls().iter().any(|call| call.rpc == Rpc::Detach && call.has_succeeded())
        });

        cluster.provider.land();
        assert_eq!(cluster.provider.attached(), [("disk-db".into(), "n1".into())]);
        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        cluster.await_write("db", |entry| entry.host == "n2");
    });
}

#[test]
fn a_call_in_flight_is_seen_out_when_plans_change() {
    scenario(plan(), |cluster| {
        cluster.provider.spoil(Rpc::Attach, "", Fault::Hang);
        cluster.create(Volume::new("db"));
        let earlier = cluster.provider.calls().len();
        cluster.run(Writer { on: "n1", ..Writer::new("db") });
        cluster.provider.await_in_flight(Rpc::Attach);
        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        for_a_while(2, "no second call begins", || cluster.provider.calls().len() == earlier + 1);
        cluster.provider.lift();
        cluster.await_write("db", |entry| entry.host == "n2");
        assert_eq!(
            cluster.provider.steps_after(earlier),
            ["Attach n1", "Detach n1", "Attach n2", "Stage n2", "Publish n2"]
        );
    });
}

#[test]
fn the_next_controller_takes_over_from_a_dead_one() {
    scenario(Plan { nodes: 3, runs_plugin: false, ..Plan::with(Storage::Cloud) }, |cluster| {
        cluster.run(PluginJob { kind: "controller", on: "n1|n2", ..PluginJob::new(Storage::Cloud) });
        cluster.run(PluginJob { kind: "node", on: "n3", ..PluginJob::new(Storage::Cloud) });
        cluster.await_plugin(2, 1);
        cluster.create(Volume::new("db"));
        cluster.provider.spoil_next(1, Rpc::Attach, "", Fault::Hang);
        cluster.run(Writer::new("db"));
        let lost = cluster.provider.await_in_flight(Rpc::Attach).via;
        cluster.host(&lost).power_off();

        cluster.await_write("db", |entry| entry.host == "n3");
        let answered = cluster.provider.calls().into_iter().rfind(|call| call.rpc == Rpc::Attach).unwrap();
        assert_eq!(answered.via, other(&lost));
        assert_eq!(running_on(cluster, "plugin-controller"), [other(&lost)]);
        cluster.provider.lift();
        until("the first attach has ended", || cluster.provider.calls().iter().all(|call| call.outcome.is_some()));
    });
}

#[test]
fn an_agent_that_is_killed_in_a_controller_call_makes_it_again() {
    scenario(Plan { nodes: 1, ..plan() }, |cluster| {
        cluster.provider.spoil_next(1, Rpc::Attach, "", Fault::Hang);
        cluster.create(Volume::new("db"));
        cluster.run(Writer::new("db"));
        cluster.provider.await_in_flight(Rpc::Attach);
        let host = cluster.host("n1");
        host.kill_agent();
        cluster.provider.lift();
        until("the attach has landed", || !cluster.provider.attached().is_empty());
        host.start_agent();
        cluster.await_write("db", |_| true);
        assert_eq!([Rpc::Attach, Rpc::Detach].map(|rpc| cluster.provider.count(rpc)), [2, 0]);
    });
}

#[test]
fn a_refused_delete_reopens_the_volume_unless_an_earlier_one_may_still_land() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        cluster.create(Volume::new("db"));
        let register_again = || cluster.cli(&format!("volume create {}", cluster.file(Volume::new("db"))));
        cluster.provider.spoil_next(1, Rpc::Delete, "", Fault::Fail(Code::Internal));
        cluster.cli("volume delete db").refused(&["out of order"]);
        register_again().success();

        cluster.provider.spoil_next(1, Rpc::Delete, "", Fault::Fail(Code::DeadlineExceeded));
        cluster.provider.spoil(Rpc::Delete, "", Fault::Fail(Code::Internal));
        cluster.cli("volume delete db").refused(&["out of order"]);
        register_again().refused(&["delet"]);
        cluster.cli("volume deregister db").refused(&["being deleted"]);
        cluster.provider.lift();
        until("the volume is gone", || cluster.list("volumes?type=csi").is_empty());
        assert!(!cluster.provider.has_disk("disk-db"));
    });
}

#[test]
fn a_new_leader_joins_a_delete_that_is_in_flight() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        cluster.create(Volume::new("db"));
        cluster.provider.spoil(Rpc::Delete, "", Fault::Hang);
        let server = cluster.host("s1");
        server.spawn(server.script(&format!("pannier volume delete -address {} db", server.url())), "delete.log");
        cluster.provider.await_in_flight(Rpc::Delete);
        server.kill_agent();
        server.start_agent();
        cluster.leader();
        for_a_while(4, "no second call is made", || cluster.provider.count(Rpc::Delete) == 1);
        cluster.provider.lift();
        until("the volume is gone", || cluster.list("volumes?type=csi").is_empty());
    });
}

#[test]
fn secrets_reach_the_plugin_and_no_log_or_reply() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        cluster.provider.spoil_next(1, Rpc::Stage, "", Fault::Fail(Code::Internal));
        let extra = "secrets {\nkey = \"sesame\"\n}\nmount_options {\nmount_flags = [\"password=sesame\"]\n}";
        cluster.deploy(Writer::new("db"), extra);
        assert!(
            cluster
                .provider
                .calls()
                .iter()
                .filter(|call| call.rpc != Rpc::Start)
                .all(|call| call.secrets["key"] == "sesame")
        );
        let replies =
            ["volume/csi/db", "volumes?type=csi", "explain/volume/db"].map(|path| cluster.get(path).to_string());
        for text in cluster.hosts().iter().map(|host| host.log()).chain(replies) {
            assert!(!text.contains("sesame"), "{text}");
        }
    });
}
