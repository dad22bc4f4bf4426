//! Finds the machine's cgroup hierarchies and names cgroups under the configured parent.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Cgroup, write};
use crate::mounts;

/// The v1 controllers that tasks join besides the freezer.
const V1_CONTROLLERS: [&str; 4] = ["memory", "cpu", "cpuacct", "pids"];

/// The mount points of the hierarchies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Layout {
    /// Hybrid machines count as v1, since their controllers are there.
    V1 {
        freezer: PathBuf,
        memory: Option<PathBuf>,
        cpu: Option<PathBuf>,
        /// Those that processes join. It includes systemd's own, which would otherwise stop them with the agent.
        joined: Vec<PathBuf>,
        /// Docker makes directories in every hierarchy.
        all: Vec<PathBuf>,
    },
    V2(PathBuf),
}

impl Layout {
    fn detect() -> io::Result<Self> {
        let mut table = mounts::table()?;
        table.retain(|mount| mount.fs_type.starts_with("cgroup") && mount.point.starts_with("/sys/fs/cgroup"));
        let v1 = |name: &str| table.iter().find(|mount| mount.has_option(name)).map(|mount| mount.point.clone());
        let v2 = table.iter().find(|mount| mount.fs_type == "cgroup2").map(|mount| mount.point.clone());
        let Some(freezer) = v1("freezer") else {
            return v2.map(Self::V2).ok_or_else(|| io::Error::other("no cgroup file system is mounted"));
        };
        let others = V1_CONTROLLERS.into_iter().chain(["name=systemd"]).filter_map(v1).chain(v2);
        let mut joined: Vec<_> = [freezer.clone()].into_iter().chain(others).collect();
        joined.dedup();
        let all = table.iter().map(|mount| mount.point.clone()).collect();
        Ok(Self::V1 { freezer, memory: v1("memory"), cpu: v1("cpu"), joined, all })
    }

    pub fn freezer(&self) -> &Path {
        match self {
            Self::V1 { freezer: root, .. } | Self::V2(root) => root,
        }
    }

    pub fn joined(&self) -> &[PathBuf] {
        match self {
            Self::V1 { joined, .. } => joined,
            Self::V2(root) => std::slice::from_ref(root),
        }
    }

    pub fn all(&self) -> &[PathBuf] {
        match self {
            Self::V1 { all, .. } => all,
            Self::V2(root) => std::slice::from_ref(root),
        }
    }
}

#[derive(Debug)]
pub struct Tree(Cgroup);

impl Tree {
    pub fn open(parent: &str) -> io::Result<Self> {
        let path = PathBuf::from(parent.trim_matches('/'));
        if path.as_os_str().is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            let problem = format!("cgroup_parent {parent:?} must name a cgroup below the root");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let top = Cgroup { layout: Layout::detect()?, path };
        let writable = |root: &PathBuf| Ok(rustix::fs::access(root.join(&top.path), rustix::fs::Access::WRITE_OK)?);
        top.create()
            .and_then(|()| top.layout.joined().iter().try_for_each(writable))
            .map_err(|error| io::Error::other(format!("cannot use the cgroup {parent}: {error}")))?;
        Ok(Self(top))
    }

    pub fn version(&self) -> &'static str {
        match self.0.layout {
            Layout::V1 { .. } => "v1",
            Layout::V2(_) => "v2",
        }
    }

    /// The parent's name without `.slice`, if it is a top-level systemd slice.
    pub fn slice(&self) -> Option<&str> {
        self.0.path.to_str()?.strip_suffix(".slice").filter(|stem| !stem.contains(['/', '-']))
    }

    /// `task` has to be safe as the name of a file.
    pub fn task(&self, task: &str) -> Cgroup {
        let Some(stem) = self.slice() else { return self.child(task.to_string()) };
        // Docker's systemd driver takes only a slice as a parent. A dash in a slice's name means a level, and runc
        // splits the name at colons.
        let with = |separator| self.child(format!("{stem}-{}.slice", task.replace('-', separator)));
        // A task that 0.1.0 started is still in the cgroup that it was given then.
        let inherited = with(":");
        if inherited.freezer().exists() { inherited } else { with(".") }
    }

    pub fn helper(&self, name: &str) -> Cgroup {
        self.child(format!("helper.{}", name.replace('/', "_")))
    }

    fn child(&self, name: String) -> Cgroup {
        Cgroup { layout: self.0.layout.clone(), path: self.0.path.join(name) }
    }

    /// The kernel refuses to remove a cgroup that is in use. Those of tasks are left, as they may have to stay frozen.
    pub fn remove_unused(&self) {
        for top in self.0.layout.all().iter().map(|root| root.join(&self.0.path)) {
            let children = fs::read_dir(&top).into_iter().flatten().flatten();
            for helper in children.filter(|child| child.file_name().as_encoded_bytes().starts_with(b"helper.")) {
                let _ = fs::remove_dir(helper.path());
            }
            let _ = fs::remove_dir(top);
        }
    }
}

/// Under v2 a cgroup has a controller only if each ancestor passes it down. One that is missing means no limit.
pub(super) fn enable_controllers(root: &Path, path: &Path) {
    // When its last container ends, systemd takes a slice's controllers away, and with them the limits of all other
    // tasks. The kernel refuses that while a cgroup in the slice passes them down, so an empty one always does.
    let anchor = path.with_file_name("helper.controllers");
    let _ = fs::create_dir(root.join(&anchor));
    let from_the_top: Vec<_> = anchor.ancestors().collect();
    for cgroup in from_the_top.into_iter().rev() {
        for controller in ["+memory", "+cpu", "+pids"] {
            let _ = write(root.join(cgroup).join("cgroup.subtree_control"), controller);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_in(root: &Path) -> Tree {
        Tree(Cgroup { layout: Layout::V2(root.into()), path: "pannier.slice".into() })
    }

    #[test]
    fn a_task_is_one_slice_directly_below_the_parent() {
        let root = tempfile::tempdir().unwrap();
        let tree = tree_in(root.path());
        let path = |task| tree.task(&format!("0a-1b-{task}")).path;
        assert_eq!(path("my-db"), Path::new("pannier.slice/pannier-0a.1b.my.db.slice"));
        assert_ne!(path("my-db"), path("my_db"));
    }

    #[test]
    fn a_task_keeps_the_cgroup_that_the_first_release_gave_it() {
        let root = tempfile::tempdir().unwrap();
        let inherited = Path::new("pannier.slice/pannier-0a:1b:db.slice");
        fs::create_dir_all(root.path().join(inherited)).unwrap();
        assert_eq!(tree_in(root.path()).task("0a-1b-db").path, inherited);
    }
}
