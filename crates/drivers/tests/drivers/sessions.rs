//! Further commands, and statistics, for every driver.

use std::time::Duration;

use pannier_driver::*;
use pannier_drivers::*;
use pannier_linux::usage::{DiskUsage, host_usage};

use crate::host::{has, isolated, rootless, sh};
use crate::lifecycle::{no_cgroups, on, only_v2};
use crate::rig::*;

macro_rules! every_session {
    ($module:ident, $driver:ident, $ready:expr) => {
        on!(
            $module,
            $driver,
            $ready,
            [runs_as_the_task, has_a_terminal, ends_when_dropped, follows_its_task, is_measured]
        );
    };
}

every_session!(docker, Docker, has(&["root", "dockerd", "/bin/busybox"]));
every_session!(exec, Exec, isolated(&[]));
every_session!(raw_exec, RawExec, isolated(&[]));
on!(cgroup_v2, Exec, isolated(&[]) && only_v2(), [follows_its_task, is_measured]);
on!(rootless_exec, Exec, rootless(&[]) && no_cgroups(), [runs_as_the_task, has_a_terminal, is_measured]);

const IDLE: &str = "touch up; exec sleep 1000";

async fn idle(rig: &Rig) -> Task {
    let task = rig.drivers.start(rig.task("t", IDLE)).await.unwrap();
    rig.until_exists("a/t/local/up").await;
    task
}

/// Collects standard output until it holds a text.
async fn read_until(session: &mut Session, wanted: &str) -> String {
    let mut seen = String::new();
    while !seen.contains(wanted) {
        match patiently(session.output.recv()).await {
            Some(ExecOutput::Stdout(bytes)) => seen.push_str(&String::from_utf8_lossy(&bytes)),
            other => panic!("{other:?} came after {seen:?}, and not {wanted:?}"),
        }
    }
    seen
}

async fn runs_as_the_task(rig: &Rig) {
    const WHO: &str = "id -u; echo $SECRET; grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status; cat /proc/self/cgroup
        for n in mnt pid ipc net uts; do readlink /proc/self/ns/$n; done";
    let mut spec = TaskSpec { user: Some("1234".into()), ..rig.task("t", &format!("({WHO}) > who; {IDLE}")) };
    spec.env.insert("SECRET".into(), "sesame".into());
    let first = Drivers::new(rig.config.clone()).unwrap();
    first.start(spec.clone()).await.unwrap();
    rig.until_exists("a/t/local/up").await;
    first.shut_down().await;
    let Adopted::Running(task) = rig.drivers.adopt(&spec.id).await.unwrap() else { panic!("the task has ended") };

    let who = rig.read("a/t/local/who");
    assert!(who.starts_with("1234\nsesame\n"), "{who}");
    assert_eq!(ask(&task, WHO).await, (who, String::new(), 0));
    assert_eq!(ask(&task, "cat local/up; echo out; echo err >&2; exit 3").await, ("out\n".into(), "err\n".into(), 3));
    assert_eq!(sh(&rig.config.state_dir, "grep -rlD skip sesame . || true"), "");

    // More than all the buffers hold, so that it has to flow both ways at once.
    let Session { input, output } = task.exec(shell("cat", false)).await.unwrap();
    let block = "\0\x01\x02binary\n".repeat(5000);
    let feed = async {
        for _ in 0..40 {
            input.send(ExecInput::Stdin(block.clone().into())).await.unwrap();
        }
        input.send(ExecInput::CloseStdin).await.unwrap();
    };
    assert!(tokio::join!(feed, finish(output)).1 == (block.repeat(40), String::new(), 0));

    match task.exec(ExecSpec { argv: vec!["/no/such".into()], has_terminal: false }).await {
        Ok(session) => assert!(matches!(finish(session.output).await, (_, _, 126 | 127) if rig.image.is_some())),
        Err(error) => assert!(error.message.contains("\"/no/such\" was not found"), "{error}"),
    }
    assert!(task.exec(ExecSpec { argv: Vec::new(), has_terminal: false }).await.is_err());
}

