//! What the operator of a node allows.

use std::time::Duration;

use pannier_model::Secret;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// `None` lifts a limit. The defaults are Nomad's.
#[derive(Clone, Debug)]
pub struct Limits {
    pub http_timeout: Option<Duration>,
    pub git_timeout: Option<Duration>,
    /// For a download, and for a clone.
    pub download_bytes_max: Option<u64>,
    pub unpacked_bytes_max: Option<u64>,
    pub unpacked_files_max: Option<u64>,
    /// What git gets besides the agent's `PATH`, proxies and authorities.
    pub git_environment: Vec<(String, Secret)>,
}

impl Limits {
    pub const NONE: Self = Self {
        http_timeout: None,
        git_timeout: None,
        download_bytes_max: None,
        unpacked_bytes_max: None,
        unpacked_files_max: None,
        git_environment: Vec::new(),
    };

    pub(crate) fn check_download(&self, bytes: u64) -> Result<()> {
        check(bytes, self.download_bytes_max, "bytes", "http_max_size")
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            http_timeout: Some(Duration::from_mins(30)),
            git_timeout: Some(Duration::from_mins(30)),
            download_bytes_max: Some(100_000_000_000),
            unpacked_bytes_max: Some(100_000_000_000),
            unpacked_files_max: Some(4096),
            git_environment: Vec::new(),
        }
    }
}

/// Counts what is unpacked, and stops work that nobody waits for any more.
pub(crate) struct Meter {
    limits: Limits,
    abandoned: CancellationToken,
    bytes: u64,
    files: u64,
}

impl Meter {
    pub fn new(limits: Limits, abandoned: CancellationToken) -> Self {
        Self { limits, abandoned, bytes: 0, files: 0 }
    }

    pub fn add(&mut self, files: usize, bytes: usize) -> Result<()> {
        if self.abandoned.is_cancelled() {
            return Err(Error::failed("it is no longer wanted"));
        }
        self.files += files as u64;
        self.bytes += bytes as u64;
        check(self.files, self.limits.unpacked_files_max, "files", "decompression_file_count_limit")?;
        check(self.bytes, self.limits.unpacked_bytes_max, "bytes", "decompression_size_limit")
    }
}

fn check(count: u64, limit: Option<u64>, unit: &str, setting: &str) -> Result<()> {
    let exceeded = limit.filter(|limit| count > *limit);
    exceeded.map_or(Ok(()), |it| Err(Error::refused(format!("it has more than {it} {unit}, the agent's {setting}"))))
}

pub(crate) async fn in_time<T>(
    limit: Option<Duration>,
    setting: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(limit) = limit else { return work.await };
    let late = |_| Error::failed(format!("it took more than {limit:?}, the agent's {setting}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
