//! Where the log goes. One that cannot be written must not stop the program.

use std::fs::File;
use std::io::{Write, stderr};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};

use pannier_log::{Format, JSON_VARIABLE, Line, install};
use tracing::Level;
use tracing::level_filters::LevelFilter;

fn write_to_stderr(line: &str) {
    let _lost = stderr().write_all(line.as_bytes());
}

pub fn to_stderr(level: LevelFilter, format: Format) {
    install(level, format, write_to_stderr);
}

/// In the format of the agent that started this process. Drops lines rather than wait for a full pipe or a hung disk.
pub fn to_stderr_without_waiting(level: LevelFilter) {
    // Started at the first line, so that the thread inherits the program's signal mask.
    static QUEUE: LazyLock<SyncSender<String>> = LazyLock::new(|| {
        let (queue, lines) = sync_channel::<String>(256);
        let write = move || lines.iter().for_each(|line| write_to_stderr(&line));
        let _lines_are_dropped = std::thread::Builder::new().spawn(write);
        queue
    });
    let format = Format { is_json: std::env::var_os(JSON_VARIABLE).is_some(), ..Format::default() };
    install(level, format, |line| drop(QUEUE.try_send(line.into())));
}

pub fn to_file(level: LevelFilter, file: File) {
    install(level, Format::default(), move |line| drop((&file).write_all(line.as_bytes())));
}

/// A warning or an error that no level hides. It does not break a log of JSON.
pub fn announce(level: Level, message: String, format: Format) {
    write_to_stderr(&match level {
        _ if format.is_json => Line::new(level, message).render(format),
        Level::ERROR => format!("Error: {message}\n"),
        _ => format!("Warning: {message}\n"),
    });
}
