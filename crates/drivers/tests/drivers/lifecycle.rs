//! What holds for every driver.

use std::fs;
use std::task::Poll;
use std::time::Duration;

use pannier_driver::*;
use pannier_drivers::*;
use pannier_linux::Cgroup;

use crate::host::{self, has, isolated, rootless, sh};
use crate::rig::*;

macro_rules! on {
    ($module:ident, $driver:ident, $ready:expr, [$($test:ident),*]) => {
        mod $module {
            use super::*;
            $(#[tokio::test]
            async fn $test() {
                if $ready {
                    super::$test(&Rig::new(Driver::$driver)).await;
                }
            })*
        }
    };
}

pub(crate) use on;

macro_rules! with_cgroups {
    ($module:ident, $driver:ident, $ready:expr) => {
        on!(
            $module,
            $driver,
            $ready,
            [
                keeps_output_and_exit,
                stops_every_process,
                is_adopted,
                survives_a_start_cut_short,
                pauses_while_frozen,
                dies_frozen_without_running,
                rotates_logs
            ]
        );
    };
}

with_cgroups!(docker, Docker, has(&["root", "dockerd", "/bin/busybox"]));
with_cgroups!(exec, Exec, isolated(&[]));
with_cgroups!(raw_exec, RawExec, isolated(&[]));
on!(
    cgroup_v2,
    Exec,
    isolated(&[]) && only_v2(),
    [stops_every_process, pauses_while_frozen, dies_frozen_without_running]
);
on!(rootless_exec, Exec, rootless(&[]) && no_cgroups(), [keeps_output_and_exit, stops_every_process, is_degraded]);
on!(rootless_raw_exec, RawExec, rootless(&[]) && no_cgroups(), [stops_every_process, is_adopted, is_degraded]);
on!(limited_exec, Exec, isolated(&[]), [reports_running_out_of_memory, ends_with_its_supervisor, has_its_cpu_weight]);
on!(
    limited_docker,
    Docker,
    has(&["root", "dockerd", "/bin/busybox"]),
    [reports_running_out_of_memory, has_its_cpu_weight]
);
on!(forking_raw_exec, RawExec, isolated(&[]), [always_finishes_freezing]);
on!(orphaned_raw_exec, RawExec, isolated(&[]), [ends_with_its_supervisor]);

pub fn only_v2() -> bool {
    sh("/".as_ref(), "findmnt -nlo TARGET -t cgroup | xargs -r umount");
    true
}

/// A real user who is not root cannot write to them. A mapped root could.
pub fn no_cgroups() -> bool {
    sh("/".as_ref(), "mount -t tmpfs -o ro none /sys/fs/cgroup");
    true
}

async fn keeps_output_and_exit(rig: &Rig) {
    let mut spec = rig.task("t", "echo \"$WORD\"; echo err >&2; exit 7");
    spec.env.insert("WORD".into(), "two words".into());
    assert!(rig.drivers.fingerprint().await[&rig.driver].healthy);
    rig.drivers.prepare(spec.driver, &spec.config).await.unwrap();
    for runs in 1..=2 {
        let exit = rig.run(spec.clone()).await;
        assert_eq!((exit.code, exit.signal, exit.oom_killed, exit.lost), (7, None, false, None));
        assert_eq!(rig.read("a/alloc/logs/t.stdout.0"), "two words\n".repeat(runs));
        assert_eq!(rig.read("a/alloc/logs/t.stderr.0"), "err\n".repeat(runs));
    }
    rig.drivers.destroy(&spec.id).await.unwrap();
    rig.drivers.destroy(&spec.id).await.unwrap();
    assert!(matches!(rig.drivers.adopt(&spec.id).await, Ok(Adopted::NotStarted)));
    assert_eq!(rig.drivers.tasks().unwrap(), []);
}

