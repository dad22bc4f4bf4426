//! Writes each property's samples under the directory given, for the fuzzer to start from.

use std::path::PathBuf;
use std::{env, fs, io};

use pannier_properties::{CONFIG, JOB, PROTOCOL, Property, VOLUME};

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::args_os().nth(1).ok_or(io::Error::other("usage: corpus DIR"))?);
    for Property { name, samples, .. } in [JOB, VOLUME, CONFIG, PROTOCOL] {
        fs::create_dir_all(root.join(name))?;
        for (number, sample) in samples().into_iter().enumerate() {
            fs::write(root.join(name).join(format!("sample-{number}")), sample)?;
        }
    }
    Ok(())
}
