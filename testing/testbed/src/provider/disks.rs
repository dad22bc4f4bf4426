//! Each disk is a directory. A cloud disk's files move into a new one for each attach, which the detach removes. That
//! cuts off whoever still has it mounted.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tonic::Status;

use super::Ask;
use crate::Storage;

const AT_REST: &str = "data";

pub(super) struct Disks {
    pub storage: Storage,
    dir: PathBuf,
    /// For each disk, its device on each host.
    devices: BTreeMap<String, BTreeMap<String, String>>,
    attaches: usize,
}

impl Disks {
    pub fn new(dir: PathBuf, storage: Storage) -> Self {
        Self { storage, dir, devices: BTreeMap::new(), attaches: 0 }
    }

    pub fn exists(&self, disk: &str) -> bool {
        self.devices.contains_key(disk)
    }

    pub fn holders(&self, disk: &str) -> Vec<String> {
        self.devices.get(disk).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub fn attached(&self) -> Vec<(String, String)> {
        self.devices.iter().flat_map(|(disk, hosts)| hosts.keys().map(|host| (disk.clone(), host.clone()))).collect()
    }

    pub fn list(&self) -> BTreeMap<&String, Vec<&String>> {
        self.devices.iter().map(|(disk, hosts)| (disk, hosts.keys().collect())).collect()
    }

    pub fn create(&mut self, disk: &str) {
        make_open_dir(&self.dir.join(disk).join(AT_REST));
        self.devices.entry(disk.into()).or_default();
    }

    /// Its files stay for the audit.
    pub fn delete(&mut self, disk: &str) {
        self.devices.remove(disk);
    }

    pub fn attach(&mut self, disk: &str, host: &str) -> Result<String, Status> {
        let hosts = self.devices.get_mut(disk).ok_or_else(|| Status::not_found("no such disk"))?;
        if let Some(device) = hosts.get(host) {
            return Ok(device.clone());
        }
        self.attaches += 1;
        let device = format!("device{}", self.attaches);
        let dir = self.dir.join(disk);
        if self.storage == Storage::Cloud {
            if let Some(other) = hosts.keys().next() {
                return Err(Status::failed_precondition(format!("the disk is attached to {other}")));
            }
            fs::rename(dir.join(AT_REST), dir.join(&device))?;
        }
        hosts.insert(host.into(), device.clone());
        Ok(device)
    }

    pub fn detach(&mut self, disk: &str, host: &str) {
        let device = self.devices.get_mut(disk).and_then(|hosts| hosts.remove(host));
        if let Some(device) = device.filter(|_| self.storage == Storage::Cloud) {
            let dir = self.dir.join(disk);
            pull_out(&dir.join(device), &dir.join(AT_REST)).unwrap();
        }
    }

    /// The directory that a stage mounts.
    pub fn source(&self, ask: &Ask) -> Result<String, Status> {
        let hosts = self.devices.get(&ask.disk).ok_or_else(|| Status::not_found("no such disk"))?;
        if self.storage != Storage::Share && hosts.get(&ask.host) != Some(&ask.device) {
            return Err(Status::not_found(format!("no device {:?}", ask.device)));
        }
        let name = if self.storage == Storage::Cloud { &ask.device } else { AT_REST };
        Ok(self.dir.join(&ask.disk).join(name).display().to_string())
    }
}

fn make_open_dir(dir: &Path) {
    fs::create_dir_all(dir).and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o777))).unwrap();
}

/// Each file is unlinked before it is copied, so the copy has every write that its writer saw succeed.
fn pull_out(live: &Path, rest: &Path) -> io::Result<()> {
    make_open_dir(rest);
    while fs::remove_dir(live).is_err() {
        for entry in fs::read_dir(live)? {
            let entry = entry?;
            let mut old = File::open(entry.path())?;
            fs::remove_file(entry.path())?;
            let mut new = File::options().create(true).append(true).open(rest.join(entry.file_name()))?;
            new.set_permissions(Permissions::from_mode(0o666))?;
            io::copy(&mut old, &mut new)?;
        }
    }
    Ok(())
}
