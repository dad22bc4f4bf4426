//! The log holds Pannier's own lines. Libraries' may show requests, and so secrets.

use std::fs::File;
use std::io::{self, Write, stderr};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, Mutex};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{MakeWriter, layer};
use tracing_subscriber::prelude::*;

pub fn to_stderr(level: LevelFilter) {
    install(level, stderr);
}

/// Drops lines rather than wait for a full pipe or a hung disk.
pub fn to_stderr_without_waiting(level: LevelFilter) {
    install(level, || Queued);
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // Started at the first line, so that the thread inherits the program's signal mask.
        static QUEUE: LazyLock<SyncSender<Vec<u8>>> = LazyLock::new(|| {
            let (queue, lines) = sync_channel::<Vec<u8>>(256);
            let write = move || lines.iter().for_each(|line| drop(stderr().write_all(&line)));
            let _lines_are_dropped = std::thread::Builder::new().spawn(write);
            queue
        });
        let _full = QUEUE.try_send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn to_file(level: LevelFilter, file: File) {
    install(level, Mutex::new(file));
}

fn install(level: LevelFilter, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    // A log that cannot be written must not stop the program.
    let lines = layer().with_writer(writer).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("pannier", level)).init();
}
