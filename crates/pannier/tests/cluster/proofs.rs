//! Failover at default settings, and by a power fence.

use std::fs;

use pannier_testbed::{Plan, Rpc, Storage, Volume, Writer, for_a_while, until};

use crate::{says, scenario};

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} is not all in:\n{text}");
}

#[test]
fn by_default_a_virtual_machine_keeps_its_disk_and_every_command_says_so_beforehand() {
    let plan = Plan { trusts_leases: false, needs: &["a hypervisor"], ..Plan::with(Storage::Share) };
    scenario(plan, |cluster| {
        let warning = ["is manual", "a virtual machine can be paused", "`fencing = \"lease\"`"];
        let volume = cluster.file(Volume::new("db"));
        let job = cluster.file(Writer::new("db"));
        assert_has(&cluster.cli(&format!("volume create {volume}")).success(), &warning);
        assert_has(&cluster.cli(&format!("job plan {job}")).stdout, &warning);
        assert_has(&cluster.cli(&format!("job run -detach {job}")).success(), &warning);
        let first = cluster.await_write("db", |_| true);
        assert_has(&cluster.cli("volume status db").success(), &warning[1..]);
        assert_has(&cluster.cli("explain volume db").stdout, &warning);
        assert_has(&cluster.cli("doctor").stdout, &[&["WARNING [fencing]"], &warning[..]].concat());

        let old = cluster.host(&first.host);
        old.cut_link();
        let wait = cluster.await_wait("job db", |wait| wait["Cause"] == "operator-fence");
        assert!(says(&wait["What"], "can be paused"), "{wait}");
        for_a_while(4, "the disk is staged once", || cluster.provider.count(Rpc::Stage) == 1);
        cluster.assert_undisturbed("db", &first);
        old.restore_link();
        let second = cluster.await_move("db", &first);

        // The line that it names does make it automatic.
        let trusted = cluster.file(Volume { extra: "fencing = \"lease\"", ..Volume::new("db") });
        assert_has(&cluster.cli(&format!("volume create {trusted}")).success(), &["automatic, by lease"]);
        assert_has(&cluster.cli(&format!("job plan {job}")).stdout, &["automatic, by lease"]);
        until("the node follows it", || cluster.get("volume/csi/db")["Attachments"][0]["Fencing"] == "lease");
        cluster.host(&second.host).power_off();
        cluster.await_move("db", &second);
        assert_has(&cluster.cli("volume status db").success(), &["(proof: lease)"]);
    });
}

/// `fence_dummy` keeps a machine's power in a file, and stops nothing. So the host is off before it can succeed.
#[test]
fn a_fence_agent_is_checked_without_fencing_and_then_frees_a_dead_nodes_disk() {
    let server = r#"power_fence "rack" {
        agent = "fence_dummy"
        pools = ["default"]
        secrets_variable = "fence/rack"
        parameters {
          status_file = "$ROOT/${secret.prefix}-${node.unique.name}"
        }
    }"#;
    scenario(Plan { server, needs: &["fence_dummy"], ..Plan::with(Storage::Share) }, |cluster| {
        let power = |host: &str| cluster.root.join(format!("sesame-{host}"));
        let doctor = || cluster.cli("doctor").stdout;
        let first = cluster.deploy(Writer::new("db"), "fencing = \"manual\"");
        assert_eq!(cluster.get("volume/csi/db")["EffectiveFencing"], "power");
        assert_has(&doctor(), &["WARNING [power-fence]", "no variable \"fence/rack\""]);
        cluster.cli("var put fence/rack prefix=sesame").success();
        assert_has(&doctor(), &["CRITICAL [power-fence]", "although the node is up"]);
        ["n1", "n2"].iter().for_each(|host| fs::write(power(host), "on").unwrap());
        assert!(!doctor().contains("[power-fence]"));
        assert_eq!(["n1", "n2"].map(|host| fs::read_to_string(power(host)).unwrap()), ["on"; 2]);

        cluster.cli("var put -force fence/rack other=sesame").success();
        cluster.host(&first.host).power_off();
        let wait = cluster.await_wait("job db", |wait| wait["Cause"] == "power-fence" && wait["LastError"].is_string());
        assert!(says(&wait["LastError"], "no item \"prefix\""), "{wait}");
        assert_eq!(cluster.provider.count(Rpc::Stage), 1);

        cluster.cli("var put -force fence/rack prefix=sesame").success();
        let second = cluster.await_move("db", &first);
        assert_eq!([&first.host, &second.host].map(|host| fs::read_to_string(power(host)).unwrap()), ["off", "on"]);
        assert_has(&cluster.fences("db").concat(), &["reported the machine off", "(proof: power)"]);
    });
}

fn assert_proves_nothing(server: &'static str, error: &str) {
    scenario(Plan { server, needs: &["fence_dummy"], ..Plan::with(Storage::Share) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "fencing = \"manual\"");
        cluster.host(&first.host).cut_link();
        cluster.await_wait("job db", |wait| wait["Cause"] == "power-fence" && says(&wait["LastError"], error));
        cluster.assert_undisturbed("db", &first);
        cluster.host(&first.host).restore_link();
        cluster.await_move("db", &first);
        assert_eq!(cluster.fences("db"), [""; 0]);
    });
}

#[test]
fn a_fence_agent_that_fails_proves_nothing() {
    let server = r#"power_fence "rack" {
        agent = "fence_dummy"
        nodes = ["n1", "n2"]
        parameters {
          type = "fail"
          power_timeout = 1
          status_file = "$ROOT/${node.unique.name}.power"
        }
    }"#;
    assert_proves_nothing(server, "fence_dummy ended with exit status: 1: Failed");
}

#[test]
fn a_fence_agent_that_cannot_tell_two_nodes_apart_is_not_run() {
    let server = r#"power_fence "rack" {
        agent = "fence_dummy"
        pools = ["all"]
        parameters {
          status_file = "$ROOT/power"
        }
    }"#;
    assert_proves_nothing(server, "do not tell this node from");
}
