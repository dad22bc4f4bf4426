//! A machine that sleeps through its lease.

use pannier_testbed::machines::Setup;
use pannier_testbed::{Writer, for_a_while, until};

use crate::faults::{AGENT, GUARD};
use crate::on_machines;
use crate::storage::{LocalOnNfs, ON_LEASE, Storage};

/// The lease is long enough for the machine to be awake for less than that. Its shared directory does not survive the
/// sleep, so it reports on its console.
#[test]
#[ignore = "takes minutes"]
fn the_gate_is_shut_when_it_wakes() {
    on_machines(Setup { nodes: 1, lease_seconds: 40, ..Setup::default() }, |site| {
        LocalOnNfs::start(site, "directory").submit(site, "db", 64, ON_LEASE);
        site.run(Writer::new("db"));
        site.await_write("db", |_| true);
        let node = site.machine("n1");
        node.start(&format!(
            r#"reach() {{ if timeout 3 bash -c "</dev/tcp/{}/$1"; then echo open; else echo shut; fi; }}
            awake() {{ awk '/^now at/ {{ print int($3 / 1e9) }}' /proc/timer_list; }}
            pkill -KILL --full 'testbed .* write[r]'
            kill -STOP {AGENT} {GUARD}
            began=$(awake)
            before=$(reach 2049)
            echo 0 > /sys/power/sync_on_suspend
            echo mem > /sys/power/state
            until [ $(reach 111) = open ]; do sleep 1; done
            after=$(reach 2049)
            echo "verdict: $before $after $(($(awake) - began < 30))." > /dev/console"#,
            site.nas().address
        ));
        until("it sleeps", || node.tell_monitor("info status").contains("suspended"));
        for_a_while(45, "it sleeps on", || node.tell_monitor("info status").contains("suspended"));
        node.tell_monitor("system_wakeup");
        let verdict = until("it has tried the NFS server", || {
            let console = node.console();
            Some(console.split_once("verdict: ")?.1.split_once('.')?.0.to_owned())
        });
        node.power_off();
        assert_eq!(verdict, "open shut 1", "the port before and after, and whether it was awake for less than a lease");
    });
}
