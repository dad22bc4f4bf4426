//! Managed certificates through renewals, a rotation, their expiry, a purge and a restore.

use std::time::Duration;

use pannier_testbed::{Cluster, Host, Outcome, Plan, Writer, for_a_while, nomad, until, until_within};

use super::{add, await_ready, bare, found, init, join, new_token, run_plugin, start, status};
use crate::scenario;

const SHORT_LIVES: &str = "-certificate-lifetime 1m";

fn doctor(server: &Host) -> String {
    server.sh("pannier doctor").stdout
}

/// Runs a script as a user of another machine, who has only what `context export` has printed.
fn on_laptop(host: &Host, script: &str) -> Outcome {
    let nomad = nomad().unwrap();
    host.sh(&format!(
        "export CHECKPOINT_DISABLE=1 HOME=$PWD/laptop; nomad() {{ {} \"$@\"; }}; {script}",
        nomad.display()
    ))
}

fn assert_both_command_lines_work(laptop: &Host) {
    assert!(on_laptop(laptop, "pannier job status db").success().contains("running"));
    let by_nomad = "eval \"$(pannier context env)\"; nomad job status db; nomad ui -authenticate -show-url";
    let printed = on_laptop(laptop, by_nomad).success();
    assert!(printed.contains("running") && printed.contains("?ott="), "{printed}");
}

fn assert_never_paused(cluster: &Cluster) {
    for host in cluster.hosts() {
        assert!(!host.log().contains("the guard froze"), "{} lost its lease", host.name);
    }
    assert_eq!(cluster.fences("db"), [""; 0]);
}

#[test]
fn a_cluster_renews_every_certificate_and_rotates_its_authority_under_a_writer() {
    scenario(Plan { needs: &["nomad"], ..bare() }, |cluster| {
        let (b1, token) = found(cluster, "b1", SHORT_LIVES);
        let [b2, _, n1] = ["b2", "b3", "n1"].map(|name| add(cluster, name, &token));
        run_plugin(cluster, 4);
        let first = cluster.deploy(Writer { on: "n1", ..Writer::new("db") }, "");
        let exported = cluster.file(b2.sh("pannier context export").success());
        on_laptop(&n1, &format!("pannier context import prod {exported}")).success();
        assert_both_command_lines_work(&n1);
        on_laptop(&n1, &format!("pannier job status -tls-skip-verify -address {}", b1.url()))
            .refused(&["Permission denied"]);

        let before = status(&b1);
        let last_expiry = before.machines.iter().map(|machine| machine.expiration_time).max().unwrap();
        until_within(120, "each certificate is renewed, and the first ones have expired", || {
            last_expiry.0.is_some_and(|end| end < pannier_host::wall_clock())
        });
        assert!(status(&b1).machines.iter().all(|machine| machine.expiration_time > last_expiry));

        n1.sh("cp -a data/tls old-tls").success();
        b1.sh("pannier cluster rotate -certificate-lifetime 1h").success();
        until("only the new authority is trusted", || {
            let now = status(&b1);
            now.authorities.len() == 1 && now.authorities[0].id != before.authorities[0].id
        });
        for host in cluster.hosts() {
            until("each agent has dropped the old one", || host.sh("grep -c BEGIN data/tls/ca.pem").stdout == "1\n");
        }
        // The laptop still trusts only the first authority.
        assert_both_command_lines_work(&n1);
        let with_old_certificate = format!(
            "echo | timeout 10 openssl s_client -ign_eof -connect {}:4647 -cert old-tls/agent.pem -key old-tls/agent.pem 2>&1",
            b1.address
        );
        assert!(n1.sh(&with_old_certificate).stdout.contains("alert unknown ca"));
        let n2 = cluster.add_bare("n2");
        join(&n2, "", &token).refused(&["from before a rotation"]);

        // Every connection so far may have been older than the rotation.
        for host in cluster.hosts().iter().filter(|host| host.name != "n2") {
            host.stop_agent();
            start(host);
        }
        cluster.assert_undisturbed("db", &first);
        assert_never_paused(cluster);
        assert!(!doctor(&b1).contains("[certificates]"));
    });
}

