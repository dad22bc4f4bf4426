//! One node's drivers, which leave nothing behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pannier_driver::*;
use pannier_drivers::*;
use pannier_linux::Cgroup;
use serde_json::{Value, json};

use crate::host::{Image, Scratch};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Appends to `ticks` in the working directory for ever.
pub const TICK: &str = "while :; do echo >> ticks; sleep 0.01; done";

pub struct Rig {
    pub drivers: Drivers,
    pub config: Config,
    pub driver: Driver,
    pub image: Option<Image>,
    pub scratch: Scratch,
}

pub fn config_in(dir: &Path) -> Config {
    // Deeper than a socket's address allows.
    let mut config = Config::new(dir.join("s".repeat(120)));
    config.cgroup_parent = dir.file_name().unwrap().to_str().unwrap().into();
    config.raw_exec_enabled = true;
    config.user_denylist.clear();
    config.docker.infra_image = format!("{}:test", config.cgroup_parent.to_lowercase());
    config
}

impl Rig {
    pub fn new(driver: Driver) -> Self {
        Self::with(driver, |_| {})
    }

    pub fn with(driver: Driver, change: impl FnOnce(&mut Config)) -> Self {
        let scratch = Scratch::new();
        let mut config = config_in(scratch.path());
        change(&mut config);
        let image = (driver == Driver::Docker).then(|| Image::import(Scratch::new().path(), &scratch.name()));
        Self { drivers: Drivers::new(config.clone()).unwrap(), config, driver, image, scratch }
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.scratch.path().join(below)
    }

    pub fn read(&self, below: &str) -> String {
        fs::read_to_string(self.path(below)).unwrap_or_default()
    }

    /// A shell script that runs in `a/NAME/local`.
    pub fn task(&self, name: &str, script: &str) -> TaskSpec {
        let mut spec = script_task(self.scratch.path(), self.driver, name, script);
        spec.config.extend(self.image.iter().map(|image| ("image".into(), json!(image.0))));
        spec
    }

    pub async fn run(&self, spec: TaskSpec) -> Exit {
        patiently(self.drivers.start(spec).await.unwrap().wait()).await
    }

    /// The standard output of a task that must succeed.
    pub async fn output(&self, spec: TaskSpec) -> String {
        let logs = format!("a/alloc/logs/{}", spec.name);
        let exit = self.run(spec).await;
        assert!(exit.success(), "{exit:?}: {}", self.read(&format!("{logs}.stderr.0")));
        self.read(&format!("{logs}.stdout.0"))
    }

    pub async fn until_exists(&self, below: &str) {
        until(|| self.path(below).exists()).await;
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let config = self.config.clone();
        let clean = async move {
            let drivers = Drivers::new(config).unwrap();
            for task in drivers.tasks().unwrap() {
                drivers.destroy(&task).await.unwrap();
            }
            // The helpers' cgroup lies below the parent, like those of tasks that never started.
            let Some(helpers) = drivers.helper_cgroup("supervisors") else { return };
            let mut parent = serde_json::to_value(&helpers).unwrap();
            parent["path"] = json!(helpers.path().parent());
            let parent: Cgroup = serde_json::from_value(parent).unwrap();
            until(|| parent.kill_frozen().and_then(|()| parent.remove()).is_ok()).await;
        };
        let cleaned = std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(clean)).join();
        assert!(cleaned.is_ok() || std::thread::panicking());
    }
}

pub fn script_task(dir: &Path, driver: Driver, name: &str, script: &str) -> TaskSpec {
    let config = map(json!({"command": "/bin/sh", "args": ["-c", format!("cd local; {script}")]}));
    TaskSpec::new(TaskId::new(dir.file_name().unwrap().to_str().unwrap(), name), name, driver, config, &dir.join("a"))
}

pub fn map(value: Value) -> ConfigMap {
    serde_json::from_value(value).unwrap()
}

pub fn mount(host_path: PathBuf, task_path: &str, read_only: bool) -> Mount {
    Mount { host_path, task_path: task_path.into(), read_only, propagation: Propagation::Private }
}

pub fn shell(script: &str, has_terminal: bool) -> ExecSpec {
    ExecSpec { argv: ["/bin/sh", "-c", script].map(String::from).into(), has_terminal }
}

/// The standard output, standard error and exit code of a script that is run within a task.
pub async fn ask(task: &Task, script: &str) -> (String, String, i32) {
    finish(patiently(task.exec(shell(script, false))).await.unwrap().output).await
}

pub async fn finish(mut output: tokio::sync::mpsc::Receiver<ExecOutput>) -> (String, String, i32) {
    let mut out = String::new();
    let mut err = String::new();
    loop {
        match patiently(output.recv()).await.unwrap() {
            ExecOutput::Stdout(bytes) => out.push_str(&String::from_utf8_lossy(&bytes)),
            ExecOutput::Stderr(bytes) => err.push_str(&String::from_utf8_lossy(&bytes)),
            ExecOutput::Exited(code) => return (out, err, code),
        }
    }
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap()
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The processes whose command line contains a text.
pub fn processes_with(text: &str) -> Vec<i32> {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let matches = |pid: &i32| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(text));
    pids.filter(matches).collect()
}
