//! Jobs with the features of those that users posted in nomad#10927 and nomad#12118, on a stand-in image.

use std::collections::BTreeSet;

use pannier_testbed::*;
use serde_json::Value;

use crate::consul::await_passing;
use crate::networks::CNI;
use crate::scenario;
use crate::tasks::*;

fn volume(name: &str, source: &str, more: &str) -> String {
    format!(
        "volume {name:?} {{\ntype = \"csi\"\nsource = {source:?}\nattachment_mode = \"file-system\"\naccess_mode = \"single-node-writer\"\n\
         mount_options {{\nfs_type = \"ext4\"\nmount_flags = [\"noatime\"]\n}}\n{more}\n}}\n"
    )
}

/// Its script is a template, and each volume is at `/NAME`.
fn container(script: &str, volumes: &[&str], config: &str, more: &str) -> String {
    let mounts: String = volumes
        .iter()
        .map(|name| format!("volume_mount {{\nvolume = {name:?}\ndestination = \"/{name}\"\n}}\n"))
        .collect();
    format!(
        "task \"t\" {{\ndriver = \"docker\"\nuser = \"root\"\nkill_timeout = \"1s\"\nconfig {{\nimage = \"{IMAGE}\"\ncommand = \"/bin/sh\"\n\
         args = [\"${{NOMAD_TASK_DIR}}/script.sh\"]\nimage_pull_timeout = \"10m\"\n{config}\n}}\n{mounts}{}{more}\n}}\n",
        template("local/script.sh", script, "")
    )
}

fn running(cluster: &Cluster, job: &str, count: usize) -> Vec<Value> {
    until(&format!("{count} of {job} run"), || {
        let mut allocs = cluster.allocs(job);
        allocs.retain(|alloc| alloc["ClientStatus"] == "running");
        allocs.sort_by_key(|alloc| alloc["Name"].to_string());
        Some(allocs).filter(|allocs| allocs.len() == count)
    })
}