#[test]
fn servers_that_were_off_past_their_expiry_come_back_and_a_node_joins_again_as_itself() {
    scenario(bare(), |cluster| {
        let (b1, token) = found(cluster, "b1", SHORT_LIVES);
        let [b2, n1] = ["b2", "n1"].map(|name| add(cluster, name, &token));
        let id = cluster.node("n1")["ID"].clone();
        n1.power_off();
        until_within(90, "doctor warns of the node's certificate", || doctor(&b1).contains("authority, expires in"));
        b1.power_off();
        b2.power_off();
        std::thread::sleep(Duration::from_secs(61));

        cluster.hosts().iter().for_each(|host| host.power_on());
        await_ready(&b1);
        await_ready(&b2);
        until("the node says what to do", || n1.log().contains("has expired; run `pannier cluster join`"));
        let findings = doctor(&b1);
        assert!(findings.contains("has expired") && findings.contains("with a new token"), "{findings}");
        let scraped = n1.sh("pannier operator metrics -tls-skip-verify -format prometheus").success();
        assert!(scraped.contains("pannier_certificate_overdue 1"), "{scraped}");

        n1.stop_agent();
        join(&n1, "", &new_token(&b1, "")).success();
        start(&n1);
        cluster.await_node("n1", "ready");
        assert_eq!((cluster.list("nodes").len(), &cluster.node("n1")["ID"]), (3, &id));
        assert_eq!(status(&b1).machines.len(), 3, "its earlier certificate is still listed");
        until("doctor has no more to say of certificates", || !doctor(&b1).contains("[certificates]"));
    });
}

#[test]
fn a_purged_node_is_refused_at_once_and_a_rotation_waits_for_one_that_is_off() {
    scenario(bare(), |cluster| {
        let (b1, token) = found(cluster, "b1", "");
        let [n1, n2] = ["n1", "n2"].map(|name| add(cluster, name, &token));
        b1.sh("pannier operator snapshot save before.snap").success();
        cluster.cli("node purge n1").success();
        until("the node is told why", || n1.log().contains("was purged from the cluster"));
        for_a_while(3, "it stays out", || cluster.list("nodes").len() == 2);

        n2.power_off();
        b1.sh("pannier cluster rotate").success();
        until("only the node that is off is waited for", || {
            let machines = status(&b1).machines.into_iter();
            Vec::from_iter(machines.filter(|machine| machine.holds_up_rotation).map(|machine| machine.name)) == ["n2"]
        });
        assert!(doctor(&b1).contains("rotate -finish"));
        b1.sh("pannier cluster rotate").refused(&["not over"]);
        n2.power_on();
        until("the rotation is over", || status(&b1).authorities.len() == 1);

        let rotated = status(&b1).authorities[0].id;
        b1.sh("pannier operator snapshot restore before.snap").success();
        let restored = status(&b1);
        assert_eq!((restored.authorities[0].id, restored.machines.len()), (rotated, 2), "a restore has undone those");
        await_ready(&n2);
        n1.stop_agent();
        join(&n1, "", &new_token(&b1, "")).success();
        start(&n1);
    });
}

#[test]
fn a_new_server_takes_over_a_lost_clusters_nodes_from_a_backup() {
    scenario(bare(), |cluster| {
        let (b1, token) = found(cluster, "b1", "");
        let n1 = add(cluster, "n1", &token);
        b1.sh("pannier var put note text=kept; pannier operator snapshot save lost.snap").success();
        let lost = status(&b1).authorities[0].id;
        b1.power_off();
        b1.boot();
        b1.sh("rm -r data .config etc/00-cluster.hcl").success();

        init(&b1, "").success();
        start(&b1);
        b1.sh("pannier operator snapshot restore lost.snap").success();
        await_ready(&n1);
        assert_eq!(status(&b1).authorities[0].id, lost);
        assert_eq!(b1.sh("pannier var get -item text note").success().trim(), "kept");
        b1.sh("pannier cluster rotate -finish").success();
        add(cluster, "n2", &new_token(&b1, ""));
    });
}