async fn stops_every_process(rig: &Rig) {
    let mark = format!("mark-{}", rig.scratch.name());
    let stray = format!("(setsid sh -c 'trap \"\" INT TERM; touch $1; while :; do sleep 1; done' {mark} $UP &)");
    for (name, traps, grace, code) in [
        ("polite", "trap 'exit 3' INT TERM; trap 'touch hup' HUP", PATIENCE, 3),
        ("deaf", "trap '' INT TERM; trap 'touch hup' HUP", Duration::from_millis(50), 137),
    ] {
        let spec = rig.task(name, &format!("{traps}; UP=up; {stray}; {TICK}"));
        let task = rig.drivers.start(spec.clone()).await.unwrap();
        rig.until_exists(&format!("a/{name}/local/up")).await;
        assert_eq!(rig.drivers.start(spec).await.unwrap_err().kind, ErrorKind::AlreadyRunning);
        task.signal("SIGHUP".parse().unwrap()).await.unwrap();
        rig.until_exists(&format!("a/{name}/local/hup")).await;
        assert_ne!(processes_with(&mark), [0; 0]);
        assert_eq!(patiently(task.stop(None, grace)).await.code, code);
        assert_eq!(processes_with(&mark), [0; 0]);
    }
}

async fn is_adopted(rig: &Rig) {
    let script = "until [ -e go ]; do sleep 0.01; done; echo late; exit 9";
    let [stays, ends] = ["stays", "ends"].map(|name| TaskSpec { run: 4, ..rig.task(name, script) });
    for spec in [&stays, &ends] {
        let first = Drivers::new(rig.config.clone()).unwrap();
        first.start(spec.clone()).await.unwrap();
        first.shut_down().await;
    }
    fs::write(rig.path("a/ends/local/go"), "").unwrap();
    until(|| rig.read("a/alloc/logs/ends.stdout.0") == "late\n").await;
    let exit = match rig.drivers.adopt(&ends.id).await.unwrap() {
        Adopted::Running(task) => patiently(task.wait()).await,
        Adopted::Exited { exit, .. } => exit,
        Adopted::NotStarted => panic!("the task was forgotten"),
    };
    assert_eq!(exit.code, 9);
    assert!(matches!(rig.drivers.adopt(&ends.id).await, Ok(Adopted::Exited { run: 4, exit, .. }) if exit.code == 9));

    let Adopted::Running(task) = rig.drivers.adopt(&stays.id).await.unwrap() else { panic!("the task has ended") };
    fs::write(rig.path("a/stays/local/go"), "").unwrap();
    assert_eq!((task.run(), patiently(task.wait()).await.code), (4, 9));
    assert_eq!(rig.read("a/alloc/logs/stays.stdout.0"), "late\n");
}

#[tokio::test]
async fn a_task_outlives_a_killed_agent() {
    let script = "until [ -e go ]; do sleep 0.01; done; echo late; exit 9";
    if let Some(dir) = host::role().as_deref().and_then(|role| role.strip_prefix("agent:")) {
        let drivers = Drivers::new(config_in(dir.as_ref())).unwrap();
        let _task = drivers.start(script_task(dir.as_ref(), Driver::Exec, "t", script)).await.unwrap();
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL).unwrap();
    }
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let agent = host::this_test(&[], &format!("agent:{}", rig.scratch.path().display())).output().unwrap();
    assert_eq!(agent.status.code(), None);
    fs::write(rig.path("a/t/local/go"), "").unwrap();
    until(|| processes_with("pannier-helper").is_empty()).await;
    let adopted = rig.drivers.adopt(&rig.task("t", "").id).await.unwrap();
    assert!(matches!(adopted, Adopted::Exited { exit, .. } if exit.code == 9));
    assert_eq!(rig.read("a/alloc/logs/t.stdout.0"), "late\n");
}