async fn has_a_terminal(rig: &Rig) {
    let task = idle(rig).await;
    let script = "printf '\\1raw'; tty; trap 'echo caught; exit 5' INT; echo ready >/dev/tty; read line; stty size
        echo got-$line; while :; do sleep 0.05; done";
    let mut session = task.exec(shell(script, true)).await.unwrap();
    assert!(read_until(&mut session, "ready\r\n").await.starts_with("\x01raw/dev/pts/"));
    session.input.send(ExecInput::Resize { rows: 31, columns: 97 }).await.unwrap();
    session.input.send(ExecInput::Stdin("a\x10b\n".into())).await.unwrap();
    assert!(read_until(&mut session, "got-a\x10b").await.contains("31 97\r\n"));
    session.input.send(ExecInput::Stdin("\x03".into())).await.unwrap();
    assert!(matches!(finish(session.output).await, (said, _, 5) if said.contains("caught")));

    let session = task.exec(shell("cat; echo over", true)).await.unwrap();
    session.input.send(ExecInput::CloseStdin).await.unwrap();
    assert!(matches!(finish(session.output).await, (said, _, 0) if said.contains("over")));
}

async fn ends_when_dropped(rig: &Rig) {
    let task = idle(rig).await;
    let mark = format!("mark-{}", rig.scratch.name());
    for has_terminal in [false, true] {
        // With job control, the inner shell has a process group of its own.
        let control = if has_terminal { "set -m" } else { ":" };
        let script = format!("trap '' HUP; {control}; sh -c 'echo up; while :; do sleep 1; done' {mark} & wait");
        let mut session = task.exec(shell(&script, has_terminal)).await.unwrap();
        read_until(&mut session, "up").await;
        assert!(processes_with(&mark).len() >= 2);
        drop(session);
        until(|| processes_with(&mark).is_empty()).await;
    }
    assert_eq!(ask(&task, "sleep 1000 & echo left").await.0, "left\n");
}

async fn follows_its_task(rig: &Rig) {
    let task = idle(rig).await;
    let cgroup = rig.drivers.cgroup(&rig.task("t", "").id).unwrap().unwrap();
    let session = task.exec(shell(&format!("cd local; {TICK}"), false)).await.unwrap();
    rig.until_exists("a/t/local/ticks").await;
    cgroup.freeze().unwrap();
    until(|| cgroup.is_frozen().unwrap()).await;
    let ticks = rig.read("a/t/local/ticks");
    assert_eq!(task.exec(shell("true", false)).await.unwrap_err().kind, ErrorKind::Frozen);
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(rig.read("a/t/local/ticks"), ticks);

    patiently(task.kill()).await;
    assert_ne!(finish(session.output).await.2, 0);
    assert!(task.exec(shell("true", false)).await.unwrap_err().message.contains("not running"));
    assert!(task.usage().await.is_err());
}

async fn is_measured(rig: &Rig) {
    let script = "x=x; for _ in $(seq 23); do x=$x$x; done; touch up; while :; do :; done";
    let task = rig.drivers.start(rig.task("t", script)).await.unwrap();
    rig.until_exists("a/t/local/up").await;
    // The kernel brings a cgroup's `memory.stat` up to date only every two seconds.
    patiently(async {
        while task.usage().await.unwrap().rss < Some(8 << 20) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
    let first = task.usage().await.unwrap();
    assert!(first.rss.is_some_and(|rss| (8 << 20..200 << 20).contains(&rss)), "{first:?}");
    assert!(first.user_time < PATIENCE && first.usage.is_none_or(|usage| usage >= 8 << 20), "{first:?}");
    patiently(async {
        while task.usage().await.unwrap().user_time <= first.user_time {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[test]
fn the_host_is_measured() {
    let found = host_usage().unwrap();
    let root = std::path::Path::new("/");
    assert_eq!(found.cores.len().to_string(), sh(root, "getconf _NPROCESSORS_ONLN"));
    assert!(found.cores.iter().all(|core| core.user + core.system + core.idle <= core.total && !core.total.is_zero()));
    assert_eq!((found.memory.total >> 10).to_string(), sh(root, "awk '/MemTotal/ {print $2}' /proc/meminfo"));
    assert!(found.memory.used + found.memory.free <= found.memory.total && !found.uptime.is_zero());
    let size = DiskUsage::at(root).unwrap().size;
    assert_eq!(size.to_string(), sh(root, "df -B1 --output=size / | tail -1"));
    let is_on_a_device = sh(root, "findmnt -no SOURCE /").starts_with("/dev/");
    assert!(!is_on_a_device || found.disks.iter().any(|disk| disk.mount_point == root && disk.size == size));
}
