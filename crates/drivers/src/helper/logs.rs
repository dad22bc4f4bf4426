//! Writes a task's output to `TASK.stdout.N` and `TASK.stderr.N`, and removes the oldest files.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::LogPlan;
use crate::Logs;

pub struct Log {
    dir: OwnedFd,
    prefix: String,
    settings: Logs,
    index: u64,
    /// `None` after an error, until a write can open a file again.
    file: Option<File>,
    size: u64,
}

impl Log {
    /// Standard output and standard error, each continuing its newest file.
    pub fn open_both(plan: &LogPlan) -> io::Result<[Self; 2]> {
        Ok([Self::open(plan, "stdout")?, Self::open(plan, "stderr")?])
    }

    fn open(plan: &LogPlan, stream: &str) -> io::Result<Self> {
        let dir = rustix::fs::open(&plan.dir, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let prefix = format!("{}.{stream}.", plan.task);
        let mut log = Self { dir, prefix, settings: plan.settings, index: 0, file: None, size: 0 };
        log.index = log.indexes().into_iter().max().unwrap_or(0);
        if !log.settings.disabled {
            log.open_file();
        }
        Ok(log)
    }

    /// Output that cannot be stored is dropped: a full disk must not block the task.
    pub fn write(&mut self, mut bytes: &[u8]) {
        let limit = self.settings.max_file_bytes.max(1);
        while !bytes.is_empty() && !self.settings.disabled {
            if self.file.is_none() || self.size >= limit {
                self.rotate();
            }
            let room = usize::try_from(limit.saturating_sub(self.size)).unwrap_or(usize::MAX);
            let Some(file) = &mut self.file else { return };
            // A file ends with a whole line, unless one line alone would fill it.
            let length = match bytes.get(..room).filter(|_| room < bytes.len()) {
                None => bytes.len(),
                Some(fits) => match fits.iter().rposition(|byte| *byte == b'\n') {
                    Some(at) => at + 1,
                    None if self.size == 0 => room,
                    None => 0,
                },
            };
            let (now, later) = bytes.split_at(length);
            if file.write_all(now).is_err() {
                return;
            }
            self.size = if later.is_empty() { self.size + length as u64 } else { limit };
            bytes = later;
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
