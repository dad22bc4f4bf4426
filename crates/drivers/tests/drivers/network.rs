//! Groups' networks, through the real CNI plugins, in a network namespace that stands in for the host's.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, TcpStream};

use pannier_driver::*;
use pannier_drivers::*;
use serde_json::json;

use crate::daemon::{self, Daemon};
use crate::host::{own_network, sh};
use crate::rig::*;

const TOOLS: &[&str] = &["/usr/lib/cni/bridge", "iptables", "ip", "/bin/busybox"];
const SERVE: &str = "exec /bin/busybox nc -ll -p 80 -e /bin/busybox echo served";

fn spec(rig: &Rig, alloc: &str, mode: &str) -> NetworkSpec {
    NetworkSpec { alloc: alloc.into(), alloc_dir: rig.path("a"), mode: mode.into(), ..NetworkSpec::default() }
}

fn web(host_port: u16) -> Vec<Port> {
    vec![Port { label: "web".into(), host_ip: Ipv4Addr::new(192, 0, 2, 1).into(), host_port, to: Some(80) }]
}

fn is_served(address: impl Into<IpAddr>, port: u16) -> bool {
    let mut said = String::new();
    let _ = TcpStream::connect((address.into(), port)).and_then(|mut stream| stream.read_to_string(&mut said));
    said == "served\n"
}

/// Every address, interface, mount and rule that belongs to some group.
fn traces(rig: &Rig) -> String {
    let script =
        "find /var/lib/cni -name '[0-9]*'; ip -o link show type veth; grep -F \"$PWD\" /proc/self/mounts || true
        iptables-save | grep -E 'id: |/32|CNI-(DN-)?[0-9a-f]{20}' || true";
    sh(rig.scratch.path(), script) + &rig.drivers.networks().unwrap().concat()
}

#[tokio::test]
async fn a_bridge_joins_a_group_and_maps_its_ports() {
    if !own_network(TOOLS) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    sh(rig.scratch.path(), "iptables -P FORWARD DROP");
    let wanted = NetworkSpec { ports: web(2080), hostname: "box".into(), ..spec(&rig, "one", "bridge") };
    let create = |spec: &NetworkSpec| rig.drivers.create_network(spec.clone());
    let other = NetworkSpec { alloc_dir: rig.path("b"), ..spec(&rig, "two", "bridge") };
    let (network, twin, other) = tokio::try_join!(create(&wanted), create(&wanted), create(&other)).unwrap();
    let address = network.address.unwrap();
    assert!(network == twin && network.interface == "eth0" && address.to_string().starts_with("172.26.64."));
    assert_ne!(other.address, network.address);
    assert_eq!(Drivers::new(rig.config.clone()).unwrap().create_network(wanted.clone()).await.unwrap(), network);
    assert_eq!((rig.drivers.networks().unwrap().len(), rig.drivers.tasks().unwrap().len()), (2, 0));

    let dns =
        Dns { servers: vec!["192.0.2.53".into()], searches: vec!["a.test".into()], options: vec!["ndots:2".into()] };
    let server = TaskSpec { network: Some(network.clone()), dns: Some(dns), ..rig.task("server", SERVE) };
    let server = rig.drivers.start(server).await.unwrap();
    until(|| is_served(address, 80)).await;
    assert!(is_served([192, 0, 2, 1], 2080) && is_served([127, 0, 0, 1], 2080) && !is_served([127, 0, 0, 1], 80));
    let names = ask(&server, "hostname; grep box /etc/hosts; cat /etc/resolv.conf; busybox nc box 80").await.0;
    assert_eq!(names, format!("box\n{address} box\nnameserver 192.0.2.53\nsearch a.test\noptions ndots:2\nserved\n"));
    for (name, network, target) in [("sibling", network, "127.0.0.1".into()), ("neighbour", other, address.to_string())]
    {
        let client = TaskSpec { network: Some(network), ..rig.task(name, &format!("busybox nc -w 20 {target} 80")) };
        assert_eq!(rig.output(TaskSpec { driver: Driver::RawExec, ..client }).await, "served\n");
    }

    patiently(server.kill()).await;
    assert_ne!(traces(&rig), "");
    for alloc in ["one", "two", "one", "never"] {
        rig.drivers.destroy_network(alloc).await.unwrap();
    }
    assert_eq!(traces(&rig), "");
}

