//! A Docker daemon of the test's own. It runs within [`crate::host::own_network`], where the machine's is hidden.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::host::{Scratch, sh};
use crate::rig::PATIENCE;

pub const TOOLS: &[&str] = &["/usr/sbin/dockerd", "docker", "containerd", "/bin/busybox", "ip", "iptables"];

pub struct Daemon {
    flags: Vec<String>,
    process: Option<Child>,
    pub scratch: Scratch,
}

impl Daemon {
    pub fn new(flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        let mut daemon = Self { flags, process: None, scratch: Scratch::new() };
        sh(daemon.scratch.path(), "echo {} > daemon.json");
        daemon.start();
        daemon
    }

    pub fn start(&mut self) {
        let dir = self.scratch.path();
        let began = Instant::now();
        let mut command = Command::new("/usr/sbin/dockerd");
        command.args(["--storage-driver=vfs", "--iptables=false", "--bridge=none", "--shutdown-timeout=1"]);
        command.args(["--host=unix:///var/run/docker.sock", "--config-file=daemon.json"]).args(&self.flags);
        command.arg(format!("--cgroup-parent=/{}", self.scratch.name())).current_dir(dir);
        self.process = Some(command.stderr(File::create(dir.join("log")).unwrap()).spawn().unwrap());
        while !Command::new("docker").arg("version").output().unwrap().status.success() {
            assert!(began.elapsed() < PATIENCE, "{}", sh(dir, "tail log"));
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
            process.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let script = format!(
            "docker ps -aq | xargs -r docker rm -f; find /sys/fs/cgroup/{0} /sys/fs/cgroup/*/{0} -depth -type d -delete",
            self.scratch.name()
        );
        let _ = Command::new("sh").args(["-c", &script]).output();
        // The rest of it ends with the namespace.
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
