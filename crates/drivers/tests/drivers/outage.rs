//! The Docker daemon goes away and comes back.

use pannier_driver::*;

use crate::daemon::{Daemon, TOOLS};
use crate::host::own_network;
use crate::rig::*;

const LOG: &str = "a/alloc/logs/t.stdout.0";

async fn is_healthy(rig: &Rig) -> bool {
    rig.drivers.fingerprint().await[&Driver::Docker].healthy
}

#[tokio::test]
async fn with_live_restore_a_task_runs_on() {
    if !own_network(TOOLS) {
        return;
    }
    let mut daemon = Daemon::new(&["--live-restore"]);
    let rig = Rig::new(Driver::Docker);
    let script = "echo before; until [ -e away ]; do sleep 0.05; done; echo during
        until [ -e speak ]; do echo >> ticks; sleep 0.05; done
        until [ -e end ]; do echo after; sleep 0.05; done; exit 7";
    let task = rig.drivers.start(rig.task("t", script)).await.unwrap();
    let brief = rig.drivers.start(rig.task("brief", "until [ -e end ]; do sleep 0.05; done; exit 3")).await.unwrap();
    until(|| rig.read(LOG) == "before\n").await;

    daemon.stop();
    assert!(!is_healthy(&rig).await);
    assert!(rig.drivers.start(rig.task("new", "true")).await.unwrap_err().is_retryable());
    std::fs::write(rig.path("a/brief/local/end"), "").unwrap();
    std::fs::write(rig.path("a/t/local/away"), "").unwrap();
    until(|| rig.read("a/t/local/ticks").len() > 2).await;

    daemon.start();
    assert!(is_healthy(&rig).await);
    assert_eq!(patiently(brief.wait()).await.code, 3);
    assert_eq!(ask(&task, "touch local/speak").await.2, 0);
    until(|| rig.read(LOG).starts_with("before\nduring\nafter\n")).await;
    std::fs::write(rig.path("a/t/local/end"), "").unwrap();
    assert_eq!(patiently(task.wait()).await.code, 7);
    assert_eq!(rig.read(LOG).matches("before").count(), 1);
}

#[tokio::test]
async fn without_it_a_task_ends_and_can_start_again() {
    if !own_network(TOOLS) {
        return;
    }
    let mut daemon = Daemon::new(&[]);
    let rig = Rig::new(Driver::Docker);
    let spec = rig.task("t", "trap 'exit 9' TERM; echo up; while :; do sleep 0.05; done");
    let task = rig.drivers.start(spec.clone()).await.unwrap();
    until(|| rig.read(LOG) == "up\n").await;

    daemon.stop();
    daemon.start();
    assert_eq!(patiently(task.wait()).await.code, 9);
    rig.drivers.start(TaskSpec { run: 1, ..spec }).await.unwrap();
    until(|| rig.read(LOG) == "up\nup\n").await;
}
