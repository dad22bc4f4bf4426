//! Restoring a snapshot that knows nothing of what has happened since.

use pannier_testbed::*;

use crate::{says, scenario};

/// A restore holds every grant for a minute.
const HOLD_SECONDS: u64 = 150;

#[test]
fn a_restore_undoes_a_purge_and_leaves_a_running_database_alone() {
    scenario(Plan { needs: &["nomad"], ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.run(crate::idle_job("idle", "service", ""));
        cluster.cli("var put keep value=hunter2").success();
        let server = cluster.host("s1");
        let nomad = nomad().unwrap();
        let sh = |script: &str| {
            server.sh(&format!("export CHECKPOINT_DISABLE=1 NOMAD_ADDR={}; {script}", cluster.host("n1").url()))
        };
        sh(&format!("{0} operator snapshot save saved; {0} operator snapshot inspect saved", nomad.display()))
            .success();
        let said = sh("pannier operator snapshot inspect saved").success();
        assert!(said.lines().any(|line| line.starts_with("Variables") && line.ends_with("= 1")), "{said}");
        cluster.cli("job stop -detach -purge idle").success();
        cluster.cli("var purge keep").success();

        sh("head -c 900 saved > cut; pannier operator snapshot restore cut").refused(&["not a whole snapshot"]);
        sh(&format!("{} operator snapshot restore cut", nomad.display())).refused(&["not a whole snapshot"]);
        sh(&format!("{} operator snapshot restore saved", nomad.display())).success();
        assert_eq!(cluster.get("var/keep")["Items"]["value"], "hunter2");
        until("the purged job runs again", || crate::running_on(cluster, "idle").len() == 1);
        cluster.assert_undisturbed("db", &first);
        assert!(cluster.provider.calls().iter().all(|call| call.rpc != Rpc::Detach));
    });
}

#[test]
fn new_servers_take_over_from_a_lost_quorum_and_no_old_writer_thaws() {
    scenario(Plan { servers: 3, nodes: 3, ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let hand = cluster.deploy(Writer::new("hand"), "fencing = \"manual\"");
        cluster.cli("var put keep value=hunter2").success();
        let [early, last] = ["early", "last"].map(|name| cluster.root.join(name).display().to_string());
        cluster.cli(&format!("operator snapshot save {early}")).success();

        // After the snapshot one disk moves from a node that stays frozen, and the other is let go.
        cluster.stop("hand");
        cluster.await_free("hand");
        let old = cluster.host(&first.host);
        old.cut_link();
        let second = cluster.await_move("db", &first);
        ["s2", "s3"].into_iter().for_each(|name| _ = cluster.host(name).power_off());
        let survivor = cluster.host("s1");
        until("the quorum is lost", || survivor.cli("job status").code != Some(0));
        survivor.cli(&format!("operator snapshot save -stale {last}")).success();
        survivor.cli(&format!("operator snapshot inspect {last}")).success();
        survivor.power_off();
        for host in ["s1", "s2", "s3"].map(|name| cluster.host(name)) {
            std::fs::remove_dir_all(host.dir.join("data/server")).unwrap();
            host.power_on();
        }
        cluster.await_voters(3);

        // The older one is restored, which has the first writer running.
        cluster.cli(&format!("operator snapshot restore {early}")).success();
        old.restore_link();
        assert_eq!(cluster.get("var/keep")["Items"]["value"], "hunter2");
        cluster.await_wait("job db", |wait| says(&wait["What"], "before a backup was restored"));
        until("neither old writer is left", || {
            old.writers().is_empty() && cluster.host(&second.host).writers().is_empty()
        });
        let is_new = |entry: &Entry| entry.alloc != first.alloc && entry.alloc != second.alloc;
        until_within(HOLD_SECONDS, "the database runs again", || cluster.writes("db").iter().any(is_new));

        cluster.await_wait("job hand", |wait| says(&wait["EndsWhen"], "operator snapshot release hand"));
        assert!(cluster.cli("doctor").stdout.contains("operator snapshot release hand"));
        cluster.assert_silent("hand", 1);
        cluster.cli("operator snapshot release -yes hand").success();
        cluster.await_write("hand", |entry| entry.alloc != hand.alloc);
    });
}
