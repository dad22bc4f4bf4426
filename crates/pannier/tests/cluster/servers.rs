//! Several servers.

use std::fs;
use std::sync::Arc;

use pannier_testbed::*;

use crate::{await_cleanup, idle_job, scenario};

fn plan() -> Plan {
    Plan { servers: 3, nodes: 0, ..Plan::with(Storage::Cloud).patient() }
}

fn followers(cluster: &Cluster) -> Vec<Arc<Host>> {
    let leader = cluster.leader();
    cluster.hosts().into_iter().filter(|host| host.name.starts_with('s') && host.name != leader.name).collect()
}

pub fn submit(cluster: &Cluster, through: &Host, name: &str) -> Outcome {
    through.cli(&format!("job run -detach {}", cluster.file(idle_job(name, "service", ""))))
}

/// How many jobs a server has in its own copy of the state.
fn own_jobs(server: &Host) -> Option<usize> {
    server.get("jobs?stale").ok()?.as_array().map(Vec::len)
}

#[test]
fn a_move_goes_on_when_the_leader_dies_in_each_of_its_calls() {
    scenario(Plan { nodes: 2, ..plan() }, |cluster| {
        cluster.deploy(Writer { on: "n1", ..Writer::new("db") }, "");
        let earlier = cluster.provider.calls().len();
        cluster.provider.spoil(Rpc::Detach, "", Fault::Hang);
        cluster.run(Writer { on: "n2", ..Writer::new("db") });
        cluster.provider.await_in_flight(Rpc::Detach);

        // This call outlasts the election.
        let first = cluster.leader();
        first.power_off();
        cluster.leader();
        first.power_on();
        until("it is back", || first.get("agent/health"));
        cluster.provider.spoil(Rpc::Attach, "", Fault::Hang);
        cluster.provider.lift_from(Rpc::Detach);

        // This one ends while there is no leader to tell.
        cluster.provider.await_in_flight(Rpc::Attach);
        cluster.leader().kill_agent();
        cluster.provider.lift();
        cluster.await_write("db", |entry| entry.host == "n2");
        let expected = ["Unpublish n1", "Unstage n1", "Detach n1", "Attach n2", "Stage n2", "Publish n2"];
        assert_eq!(cluster.provider.steps_after(earlier), expected);
    });
}

#[test]
fn a_failover_is_safe_when_the_leader_is_cut_off_with_the_node() {
    scenario(Plan { nodes: 2, lease_seconds: 6, storage: Storage::Share, ..plan() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let leader = cluster.leader();
        let old = cluster.host(&first.host);
        leader.cut_link();
        old.cut_link();
        let second = cluster.await_move("db", &first);
        leader.restore_link();
        old.restore_link();
        await_cleanup(&old);
        cluster.assert_undisturbed("db", &second);
    });
}

#[test]
fn a_leader_that_stops_cleanly_hands_over_first() {
    scenario(Plan { nodes: 1, lease_seconds: 6, storage: Storage::Share, ..plan() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let leader = cluster.leader();
        let others = followers(cluster);
        leader.stop_agent();
        // These are what each server knows by itself, so no request waits for an election.
        let leads = |host: &Arc<Host>| host.get("agent/self").unwrap()["stats"]["nomad"]["leader"] == "true";
        assert!(others.iter().any(leads), "nobody leads");
        submit(cluster, &others[0], "web").success();
        cluster.assert_undisturbed("db", &first);
    });
}

#[test]
fn followers_and_nodes_forward_to_the_leader_in_any_region() {
    scenario(Plan { nodes: 1, agent: "region = \"north\"", ..plan() }, |cluster| {
        let follower = followers(cluster).remove(0);
        let node = cluster.host("n1");
        submit(cluster, &follower, "one").success();
        submit(cluster, &node, "two").success();
        for host in cluster.hosts() {
            assert_eq!(host.get("jobs").unwrap().as_array().unwrap().len(), 3, "on {}", host.name);
            assert_eq!(host.get("job/two").unwrap()["Region"], "north");
        }
        let members = node.cli("server members").success();
        assert!((1..=3).all(|number| members.contains(&format!("s{number}.north"))), "{members}");
        node.cli("job status -region south").refused(&["south"]);

        let first = cluster.deploy(Writer::new("db"), "");
        let logs = || follower.cli(&format!("alloc logs {}", first.alloc)).success();
        until("a follower serves a task's output", || logs() == "writing on n1\n");
    });
}

