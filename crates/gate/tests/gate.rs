//! The gate on this kernel. Each test has a network namespace of its own.

#[allow(dead_code, reason = "the drivers' tests use more of it")]
#[path = "../../drivers/tests/drivers/host.rs"]
mod host;

use std::io::{Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use host::{own_network, sh};
use pannier_gate::{CgroupGates, Destination, Gate, Rules, Senders, reset_connections};
use rustix::time::{ClockId, clock_gettime};

const LONG: Duration = Duration::from_secs(600);
const PAST: Duration = Duration::ZERO;

fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap()
}

fn to(address: &str, first: u16, last: u16) -> Destination {
    Destination { address: address.parse().unwrap(), ports: first..=last }
}

fn timed(destinations: &[Destination]) -> Rules {
    Rules { timed: destinations.into(), shut: Vec::new() }
}

fn passes(address: &str, port: u16) -> bool {
    let address = SocketAddr::new(address.parse::<IpAddr>().unwrap(), port);
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    socket.send_to(b"write", address).is_ok() && socket.recv(&mut [0; 8]).is_ok()
}

#[test]
fn only_the_storages_addresses_and_ports_are_stopped() {
    if !own_network(&["ip"]) {
        return;
    }
    sh("/".as_ref(), "ip address add fd00::1 dev lo nodad; ip address add fd00::2 dev lo nodad");
    let rules = timed(&[to("127.0.0.2", 2049, 2049), to("fd00::2", 6800, 6802)]);
    let mut gate = Gate::named(b"node");
    gate.set(&rules, now() + LONG).unwrap();
    assert!(passes("127.0.0.2", 2049) && passes("fd00::2", 6800));

    gate.set(&rules, PAST).unwrap();
    for (address, port, is_stopped) in [
        ("127.0.0.2", 2049, true),
        ("127.0.0.2", 2048, false),
        ("127.0.0.2", 2050, false),
        ("127.0.0.3", 2049, false),
        ("fd00::2", 6800, true),
        ("fd00::2", 6802, true),
        ("fd00::2", 6803, false),
        ("fd00::1", 6800, false),
    ] {
        assert_eq!(passes(address, port), !is_stopped, "{address} {port}");
    }
    gate.set(&Rules::default(), PAST).unwrap();
    assert!(passes("127.0.0.2", 2049));
}

#[test]
fn it_shuts_without_its_process_and_a_late_refresh_does_not_open_it() {
    if !own_network(&["ip"]) {
        return;
    }
    let rules = timed(&[to("127.0.0.2", 2049, 2049)]);
    let deadline = now() + Duration::from_millis(300);
    Gate::named(b"node").set(&rules, deadline).unwrap();
    sleep(deadline.saturating_sub(now()));
    assert!(!passes("127.0.0.2", 2049));

    let mut next = Gate::named(b"node");
    next.set(&rules, deadline).unwrap();
    assert!(!passes("127.0.0.2", 2049));
    next.set(&rules, now() + LONG).unwrap();
    assert!(passes("127.0.0.2", 2049));
}

#[test]
fn a_firewall_reload_and_another_nodes_gate_leave_it_shut() {
    if !own_network(&["ip", "nft"]) {
        return;
    }
    let rules = timed(&[to("127.0.0.2", 2049, 2049)]);
    Gate::named(b"node").set(&rules, PAST).unwrap();
    sh("/".as_ref(), "nft flush ruleset; nft add table inet filter; nft flush ruleset");
    let mut other = Gate::named(b"other");
    other.set(&rules, now() + LONG).unwrap();
    assert!(!passes("127.0.0.2", 2049));
    other.set(&Rules::default(), PAST).unwrap();
    assert!(!passes("127.0.0.2", 2049));
    Gate::named(b"node").set(&Rules::default(), PAST).unwrap();
    assert!(passes("127.0.0.2", 2049));
}

#[test]
fn a_refresh_covers_a_new_interface_and_one_that_lost_its_filter() {
    if !own_network(&["ip", "tc"]) {
        return;
    }
    let rules = timed(&[to("127.0.0.2", 2049, 2049)]);
    let mut gate = Gate::named(b"node");
    gate.set(&rules, PAST).unwrap();
    sh("/".as_ref(), "tc qdisc del dev lo clsact; ip link add fresh type bridge");
    assert!(passes("127.0.0.2", 2049));
    gate.set(&rules, PAST).unwrap();
    assert!(!passes("127.0.0.2", 2049));
    assert_eq!(sh("/".as_ref(), "tc filter show dev fresh egress | grep -c pannier-gate"), "1");
}

