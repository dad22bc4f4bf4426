//! Nodes that die, are purged, or come back.

use pannier_testbed::*;

use crate::{idle_job, other, running_on, scenario};

#[test]
fn a_dead_nodes_disk_moves_with_nobodys_help() {
    scenario(Plan::with(Storage::Cloud), |cluster| {
        let group = "restart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}";
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        cluster.provider.spoil_next(3, Rpc::Detach, "", Fault::Fail(Code::Unavailable));
        cluster.provider.spoil_next(3, Rpc::Attach, "", Fault::Fail(Code::Unavailable));
        cluster.host(&first.host).power_off();
        let second = cluster.await_move("db", &first);

        // The wait and the busy answers spent no attempt, since there were none to spend.
        assert_eq!(cluster.await_alloc(&second.alloc, "running")["TaskStates"]["writer"]["Restarts"], 0);
        assert_eq!(cluster.allocs("db").len(), 2);
        let plugin = cluster.await_plugin(1, 1);
        assert!(plugin["NodesExpected"] == 1 && plugin["ControllersExpected"] == 1, "{plugin}");

        let old = cluster.host(&first.host);
        old.power_on();
        cluster.await_plugin(2, 2);
        cluster.assert_undisturbed("db", &second);
        assert_eq!((old.writers(), old.mounts()), (vec![], vec![]));
    });
}

#[test]
fn a_disk_is_detached_from_a_node_that_was_purged() {
    scenario(Plan::with(Storage::Cloud), |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.provider.spoil(Rpc::Detach, "", Fault::Fail(Code::Internal));
        cluster.host(&first.host).power_off();
        cluster.await_node(&first.host, "down");
        cluster.cli(&format!("node purge {}", first.host)).success();
        cluster.cli("system gc").success();
        assert_eq!(cluster.list("nodes").len(), 1);

        // Nothing but the attachment itself can now say what the provider calls that machine.
        let server = cluster.host("s1");
        server.kill_agent();
        server.start_agent();
        cluster.provider.lift();
        cluster.await_move("db", &first);
    });
}

#[test]
fn purging_a_node_is_no_fence() {
    scenario(Plan { lease_seconds: 8, ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.host(&first.host).cut_link();
        cluster.cli(&format!("node purge {}", first.host)).success();
        cluster.cli("system gc").success();
        cluster.assert_undisturbed("db", &first);
        cluster.await_move("db", &first);
        assert!(cluster.fences("db")[0].contains("lease and the margin"));
    });
}

#[test]
fn a_disconnected_allocation_resumes_if_nobody_needed_its_disk() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let first =
            cluster.deploy(Writer { on: "n1", group: "max_client_disconnect = \"1h\"", ..Writer::new("db") }, "");
        cluster.host("n1").cut_link();
        cluster.await_alloc(&first.alloc, "unknown");
        cluster.await_silence("db");
        cluster.assert_silent("db", 3);
        cluster.host("n1").restore_link();
        cluster.await_alloc(&first.alloc, "running");
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn a_fenced_allocation_never_resumes_but_one_without_a_disk_does() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let group = "max_client_disconnect = \"1h\"";
        cluster.cli("node eligibility -disable n2").success();
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        cluster.run(idle_job("web", "service", group));
        until("web runs", || running_on(cluster, "web") == ["n1"]);
        let web = cluster.allocs("web")[0]["ID"].as_str().unwrap().to_owned();
        cluster.cli("node eligibility -enable n2").success();

        let old = cluster.host("n1");
        old.cut_link();
        let second = cluster.await_move("db", &first);
        until("web has a stand-in", || running_on(cluster, "web") == ["n2"]);
        old.restore_link();
        cluster.await_alloc(&web, "running");
        until("the stand-in has stopped", || running_on(cluster, "web") == ["n1"]);
        until("the fenced task is gone", || old.writers().is_empty());
        cluster.assert_undisturbed("db", &second);
        assert_eq!(running_on(cluster, "db"), ["n2"]);
    });
}

#[test]
fn a_node_stops_and_unmounts_without_a_server_when_the_job_asks() {
    scenario(Plan::with(Storage::Share), |cluster| {
        let writer = Writer { group: "stop_after_client_disconnect = \"4s\"", ..Writer::new("db") };
        let first = cluster.deploy(writer, "fencing = \"manual\"");
        let old = cluster.host(&first.host);
        old.cut_link();
        until("the task has stopped", || old.writers().is_empty());
        assert!(cluster.writes("db").last().unwrap().is_farewell);
        until("its target is unmounted", || old.mounts().iter().all(|point| point.contains("staging")));

        // The servers cannot know that, so the request alone frees nothing.
        cluster.await_wait("job db", |wait| wait["Cause"] == "operator-fence");
        old.restore_link();
        assert_eq!(cluster.await_write("db", |_| true).host, other(&first.host));
    });
}