#[test]
fn without_a_quorum_writes_and_a_node_s_check_fail_and_say_so() {
    scenario(Plan { nodes: 1, lease_seconds: 10, ..plan() }, |cluster| {
        let leader = cluster.leader();
        let others = followers(cluster);
        let node = cluster.host("n1");
        submit(cluster, &leader, "before").success();
        others.iter().for_each(|host| host.cut_link());
        submit(cluster, &leader, "during").refused(&["quorum"]);
        leader.cli("job status").refused(&["quorum"]);
        assert_eq!(own_jobs(&leader), Some(2), "stale reads still work");
        let file = cluster.file(idle_job("during", "service", ""));
        let through_follower = format!("pannier job run -detach -address {} {file}", others[0].url());
        others[0].sh(&through_follower).refused(&["quorum"]);
        until("the node says that it has no leader", || node.cli("check").result().is_err());

        others[0].restore_link();
        until("writes work again", || submit(cluster, &leader, "after").result());
        until("the node has a leader again", || node.cli("check").result());
    });
}

#[test]
fn five_servers_carry_on_without_two() {
    scenario(Plan { servers: 5, ..plan() }, |cluster| {
        let leader = cluster.leader();
        let others = followers(cluster);
        submit(cluster, &others[0], "before").success();
        leader.power_off();
        others[0].power_off();
        until("writes work", || submit(cluster, &others[1], "after").result());
        assert_eq!(cluster.list("jobs").len(), 2);
    });
}

#[test]
fn a_leader_that_loses_its_quorum_in_a_commit_blames_no_node() {
    scenario(Plan { nodes: 1, lease_seconds: 6, storage: Storage::Share, ..plan() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.deploy(Writer::new("crasher"), "");
        let node = cluster.host("n1");
        let others = followers(cluster);
        others.iter().for_each(|host| host.signal_agent(Signal::STOP));
        // The report of this is the commit that hangs.
        cluster.crash("crasher");
        cluster.await_silence("crasher");
        node.cut_link();
        cluster.await_silence("db");
        cluster.assert_silent("db", 2);
        node.restore_link();
        others.iter().for_each(|host| host.signal_agent(Signal::CONT));
        cluster.assert_undisturbed("db", &first);
        assert_eq!(cluster.allocs("db").len(), 1);
    });
}

#[test]
fn servers_that_have_all_moved_find_each_other() {
    scenario(plan(), |cluster| {
        submit(cluster, &cluster.leader(), "before").success();
        cluster.hosts().iter().for_each(|host| host.kill_agent());
        for host in cluster.hosts() {
            host.reconfigure("log_level", "ports {\nrpc = 5647\n}\nlog_level");
            host.start_agent();
        }
        let have_moved = |peers: &serde_json::Value| peers.to_string().matches(":5647").count() == 3;
        cluster.await_route("status/peers", "every new address is on record", have_moved);
        assert_eq!(cluster.list("jobs").len(), 1);
    });
}

#[test]
fn a_wiped_founder_rejoins_instead_of_founding_again() {
    scenario(Plan { servers: 1, ..plan() }, |cluster| {
        let founder = cluster.host("s1");
        let others = ["s2", "s3"].map(|name| cluster.add(name));
        submit(cluster, &founder, "web").success();
        others.iter().for_each(|host| host.power_on());
        cluster.await_voters(3);
        until("the others have the state", || others.iter().all(|host| own_jobs(host) == Some(1)));
        founder.stop_agent();
        fs::remove_dir_all(founder.dir.join("data")).unwrap();
        founder.reconfigure("retry_join = [", &format!("retry_join = [\"{}\", ", others[0].address));
        founder.start_agent();
        until("it has the state again", || own_jobs(&founder) == Some(1));
    });
}

