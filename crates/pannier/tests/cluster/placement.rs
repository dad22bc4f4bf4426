//! Where the scheduler puts work, and what the work gets there.

use pannier_testbed::*;

use crate::script::*;
use crate::{says, scenario};

fn add_node(cluster: &Cluster, name: &str, datacenter: &str, client: &str) {
    let host = cluster.add(name);
    host.reconfigure("log_level", &format!("datacenter = \"{datacenter}\"\nlog_level"));
    host.reconfigure("network_interface", &format!("{client}\nnetwork_interface"));
    host.power_on();
    cluster.await_node(name, "ready");
}

fn two_racks(cluster: &Cluster) {
    add_node(cluster, "n1", "eu-1", "meta {\nrack = \"9\"\nrelease = \"1.2.3\"\ntags = \"a,b\"\nssd = \"yes\"\n}");
    add_node(cluster, "n2", "us-1", "meta {\nrack = \"10\"\nrelease = \"2.0.0-beta\"\ntags = \"b,c\"\n}");
}

#[test]
fn each_operator_of_a_constraint_picks_its_nodes() {
    scenario(plan(0), |cluster| {
        two_racks(cluster);
        let first = &["n1"][..];
        let second = &["n2"][..];
        for (number, (key, operator, value, nodes)) in [
            ("rack", "=", "9", first),
            ("rack", "!=", "9", second),
            ("rack", ">", "9", second),
            ("rack", ">=", "10", second),
            ("rack", "<", "10", first),
            ("rack", "<=", "9", first),
            ("rack", "regexp", "^1", second),
            ("tags", "set_contains", "b,a", first),
            ("tags", "set_contains_any", "c,d", second),
            ("release", "version", "~> 1.2", first),
            ("release", "semver", ">= 1.5.0", second),
            ("ssd", "is_set", "", first),
            ("ssd", "is_not_set", "", second),
            ("rack", "distinct_property", "1", &["n1", "n2"]),
        ]
        .into_iter()
        .enumerate()
        {
            let name = format!("job{number}");
            let count = if operator.starts_with("distinct") { 3 } else { nodes.len() };
            let group = format!(
                "count = {count}\nconstraint {{\nattribute = \"${{meta.{key}}}\"\noperator = \"{operator}\"\nvalue = \"{value}\"\n}}"
            );
            cluster.run(Script { group: &group, ..Script::new(&name) });
            await_running_on(cluster, &name, nodes);
        }
    });
}

#[test]
fn affinities_spreads_and_the_algorithm_choose_among_nodes_that_fit() {
    scenario(plan(0), |cluster| {
        two_racks(cluster);
        let job = "affinity {\nattribute = \"${node.datacenter}\"\nvalue = \"us-1\"\n}";
        cluster.run(Script { job, ..Script::new("liking") });
        await_running_on(cluster, "liking", &["n2"]);
        cluster.run(Script::new("packed"));
        await_running_on(cluster, "packed", &["n2"]);
        cluster.cli("operator scheduler set-config -scheduler-algorithm=spread").success();
        cluster.run(Script::new("apart"));
        await_running_on(cluster, "apart", &["n1"]);

        let group = "count = 4\nspread {\nattribute = \"${node.datacenter}\"\nweight = 100\n\
                     target \"eu-1\" {\npercent = 25\n}\ntarget \"us-1\" {\npercent = 75\n}\n}";
        cluster.run(Script { group, ..Script::new("shared") });
        await_running_on(cluster, "shared", &["n1", "n2", "n2", "n2"]);
    });
}

#[test]
fn each_type_of_job_keeps_to_its_datacenters_pool_and_namespace() {
    scenario(plan(0), |cluster| {
        two_racks(cluster);
        add_node(cluster, "n3", "eu-2", "node_pool = \"spare\"");
        cluster.run(Script {
            job: "type = \"system\"\ndatacenters = [\"eu-*\"]\nnode_pool = \"all\"",
            ..Script::new("agent")
        });
        await_running_on(cluster, "agent", &["n1", "n3"]);
        cluster.cli("namespace apply ops").success();
        let run = "echo $NOMAD_NAMESPACE $NOMAD_DC";
        cluster.run(Script {
            job: "type = \"batch\"\nnode_pool = \"spare\"\nnamespace = \"ops\"",
            run,
            ..Script::new("agent")
        });
        await_said(cluster, "agent", &["ops eu-2"]);
        await_running_on(cluster, "agent", &["n1", "n3"]);

        cluster.run(Script { job: "type = \"sysbatch\"", run: "echo done", ..Script::new("patch") });
        cluster.await_route("job/patch", "it is over", |job| job["Status"] == "dead");
        assert_eq!(said(cluster, "patch"), ["done", "done"]);
    });
}

