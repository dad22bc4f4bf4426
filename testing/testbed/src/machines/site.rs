//! The machines of one scenario, around a [`Cluster`] that has only its server.

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::time::{Duration, Instant};
use std::{fs, thread};

use xtask::dist::{Compression, pack};

use super::{Machine, Nas, Setup, registry, template};
use crate::cluster::OPEN;
use crate::{Cluster, Outcome, audit, report};

const NAS_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 5);
const INSTALL: &str = "dpkg --install --force-unsafe-io /shared/pannier.deb";
const LINES_SHOWN: usize = 60;

pub struct Site {
    pub nodes: Vec<Machine>,
    nas: Option<Nas>,
    cluster: Cluster,
    setup: Setup,
    began: Instant,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Site {
    pub(super) fn new(cluster: Cluster, setup: Setup) -> Self {
        let machine = |name: &str, address| Machine::new(name, address, &cluster.root, setup.hides_hypervisor);
        let names = (1..=setup.nodes).map(|number| format!("n{number}"));
        let nodes = names.map(|name| machine(&name, crate::cluster::address_of(&name))).collect();
        let nas = setup.has_nas.then(|| Nas(machine("nas", NAS_ADDRESS)));
        Self { nodes, nas, cluster, setup, began: Instant::now() }
    }

    pub(super) fn start(&self) {
        if !self.setup.images.is_empty() {
            registry::start(&self.root);
        }
        let images: Vec<_> = self.setup.images.iter().map(|image| registry::publish(&self.root, image)).collect();
        let template = template::get(&self.root, self.setup.hides_hypervisor, &images);
        thread::scope(|scope| self.machines().for_each(|machine| _ = scope.spawn(|| machine.start_from(&template))));
        self.cluster.start();
        let [tarball, package] = pack(&self.root.join("shared/bin/pannier"), &self.root, Compression::None).unwrap();
        fs::remove_file(tarball).unwrap();
        fs::rename(package, self.root.join("shared/pannier.deb")).unwrap();
        if self.setup.is_bare {
            return self.on_each_node(|node| _ = node.sh(INSTALL).success());
        }
        self.on_each_node(|node| self.install(node));
        self.note("the nodes are ready");
    }

    /// Makes a machine a node, from the package and by its unit.
    pub fn install(&self, machine: &Machine) {
        let config = format!(
            r#"data_dir = "/var/lib/pannier"
            bind_addr = "{}"
            {OPEN}
            client {{
              enabled = true
              servers = ["{}"]
              network_interface = "eth0"
              cpu_total_compute = 4000
              memory_total_mb = 4000
              host_volume "shared" {{
                path = "/shared"
              }}
            }}
            plugin "raw_exec" {{
              config {{
                enabled = true
              }}
            }}
            plugin "docker" {{
              config {{
                allow_privileged = true
                auth {{
                  config = "/root/.docker/config.json"
                }}
                gc {{
                  image = false
                }}
                volumes {{
                  enabled = true
                }}
              }}
            }}"#,
            machine.address,
            self.host("s1").address,
        );
        let script = format!(
            "{INSTALL}
            cat > /etc/pannier/node.hcl <<'END'\n{config}\nEND
            systemctl enable --now --no-reload pannier
            sync"
        );
        machine.sh(&script).success();
        self.await_node(&machine.name, "ready");
    }

    /// Reports a step of the scenario, with the time since it began.
    pub fn note(&self, step: &str) {
        report(format_args!("{:4} s  {step}", self.began.elapsed().as_secs()));
    }

    #[track_caller]
    pub fn nas(&self) -> &Nas {
        self.nas.as_ref().expect("the setup has a NAS")
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.nodes.iter().chain(self.nas.as_deref())
    }

    #[track_caller]
    pub fn machine(&self, name: &str) -> &Machine {
        self.machines().find(|machine| machine.name == name).expect("there is a machine of that name")
    }

    /// Side by side.
    pub fn on_each_node(&self, work: impl Fn(&Machine) + Sync) {
        thread::scope(|scope| self.nodes.iter().for_each(|node| _ = scope.spawn(|| work(node))));
    }

    /// Copies a program to where every machine sees it, and returns its path there.
    pub fn share_program(&self, variable: &str, name: &str) -> String {
        fs::copy(std::env::var_os(variable).unwrap(), self.root.join("shared/bin").join(name)).unwrap();
        format!("/shared/bin/{name}")
    }

    pub(super) fn assert_no_panic(&self) {
        let of_nodes = self.nodes.iter().filter(|node| node.has_power()).map(Machine::agent_log);
        for log in of_nodes.chain(self.hosts().iter().map(|server| server.log())) {
            assert!(!log.contains("panicked at"), "an agent panicked: {log}");
        }
    }

    pub(super) fn print_evidence(&self) {
        audit::report(&self.cluster);
        for machine in self.machines() {
            let console = machine.console();
            let lines: Vec<_> = console.lines().collect();
            let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            println!("--- the console of {}\n{last}", machine.name);
        }
        for machine in self.machines().filter(|machine| machine.has_power()) {
            machine.resume();
            let script = format!(
                "journalctl --boot --lines {LINES_SHOWN} --output short-monotonic
                tail -n 15 /var/lib/pannier/alloc/*/alloc/logs/*.stderr.0"
            );
            println!("--- the logs of {}\n{}", machine.name, machine.sh(&script).stdout);
        }
    }

    /// For someone who looks into a scenario: runs each `shared/NAME.sh` that appears on the machine of that name,
    /// and leaves `NAME.out`, until `shared/end` appears.
    pub(super) fn take_scripts(&self) {
        let shared = self.root.join("shared");
        while !shared.join("end").exists() {
            for machine in self.machines() {
                let file = shared.join(&machine.name).with_extension("sh");
                let Ok(script) = fs::read_to_string(&file) else { continue };
                let Outcome { stdout, stderr, .. } = machine.sh(&script);
                fs::write(file.with_extension("out"), stdout + &stderr).unwrap();
                fs::remove_file(file).unwrap();
            }
            thread::sleep(Duration::from_millis(200));
        }
    }
}
