//! A task's keys that need a daemon of the test's own, or the operator's consent, and the operator's own settings.

use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use pannier_driver::*;
use pannier_drivers::*;
use pannier_linux::Resources;
use serde_json::{Value, json};

use crate::daemon::{self, Daemon};
use crate::host::{Scratch, has, own_network, sh};
use crate::rig::*;

const TOOLS: &[&str] = &["root", "dockerd", "/bin/busybox"];

fn task(rig: &Rig, name: &str, script: &str, keys: Value) -> TaskSpec {
    let mut spec = rig.task(name, script);
    spec.config.extend(map(keys));
    assert_eq!(check_config("docker", &spec.config), ConfigCheck::default());
    spec
}

fn inspect(spec: &TaskSpec) -> Value {
    serde_json::from_str::<Value>(&sh("/".as_ref(), &format!("docker inspect {}", spec.id))).unwrap()[0].take()
}

async fn is_refused(rig: &Rig, keys: Value, words: &str) {
    let error = rig.drivers.start(task(rig, "refused", "true", keys)).await.unwrap_err();
    assert!(error.message.contains(words), "{error:?}");
}

#[tokio::test]
async fn process_and_limit_keys_take_effect() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Docker);
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": ["symlink", "symlinkat"], "action": "SCMP_ACT_ERRNO"}]});
    std::fs::write(rig.path("seccomp.json"), profile.to_string()).unwrap();
    let script = "id -u; id -G; cat /proc/1/comm /proc/self/oom_score_adj; test -t 0 && echo terminal
        ln -s a b 2>/dev/null || echo filtered; grep Cpus_allowed_list /proc/self/status | cut -f2
        df -k /dev/shm | awk 'END {print $2}'; grep -hE '^(search|options)' /etc/resolv.conf; cd /sys/fs/cgroup
        cat pids/pids.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes 2>/dev/null ||
            cut -d' ' -f1 pids.max cpu.max memory.max";
    let keys = json!({
        "group_add": ["77"], "init": true, "oom_score_adj": 300, "tty": true, "interactive": true, "cpuset_cpus": "0",
        "security_opt": [format!("seccomp={}", rig.path("seccomp.json").display())], "shm_size": 2 << 20,
        "dns_search_domains": ["a.test"], "dns_options": ["ndots:3"], "pids_limit": 50, "cpu_hard_limit": true,
        "cpu_cfs_period": 50_000, "memory_hard_limit": 64, "runtime": "runc", "cgroupns": "private",
        "healthchecks": [{"disable": true}], "logging": [{"type": "local", "config": [{"max-size": "1m"}]}],
    });
    let resources = Resources { cpu_mhz: 1000, memory_mb: 32, memory_max_mb: 0 };
    let spec = TaskSpec { user: Some("1234:55".into()), resources, core_mhz: 2000, ..task(&rig, "t", script, keys) };
    let expected =
        "1234,55 77,docker-init,300,terminal,filtered,0,2048,search a.test,options ndots:3,50,25000,67108864,";
    assert_eq!(rig.output(spec.clone()).await.replace("\r\n", ","), expected);
    let found = inspect(&spec);
    assert_eq!(found["HostConfig"]["LogConfig"], json!({"Type": "local", "Config": {"max-size": "1m"}}));
    assert_eq!(found["HostConfig"]["MemoryReservation"], 32 << 20);
    assert_eq!(found["HostConfig"]["CgroupnsMode"], "private");
    assert_eq!(found["Config"]["Healthcheck"]["Test"], json!(["NONE"]));
    assert_eq!(found["Config"]["OpenStdin"], true);

    for key in ["pid_mode", "ipc_mode", "uts_mode", "userns_mode"] {
        is_refused(&rig, json!({key: "host"}), &format!("{key} = \"host\" needs allow_privileged")).await;
    }
    is_refused(&rig, json!({"pid_mode": "container:other"}), "allow_privileged").await;
    is_refused(&rig, json!({"runtime": "other"}), "allow_runtimes").await;
    is_refused(&rig, json!({"security_opt": ["seccomp=/etc/passwd"]}), "not a seccomp profile").await;
}

