//! Images, from Debian's registry to a daemon of the test's own, and their removal.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use pannier_driver::*;
use pannier_drivers::*;
use serde_json::{Value, json};

use crate::daemon::{self, Daemon};
use crate::host::{Scratch, own_network, sh};
use crate::rig::*;

const HOST: &str = "127.0.0.1:5000";
/// `me:se:same`, whose password has a colon.
const AUTH: &str = "bWU6c2U6c2FtZQ==";
/// Wherever it stands in a text, that text's standard base64 has a `+` and a `/`.
const ODD_PASSWORD: &str = "~~~???";

fn is_ready() -> bool {
    own_network(&[daemon::TOOLS, &["docker-registry", "htpasswd"]].concat())
}

struct Registry {
    process: Child,
    scratch: Scratch,
}

impl Registry {
    async fn start(wants_password: bool) -> Self {
        let scratch = Scratch::new();
        let dir = scratch.path();
        let mut config = json!({"version": "0.1", "http": {"addr": HOST}, "storage": {"inmemory": {}}});
        if wants_password {
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "users"}});
        }
        fs::write(dir.join("registry.yml"), config.to_string()).unwrap();
        fs::write(dir.join("config.json"), json!({"auths": {HOST: {"auth": AUTH}}}).to_string()).unwrap();
        sh(dir, &format!("htpasswd -cbB -C 4 users me se:same; htpasswd -bB -C 4 users odd '{ODD_PASSWORD}'"));
        let mut command = Command::new("docker-registry");
        let log = File::create(dir.join("log")).unwrap();
        command.args(["serve", "registry.yml"]).current_dir(dir).stdout(log.try_clone().unwrap()).stderr(log);
        let registry = Self { process: command.spawn().unwrap(), scratch };
        until(|| TcpStream::connect(HOST).is_ok()).await;
        registry
    }

    /// An image whose `$EDITION` tells it from others. The daemon is left with the names that it had.
    fn publish(&self, name: &str, edition: u32) {
        let script = format!(
            "mkdir -p root/bin; cp /bin/busybox root/bin/sh; before=$(docker images -q {HOST}/{name})
            tar cC root . | docker import -c 'ENV EDITION={edition}' - {HOST}/{name}; id=$(docker images -q {HOST}/{name})
            docker --config . push {HOST}/{name}; docker rmi -f $id; [ -z \"$before\" ] || docker tag $before {HOST}/{name}"
        );
        sh(self.scratch.path(), &script);
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn images() -> String {
    sh("/".as_ref(), "docker images --format '{{.Repository}}:{{.Tag}}' | sort").replace(HOST, "").replace('\n', " ")
}

/// Prepares and runs a task, as a node does, and gives its image's edition.
async fn edition(rig: &Rig, name: &str, config: Value) -> String {
    let mut spec = rig.task(name, "echo $EDITION");
    spec.driver = Driver::Docker;
    spec.config.extend(map(config));
    rig.drivers.prepare(Driver::Docker, &spec.config).await.unwrap();
    rig.output(spec).await.trim().into()
}

#[tokio::test]
async fn credentials_come_from_the_job_the_file_or_a_helper() {
    if !is_ready() {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let registry = Registry::start(true).await;
    let rig = Rig::new(Driver::Exec);
    registry.publish("app:1", 1);
    let helpers = format!(
        r#"mount -t tmpfs none /usr/local/sbin; cd /usr/local/sbin
        helper() {{ printf '#!/bin/sh\n%s\n' "$2" > docker-credential-$1; chmod +x docker-credential-$1; }}
        helper good '[ "$1 $(cat)" = "get {HOST}" ] && echo "{{\"Username\": \"me\", \"Secret\": \"se:same\"}}"'
        helper empty 'echo credentials not found in native keychain; exit 1'
        helper broken 'echo se:same; echo locked >&2; exit 1'"#
    );
    sh(rig.scratch.path(), &helpers);
    let pull = async |keys: Value, file: Value, helper: &str| {
        let mut config = rig.config.clone();
        fs::write(rig.path("config.json"), file.to_string()).unwrap();
        config.docker.auth_config = Some(rig.path("config.json")).filter(|_| !file.is_null());
        config.docker.auth_helper = Some(helper.to_owned()).filter(|name| !name.is_empty());
        let mut task = map(json!({"image": format!("{HOST}/app:1"), "force_pull": true}));
        task.extend(map(keys));
        Drivers::new(config).unwrap().prepare(Driver::Docker, &task).await
    };
    let login = |password| json!({"auth": [{"username": "me", "password": password}]});
    let stored = json!({"auths": {format!("http://{HOST}/v2/"): {"auth": AUTH}}});
    for (keys, file, helper, words, is_retryable) in [
        (json!({}), Value::Null, "", "no basic auth", false),
        (login("se:same-not"), stored.clone(), "", "unauthorized", false),
        (json!({}), json!({"auths": {"127.0.0.1:5001": {"auth": AUTH}}}), "empty", "no basic auth", false),
        (json!({}), json!({"auths": "se:same"}), "", "not a Docker config file", true),
        (json!({}), Value::Null, "broken", "docker-credential-broken about 127.0.0.1:5000: locked", true),
        (json!({}), Value::Null, "absent", "docker-credential-absent is not on", true),
        (json!({"auth_soft_fail": true}), Value::Null, "broken", "no basic auth", false),
        (json!({"image": format!("{HOST}/app:2")}), stored.clone(), "", "manifest unknown", false),
    ] {
        let error = pull(keys, file, helper).await.unwrap_err();
        assert!(error.message.contains(words) && error.is_retryable() == is_retryable, "{words}: {error:?}");
        assert!(!error.message.contains("se:same"), "{error}");
    }
    assert_eq!(images(), "");
    for (keys, file, helper) in [
        (login("se:same"), Value::Null, "broken"),
        (json!({"auth": [{"username": "odd", "password": ODD_PASSWORD}]}), Value::Null, ""),
        (json!({}), stored, "broken"),
        (json!({}), json!({"auths": {HOST: {}}, "credHelpers": {HOST: "good"}, "credsStore": "broken"}), ""),
        (json!({}), json!({"credHelpers": {"elsewhere.invalid": "broken"}, "credsStore": "good"}), ""),
        (json!({}), json!({"credsStore": "empty"}), "good"),
    ] {
        pull(keys, file, helper).await.unwrap();
    }
    assert_eq!(edition(&rig, "t", json!({"image": format!("{HOST}/app:1")})).await, "1");
}

#[tokio::test]
async fn an_image_is_pulled_only_when_it_may_have_changed() {
    if !is_ready() {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let registry = Registry::start(false).await;
    let rig = Rig::with(Driver::Exec, |config| config.docker.auth_helper = Some("absent".into()));
    let keys = |name, force| json!({"image": format!("{HOST}/{name}"), "auth_soft_fail": true, "force_pull": force});
    for (round, pinned) in [(1, "1"), (2, "1")] {
        registry.publish("app:1", round);
        registry.publish("app:latest", round);
        assert_eq!(edition(&rig, &format!("pinned{round}"), keys("app:1", false)).await, pinned);
        assert_eq!(edition(&rig, &format!("latest{round}"), keys("app", false)).await, round.to_string());
    }
    assert_eq!(edition(&rig, "forced", keys("app:1", true)).await, "2");
    drop(registry);
    assert_eq!(edition(&rig, "offline", keys("app", false)).await, "2");
    assert!(rig.drivers.prepare(Driver::Docker, &map(keys("app", true))).await.unwrap_err().is_retryable());

    let script = format!("docker tag {HOST}/app:1 saved:1; docker save -o image.tar saved:1; docker rmi saved:1");
    sh(rig.scratch.path(), &format!("{script}; mkdir -p a/loaded/local; mv image.tar a/loaded/local"));
    assert_eq!(edition(&rig, "loaded", json!({"image": "saved:1", "load": "image.tar"})).await, "2");
    for (archive, words) in [("image.tar", "does not hold the image other:1"), ("../../../x", "cannot read")] {
        let mut spec = TaskSpec { driver: Driver::Docker, ..rig.task("loaded", "") };
        spec.config.extend(map(json!({"image": "other:1", "load": archive})));
        let error = rig.drivers.start(spec).await.unwrap_err();
        assert!(error.message.contains(words) && !error.is_retryable(), "{error:?}");
    }
}

/// The registry again, on port 5001, with this pause after each 8 KiB that it sends.
static PAUSE_MILLIS: AtomicU64 = AtomicU64::new(0);

fn start_slow_link() {
    let listener = TcpListener::bind("127.0.0.1:5001").unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut registry = TcpStream::connect(HOST).unwrap();
            let mut from = client.try_clone().unwrap();
            let mut to = registry.try_clone().unwrap();
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut chunk = [0; 8192];
                while let Ok(count @ 1..) = registry.read(&mut chunk)
                    && client.write_all(&chunk[..count]).is_ok()
                {
                    let pause = Duration::from_millis(PAUSE_MILLIS.load(Ordering::Relaxed));
                    thread::sleep(pause * u32::from(count == chunk.len()));
                }
            });
        }
    });
}

