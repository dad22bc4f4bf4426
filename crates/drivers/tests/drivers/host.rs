//! Runs tests in namespaces of their own, where their mounts and processes end with them.

use std::path::Path;
use std::process::Command;

const INSIDE: &str = "PANNIER_TEST_INSIDE";

/// Says whether all are present: `root`, `loop`, `dockerd`, a path or a program. In CI, one that is missing fails.
pub fn has(tools: &[&str]) -> bool {
    let works = |script: &str| Command::new("sh").args(["-c", script]).output().is_ok_and(|it| it.status.success());
    let missing = tools.iter().find(|tool| match **tool {
        "root" => !works("unshare --mount true"),
        "loop" => !works("test -w /dev/loop-control"),
        "dockerd" => !works("docker info"),
        tool => !works(&format!("command -v {tool}")),
    });
    if let Some(tool) = missing {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "needs {tool}");
        println!("SKIPPED: needs {tool}");
    }
    missing.is_none()
}

/// A command that runs only the current test, with `role` as the value of [`role`].
pub fn this_test(wrapper: &[&str], role: &str) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(INSIDE, role);
    command
}

pub fn role() -> Option<String> {
    std::env::var(INSIDE).ok()
}

/// True inside the namespaces. Outside, it runs the test there, checks the result and gives false.
pub fn isolated(tools: &[&str]) -> bool {
    role().is_some() || has(&["root"]) && has(tools) && rerun(&[])
}

/// As [`isolated`], for a user who is not root and has only a user namespace.
pub fn rootless(tools: &[&str]) -> bool {
    role().is_some() || has(tools) && rerun(&["--user", "--map-root-user"])
}

/// As [`isolated`], with a network, rules and `/run` of its own. The host's address there is 192.0.2.1.
pub fn own_network(tools: &[&str]) -> bool {
    if role().is_none() {
        return has(&["root"]) && has(tools) && rerun(&["--net", "env", "-u", "DOCKER_HOST"]);
    }
    let script = "mount -t tmpfs none /run; mount -t tmpfs none /var/lib; mkdir /var/lib/cni; ip link set lo up
        ip link add outer type bridge; ip addr add 192.0.2.1/24 dev outer; ip link set outer up";
    sh("/".as_ref(), script);
    true
}

fn rerun(more: &[&str]) -> bool {
    let unshare = [&["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"], more].concat();
    let done = this_test(&unshare, "test").output().unwrap();
    let said = format!("{}{}", String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    print!("{said}");
    assert!(done.status.success() && said.contains("1 passed"));
    false
}

#[track_caller]
pub fn sh(dir: &Path, script: &str) -> String {
    let done = Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap();
    assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).trim().into()
}

/// A temporary directory that is unmounted before it is removed.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::Builder::new().prefix("pannier").tempdir().unwrap());
        sh(scratch.path(), "chmod 755 .");
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Unique on this machine, and fit for a cgroup, a container or an image.
    pub fn name(&self) -> String {
        self.path().file_name().unwrap().to_str().unwrap().to_lowercase()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        use pannier_linux::mounts;
        for point in mounts::mounts_under(self.path()).unwrap() {
            if let Ok(proof) = mounts::ExclusiveFs::prove(&point, &[self.path()]) {
                let _ = proof.thaw();
            }
            let _ = mounts::unmount(&point);
        }
    }
}

/// An image of busybox and whatever is in `dir`. By default it idles. It is removed with its containers when dropped.
pub struct Image(pub String);

impl Image {
    pub fn import(dir: &Path, name: &str) -> Self {
        let image = Self(format!("{name}:test"));
        sh(
            dir,
            "mkdir -p bin; cp /bin/busybox bin; for a in $(busybox --list); do [ -e bin/$a ] || ln -s busybox bin/$a; done",
        );
        sh(dir, &format!("tar c . | docker import -c 'CMD [\"/bin/sleep\", \"9999\"]' - {}", image.0));
        image
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let script = format!("docker ps -aqf ancestor={0} | xargs -r docker rm -f; docker rmi {0}", self.0);
        let _ = Command::new("sh").args(["-c", &script]).output();
    }
}
