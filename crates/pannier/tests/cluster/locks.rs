//! Contenders for a variable's lock, through `var lock`.

use std::fs;

use pannier_testbed::*;

use crate::scenario;

/// The holders in the order in which they wrote, once for each unbroken run.
fn holders(cluster: &Cluster) -> Vec<String> {
    let text = fs::read_to_string(cluster.root.join("files/holders")).unwrap_or_default();
    let mut names: Vec<_> = text.lines().map(String::from).collect();
    names.dedup();
    names
}

#[test]
fn a_lock_has_one_holder_through_an_election_and_a_partition() {
    scenario(Plan { servers: 3, nodes: 2, runs_plugin: false, ..Plan::with(Storage::Share).patient() }, |cluster| {
        let contend = |name: &str| {
            let host = cluster.host(name);
            // The loop is a grandchild that ignores SIGTERM, so only a kill of the whole group ends it.
            let work = format!("(trap \"\" TERM; while :; do echo {name}; sleep 0.05; done); true");
            let log = cluster.root.join("files/holders");
            let line = format!("exec pannier var lock -ttl 20s -delay 10s crown '{work}' >> {}", log.display());
            let mut command = host.script(&line);
            command.envs(host.environment());
            host.spawn(command, "lock.log")
        };
        let first = contend("n1");
        until("the first has the lock", || holders(cluster) == ["n1"]);
        let second = contend("n2");
        cluster.cli("var put -force crown a=b").refused(&["locked"]);
        cluster.cli("var lock -early-return crown true").refused(&["Another process holds"]);

        cluster.leader().power_off();
        for_a_while(35, "the holder outlasts the election", || first.status().is_none() && holders(cluster) == ["n1"]);

        cluster.host("n1").cut_link();
        until("the other takes over", || holders(cluster).len() > 1);
        assert_eq!(first.status().and_then(|status| status.code()), Some(1));
        for_a_while(2, "they never overlap", || holders(cluster) == ["n1", "n2"]);

        second.signal(Signal::TERM);
        second.wait();
        assert_eq!(cluster.host("n2").processes(&["/bin/sh", "-c"]), [0; 0], "a part of the command outlives the lock");
        assert_eq!(cluster.cli("var lock -early-return -shell=false crown echo free").success(), "free\n");
    });
}