#[tokio::test]
async fn a_slow_pull_reports_progress_and_a_stuck_one_ends() {
    if !is_ready() {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let registry = Registry::start(false).await;
    let rig = Rig::new(Driver::Exec);
    registry.publish("app:1", 1);
    start_slow_link();
    let mut keys = map(json!({"image": "127.0.0.1:5001/app:1", "image_pull_timeout": "1s"}));
    PAUSE_MILLIS.store(60_000, Ordering::Relaxed);
    let error = rig.drivers.prepare(Driver::Docker, &keys).await.unwrap_err();
    assert!(error.message.contains("not pulled within 1s") && error.is_retryable(), "{error:?}");
    keys.remove("image_pull_timeout");
    let mut config = rig.config.clone();
    config.docker.pull_activity_timeout = Duration::from_secs(1);
    let error = Drivers::new(config).unwrap().prepare(Driver::Docker, &keys).await.unwrap_err();
    assert!(error.message.contains("nothing happened for 1s") && error.is_retryable(), "{error:?}");

    PAUSE_MILLIS.store(400, Ordering::Relaxed);
    let reports = Mutex::new(Vec::new());
    let note = |report: String| {
        if report.contains("progress") {
            PAUSE_MILLIS.store(0, Ordering::Relaxed);
        }
        reports.lock().unwrap().push(report);
    };
    patiently(rig.drivers.prepare_with_progress(Driver::Docker, &keys, &note)).await.unwrap();
    let reports = reports.into_inner().unwrap();
    assert_eq!(reports[0], "Downloading image 127.0.0.1:5001/app:1");
    assert!(reports[1].starts_with("Docker image pull progress: 0 of 1 layers, "), "{reports:?}");
}

#[tokio::test]
async fn only_unused_images_that_this_node_fetched_are_removed() {
    if !is_ready() {
        return;
    }
    let _daemon = Daemon::new(&[]);
    let registry = Registry::start(false).await;
    let rig = Rig::with(Driver::Exec, |config| config.docker.clean_up.image_delay = Some(Duration::from_secs(1)));
    for (name, edition) in [("shared:1", 1), ("single:1", 2), ("theirs:1", 3)] {
        registry.publish(name, edition);
    }
    sh(rig.scratch.path(), &format!("docker pull {HOST}/theirs:1"));
    for (task, image) in [("a", "shared"), ("b", "shared"), ("c", "theirs"), ("d", "single")] {
        edition(&rig, task, json!({"image": format!("{HOST}/{image}:1"), "force_pull": true})).await;
    }
    assert_eq!(images(), "/shared:1 /single:1 /theirs:1");
    // Then only the node's own records say that the other task needs its image.
    sh(rig.scratch.path(), &format!("docker rm {}", rig.task("b", "").id));
    for task in ["a", "c", "d"] {
        rig.drivers.destroy(&rig.task(task, "").id).await.unwrap();
    }
    until(|| !images().contains("single")).await;
    assert_eq!(images(), "/shared:1 /theirs:1");
    rig.drivers.destroy(&rig.task("b", "").id).await.unwrap();
    until(|| images() == "/theirs:1").await;
}
