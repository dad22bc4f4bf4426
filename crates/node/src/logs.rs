//! Reading a task's rotated log files as one stream.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use pannier_model::{CallError, CallErrorKind};
use pannier_node_core::TaskKey;
use pannier_protocol::{LogChunk, LogPosition, LogQuery, LogStart, LogStream};
use rustix::fs::OFlags;
use tokio::time::timeout;

use crate::shell::{Shell, blocking};

const CHUNK_BYTES: u64 = 256 << 10;
/// They become part of the servers' state.
const LAST_WORDS_BYTES: usize = 2048;
const LAST_WORDS_LINES: usize = 15;
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(250);

/// `has_ended` is `None` for a task that is not on this node.
pub(crate) async fn read(shell: &Shell, query: LogQuery, has_ended: Option<bool>) -> Result<LogChunk, CallError> {
    let unknown = || format!("the node has no task {:?} of allocation {}", query.task, query.alloc.short());
    let task_ended = has_ended.ok_or_else(|| CallError::new(CallErrorKind::NotFound, unknown()))?;
    let stream = if query.stream == LogStream::Stdout { "stdout" } else { "stderr" };
    let dir = shell.alloc_dir(query.alloc).join("alloc/logs");
    let prefix = format!("{}.{stream}.", query.task);
    let chunk = blocking(move || read_chunk(&dir, &prefix, query.from, task_ended)).await;
    chunk.map_err(|error| CallError::new(CallErrorKind::Refused, format!("cannot read the log: {error}")))
}

/// The last lines of a task's standard error. They are empty if they cannot be read at once, since a failover may wait.
pub(crate) async fn last_words(shell: &Shell, key: &TaskKey) -> String {
    let dir = shell.alloc_dir(key.alloc).join("alloc/logs");
    let prefix = format!("{}.stderr.", key.task);
    let read = timeout(LAST_WORDS_PATIENCE, blocking(move || last_lines(&dir, &prefix))).await;
    read.ok().and_then(Result::ok).unwrap_or_default()
}

fn last_lines(dir: &Path, prefix: &str) -> io::Result<String> {
    let first = read_chunk(dir, prefix, LogStart::BeforeEnd(LAST_WORDS_BYTES as u64), true)?;
    // They may span two files.
    let mut bytes = [first.data, read_chunk(dir, prefix, LogStart::At(first.next), true)?.data].concat();
    bytes.truncate(LAST_WORDS_BYTES);
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.trim_end().lines().collect();
    Ok(lines[lines.len().saturating_sub(LAST_WORDS_LINES)..].join("\n"))
}

/// The size of each file, by its number.
fn sizes(dir: &Path, prefix: &str) -> io::Result<BTreeMap<u64, u64>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries?.flatten(),
    };
    let size = |entry: fs::DirEntry| {
        let number = entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?;
        Some((number, entry.metadata().ok().filter(fs::Metadata::is_file)?.len()))
    };
    Ok(entries.filter_map(size).collect())
}

fn read_chunk(dir: &Path, prefix: &str, from: LogStart, task_ended: bool) -> io::Result<LogChunk> {
    let sizes = sizes(dir, prefix)?;
    let total = sizes.values().fold(0, |sum: u64, size| sum.saturating_add(*size));
    let (first, mut offset) = match from {
        LogStart::AfterStart(bytes) => (0, bytes),
        LogStart::BeforeEnd(bytes) => (0, total.saturating_sub(bytes)),
        // If that file has been rotated away, reading goes on with the oldest that is left.
        LogStart::At(position) => {
            (position.file, sizes.get(&position.file).map_or(0, |size| position.offset.min(*size)))
        }
    };
    let mut next = LogPosition { file: first, offset: 0 };
    let mut data = Vec::new();
    for (&file, &size) in sizes.range(first..) {
        next = LogPosition { file, offset: offset.min(size) };
        if offset < size {
            // The task can write to this directory, so a link must not lead to the host's files.
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            let mut log =
                OpenOptions::new().read(true).custom_flags(flags).open(dir.join(format!("{prefix}{file}")))?;
            log.seek(SeekFrom::Start(offset))?;
            next.offset += log.take(CHUNK_BYTES).read_to_end(&mut data)? as u64;
            break;
        }
        offset -= size;
    }
    Ok(LogChunk { file: format!("alloc/logs/{prefix}{}", next.file), data: data.into(), next, task_ended })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_files_read_as_one_stream_and_links_are_not_followed() {
        let dir = tempfile::tempdir().unwrap();
        for (name, content) in [("t.stdout.9", "abc"), ("t.stdout.10", "def"), ("t.stderr.0", "no"), ("secret", "no")] {
            fs::write(dir.path().join(name), content).unwrap();
        }
        std::os::unix::fs::symlink("secret", dir.path().join("t.stdout.11")).unwrap();
        let read_all = |mut from| {
            let mut text = String::new();
            loop {
                let chunk = read_chunk(dir.path(), "t.stdout.", from, true).unwrap();
                if chunk.data.is_empty() {
                    return text;
                }
                text += str::from_utf8(&chunk.data).unwrap();
                from = LogStart::At(chunk.next);
            }
        };
        assert_eq!(read_all(LogStart::AfterStart(1)), "bcdef");
        assert_eq!(read_all(LogStart::BeforeEnd(2)), "ef");
        assert_eq!(read_all(LogStart::AfterStart(u64::MAX)), "");
        assert_eq!(read_all(LogStart::At(LogPosition { file: 3, offset: 2 })), "abcdef");
    }
}
