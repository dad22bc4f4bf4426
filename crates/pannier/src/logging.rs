//! The log holds Pannier's own lines. Libraries' may show requests, and so secrets.

use std::fs::File;
use std::io::stderr;
use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{MakeWriter, layer};
use tracing_subscriber::prelude::*;

pub fn to_stderr(level: LevelFilter) {
    install(level, stderr);
}

pub fn to_file(level: LevelFilter, file: File) {
    install(level, Mutex::new(file));
}

fn install(level: LevelFilter, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    // A log that cannot be written must not stop the program.
    let lines = layer().with_writer(writer).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("pannier", level)).init();
}