#[test]
fn a_large_ceph_cluster_fits() {
    if !own_network(&["ip"]) {
        return;
    }
    let hosts: Vec<_> = (0..1000).map(|n| to(&format!("127.1.{}.{}", n / 250, n % 250), 6800, 7568)).collect();
    Gate::named(b"node").set(&timed(&hosts), PAST).unwrap();
    assert!(!passes("127.1.3.249", 7000) && passes("127.1.3.250", 7000));
}

/// What the server has received of a write that was queued behind the shut gate, once the gate is open again.
fn queued_write(resets: bool, port: u16) -> String {
    let storage = [to("127.0.0.2", port, port)];
    let listener = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let mut client = TcpStream::connect(("127.0.0.2", port)).unwrap();
    let (mut server, _) = listener.accept().unwrap();
    let mut gate = Gate::named(b"node");
    gate.set(&Rules { timed: storage.to_vec(), shut: storage.to_vec() }, now() + LONG).unwrap();
    assert_eq!(reset_connections(&storage).unwrap(), 0, "an idle connection is left alone");
    client.write_all(b"stale").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    if resets {
        assert_eq!(reset_connections(&storage).unwrap(), 1);
        assert_eq!(reset_connections(&storage).unwrap(), 0);
    }
    gate.set(&timed(&storage), now() + LONG).unwrap();
    // The answer to this tells the server if the connection is gone.
    server.write_all(b"?").unwrap_or_default();
    let mut received = String::new();
    let _reset = server.read_to_string(&mut received);
    received
}

#[test]
fn a_queued_write_never_arrives_once_its_connection_is_reset() {
    if own_network(&["ip"]) {
        assert_eq!(queued_write(false, 2050), "stale");
        assert_eq!(queued_write(true, 2049), "");
    }
}

/// A cgroup of version 2, which is removed when it is dropped.
struct OwnCgroup(Senders);

impl OwnCgroup {
    fn new() -> Self {
        let roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let root = roots.into_iter().find(|root| root.join("cgroup.controllers").exists()).unwrap();
        let dir = root.join(format!("pannier-gate-test-{}", std::process::id()));
        std::fs::create_dir(&dir).unwrap();
        Self(Senders { id: dir.metadata().unwrap().ino(), dir })
    }

    fn command(&self, script: &str) -> std::process::Command {
        let mut command = std::process::Command::new("bash");
        command.arg("-c").arg(format!("echo 0 > {}/cgroup.procs; {script}", self.0.dir.display()));
        command
    }
}

impl Drop for OwnCgroup {
    fn drop(&mut self) {
        let _gone = std::fs::remove_dir(&self.0.dir);
    }
}

#[test]
fn a_cgroups_gate_stops_it_alone_and_what_it_leaves_unsent_never_arrives() {
    if !own_network(&["ip", "bash"]) {
        return;
    }
    let cgroup = OwnCgroup::new();
    let until = |deadline| [(cgroup.0.clone(), deadline)].into();
    let sends = || cgroup.command("echo write > /dev/udp/127.0.0.2/9").output().unwrap().status.success();
    CgroupGates::inheriting([]).set(&until(PAST)).unwrap();
    assert!(!sends() && passes("127.0.0.2", 9));
    let mut gates = CgroupGates::inheriting([cgroup.0.clone()]);
    gates.set(&[].into()).unwrap();
    assert!(sends());

    gates.set(&until(now() + LONG)).unwrap();
    let storage = TcpListener::bind("127.0.0.2:8888").unwrap();
    let script = "exec 3<> /dev/tcp/127.0.0.2/8888; printf early >&3; read; printf late >&3";
    let mut daemon = cgroup.command(script).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let (mut connection, _) = storage.accept().unwrap();
    connection.read_exact(&mut [0; 5]).unwrap();
    gates.set(&until(PAST)).unwrap();
    assert!(daemon.wait().unwrap().success());
    drop(cgroup);
    gates.set(&[].into()).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(4))).unwrap();
    assert_eq!(connection.read(&mut [0; 4]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
