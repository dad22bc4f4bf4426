//! A power fence, by ClusterLabs' IPMI agent.

use pannier_testbed::machines::{Setup, Site, assert_kept};
use pannier_testbed::{Entry, Writer, until};

use crate::faults::Fault;
use crate::storage::{LocalOnNfs, Storage, disk_of};
use crate::{on_machines, report_steps};

const SERVER: &str = r#"power_fence "rack" {
    agent = "fence_ipmilan"
    pools = ["all"]
    secrets_variable = "fence/ipmi"
    parameters {
      ip = "10.77.0.1"
      ipport = "${meta.bmc_port}"
      lanplus = 1
      cipher = 3
      username = "fence"
      password = "${secret.password}"
    }
}"#;

/// Runs the test once the job `db` writes, and each node's controller answers.
fn with_power_fences(test: impl FnOnce(&Site, &LocalOnNfs, Entry)) {
    let setup = Setup { server: SERVER, needs: &["fence_ipmilan", "ipmitool", "ipmi_sim"], ..Setup::default() };
    on_machines(setup, |site| {
        for (node, port) in site.nodes.iter().zip(9001..) {
            node.start_bmc(port, "sesame");
            let id = site.node(&node.name)["ID"].as_str().unwrap().to_owned();
            site.cli(&format!("node meta apply -node-id {id} bmc_port={port}")).success();
        }
        site.cli("var put fence/ipmi password=wrong").success();
        assert!(site.cli("doctor").stdout.contains("[power-fence]"));
        site.cli("var put -force fence/ipmi password=sesame").success();
        until("doctor finds both controllers", || {
            let findings = site.cli("doctor").stdout;
            if findings.contains("[power-fence]") { Err(findings) } else { Ok(()) }
        });

        let storage = LocalOnNfs::start(site, "ext4");
        storage.submit(site, "db", 64, "");
        site.run(Writer::new("db"));
        test(site, &storage, site.await_write("db", |_| true));
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_paused_machine_is_turned_off_before_its_disk_moves() {
    with_power_fences(|site, storage, first| {
        site.machine(&first.host).pause();
        let paused = std::time::Instant::now();
        let second = site.await_move("db", &first);
        site.note(&format!("it writes again {:.1?} after a pause", paused.elapsed()));
        report_steps(site, "db", paused);
        assert!(!site.machine(&first.host).has_power() && site.machine(&second.host).has_power());
        assert!(site.fences("db").concat().contains("(proof: power)"));
        assert!(!site.host("s1").log().contains("sesame"));

        site.stop("db");
        site.await_free("db");
        assert_kept(&site.writes("db"), &storage.open(site, &disk_of(site, "db")));
    });
}

#[test]
#[ignore = "takes minutes"]
fn without_the_power_switch_there_are_two_writers() {
    with_power_fences(|site, _, first| {
        let old = site.machine(&first.host);
        old.disconnect_power_switch();
        Fault::AgentAndGuardKilled.strike(old);
        site.await_move("db", &first);
        let late = site.await_write("db", |entry| entry.run == first.run);
        site.await_write("db", |entry| entry.run == first.run && entry.number > late.number);
    });
}