/// Abandons a start at each point where it waits, as the agent's death would.
async fn survives_a_start_cut_short(rig: &Rig) {
    let mark = format!("mark-{}", rig.scratch.name());
    let spec = rig.task("t", &format!(": {mark}; {TICK}"));
    for steps in 1.. {
        let mut start = Box::pin(rig.drivers.start(spec.clone()));
        let mut left = steps;
        let finished = std::future::poll_fn(|context| match start.as_mut().poll(context) {
            Poll::Pending if left > 1 => {
                left -= 1;
                Poll::Pending
            }
            other => Poll::Ready(matches!(other, Poll::Ready(Ok(_)))),
        })
        .await;
        drop(start);
        match patiently(rig.drivers.adopt(&spec.id)).await.unwrap() {
            Adopted::Running(task) => assert_eq!(patiently(task.kill()).await.code, 137),
            _ => assert!(!finished),
        }
        assert_eq!(processes_with(&mark), [0; 0]);
        if finished {
            break;
        }
        assert!(steps < 100, "it never starts");
    }
}

async fn frozen_ticker(rig: &Rig) -> (TaskSpec, Cgroup, Task) {
    let spec = rig.task("t", &format!("trap 'touch ran' INT TERM; {TICK}"));
    let cgroup = rig.drivers.cgroup(&spec.id).unwrap().unwrap();
    let cgroup: Cgroup = serde_json::from_str(&serde_json::to_string(&cgroup).unwrap()).unwrap();
    assert!(cgroup.is_empty().unwrap());
    let task = rig.drivers.start(spec.clone()).await.unwrap();
    rig.until_exists("a/t/local/ticks").await;
    cgroup.freeze().unwrap();
    until(|| cgroup.is_frozen().unwrap()).await;
    assert!(!cgroup.is_empty().unwrap());
    (spec, cgroup, task)
}

async fn pauses_while_frozen(rig: &Rig) {
    let (_, cgroup, task) = frozen_ticker(rig).await;
    let ticks = rig.read("a/t/local/ticks");
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(rig.read("a/t/local/ticks"), ticks);
    cgroup.thaw().unwrap();
    until(|| rig.read("a/t/local/ticks") != ticks).await;

    cgroup.freeze().unwrap();
    until(|| cgroup.is_frozen().unwrap()).await;
    assert_eq!(patiently(task.stop(None, Duration::from_millis(100))).await.code, 137);
    assert!(cgroup.is_empty().unwrap() && cgroup.is_frozen().unwrap() && !rig.path("a/t/local/ran").exists());
}