#[tokio::test]
async fn a_lost_namespace_is_rebuilt_and_leaks_nothing() {
    if !own_network(TOOLS) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| {
        config.network.bridge_subnet = "10.9.0.0/24".into();
        config.network.maps_ports_everywhere = false;
    });
    let wanted = NetworkSpec { ports: web(2080), ..spec(&rig, "one", "bridge") };
    let first = rig.drivers.create_network(wanted.clone()).await.unwrap();
    let _still_in_use = std::fs::File::open(&first.namespace).unwrap();
    sh(rig.scratch.path(), &format!("umount -l {}", first.namespace.display()));

    let second = rig.drivers.create_network(wanted.clone()).await.unwrap();
    let left = traces(&rig);
    assert!(second.made_at != first.made_at && !left.contains("10.9.0.2") && left.contains("10.9.0.3"), "{left}");
    let server = rig.drivers.start(TaskSpec { network: Some(second), ..rig.task("t", SERVE) }).await.unwrap();
    until(|| is_served([192, 0, 2, 1], 2080)).await;
    assert!(!is_served([127, 0, 0, 1], 2080));
    patiently(server.kill()).await;
    rig.drivers.destroy_network("one").await.unwrap();

    // A caller that gives up leaves the work to finish, and the removal waits for it.
    tokio::select! {
        _ = rig.drivers.create_network(wanted) => {}
        () = until(|| !rig.drivers.networks().unwrap().is_empty()) => {}
    }
    rig.drivers.destroy_network("one").await.unwrap();
    assert_eq!(traces(&rig), "");
}

#[tokio::test]
async fn an_operators_networks_are_found_and_their_faults_named() {
    if !own_network(TOOLS) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| {
        config.network.cni_config_dir = config.state_dir.with_file_name("cni");
        config.network.cni_path.insert(0, config.state_dir.with_file_name("cni"));
    });
    let link = |ipam| json!({"type": "ptp", "ipMasq": true, "ipam": ipam, "dns": {"nameservers": ["192.0.2.54"]}});
    let pool = |subnet| json!({"type": "host-local", "subnet": subnet});
    let list = |name, plugins| json!({"cniVersion": "1.0.0", "name": name, "plugins": plugins});
    let mut single = link(pool("10.8.0.0/24"));
    (single["name"], single["cniVersion"]) = (json!("single"), json!("0.3.1"));
    sh(rig.scratch.path(), "mkdir cni; echo '{' > cni/0.json");
    let refuser = "#!/bin/sh\necho 'CNI refuser plugin v1.2.3' >&2; echo '{\"msg\": \"not today\"}'; exit 1";
    for (name, text) in [
        ("single.conf", single.to_string()),
        ("half.conflist", list("half", json!([link(pool("10.7.0.0/24")), {"type": "refuser"}])).to_string()),
        ("odd.conflist", list("odd", json!([link(pool("nonsense"))])).to_string()),
        ("absent.conflist", list("absent", json!([{"type": "../../../bin/true"}])).to_string()),
        ("refuser", refuser.into()),
    ] {
        std::fs::write(rig.path("cni").join(name), text).unwrap();
    }
    sh(rig.scratch.path(), "chmod +x cni/refuser");
    let found = rig.drivers.network_attributes().await;
    let modes: Vec<_> = found.keys().filter_map(|name| name.strip_prefix("network.mode.")).collect();
    assert_eq!(modes, ["bridge", "cni.half", "cni.odd", "cni.single", "none"]);
    assert!(found["plugins.cni.version.refuser"] == "v1.2.3" && found.contains_key("plugins.cni.version.portmap"));

    let cni_args = [("IP".into(), "10.8.0.77".into())].into();
    let network =
        rig.drivers.create_network(NetworkSpec { cni_args, ..spec(&rig, "one", "cni/single") }).await.unwrap();
    assert_eq!(network.address, "10.8.0.77".parse().ok());
    let task = TaskSpec { network: Some(network), ..rig.task("t", "grep nameserver /etc/resolv.conf") };
    assert_eq!(rig.output(task).await, "nameserver 192.0.2.54\n");
    rig.drivers.destroy_network("one").await.unwrap();

    let network = rig.drivers.create_network(spec(&rig, "alone", "none")).await.unwrap();
    let task = TaskSpec { network: Some(network), ..rig.task("alone", "busybox ip -o -4 addr | awk '{print $4}'") };
    assert_eq!(rig.output(task).await, "127.0.0.1/8\n");
    rig.drivers.destroy_network("alone").await.unwrap();

    let bridge = || spec(&rig, "one", "bridge");
    for (wanted, words) in [
        (spec(&rig, "one", "cni/half"), "\"refuser\" failed to ADD on the network \"half\": not today"),
        (spec(&rig, "one", "cni/odd"), "nonsense"),
        (spec(&rig, "one", "cni/absent"), "is not in cni_path"),
        (spec(&rig, "one", "cni/other"), "0.json is unusable"),
        (spec(&rig, "one", "tunnel"), "\"tunnel\" is not"),
        (spec(&rig, "../one", "bridge"), "not an allocation's ID"),
        (NetworkSpec { hostname: "a\nb".into(), ..bridge() }, "hostname"),
        (NetworkSpec { cni_args: [("A".into(), "b;IP=1".into())].into(), ..bridge() }, "argument \"A\""),
    ] {
        let error = rig.drivers.create_network(wanted).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
        assert_eq!(traces(&rig), "");
    }
}

