use std::fs;

use pannier_driver::*;
use pannier_linux::{Resources, mounts};
use serde_json::json;

use crate::host::{isolated, sh};
use crate::rig::*;

#[tokio::test]
async fn a_task_is_confined() {
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let script = "id -un; echo $$; grep -E 'CapEff|CapBnd|NoNewPrivs|SigBlk|SigIgn' /proc/self/status | cut -f2
        touch /alloc/data/f /local/f /secrets/f /tmp/f /dev/shm/f; ls -d /root /var 2>/dev/null
        echo /dev/*; echo reopened > /dev/stdout";
    let expected = "nobody\n2\n0000000000000000\n0000000000000000\n0000000000000400\n00000000a80405fb\n1\n\
        /dev/fd /dev/full /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm /dev/stderr /dev/stdin /dev/stdout \
        /dev/tty /dev/urandom /dev/zero\nreopened\n";
    assert_eq!(rig.output(rig.task("t", script)).await, expected);
    assert!(["alloc/data", "t/local", "t/secrets", "t/tmp"].iter().all(|dir| rig.path(&format!("a/{dir}/f")).exists()));

    let script = "for p in /etc /usr /sys /proc/sys; do findmnt -no OPTIONS -M $p | cut -d, -f1; done
        mknod zero c 1 5; head -c1 zero || echo refused";
    let as_root = TaskSpec { user: Some("root".into()), ..rig.task("root", script) };
    assert_eq!(rig.output(as_root).await, "ro\nro\nro\nro\nrefused\n");
}

#[tokio::test]
async fn a_signal_without_a_handler_ends_a_task() {
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let mut spec = rig.task("t", "");
    spec.config = map(json!({"command": "sleep", "args": [1000]}));
    let exit = patiently(rig.drivers.start(spec).await.unwrap().stop(None, PATIENCE)).await;
    assert_eq!((exit.code, exit.signal), (130, Some(2)));
}

#[tokio::test]
async fn a_task_holds_only_its_own_volumes() {
    if !isolated(&["loop", "mkfs.ext4"]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let here = rig.scratch.path();
    sh(here, "mkdir other mine; truncate -s 8M img; mkfs.ext4 -q img; mount -o loop img other; chmod 777 mine");
    let mut spec = rig.task("t", &format!("touch /deep/rw/f; touch /ro/g || touch refused; {TICK}"));
    spec.mounts = vec![mount(rig.path("mine"), "/deep/rw", false), mount(rig.path("mine"), "ro", true)];
    let _task = rig.drivers.start(spec).await.unwrap();
    rig.until_exists("a/t/local/refused").await;
    assert!(rig.path("mine/f").exists());

    mounts::unmount(&rig.path("other")).unwrap();
    until(|| sh(here, "losetup -j img").is_empty()).await;
    assert_eq!(mounts::mounts_under(here).unwrap(), [""; 0].map(std::path::PathBuf::from));
}

#[tokio::test]
async fn mounts_propagate_as_asked() {
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| config.process.exec_allow_caps = vec!["all".into()]);
    let shared = rig.path("shared");
    sh(rig.scratch.path(), "mkdir -p shared/in shared/out shared/hidden");
    mounts::make_shared(&shared).unwrap();
    let script = "touch up; until [ -e /follow/in/f ]; do sleep 0.01; done; ls /private/in
        mount -t tmpfs none /both/out; mount -t tmpfs none /follow/hidden";
    let mut spec = TaskSpec { user: Some("root".into()), ..rig.task("t", script) };
    spec.config.insert("cap_add".into(), json!(["sys_admin"]));
    let kinds = [
        ("/both", Propagation::Bidirectional),
        ("/follow", Propagation::HostToTask),
        ("/private", Propagation::Private),
    ];
    spec.mounts = kinds.map(|(path, propagation)| Mount { propagation, ..mount(shared.clone(), path, false) }).into();
    let from_host = async {
        rig.until_exists("a/t/local/up").await;
        sh(&shared, "mount -t tmpfs none in; touch in/f");
    };
    assert_eq!(tokio::join!(rig.output(spec), from_host).0, "");
    assert_eq!(mounts::mounts_under(&shared).unwrap(), [shared.join("out"), shared.join("in"), shared]);
}

#[tokio::test]
async fn links_left_by_a_task_lead_nowhere() {
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let mut spec = rig.task("t", "echo out");
    create_task_dirs(&spec.alloc_dir, &spec.task_dir).unwrap();
    sh(
        rig.scratch.path(),
        "mkdir v outside; touch kept; ln -s $PWD/kept a/alloc/logs/t.stdout.0; ln -s $PWD/outside a/t/m",
    );
    assert!(rig.run(spec.clone()).await.success());
    assert_eq!((rig.read("kept"), rig.read("a/alloc/logs/t.stdout.1")), (String::new(), "out\n".into()));
    spec.mounts = vec![mount(rig.path("v"), "/m/made", false)];
    assert!(rig.drivers.start(spec).await.is_err());
    assert!(!rig.path("outside/made").exists());
}

#[tokio::test]
async fn the_root_can_be_one_static_program() {
    if !isolated(&["/bin/busybox"]) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| {
        config.process.chroot_env = [("/bin/busybox".into(), "/bin/sh".into())].into()
    });
    let mut spec = rig.task("t", "");
    create_task_dirs(&spec.alloc_dir, &spec.task_dir).unwrap();
    fs::write(rig.path("a/t/local/script"), "#!/bin/sh\necho /*").unwrap();
    spec.config = map(json!({"command": "local/script"}));
    assert_eq!(rig.output(spec).await, "/alloc /bin /dev /local /proc /secrets /sys /tmp\n");
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    if !isolated(&[]) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |config| config.raw_exec_enabled = false);
    let base = rig.task("t", "");
    let configured = |config| TaskSpec { config: map(config), ..base.clone() };
    for (spec, words, retryable) in [
        (configured(json!({"command": "/no/such"})), "\"/no/such\" was not found", false),
        (configured(json!({"command": "/etc/passwd"})), "Permission denied", false),
        (
            configured(json!({"command": "true", "cap_add": ["net_admin"]})),
            "allow_caps does not include NET_ADMIN",
            false,
        ),
        (TaskSpec { user: Some("no-one".into()), ..base.clone() }, "\"no-one\" is not in /etc/passwd", false),
        (TaskSpec { driver: Driver::RawExec, ..base.clone() }, "raw_exec is disabled", false),
        (TaskSpec { mounts: vec![mount(rig.path("gone"), "/v", false)], ..base.clone() }, "gone: No such file", true),
    ] {
        let error = rig.drivers.start(spec).await.unwrap_err();
        assert!(error.message.contains(words) && error.is_retryable() == retryable, "{error:?}");
        assert!(matches!(rig.drivers.adopt(&base.id).await, Ok(Adopted::NotStarted)));
    }
}

#[tokio::test]
async fn postgresql_keeps_its_rows_across_runs() {
    if !isolated(&["/usr/lib/postgresql/*/bin/initdb"]) {
        return;
    }
    let rig = Rig::new(Driver::Exec);
    let bin = sh(rig.scratch.path(), "mkdir -m 1777 volume; ls -d /usr/lib/postgresql/*/bin | tail -1");
    let script = format!(
        "[ -e /data/pg ] || {bin}/initdb -N -A trust /data/pg; exec {bin}/postgres -D /data/pg -h '' -k /local -F"
    );
    let mut spec = TaskSpec { user: Some("postgres".into()), ..rig.task("db", &script) };
    spec.mounts = vec![mount(rig.path("volume"), "/data", false)];
    spec.resources = Resources { cpu_mhz: 500, memory_mb: 300, memory_max_mb: 0 };
    for (run, query, answer) in [(1, "create table t as select 42", "SELECT 1"), (2, "table t", "42")] {
        let task = rig.drivers.start(spec.clone()).await.unwrap();
        until(|| rig.read("a/alloc/logs/db.stderr.0").matches("ready to accept").count() == run).await;
        assert_eq!(sh(&rig.path("a/db/local"), &format!("{bin}/psql -h $PWD -U postgres -XAtc '{query}'")), answer);
        assert!(task.stop(None, PATIENCE).await.success());
    }
}

#[tokio::test]
async fn a_filter_keeps_a_task_from_making_a_user_namespace() {
    if !isolated(&["unshare"]) {
        return;
    }
    let rig = Rig::with(Driver::Exec, |_| {});
    let script = "grep -c 'Seccomp:.2' /proc/self/status; unshare --user true 2>&1; (echo forked) | cat";
    let said = rig.output(rig.task("t", script)).await;
    assert_eq!(said, "1\nunshare: unshare failed: Operation not permitted\nforked\n");
}