/// The plugins' jobs: Ceph's controller and node, and Hetzner's monolith.
#[test]
fn plugins_in_containers_with_templates_and_checks_serve_failing_and_updating_jobs() {
    let plan =
        Plan { nodes: 1, docker: true, runs_plugin: false, needs: &["consul"], ..Plan::with(Storage::Local).patient() };
    scenario(plan, |cluster| {
        cluster.consul.cli("services register -name=ceph -tag=mon -address=192.0.2.7").success();
        let monitors = r#"[{{ range $index, $each := service "mon.ceph|any" }}{{ if gt $index 0 }}, {{ end }}"{{ .Address }}"{{ end }}]"#;
        let plugin = |id: &str, kind: &str, job_type: &str| {
            let script =
                "httpd -p $NOMAD_PORT_metrics -h /etc/ceph; exec pannier plugin local -node-id $HOST -dir /volumes";
            let config = "privileged = true\nnetwork_mode = \"host\"\nvolumes = [\"$ROOT/disks:/volumes\"]
                mount {\ntype = \"bind\"\nsource = \"secrets\"\ntarget = \"/tmp/keys\"\n}
                mount {\ntype = \"bind\"\nsource = \"ceph/config.json\"\ntarget = \"/etc/ceph/metrics\"\n}";
            let more = format!(
                "{}csi_plugin {{\nid = {id:?}\ntype = {kind:?}\nmount_dir = \"/csi\"\n}}\nresources {{\nmemory = 256\nmemory_max = 512\n}}
                env {{\nHOST = \"${{node.unique.name}}\"\nCSI_ENDPOINT = \"unix:///csi/csi.sock\"\nENABLE_METRICS = false\n}}",
                template("ceph/config.json", monitors, "")
            );
            let service = "network {\nport \"metrics\" {}\n}\nservice {\nname = \"metrics\"\nport = \"metrics\"\ncheck {\ntype = \"http\"
                path = \"/metrics\"\ninterval = \"1s\"\ntimeout = \"5s\"\ncheck_restart {\nlimit = 2\ngrace = \"60s\"\n}\n}\n}";
            let task = container(script, &[], config, &more);
            cluster.run(format!(
                "job {kind:?} {{\ntype = {job_type:?}\npriority = 95\ngroup \"g\" {{\n{service}\n{task}\n}}\n}}"
            ));
        };
        plugin(PLUGIN, "controller", "service");
        plugin(PLUGIN, "node", "system");
        plugin("whole", "monolith", "system");
        cluster.await_plugin(1, 1);
        cluster.await_route("plugin/csi/whole", "the monolith is healthy", |it| {
            it["NodesHealthy"] == 1 && it["ControllersHealthy"] == 1
        });
        let at = &await_passing(cluster, "metrics", 3)[0];
        let fetch = format!("busybox wget -qO- {}:{}/metrics", text(&at["Address"]), at["Port"]);
        assert_eq!(cluster.host("s1").sh(&fetch).success(), "[\"192.0.2.7\"]");

        // One fails again and again, and is rescheduled. The other keeps submitting itself with another `cpu`.
        let extra = "mount_options {\nfs_type = \"ext4\"\nmount_flags = [\"noatime\"]\n}\nsecrets {\nadminKey = \"k\"\n}\nparameters {\nbacking = \"ext4\"\n}";
        ["flaky", "restless"].into_iter().for_each(|id| cluster.create(Volume { extra, ..Volume::new(id) }));
        let fails =
            "echo run >> /data/runs; [ $(wc -l < /data/runs) -ge 5 ] || exit 1; cp /data/runs /local; exec sleep 600";
        let policy = "reschedule {\ndelay = \"5s\"\ndelay_function = \"constant\"\n}\n";
        let flaky = volume("data", "flaky", "") + policy + &container(fails, &["data"], "network_mode = \"none\"", "");
        cluster.run(job("flaky", &flaky));
        let updates = format!(
            "echo run >> /data/runs; cp /data/runs /local; [ $NOMAD_CPU_LIMIT = 500 ] || exec sleep 600; api={}/v1/job/$NOMAD_JOB_ID
            wget -qO- --post-data \"{{\\\"Job\\\": $(wget -qO- $api | sed 's/\"CPU\":500/\"CPU\":600/')}}\" $api; exec sleep 600",
            cluster.host("n1").url()
        );
        let restless = container(&updates, &["data"], "network_mode = \"host\"", "resources {\ncpu = 500\n}");
        cluster.run(job("restless", &(volume("data", "restless", "") + &restless)));
        await_output(cluster, "alloc fs -job restless t/local/runs", &"run\n".repeat(2));
        until("flaky is rescheduled", || cluster.allocs("flaky").len() > 1);
        await_output(cluster, "alloc fs -job flaky t/local/runs", &"run\n".repeat(5));
        assert_eq!((cluster.allocs("flaky").len(), cluster.allocs("restless").len()), (2, 2));
        ["flaky", "restless"].into_iter().for_each(|job| cluster.stop(job));
        ["flaky", "restless"].into_iter().for_each(|volume| cluster.await_free(volume));
    });
}

/// Each node has its own subnet, and routes to the others'.
fn lay_network(host: &Host) {
    let number = &host.name[1..];
    let addresses =
        format!(r#"{{"type": "host-local", "subnet": "10.88.{number}.0/24", "routes": [{{"dst": "0.0.0.0/0"}}]}}"#);
    let routes = ["1", "2", "3"].into_iter().filter(|other| *other != number);
    let routes: String =
        routes.map(|other| format!("ip route add 10.88.{other}.0/24 via 10.77.0.2{other}; ")).collect();
    let config = format!(
        r#"{{"cniVersion": "0.4.0", "name": "weave", "type": "bridge", "isGateway": true, "ipam": {addresses}}}"#
    );
    host.sh(&format!("{routes} mkdir -p /run/cni; echo '{config}' > /run/cni/weave.conf")).success();
}

/// Nodes find a new network each at its own time, and a job placed meanwhile would go to the first.
fn await_network(cluster: &Cluster) {
    for node in cluster.list("nodes") {
        cluster.await_route(&format!("node/{}", text(&node["ID"])), "the node has the network", |node| {
            node["Attributes"]["network.mode.cni.weave"] == "1"
        });
    }
}

/// ZooKeeper's and Prometheus's jobs.
#[test]
fn an_ensemble_and_a_pair_with_their_own_volumes_recover_when_a_node_is_lost() {
    let needs = &["consul", CNI, "iptables"];
    let client = "cni_config_dir = \"/run/cni\"";
    scenario(
        Plan { nodes: 3, docker: true, lease_seconds: 8, needs, client, ..Plan::with(Storage::Cloud) },
        |cluster| {
            ["n1", "n2", "n3"].into_iter().for_each(|name| lay_network(&cluster.host(name)));
            ["metrics[0]", "metrics[1]"].into_iter().for_each(|id| cluster.create(Volume::new(id)));
            let service = "network {\nport \"http\" {\nstatic = 9090\n}\n}\nservice {\nname = \"pair\"\ntask = \"t\"\nport = \"http\"
            check {\ntype = \"http\"\npath = \"/replicas\"\ninterval = \"1s\"\ntimeout = \"5s\"\n}\n}\n";
            let script = r#"echo {{ env "NOMAD_ALLOC_INDEX" }} {{ env "attr.unique.network.ip-address" }} >> /data/replicas; exec httpd -f -p 9090 -h /data"#;
            let pair = format!(
                "count = 2\nconstraint {{\noperator = \"distinct_hosts\"\nvalue = \"true\"\n}}\n{}{service}{}",
                volume("data", "metrics", "per_alloc = true"),
                container(script, &["data"], "network_mode = \"host\"", "")
            );
            cluster.run(job("pair", &pair));

            let member = |number: usize| {
                let [data, log] = ["data", "log"].map(|kind| format!("zk{number}-{kind}"));
                [&data, &log].into_iter().for_each(|id| cluster.create(Volume::new(id)));
                let peers = (1..=3).filter(|other| *other != number);
                let peers = peers.map(|other| format!(r#"{{{{ with service "zk{other}-peer" }}}}{{{{ with index . 0 }}}}{{{{ .Address }}}}{{{{ end }}}}{{{{ else }}}}none{{{{ end }}}}"#));
                let env =
                    template("local/peers.env", &format!("PEERS={}", Vec::from_iter(peers).join(" ")), "env = true");
                let script = "[ -e /data/id ] || echo $NOMAD_GROUP_NAME-$NOMAD_ALLOC_ID > /data/id; date >> /log/starts; rm -f /local/heard
                httpd -p 2888 -h /data; for peer in $PEERS; do until timeout 2 wget -qO- $peer:2888/id; do sleep 0.3; done; done > /local/new
                mv /local/new /local/heard; exec sleep 600";
                let services = [("peer", 2888), ("client", 2181)].map(|(role, port)| {
                    format!(
                        "service {{\nname = \"zk{number}-{role}\"\nport = \"{port}\"\naddress_mode = \"alloc\"\n}}\n"
                    )
                });
                let parts = [
                    volume("data", &data, ""),
                    volume("log", &log, ""),
                    services.concat(),
                    container(script, &["data", "log"], "", &env),
                ];
                let home = format!(
                    "affinity {{\nattribute = \"${{node.unique.name}}\"\nvalue = \"n{number}\"\nweight = 100\n}}"
                );
                format!("group \"zk{number}\" {{\n{home}\nnetwork {{\nmode = \"cni/weave\"\n}}\n{}}}\n", parts.concat())
            };
            let update = "update {\nhealth_check = \"checks\"\nmin_healthy_time = \"200ms\"\n}";
            await_network(cluster);
            cluster.run(format!("job \"zk\" {{\n{update}\n{}}}", [1, 2, 3].map(member).concat()));
            let first = running(cluster, "zk", 3);
            let ids: Vec<_> =
                first.iter().map(|alloc| format!("{}-{}\n", text(&alloc["TaskGroup"]), text(&alloc["ID"]))).collect();
            let await_quorum = || {
                for (at, alloc) in running(cluster, "zk", 3).iter().enumerate() {
                    let others: String =
                        ids.iter().enumerate().filter(|(other, _)| *other != at).map(|(_, id)| id.as_str()).collect();
                    await_file(cluster, &text(&alloc["ID"]), "t/local/heard", &others);
                }
            };
            await_quorum();
            await_passing(cluster, "pair", 2);

            // One node has a member of each.
            let replicas = running(cluster, "pair", 2);
            let hosts: BTreeSet<_> = first.iter().map(|alloc| text(&alloc["NodeName"])).collect();
            let (index, victim) =
                replicas.iter().enumerate().find(|(_, it)| hosts.contains(&text(&it["NodeName"]))).unwrap();
            let victim = cluster.host(&text(&victim["NodeName"]));
            victim.power_off();
            cluster.await_node(&victim.name, "down");
            let moved = cluster.host(&text(&running(cluster, "pair", 2)[index]["NodeName"]));
            let history = format!("{index} {}\n{index} {}\n", victim.address, moved.address);
            until("the replica has its data", || {
                moved.sh(&format!("busybox wget -qO- {}:9090/replicas", moved.address)).stdout == history
            });
            await_passing(cluster, "pair", 2);
            let subnet = format!("10.88.{}.", &victim.name[1..]);
            for number in 1..=3 {
                until("no peer is at a lost address", || {
                    !text(&await_passing(cluster, &format!("zk{number}-peer"), 1)[0]["Address"]).starts_with(&subnet)
                });
            }
            await_quorum();
            victim.power_on();
        },
    );
}
