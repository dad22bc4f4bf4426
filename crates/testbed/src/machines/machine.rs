//! One virtual machine. It can lose its power or its cable, and be paused.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, OnceLock};

use super::guest::GuestAgent;
use super::{debian, sh};
use crate::host::{BRIDGE, ip};
use crate::process::clean;
use crate::wait::lock;
use crate::{Outcome, until};

const MEMORY_MB: u32 = 1536;
/// Each saves seconds under emulation.
const SHORTCUTS: &str = "quiet mitigations=off cryptomgr.notests init_on_alloc=0 fsck.mode=skip";

pub struct Machine {
    pub name: String,
    pub address: Ipv4Addr,
    /// It has the machine's disks, its `console.log`, and the socket of QEMU's `monitor`.
    pub dir: PathBuf,
    /// The machine sees it at `/shared`, also without its cable.
    shared: PathBuf,
    hides_hypervisor: bool,
    qemu: Mutex<Option<Child>>,
    guest: Mutex<Option<GuestAgent>>,
}

/// A `/dev/kvm` is no proof: it is also there where the processor offers no virtualisation.
fn has_kvm() -> bool {
    static HAS_KVM: OnceLock<bool> = OnceLock::new();
    *HAS_KVM.get_or_init(|| {
        let start = "echo quit | qemu-system-x86_64 -accel kvm -cpu host -nodefaults -display none -S -monitor stdio";
        sh("/".as_ref(), &format!("grep -qwE 'vmx|svm' /proc/cpuinfo; {start}")).result().is_ok()
    })
}

impl Machine {
    pub(super) fn new(name: &str, address: Ipv4Addr, root: &Path, hides_hypervisor: bool) -> Self {
        let dir = root.join(name);
        fs::create_dir(&dir).unwrap();
        let system = debian::dir().join("disk");
        sh(&dir, &format!("cp --sparse=always {} system.img", system.display())).success();
        ip(&format!("tuntap add {name} mode tap"));
        ip(&format!("link set {name} master {BRIDGE} up"));
        Self {
            name: name.into(),
            address,
            dir,
            shared: root.join("shared"),
            hides_hypervisor,
            qemu: Mutex::default(),
            guest: Mutex::default(),
        }
    }

    fn qemu_command(&self) -> Command {
        let Self { name, address, .. } = self;
        let system = debian::dir();
        let mut command = clean("qemu-system-x86_64");
        command.current_dir(&self.dir).args(["-nodefaults", "-display", "none", "-no-reboot"]);
        command.args(["-m", &MEMORY_MB.to_string()]);

        // Emulated vector instructions are slower than the plain code that programs fall back on.
        let (accelerator, model) = if has_kvm() { ("kvm", "host") } else { ("tcg", "Nehalem,+rdrand") };
        let disguise = if self.hides_hypervisor { ",-hypervisor,kvm=off" } else { "" };
        command.args(["-accel", accelerator, "-cpu", &format!("{model}{disguise}")]);
        if self.hides_hypervisor {
            command.args(["-smbios", "type=0,vendor=Acme"]);
            for table in 1..=3 {
                command.args(["-smbios", &format!("type={table},manufacturer=Acme,version=1")]);
            }
            command.args(["-smbios", "type=1,product=Server"]);
        }

        let network = format!("net.ifnames=0 ip={address}:::255.255.255.0::eth0:off systemd.hostname={name}");
        command.arg("-kernel").arg(system.join("kernel")).arg("-initrd").arg(system.join("initrd"));
        command.args(["-append", &format!("root=/dev/vda rw console=ttyS0 panic=-1 {network} {SHORTCUTS}")]);
        command.args(["-drive", "file=system.img,format=raw,if=virtio"]);
        if self.dir.join("data.img").exists() {
            command.args(["-drive", "file=data.img,format=raw,if=virtio"]);
        }
        let shared = self.shared.display();
        command.args(["-virtfs", &format!("local,mount_tag=shared,security_model=passthrough,path={shared}")]);

        let card = format!("virtio-net-pci,netdev=cable,romfile=,mac=02:00:00:00:00:{:02x}", address.octets()[3]);
        command.args(["-netdev", &format!("tap,id=cable,ifname={name},script=no,downscript=no"), "-device", &card]);

        command.args(["-chardev", "file,id=console,path=console.log,append=on", "-serial", "chardev:console"]);
        command.args(["-monitor", "unix:monitor,server=on,wait=off"]);
        command.args(["-chardev", "socket,id=guest,path=guest,server=on,wait=off", "-device", "virtio-serial"]);
        command.args(["-device", "virtserialport,chardev=guest,name=org.qemu.guest_agent.0"]);
        command
    }

    /// Returns at once. The first script waits for the boot.
    pub fn power_on(&self) {
        assert!(!self.has_power(), "{} is running already", self.name);
        let log = File::create(self.dir.join("qemu.log")).unwrap();
        *lock(&self.qemu) = Some(self.qemu_command().stderr(log).spawn().unwrap());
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

    /// Returns once QEMU has carried out the command.
    pub fn tell_monitor(&self, command: &str) {
        let mut monitor = UnixStream::connect(self.dir.join("monitor")).unwrap();
        monitor.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut heard = String::new();
        while heard.matches("(qemu) ").count() < 2 {
            let mut byte = [0];
            monitor.read_exact(&mut byte).unwrap();
            heard.push(byte[0].into());
        }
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
        until(&format!("`{script}` has ended on {}", self.name), || {
            self.with_guest(|guest| guest.outcome(script, &pid))
        })
    }

    /// What a script prints, without its last line end.
    #[track_caller]
    pub fn read(&self, script: &str) -> String {
        self.sh(script).success().trim_end().into()
    }

    /// What the agent and the guard have logged since the machine booted.
    pub fn agent_log(&self) -> String {
        self.read("journalctl --boot --unit pannier --output cat")
    }
}
