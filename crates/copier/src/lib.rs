//! Backs volumes up with restic, restores them, and copies one to another with rsync. Every call blocks.

mod backup;
mod copy;
mod device;
mod program;
mod repository;
mod restore;
mod tree;

use std::io;
use std::path::PathBuf;

pub use self::backup::{BackupKind, back_up, back_up_bytes};
pub use self::copy::{copy_first, copy_last};
pub use self::program::{Control, is_installed};
pub use self::repository::{Repository, StoredBackup};
pub use self::restore::{require_empty, restore};

/// A volume, as this machine has it.
#[derive(Clone, Debug)]
pub enum Data {
    /// If tasks may be changing it, its mount has to follow no link.
    Files(PathBuf),
    Device(PathBuf),
}

/// None holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{program} is not installed")]
    NotInstalled { program: &'static str },
    #[error("{program} failed: {said}")]
    Program { program: &'static str, said: String },
    /// Another try would fail too.
    #[error("{0}")]
    Refused(String),
    #[error("it was stopped")]
    Stopped,
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T = ()> = std::result::Result<T, Error>;