#[test]
fn a_server_that_was_removed_while_it_ran_can_be_joined_again() {
    scenario(plan(), |cluster| {
        let leader = cluster.leader();
        let removed = followers(cluster).remove(0);
        removed.cut_link();
        leader.cli(&format!("server force-leave {}", removed.name)).success();
        submit(cluster, &leader, "web").success();
        removed.restore_link();
        until("it has the state", || {
            leader.cli(&format!("server join {}", removed.address)).result().is_ok() && own_jobs(&removed) == Some(1)
        });
        cluster.await_voters(3);
    });
}

#[test]
fn a_wiped_server_catches_up_from_a_snapshot() {
    scenario(Plan { server: "raft_snapshot_threshold = 8\nraft_trailing_logs = 2", ..plan() }, |cluster| {
        let leader = cluster.leader();
        let wiped = followers(cluster).remove(0);
        (0..20).for_each(|number| drop(submit(cluster, &leader, &format!("job{number}")).success()));
        wiped.power_off();
        fs::remove_dir_all(wiped.dir.join("data")).unwrap();
        let old_ids = cluster.get("operator/raft/configuration")["Servers"].clone();
        wiped.power_on();
        until("it has every job", || own_jobs(&wiped) == Some(20));
        cluster.await_voters(3);
        assert_ne!(cluster.get("operator/raft/configuration")["Servers"], old_ids);

        // The quorum now depends on it.
        leader.power_off();
        until("writes work", || submit(cluster, &wiped, "last").result());
        assert_eq!(cluster.list("jobs").len(), 21);
    });
}

/// A server that is told of no other.
fn lone_server(cluster: &Cluster, name: &str, bootstrap_expect: usize) -> Arc<Host> {
    let host = cluster.add(name);
    host.reconfigure("retry_join", "# retry_join");
    let expected = format!("bootstrap_expect = {}", cluster.plan.servers);
    host.reconfigure(&expected, &format!("bootstrap_expect = {bootstrap_expect}"));
    host.power_on();
    until("it answers", || host.get("agent/self"));
    host
}

#[test]
fn servers_join_and_dead_ones_are_removed() {
    scenario(plan(), |cluster| {
        submit(cluster, &cluster.leader(), "web").success();
        let newcomer = lone_server(cluster, "s4", 0);
        newcomer.cli(&format!("server join {}", cluster.host("s1").address)).success();
        cluster.await_voters(4);
        until("it has the state", || own_jobs(&newcomer) == Some(1));

        let dead = followers(cluster);
        dead[0].power_off();
        let members = cluster.cli("server members").success();
        assert!(members.lines().any(|line| line.starts_with(&dead[0].name) && line.contains("failed")), "{members}");
        cluster.cli(&format!("server force-leave {}.global", dead[0].name)).success();
        cluster.await_voters(3);

        dead[1].power_off();
        cluster.cli(&format!("operator raft remove-peer -peer-address {}:4647", dead[1].address)).success();
        let peers = cluster.cli("operator raft list-peers").success();
        assert_eq!(peers.lines().skip(1).count(), 2, "{peers}");
        submit(cluster, &newcomer, "after").success();
    });
}

#[test]
fn a_server_or_a_node_of_another_cluster_is_refused() {
    scenario(Plan { servers: 1, nodes: 1, runs_plugin: false, ..plan() }, |cluster| {
        let server = cluster.host("s1");
        let stranger = lone_server(cluster, "s2", 1);
        let node = cluster.host("n1");
        until("it has a cluster of its own", || stranger.get("jobs"));
        stranger.cli(&format!("server join {}", server.address)).refused(&["another cluster"]);
        cluster.await_voters(1);

        node.stop_agent();
        node.reconfigure(&server.address.to_string(), &stranger.address.to_string());
        server.power_off();
        node.start_agent();
        until("the node says what is wrong", || node.log().contains("another cluster"));
        assert_eq!(stranger.get("nodes").unwrap(), serde_json::json!([]));
    });
}