#[tokio::test]
async fn what_the_operator_allows_is_granted() {
    if !own_network(daemon::TOOLS) {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let rig = Rig::with(Driver::Docker, |Config { docker, .. }| {
        (docker.allow_privileged, docker.volumes_enabled, docker.pids_limit) = (true, true, Some(99));
        docker.allow_caps = vec!["CAP_NET_ADMIN".into(), "chown".into()];
        docker.extra_labels = vec!["job_*".into(), "task_name".into()];
        (docker.log_driver, docker.log_options) = ("none".into(), <_>::default());
    });
    let script = "for n in pid ipc uts user net; do readlink /proc/self/ns/$n; done";
    let keys = json!({"pid_mode": "host", "ipc_mode": "host", "uts_mode": "host", "userns_mode": "host", "network_mode": "host"});
    assert_eq!(rig.output(task(&rig, "shared", script, keys)).await.trim(), sh(rig.scratch.path(), script));
    let attributes = rig.drivers.fingerprint().await.remove(&Driver::Docker).unwrap().attributes;
    assert!(
        ["privileged", "volumes"].iter().all(|name| attributes[&format!("driver.docker.{name}.enabled")] == "true")
    );

    let mut spec = task(&rig, "caps", "grep CapEff /proc/self/status | cut -f2", json!({"cap_add": ["net_admin"]}));
    spec.origin = Origin { job_name: "shop".into(), job_id: "shop-1".into(), group: "g".into(), ..Origin::default() };
    assert_eq!(rig.output(spec.clone()).await, "0000000000001001\n");
    let found = inspect(&spec);
    let labels = found["Config"]["Labels"].as_object().unwrap().iter();
    let labels =
        labels.filter_map(|(name, value)| Some(format!("{}={value}", name.strip_prefix("com.hashicorp.nomad.")?)));
    assert_eq!(labels.collect::<Vec<_>>().join(" "), r#"job_id="shop-1" job_name="shop" task_name="caps""#);
    assert!(found["HostConfig"]["PidsLimit"] == 99 && found["HostConfig"]["LogConfig"]["Type"] == "none");
    is_refused(&rig, json!({"cap_add": ["kill"]}), "allow_caps").await;
    is_refused(&rig, json!({"pids_limit": 100}), "no more than 99").await;
    // Only some file systems can have a quota, so Docker's refusal shows that the key arrived.
    is_refused(&rig, json!({"storage_opt": {"size": "1G"}}), "quota").await;

    sh(rig.scratch.path(), "mkdir outside; echo host > outside/f");
    let outside = rig.path("outside").display().to_string();
    let keys = json!({
        "volumes": [format!("{outside}:/one:ro")],
        "mounts": [{"type": "bind", "source": outside, "target": "/two", "bind_options": [{"propagation": "rprivate"}]}],
        "mount": [
            {"source": "kept", "target": "/three", "volume_options": [{"no_copy": true, "labels": [{"a": "b"}],
                "driver_config": [{"name": "local"}]}]},
            {"type": "tmpfs", "target": "/four", "tmpfs_options": [{"size": 1 << 20}]},
        ],
    });
    let script = "touch /one/f || echo ro; cp /two/f /three; df -k /four | awk 'END {print $2}'";
    let writer = task(&rig, "writer", script, keys);
    assert_eq!(rig.output(writer.clone()).await, "ro\n1024\n");
    rig.drivers.destroy(&writer.id).await.unwrap();
    let keys = json!({"volume_driver": "local", "volumes": ["kept:/v"]});
    assert_eq!(rig.output(task(&rig, "reader", "cat /v/f", keys)).await, "host\n");
    assert_eq!(sh(rig.scratch.path(), "docker volume inspect -f '{{.Labels.a}}' kept"), "b");
}

#[tokio::test]
async fn a_container_joins_one_of_dockers_networks() {
    if !own_network(daemon::TOOLS) {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let rig = Rig::new(Driver::Docker);
    sh(rig.scratch.path(), "docker network create --subnet 10.6.0.0/24 --ipv6 --subnet fd06::/64 own");
    let keys = json!({
        "network_mode": "own", "ipv4_address": "10.6.0.9", "mac_address": "02:00:00:00:00:09",
        "network_aliases": ["db"], "port_map": [{"web": 80}],
    });
    let mut spec = task(&rig, "server", "exec nc -ll -p $NOMAD_PORT_web -e cat /sys/class/net/eth0/address", keys);
    spec.ports = vec![Port { label: "web".into(), host_ip: Ipv4Addr::LOCALHOST.into(), host_port: 2080, to: None }];
    let server = rig.drivers.start(spec.clone()).await.unwrap();
    assert!(server.address() == "10.6.0.9".parse().ok() && server.advertises_address());
    assert_eq!(server.port_map(), [("web".into(), 80)].into());
    until(|| {
        let mut said = String::new();
        let _ = TcpStream::connect("127.0.0.1:2080").and_then(|mut stream| stream.read_to_string(&mut said));
        said == "02:00:00:00:00:09\n"
    })
    .await;
    assert_eq!(inspect(&spec)["NetworkSettings"]["Networks"]["own"]["Aliases"][0], "db");

    let keys = json!({"network_mode": "own", "ipv6_address": "fd06::7", "advertise_ipv6_address": true});
    let other = rig.drivers.start(task(&rig, "other", "exec sleep 1000", keys)).await.unwrap();
    assert_eq!(other.address(), "fd06::7".parse().ok());
    is_refused(&rig, json!({"network_mode": "absent"}), "network absent not found").await;
}

#[tokio::test]
async fn a_daemon_is_reached_over_tls() {
    if !own_network(&[daemon::TOOLS, &["openssl"]].concat()) {
        return;
    }
    let files = Scratch::new();
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca
        $new -subj /CN=both -keyout key -out cert -CA ca -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=CA:false -addext extendedKeyUsage=serverAuth,clientAuth";
    sh(files.path(), script);
    let [ca, cert, key] = ["ca", "cert", "key"].map(|name| files.path().join(name));
    let flags =
        [("cacert", &ca), ("cert", &cert), ("key", &key)].map(|(name, it)| format!("--tls{name}={}", it.display()));
    let _daemon = Daemon::new(&["--host=tcp://127.0.0.1:2376", "--tlsverify", &flags[0], &flags[1], &flags[2]]);
    let rig = Rig::with(Driver::Docker, |Config { docker, .. }| {
        (docker.endpoint, docker.tls) = ("tcp://127.0.0.1:2376".into(), Some(DockerTls { cert, key, ca }));
    });
    let running = rig.drivers.start(rig.task("t", "echo logged; exec sleep 1000")).await.unwrap();
    assert_eq!(ask(&running, "echo asked").await.0, "asked\n");
    until(|| rig.read("a/alloc/logs/t.stdout.0") == "logged\n").await;

    let mut config = rig.config.clone();
    config.docker.tls = None;
    assert!(!Drivers::new(config).unwrap().fingerprint().await[&Driver::Docker].healthy);
}

#[tokio::test]
async fn only_this_nodes_stray_containers_are_removed() {
    if !has(TOOLS) {
        return;
    }
    let sweep = DanglingContainers { period: Duration::ZERO, creation_grace: Duration::ZERO, is_dry_run: false };
    let rig = Rig::with(Driver::Docker, |config| config.docker.clean_up.dangling = Some(sweep));
    let dir = rig.scratch.path();
    let image = &rig.image.as_ref().unwrap().0;
    let name = rig.scratch.name();
    let spec = rig.task("t", "true");
    assert!(rig.run(spec.clone()).await.success());
    let owner = inspect(&spec)["Config"]["Labels"]["pannier.owner"].clone();
    sh(
        dir,
        &format!("docker create --name {name}-theirs -l com.hashicorp.nomad.alloc_id=a -l pannier.owner=b {image}"),
    );
    sh(dir, &format!("docker create --name {name}-stray -l pannier.owner={owner} {image}"));
    let names = || sh(dir, &format!("docker ps -af ancestor={image} --format '{{{{.Names}}}}'")).to_lowercase();
    until(|| !names().contains("stray")).await;
    assert_eq!(names(), format!("{name}-theirs\n{name}-t"));
    rig.drivers.destroy(&spec.id).await.unwrap();
    assert_eq!(names(), format!("{name}-theirs"));
}

#[tokio::test]
async fn containers_can_be_kept_and_logs_left_to_docker() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::with(Driver::Docker, |Config { docker, .. }| {
        (docker.clean_up.removes_containers, docker.collects_logs) = (false, false);
    });
    for run in 0..2 {
        assert_eq!(rig.output(TaskSpec { run, ..rig.task("t", &format!("echo {run}")) }).await, "");
    }
    rig.drivers.destroy(&rig.task("t", "").id).await.unwrap();
    let script = format!("docker ps -aqf ancestor={} | xargs -n1 docker logs", rig.image.as_ref().unwrap().0);
    assert_eq!(sh(rig.scratch.path(), &script), "1\n0");
}