#[test]
fn a_failed_placement_counts_the_nodes_that_each_rule_excluded_and_a_new_node_wakes_it() {
    scenario(plan(0), |cluster| {
        two_racks(cluster);
        let group = "count = 2\nconstraint {\ndistinct_hosts = true\n}\nconstraint {\nattribute = \"${meta.ssd}\"\nvalue = \"yes\"\n}";
        let outcome = cluster.cli(&format!("job run -detach {}", cluster.file(Script { group, ..Script::new("web") })));
        outcome.success();
        cluster.await_wait("job web", |wait| {
            ["1 node ruled out by: distinct_hosts", "1 node ruled out by: ${meta.ssd} = yes"]
                .iter()
                .all(|words| says(&wait["What"], words))
        });
        add_node(cluster, "n3", "eu-1", "meta {\nssd = \"yes\"\n}");
        await_running_on(cluster, "web", &["n1", "n3"]);
    });
}

#[test]
fn urgent_work_starts_once_what_it_has_preempted_is_gone() {
    let server = "default_scheduler_config {\npreemption_config {\nservice_scheduler_enabled = true\n}\n}";
    scenario(Plan { server, ..plan(1) }, |cluster| {
        let task = "resources {\nmemory = 5000\n}";
        let run = "trap 'sleep 1; echo stopped; exit' INT; echo started; while :; do sleep 0.1; done";
        cluster.run(Script { job: "priority = 20", task, run, ..Script::new("low") });
        await_said(cluster, "low", &["started"]);
        cluster.run(Script {
            job: "priority = 80",
            task,
            run: "tail -1 $ROOT/files/low.said; exec sleep 600",
            ..Script::new("high")
        });
        await_said(cluster, "high", &["stopped"]);
        let victim = cluster.get(&format!("allocation/{}", cluster.allocs("low")[0]["ID"].as_str().unwrap()));
        assert_eq!(victim["PreemptedByAllocation"], cluster.allocs("high")[0]["ID"]);
        cluster.stop("high");
        await_said(cluster, "low", &["started", "stopped", "started"]);
    });
}

#[test]
fn a_task_gets_its_cores_its_host_network_and_its_memory_max_once_that_is_allowed() {
    scenario(Plan { client: "host_network \"inner\" {\ncidr = \"127.0.0.0/8\"\n}", ..plan(1) }, |cluster| {
        let script = Script {
            job: "type = \"batch\"",
            group: "network {\nport \"db\" {\nstatic = 5432\nhost_network = \"inner\"\n}\n}",
            task: "resources {\ncores = 1\nmemory = 20\nmemory_max = 40\n}",
            run: "grep -cx Cpus_allowed_list:.$NOMAD_CPU_CORES /proc/self/status; echo $NOMAD_ADDR_db max=$NOMAD_MEMORY_MAX_LIMIT",
            ..Script::new("before")
        };
        cluster.run(script);
        await_said(cluster, "before", &["1", "127.0.0.1:5432 max="]);
        cluster.cli("operator scheduler set-config -memory-oversubscription=true").success();
        cluster.run(Script { name: "after", ..script });
        await_said(cluster, "after", &["1", "127.0.0.1:5432 max=40"]);
    });
}

#[test]
fn a_sticky_disk_passes_to_the_replacement_also_past_one_that_never_ran() {
    scenario(plan(2), |cluster| {
        let run = "cd $NOMAD_ALLOC_DIR/data; printf %s $V >> all; printf %s $V >> $NOMAD_TASK_DIR/own; \
                   echo $(cat all) $(cat $NOMAD_TASK_DIR/own); exec sleep 600";
        let submit = |version: u32, is_sticky: bool| {
            let group = format!("ephemeral_disk {{\nsticky = {is_sticky}\n}}");
            let task = format!("env {{\nV = {version}\n}}");
            cluster.run(Script { group: &group, task: &task, run, ..Script::new("cache") });
            until("it has run", || said(cluster, "cache").len() == version as usize);
        };
        submit(1, true);
        submit(2, true);
        let group = "ephemeral_disk {\nsticky = true\n}\nrestart {\nattempts = 0\n}\n\
                     task \"bad\" {\ndriver = \"raw_exec\"\nlifecycle {\nhook = \"prestart\"\n}\nconfig {\ncommand = \"/bin/false\"\n}\n}";
        cluster.run(Script { group, ..Script::new("cache") });
        until("that version has failed", || {
            cluster.allocs("cache").iter().any(|alloc| alloc["ClientStatus"] == "failed")
        });
        submit(3, true);
        submit(4, false);
        assert_eq!(said(cluster, "cache"), ["1 1", "12 12", "123 123", "4 4"]);
    });
}
