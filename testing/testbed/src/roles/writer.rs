//! The workload. It appends to a log on its disk, and repeats each line that the disk took in a witness file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use crate::Entry;

const INTERVAL: Duration = Duration::from_millis(40);
/// On an emulated machine a write takes longer than the interval, and must leave the agent some time.
const REST_MAX: Duration = Duration::from_millis(300);

pub(super) fn run(log: &str, witness: &str) -> io::Result<()> {
    let is_told_to_stop = super::catch_stop_signals();
    let variable = |name| env::var(name).map_err(|error| io::Error::other(format!("{name}: {error}")));
    let linger = Duration::from_secs(variable("LINGER")?.parse().map_err(io::Error::other)?);
    let mut entry = Entry {
        run: SystemTime::UNIX_EPOCH.elapsed().map_err(io::Error::other)?.as_nanos().to_string(),
        host: variable("HOST")?,
        alloc: variable("NOMAD_ALLOC_ID")?,
        version: variable("VERSION")?.parse().map_err(io::Error::other)?,
        number: 0,
        is_farewell: false,
    };
    println!("writing on {}", entry.host);
    let mut told_at = None;
    while !entry.is_farewell {
        if fs::remove_file(format!("{witness}.crash")).is_ok() {
            return Err(io::Error::other("told to crash"));
        }
        told_at = told_at.or_else(|| is_told_to_stop().then(Instant::now));
        entry.is_farewell = told_at.is_some_and(|at| at.elapsed() >= linger);
        let began = Instant::now();
        // It goes on after a failure, as the worst of workloads would.
        match append(log, &entry) {
            Ok(()) => append(witness, &entry)?,
            Err(error) => eprintln!("write {} failed: {error}", entry.number),
        }
        entry.number += 1;
        thread::sleep((began.elapsed() * 4).clamp(INTERVAL, REST_MAX));
    }
    Ok(())
}

fn append(path: &str, entry: &Entry) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(format!("{entry}\n").as_bytes())?;
    file.sync_all()?;
    // The detach of a cloud disk unlinks its files.
    if file.metadata()?.nlink() == 0 { Err(io::ErrorKind::NotConnected.into()) } else { Ok(()) }
}
