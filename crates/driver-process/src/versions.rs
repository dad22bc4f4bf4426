//! What an installed program says of its version.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pannier_driver::program;
use tokio::sync::Mutex;

const PATIENCE: Duration = Duration::from_secs(10);

/// Remembers the answer until the program's file changes.
#[derive(Debug, Default)]
pub(crate) struct Versions(Mutex<Option<Answer>>);

#[derive(Debug)]
struct Answer {
    file: (PathBuf, Option<SystemTime>),
    said: String,
}

/// Why a program's version is not known.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoVersion {
    #[error("{0} is not on the agent's PATH")]
    NotInstalled(String),
    #[error("`{name} -version` failed: {why}")]
    Failed { name: String, why: String },
}

impl Versions {
    /// What `NAME -version` prints.
    pub async fn of(&self, name: &str) -> Result<String, NoVersion> {
        let path = program::installed(name).ok_or_else(|| NoVersion::NotInstalled(name.into()))?;
        let changed = path.metadata().and_then(|metadata| metadata.modified()).ok();
        let file = (path, changed);
        let mut known = self.0.lock().await;
        if let Some(answer) = known.as_ref().filter(|answer| answer.file == file) {
            return Ok(answer.said.clone());
        }
        let failed = |why| NoVersion::Failed { name: name.into(), why };
        let output = program::run(program::command(&file.0).arg("-version"), b"", PATIENCE).await;
        let output = output.map_err(|error| failed(error.to_string()))?;
        if !output.status.success() {
            return Err(failed(program::complaint(&output)));
        }
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(known.insert(Answer { file, said }).said.clone())
    }
}