/// The shell is within `vfork` for much of its time, and a freeze that met it there used to wait for ever.
async fn always_finishes_freezing(rig: &Rig) {
    let spec = rig.task("t", "touch up; while :; do /bin/true; done");
    let cgroup = rig.drivers.cgroup(&spec.id).unwrap().unwrap();
    let _task = rig.drivers.start(spec).await.unwrap();
    rig.until_exists("a/t/local/up").await;
    for _ in 0..300 {
        cgroup.freeze().unwrap();
        until(|| cgroup.is_frozen().unwrap()).await;
        cgroup.thaw().unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn dies_frozen_without_running(rig: &Rig) {
    let (spec, cgroup, task) = frozen_ticker(rig).await;
    let ticks = rig.read("a/t/local/ticks");
    cgroup.kill_frozen().unwrap();
    assert_eq!(patiently(task.wait()).await.signal, Some(9));
    assert!(cgroup.is_empty().unwrap());
    let refusal = rig.drivers.start(spec.clone()).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Frozen && refusal.is_retryable());
    assert_eq!(rig.read("a/t/local/ticks"), ticks);

    // This freeze comes after the start has looked, and before any process exists.
    cgroup.thaw().unwrap();
    let mut start = Box::pin(rig.drivers.start(TaskSpec { run: 77, ..spec.clone() }));
    let record = rig.config.state_dir.join(spec.id.as_str()).join("task.json");
    let launcher = rig.drivers.helper_cgroup("supervisors").unwrap();
    launcher.freeze().unwrap();
    tokio::select! {
        _ = &mut start => panic!("it started without its helper"),
        () = until(|| fs::read_to_string(&record).is_ok_and(|text| text.contains("\"run\":77"))) => {}
    }
    cgroup.freeze().unwrap();
    launcher.thaw().unwrap();
    tokio::select! {
        started = &mut start => panic!("it did not wait: {started:?}"),
        () = async { until(|| !cgroup.is_empty().unwrap()).await; tokio::time::sleep(Duration::from_millis(200)).await } => {}
    }
    drop(start);
    patiently(rig.drivers.destroy(&spec.id)).await.unwrap();
    assert_eq!(rig.read("a/t/local/ticks"), ticks);
}

async fn rotates_logs(rig: &Rig) {
    let mut spec = rig.task("t", "seq 1000 1999");
    spec.logs = Logs { disabled: false, max_files: 3, max_file_bytes: 502 };
    assert!(rig.run(spec).await.success());
    assert_eq!(sh(&rig.path("a/alloc/logs"), "echo t.stdout.*"), "t.stdout.7 t.stdout.8 t.stdout.9");
    let kept: String = (7..=9).map(|index| rig.read(&format!("a/alloc/logs/t.stdout.{index}"))).collect();
    assert_eq!(kept, (1700..2000).map(|number| format!("{number}\n")).collect::<String>());
}

async fn is_degraded(rig: &Rig) {
    let found = &rig.drivers.fingerprint().await[&rig.driver];
    assert!(found.healthy && found.description.contains("without cgroups"), "{found:?}");
    let spec = TaskSpec { user: Some("1234".into()), ..rig.task("t", "id -u; touch file") };
    assert_eq!(rig.drivers.cgroup(&spec.id).unwrap(), None);
    assert_eq!(rig.output(spec).await, "1234\n");
}

async fn reports_running_out_of_memory(rig: &Rig) {
    let mut spec = rig.task("t", "x=x; for _ in $(seq 28); do x=$x$x; done");
    spec.resources.memory_mb = 16;
    let exit = rig.run(spec).await;
    assert!(exit.oom_killed && exit.code == 137, "{exit:?}");
    assert!(!rig.run(rig.task("t", "exit 1")).await.oom_killed);
}

/// Weights count among siblings, and it is the tasks' cgroups that are siblings.
async fn has_its_cpu_weight(rig: &Rig) {
    let mut spec = rig.task("t", TICK);
    spec.resources.cpu_mhz = 512;
    let cgroup = rig.drivers.cgroup(&spec.id).unwrap().unwrap();
    rig.drivers.start(spec).await.unwrap();
    let read = |root: &str, file| fs::read_to_string(std::path::Path::new(root).join(cgroup.path()).join(file));
    match read("/sys/fs/cgroup/cpu", "cpu.shares") {
        Ok(shares) => assert_eq!(shares, "512\n"),
        Err(_) => assert_eq!(read("/sys/fs/cgroup", "cpu.weight").unwrap(), "50\n"),
    }
}

async fn ends_with_its_supervisor(rig: &Rig) {
    let task = rig.drivers.start(rig.task("t", &format!("({TICK}) & wait"))).await.unwrap();
    rig.until_exists("a/t/local/ticks").await;
    rig.drivers.helper_cgroup("supervisors").unwrap().kill_frozen().unwrap();
    assert!(patiently(task.wait()).await.lost.is_some());
    assert_eq!(processes_with("ticks"), [0; 0]);
    let adopted = rig.drivers.adopt(&rig.task("t", "").id).await.unwrap();
    assert!(matches!(adopted, Adopted::Exited { exit, .. } if exit.lost.is_some()));

    rig.drivers.helper_cgroup("supervisors").unwrap().thaw().unwrap();
    assert_eq!(rig.output(rig.task("next", "echo fine")).await, "fine\n");
}
