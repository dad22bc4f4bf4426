//! Which nodes a volume is attached to: each has an empty directory, such as `attached/exclusive/NODE`.
//!
//! An attach or a detach takes no lock and writes no file, so nothing that a dead node holds can delay it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::share;
use crate::store::{Volume, VolumeId};

const DIRECTORY: &str = "attached";
const CLOSED: &str = "closed";
const BACK_OFF_MICROS_MAX: u64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attachment {
    Exclusive,
    Shared,
}

impl Attachment {
    const ALL: [Self; 2] = [Self::Exclusive, Self::Shared];

    fn name(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
        }
    }
}

/// A node's ID as the name of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName(String);

impl NodeName {
    pub fn of(node_id: &str) -> Self {
        Self(VolumeId::for_name(node_id).as_str().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub struct Attachments<'a> {
    volume: &'a Volume,
    dir: PathBuf,
}

impl<'a> Attachments<'a> {
    pub fn of(volume: &'a Volume) -> Self {
        Self { volume, dir: volume.dir.join(DIRECTORY) }
    }

    /// Gives a new volume its empty list.
    pub fn start_in(volume_dir: &Path) -> io::Result<()> {
        make_kinds(&volume_dir.join(DIRECTORY))
    }

    pub fn list(&self) -> io::Result<Vec<(NodeName, Attachment)>> {
        if !share::names_in(&self.volume.dir)?.unwrap_or_default().iter().any(|name| name == DIRECTORY) {
            return Ok(self.in_record());
        }
        let mut found = Vec::new();
        for kind in Attachment::ALL {
            let names = share::names_in(&self.dir.join(kind.name()))?.unwrap_or_default();
            found.extend(names.into_iter().map(|name| (NodeName(name), kind)));
        }
        Ok(found)
    }

    /// Returns the node that is in the way, if one is.
    pub fn add(&self, node: &NodeName, wanted: Attachment) -> io::Result<Option<NodeName>> {
        self.migrate()?;
        let rival = |held: Vec<(NodeName, Attachment)>| {
            let conflicts = |kind| wanted == Attachment::Exclusive || kind == Attachment::Exclusive;
            held.into_iter().find(|(other, kind)| other != node && conflicts(*kind)).map(|(other, _)| other)
        };
        let kind_dir = self.dir.join(wanted.name());
        loop {
            let held = self.list()?;
            let has_it = held.contains(&(node.clone(), wanted));
            match rival(held) {
                None if !has_it => {}
                settled => return Ok(settled),
            }
            make(&kind_dir.join(&node.0))?;
            // Of two that come at once, at least one now sees the other, and steps back.
            if rival(self.list()?).is_none() {
                return share::sync_dir(&kind_dir).map(|()| None);
            }
            remove(&kind_dir.join(&node.0))?;
            sleep(Duration::from_micros(share::random()? % BACK_OFF_MICROS_MAX));
        }
    }

    pub fn remove(&self, is_leaving: impl Fn(&NodeName) -> bool) -> io::Result<()> {
        self.migrate()?;
        for (node, kind) in self.list()?.into_iter().filter(|(node, _)| is_leaving(node)) {
            let kind_dir = self.dir.join(kind.name());
            remove(&kind_dir.join(node.0))?;
            share::sync_dir(&kind_dir)?;
        }
        Ok(())
    }

    /// Turns attaches away while the volume's lock is held. Look at the list afterwards.
    pub fn close(&self) -> io::Result<()> {
        self.migrate()?;
        make(&self.dir.join(CLOSED))
    }

    pub fn reopen(&self) -> io::Result<()> {
        remove(&self.dir.join(CLOSED))
    }

    pub fn is_closed(&self) -> io::Result<bool> {
        Ok(share::names_in(&self.dir)?.unwrap_or_default().iter().any(|name| name == CLOSED))
    }

    fn in_record(&self) -> Vec<(NodeName, Attachment)> {
        self.volume.record.attached_in_format_1.iter().map(|(id, kind)| (NodeName::of(id), *kind)).collect()
    }

    /// Format 1 kept the list in the volume's record, which counts until this directory exists.
    fn migrate(&self) -> io::Result<()> {
        share::make_once(&self.dir, |draft| {
            make_kinds(draft)?;
            self.in_record().iter().try_for_each(|(node, kind)| fs::create_dir(draft.join(kind.name()).join(&node.0)))
        })
    }
}

fn make_kinds(dir: &Path) -> io::Result<()> {
    Attachment::ALL.iter().try_for_each(|kind| fs::create_dir_all(dir.join(kind.name())))
}

fn make(dir: &Path) -> io::Result<()> {
    match fs::create_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn remove(dir: &Path) -> io::Result<()> {
    match fs::remove_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
