//! Writes a task's output to `TASK.stdout.N` and `TASK.stderr.N`, and removes the oldest files.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::spec::{Logs, TaskSpec};

/// A line whose end has not arrived is begun only in a file that has one part in this many still free.
const LINE_ROOM_PARTS: usize = 64;

/// Where a task's output goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogPlan {
    pub dir: PathBuf,
    pub task: String,
    pub settings: Logs,
}

impl LogPlan {
    pub fn of(spec: &TaskSpec) -> Self {
        Self { dir: spec.alloc_dir.join("alloc/logs"), task: spec.name.clone(), settings: spec.logs }
    }
}

fn is_line_end(byte: &u8) -> bool {
    *byte == b'\n'
}

pub struct Log {
    dir: OwnedFd,
    prefix: String,
    settings: Logs,
    index: u64,
    /// `None` after an error, until a write can open a file again.
    file: Option<File>,
    size: u64,
    /// How many bytes of an unfinished line the file ends with.
    open_line: usize,
}

impl Log {
    /// Standard output and standard error, each continuing its newest file.
    pub fn open_both(plan: &LogPlan) -> io::Result<[Self; 2]> {
        Ok([Self::open(plan, "stdout")?, Self::open(plan, "stderr")?])
    }

    fn open(plan: &LogPlan, stream: &str) -> io::Result<Self> {
        let dir = rustix::fs::open(&plan.dir, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let prefix = format!("{}.{stream}.", plan.task);
        let mut log = Self { dir, prefix, settings: plan.settings, index: 0, file: None, size: 0, open_line: 0 };
        log.index = log.indexes().into_iter().max().unwrap_or(0);
        if !log.settings.disabled {
            log.open_file();
        }
        Ok(log)
    }

    /// Output that cannot be stored is dropped: a full disk must not block the task.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.settings.disabled {
            let mut length = self.fitting(bytes);
            if self.file.is_none() || length == 0 {
                self.rotate();
                length = self.fitting(bytes);
            }
            let (now, later) = bytes.split_at(length);
            if now.is_empty() || self.file.as_mut().is_none_or(|file| file.write_all(now).is_err()) {
                return;
            }
            self.size += length as u64;
            self.open_line = match now.iter().rposition(is_line_end) {
                Some(end) => length - end - 1,
                None => self.open_line + length,
            };
            bytes = later;
        }
    }

    /// How much of `bytes` belongs in this file. It ends with a whole line, unless one line alone would fill it.
    fn fitting(&self, bytes: &[u8]) -> usize {
        let limit = usize::try_from(self.settings.max_file_bytes.max(1)).unwrap_or(usize::MAX);
        let first_line = bytes.iter().position(is_line_end).map_or(bytes.len(), |end| end + 1);
        // A line that has begun ends in the same file, even if that takes it past its size.
        if self.open_line > 0 {
            return first_line.min(limit - self.open_line);
        }
        let room = limit.saturating_sub(usize::try_from(self.size).unwrap_or(usize::MAX));
        match bytes[..room.min(bytes.len())].iter().rposition(is_line_end) {
            Some(end) => end + 1,
            None if self.size == 0 => first_line.min(limit),
            None if first_line + limit / LINE_ROOM_PARTS <= room => first_line,
            None => 0,
        }
    }

    fn rotate(&mut self) {
        self.index = self.index.wrapping_add(1);
        self.open_file();
        if self.file.is_none() {
            return;
        }
        // Files are counted, not numbers: each write that found no file to open has skipped one.
        let mut older: Vec<_> = self.indexes().into_iter().filter(|index| *index < self.index).collect();
        older.sort_unstable();
        for index in older.into_iter().rev().skip(self.settings.max_files.saturating_sub(1) as usize) {
            let _ = rustix::fs::unlinkat(&self.dir, format!("{}{index}", self.prefix), AtFlags::empty());
        }
    }

    /// Tasks can write to the directory, so a name may be a link or a pipe that one of them left there.
    fn open_file(&mut self) {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let name = format!("{}{}", self.prefix, self.index);
        let file = rustix::fs::openat(&self.dir, name, flags | OFlags::CLOEXEC, Mode::from(0o644)).ok().map(File::from);
        let plain = file.as_ref().and_then(|file| file.metadata().ok()).filter(|it| it.is_file() && it.nlink() == 1);
        self.size = plain.as_ref().map_or(0, |metadata| metadata.len());
        self.open_line = 0;
        self.file = plain.and(file);
    }

    fn indexes(&self) -> Vec<u64> {
        let entries = Dir::read_from(&self.dir).into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok()?.strip_prefix(&self.prefix)?.parse().ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn no_line_is_cut_however_the_output_arrives() {
        let lines =
            (0..3000).map(|number| format!("{number:0width$}\n", width = if number % 500 == 7 { 40_000 } else { 99 }));
        let output: String = lines.collect();
        for block in [1, 4096, 65_536] {
            let dir = tempfile::tempdir().unwrap();
            let settings = Logs { disabled: false, max_files: 99, max_file_bytes: 50_000 };
            let mut log = Log::open(&LogPlan { dir: dir.path().into(), task: "t".into(), settings }, "stdout").unwrap();
            output.as_bytes().chunks(block).for_each(|bytes| log.write(bytes));
            let read = |index| fs::read_to_string(dir.path().join(format!("t.stdout.{index}"))).ok();
            let files: Vec<_> = (0..).map_while(read).collect();
            assert!(files.len() > 5 && files.iter().all(|file| file.ends_with('\n')), "blocks of {block}");
            assert!(files.concat() == output, "blocks of {block}");
        }
    }

    #[test]
    fn a_line_that_arrives_in_parts_starts_no_file_early() {
        let dir = tempfile::tempdir().unwrap();
        let settings = Logs { disabled: false, max_files: 2, max_file_bytes: 500 };
        let mut log = Log::open(&LogPlan { dir: dir.path().into(), task: "t".into(), settings }, "stdout").unwrap();
        log.write(b"one\nt");
        log.write(b"wo\n");
        assert_eq!(fs::read_to_string(dir.path().join("t.stdout.0")).unwrap(), "one\ntwo\n");
    }

    #[test]
    fn older_files_outlast_a_time_when_none_could_be_opened() {
        let dir = tempfile::tempdir().unwrap();
        let settings = Logs { disabled: false, max_files: 2, max_file_bytes: 4 };
        let mut log = Log::open(&LogPlan { dir: dir.path().into(), task: "t".into(), settings }, "stdout").unwrap();
        let path = |index: u64| dir.path().join(format!("t.stdout.{index}"));
        log.write(b"old\n");
        for index in 1..=3 {
            fs::create_dir(path(index)).unwrap();
            log.write(b"lost\n");
            fs::remove_dir(path(index)).unwrap();
        }
        log.write(b"new\n");
        assert_eq!([0, 4].map(|index| fs::read_to_string(path(index)).unwrap()), ["old\n", "new\n"]);
    }
}
