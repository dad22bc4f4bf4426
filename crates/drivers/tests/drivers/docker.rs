use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use pannier_driver::*;
use pannier_drivers::*;
use serde_json::{Value, json};

use crate::host::{has, sh};
use crate::rig::*;

const TOOLS: &[&str] = &["root", "dockerd", "/bin/busybox"];

#[tokio::test]
async fn config_keys_reach_the_container() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Docker);
    sh(rig.scratch.path(), "mkdir volume; echo data > volume/f");
    let script =
        "pwd; hostname; ulimit -n; grep CapEff /proc/self/status | cut -f2; cat /data/f; grep -c far /etc/hosts
        grep -c 192.0.2.53 /etc/resolv.conf; cat /proc/sys/net/core/somaxconn; head -c1 /dev/nil
        touch /data/g || echo ro; touch /f || echo ro; touch /scratch/f /extra/f /alloc/data/f /secrets/f";
    let mut spec = rig.task("t", "");
    spec.config.remove("command");
    spec.config.extend(map(json!({
        "entrypoint": ["/bin/sh", "-ec"], "args": [script], "work_dir": "/local", "hostname": "box", "init": false,
        "ulimit": [{"nofile": "500:600"}], "cap_drop": ["all"], "cap_add": ["chown"], "extra_hosts": ["far:192.0.2.1"],
        "dns_servers": ["192.0.2.53"], "sysctl": {"net.core.somaxconn": 77}, "readonly_rootfs": true,
        "devices": [{"host_path": "/dev/null", "container_path": "/dev/nil"}], "shm_size": 1_000_000,
        "volumes": ["local/extra:/extra"], "mount": [{"type": "tmpfs", "target": "/scratch"}],
        "labels": [{"a": "b"}], "ports": ["http"], "security_opt": ["no-new-privileges"],
    })));
    spec.mounts = vec![mount(rig.path("volume"), "/data", true)];
    let host_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    spec.ports = vec![Port { label: "http".into(), host_ip: Ipv4Addr::LOCALHOST.into(), host_port, to: Some(80) }];
    assert_eq!(rig.output(spec.clone()).await, "/local\nbox\n500\n0000000000000001\ndata\n1\n1\n77\nro\nro\n");
    assert!(["t/local/extra", "alloc/data", "t/secrets"].iter().all(|dir| rig.path(&format!("a/{dir}/f")).exists()));

    let found: Value = serde_json::from_str(&sh(rig.scratch.path(), &format!("docker inspect {}", spec.id))).unwrap();
    let binding = json!([{"HostIp": "127.0.0.1", "HostPort": host_port.to_string()}]);
    assert_eq!(found[0]["HostConfig"]["PortBindings"]["80/tcp"], binding);
    assert_eq!(found[0]["Config"]["Labels"]["a"], "b");
}

#[tokio::test]
async fn what_the_node_forbids_is_refused() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Docker);
    sh(rig.scratch.path(), "mkdir -p outside a/t/local; ln -s $PWD/outside a/t/local/link");
    // Docker would read this path as the link above and a destination.
    sh(&rig.path("a/t/local"), "mkdir -p link:/v; ln -s link:/v split");
    for (config, words) in [
        (json!({"privileged": true}), "allow_privileged"),
        (json!({"cap_add": ["sys_admin"]}), "allow_caps"),
        (json!({"volumes": ["../../outside:/v"]}), "enabled = true"),
        (json!({"volumes": ["local/link/new:/v"]}), "enabled = true"),
        (json!({"volumes": ["local/split:rw"]}), "has a colon"),
        (json!({"mount": [{"source": "named", "target": "/v"}]}), "enabled = true"),
        (json!({"ports": ["db"]}), "\"db\" is not in"),
        (json!({"command": "/no/such"}), "/no/such"),
    ] {
        let mut spec = rig.task("t", "true");
        spec.config.extend(map(config));
        let error = rig.drivers.start(spec.clone()).await.unwrap_err();
        assert!(error.message.contains(words) && !error.is_retryable(), "{error:?}");
        assert!(matches!(rig.drivers.adopt(&spec.id).await, Ok(Adopted::NotStarted)));
    }
}

#[tokio::test]
async fn a_missing_image_is_final_and_a_failing_registry_is_not() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    for (status, body, retryable) in [
        ("404 Not Found", r#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#, false),
        ("503 Service Unavailable", "", true),
    ] {
        let registry = TcpListener::bind("127.0.0.1:0").unwrap();
        let image = format!("{}/db:1", registry.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in registry.incoming().flatten() {
                let mut request = [0; 4096];
                let _ = client.read(&mut request);
                let status = if request.starts_with(b"GET /v2/ ") { "200 OK" } else { status };
                let _ = write!(client, "HTTP/1.0 {status}\r\nContent-Type: application/json\r\n\r\n{body}");
            }
        });
        let config = map(json!({"image": image, "auth": [{"username": "me", "password": "hunter2"}]}));
        let error = rig.drivers.prepare(Driver::Docker, &config).await.unwrap_err();
        assert!(error.message.contains(&image) && error.is_retryable() == retryable, "{error:?}");
        assert!(!error.message.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_container_is_stopped_without_its_daemon() {
    if !has(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Docker);
    let spec = rig.task("t", TICK);
    rig.drivers.start(spec.clone()).await.unwrap();
    let mut config = rig.config.clone();
    config.docker.endpoint = format!("unix://{}", rig.path("absent.sock").display());
    let cut_off = Drivers::new(config).unwrap();
    assert!(!cut_off.fingerprint().await[&Driver::Docker].detected);
    let Adopted::Running(task) = cut_off.adopt(&spec.id).await.unwrap() else { panic!("the task has ended") };
    assert_eq!(patiently(task.stop(None, std::time::Duration::ZERO)).await.signal, Some(9));
    assert!(cut_off.cgroup(&spec.id).unwrap().unwrap().is_empty().unwrap());
}