#[tokio::test]
async fn containers_and_processes_share_a_network() {
    if !own_network(&[TOOLS, daemon::TOOLS].concat()) {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let rig = Rig::new(Driver::Docker);
    let wanted =
        NetworkSpec { ports: web(2080), hostname: "box".into(), has_containers: true, ..spec(&rig, "one", "bridge") };
    let network = rig.drivers.create_network(wanted.clone()).await.unwrap();
    assert_eq!(rig.drivers.create_network(wanted.clone()).await.unwrap(), network);
    let mut server = TaskSpec { network: Some(network.clone()), ports: web(2080), ..rig.task("server", SERVE) };
    server
        .config
        .extend(map(json!({"ports": ["web"], "extra_hosts": ["far:192.0.2.9"], "dns_servers": ["192.0.2.53"]})));
    let task = rig.drivers.start(server.clone()).await.unwrap();
    until(|| is_served([192, 0, 2, 1], 2080)).await;
    let names = ask(&task, "hostname; grep -E 'box|far' /etc/hosts; grep nameserver /etc/resolv.conf").await.0;
    assert_eq!(names, format!("box\n{} box\n192.0.2.9 far\nnameserver 192.0.2.53\n", network.address.unwrap()));
    assert!(task.is_in_its_cgroup() && !task.advertises_address());
    let mut client = script_task(rig.scratch.path(), Driver::Exec, "client", "busybox nc 127.0.0.1 80");
    client.network = Some(network.clone());
    assert_eq!(rig.output(client).await, "served\n");

    patiently(task.kill()).await;
    sh(rig.scratch.path(), "docker kill pannier_init_one; docker wait pannier_init_one");
    server.network = Some(rig.drivers.create_network(wanted).await.unwrap());
    assert_ne!(server.network, Some(network));
    rig.drivers.start(server.clone()).await.unwrap();
    until(|| is_served([192, 0, 2, 1], 2080)).await;

    rig.drivers.destroy(&server.id).await.unwrap();
    rig.drivers.destroy_network("one").await.unwrap();
    assert_eq!(traces(&rig) + &sh(rig.scratch.path(), "docker ps -aq"), "");
}

#[tokio::test]
async fn another_machine_is_reached_and_reaches_mapped_ports() {
    if !own_network(TOOLS) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| {
        config.network.cni_config_dir = config.state_dir.with_file_name("cni");
        config.network.hairpin_mode = true;
    });
    let addresses = json!({"type": "host-local", "subnet": "10.5.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let own = json!({"cniVersion": "0.4.0", "name": "own", "plugins": [
        {"type": "bridge", "bridge": "own0", "isGateway": true, "ipMasq": true, "hairpinMode": true, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    // The other machine has no route to any group's address.
    let script = format!(
        "mkdir cni; echo '{own}' > cni/own.conflist; ip netns add far; ip link add near type veth peer eth0 netns far
        ip link set near master outer up; ip -n far addr add 192.0.2.2/24 dev eth0; ip -n far link set eth0 up
        ip netns exec far busybox nc -ll -p 81 -e busybox echo far >/dev/null 2>&1 &"
    );
    sh(rig.scratch.path(), &script);
    for (alloc, mode, port) in [("one", "bridge", 2080), ("two", "cni/own", 2081)] {
        let wanted = NetworkSpec { ports: web(port), ..spec(&rig, alloc, mode) };
        let network = Some(rig.drivers.create_network(wanted).await.unwrap());
        let server = rig.drivers.start(TaskSpec { network, ..rig.task(alloc, SERVE) }).await.unwrap();
        until(|| is_served([192, 0, 2, 1], port)).await;
        let from_far = format!("ip netns exec far busybox nc -w 20 192.0.2.1 {port}");
        assert_eq!(sh(rig.scratch.path(), &from_far), "served", "{mode}");
        let from_within = format!("busybox nc -w 20 192.0.2.2 81; busybox nc -w 20 192.0.2.1 {port}");
        assert_eq!(ask(&server, &from_within).await.0, "far\nserved\n", "{mode}");
        assert!(traces(&rig).contains("-p udp"), "{mode}");
        patiently(server.kill()).await;
        rig.drivers.destroy_network(alloc).await.unwrap();
    }
    sh(rig.scratch.path(), "ip link del near");
    assert_eq!(traces(&rig), "");
}
