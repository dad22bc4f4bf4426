//! One virtual machine. It can lose its power or its cable, and be paused.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::guest::GuestAgent;
use super::{qemu, sh, template};
use crate::host::{BRIDGE, ip};
use crate::wait::lock;
use crate::{Outcome, until};

/// It sees the scenario's `shared` directory at `/shared`, also without its cable.
pub struct Machine {
    pub name: String,
    pub address: Ipv4Addr,
    /// It has the machine's disks, its `console.log`, and the socket of QEMU's `monitor`.
    pub dir: PathBuf,
    hides_hypervisor: bool,
    qemu: Mutex<Option<Child>>,
    guest: Mutex<Option<GuestAgent>>,
}

impl Machine {
    pub(super) fn new(name: &str, address: Ipv4Addr, root: &Path, hides_hypervisor: bool) -> Self {
        let dir = root.join(name);
        fs::create_dir(&dir).unwrap();
        sh(&dir, "mkfs.ext4 -q -E lazy_journal_init data.img 8G").success();
        ip(&format!("tuntap add {name} mode tap"));
        ip(&format!("link set {name} master {BRIDGE} up"));
        Self { name: name.into(), address, dir, hides_hypervisor, qemu: Mutex::default(), guest: Mutex::default() }
    }

    /// Starts it for the first time.
    pub(super) fn start_from(&self, template: &Path) {
        let template = template.display();
        sh(&self.dir, &format!("cp --sparse=always {template}/system.img .")).success();
        self.launch(&["-incoming", &format!("exec:cat {template}/memory")]);
        until("the machine is loaded", || !self.tell_monitor("info status").contains("inmigrate"));
        self.resume();
        self.sh(&template::script_to_become(&self.name, self.address)).success();
    }

    /// Returns at once. The first script waits for the boot.
    pub fn power_on(&self) {
        self.launch(&[]);
    }

    pub(super) fn launch(&self, options: &[&str]) {
        assert!(!self.has_power(), "{} is running already", self.name);
        let log = File::create(self.dir.join("qemu.log")).unwrap();
        let mut command = qemu::command(&self.name, self.address, self.hides_hypervisor);
        *lock(&self.qemu) = Some(command.current_dir(&self.dir).args(options).stderr(log).spawn().unwrap());
        let guest = until("QEMU listens", || {
            assert!(self.has_power(), "QEMU failed: {}", fs::read_to_string(self.dir.join("qemu.log")).unwrap());
            GuestAgent::connect(&self.dir.join("guest")).ok()
        });
        *lock(&self.guest) = Some(guest);
    }

    /// No process gets a last word, no peer is told, and all that is only in the machine's memory is lost.
    pub fn power_off(&self) {
        if let Some(mut qemu) = lock(&self.qemu).take() {
            qemu.kill().and_then(|()| qemu.wait()).unwrap();
        }
    }

    pub fn has_power(&self) -> bool {
        lock(&self.qemu).as_mut().is_some_and(|qemu| qemu.try_wait().unwrap().is_none())
    }

    /// It loses the servers and the storage alike, in silence.
    pub fn pull_cable(&self) {
        ip(&format!("link set {} nomaster", self.name));
    }

    pub fn restore_cable(&self) {
        ip(&format!("link set {} master {BRIDGE}", self.name));
    }

    /// As a hypervisor does for a snapshot. The machine's clocks stop too.
    pub fn pause(&self) {
        self.tell_monitor("stop");
    }

    pub fn resume(&self) {
        self.tell_monitor("cont");
    }

    /// Returns what QEMU has printed, once it has carried out the command.
    pub fn tell_monitor(&self, command: &str) -> String {
        let mut monitor = UnixStream::connect(self.dir.join("monitor")).unwrap();
        monitor.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut heard = String::new();
        while heard.matches("(qemu) ").count() < 2 {
            let mut byte = [0];
            monitor.read_exact(&mut byte).unwrap();
            heard.push(byte[0].into());
        }
        heard
    }

    fn with_guest<T>(&self, ask: impl FnOnce(&mut GuestAgent) -> io::Result<T>) -> T {
        let answer = ask(lock(&self.guest).as_mut().expect("the machine was powered on"));
        answer.unwrap_or_else(|error| panic!("{} does not answer: {error}", self.name))
    }

    /// Starts a script as root, and does not wait for it.
    pub fn start(&self, script: &str) {
        self.with_guest(|guest| guest.start(script));
    }

    /// Runs a script as root. It stops at the first command that fails.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        let pid = self.with_guest(|guest| guest.start(script));
        let began = Instant::now();
        until(&format!("`{script}` has ended on {}", self.name), || {
            // Each question costs the machine time.
            sleep((began.elapsed() / 5).min(Duration::from_secs(2)));
            self.with_guest(|guest| guest.outcome(script, &pid))
        })
    }

    /// What a script prints, without its last line end.
    #[track_caller]
    pub fn read(&self, script: &str) -> String {
        self.sh(script).success().trim_end().into()
    }

    pub fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("console.log")).unwrap_or_default()).into_owned()
    }

    /// What the agent and the guard have logged since the machine booted. The guard is outside the unit.
    pub fn agent_log(&self) -> String {
        self.read("journalctl --boot --identifier pannier --output cat")
    }
}
