//! A Ceph of one node, with the pool `rbd`, the file system `files` and the user `csi`. It runs outside the machines.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Site, open_image, script_in};
use crate::{Outcome, TEST_ADDRESS, until};

pub struct Ceph {
    dir: PathBuf,
}

impl Ceph {
    pub const ID: &str = "7e57bed0-0000-4000-8000-00000000ce94";

    pub fn start(site: &Site) -> Self {
        let ceph = Self { dir: site.root.join("ceph") };
        fs::create_dir(&ceph.dir).unwrap();
        let mut start = ceph.script(concat!("exec > start.log 2>&1\n", include_str!("ceph.sh")));
        let mut starting = start.env("address", TEST_ADDRESS.to_string()).env("id", Self::ID).spawn().unwrap();
        let log = || fs::read_to_string(ceph.dir.join("start.log")).unwrap_or_default();
        let status = until("Ceph has started", || starting.try_wait().unwrap().ok_or_else(log));
        assert!(status.success(), "Ceph did not start: {}", log());
        ceph
    }

    fn script(&self, script: &str) -> Command {
        let mut command = script_in(&self.dir, script);
        // Ceph's tools need the system's Python.
        command.env("CEPH_CONF", self.dir.join("ceph.conf")).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command
    }

    /// Runs a script whose `ceph` and `rbd` commands are the administrator's.
    pub fn sh(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.script(script))
    }

    pub fn monitor(&self) -> String {
        format!("{TEST_ADDRESS}:6789")
    }

    /// That of the user `csi`.
    pub fn key(&self) -> String {
        self.sh("ceph auth get-key client.csi").success()
    }

    /// The files of an RBD image, which `e2fsck` has found clean.
    #[track_caller]
    pub fn open_image(&self, name: &str) -> PathBuf {
        let copy = tempfile::tempdir_in(&self.dir).unwrap().keep().join("image");
        self.sh(&format!("rbd export --no-progress {name} {}", copy.display())).success();
        open_image(&self.dir, &copy)
    }

    /// The file system's top directory, through a client of its own.
    #[track_caller]
    pub fn open_files(&self) -> PathBuf {
        let point = tempfile::tempdir_in(&self.dir).unwrap().keep();
        self.sh(&format!("ceph-fuse {} > fuse.log 2>&1", point.display())).success();
        point
    }
}
