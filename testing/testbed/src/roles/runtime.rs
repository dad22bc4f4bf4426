//! Stands between a test host's Docker and `runc`. For a privileged container, Docker before 23 asks for every
//! capability, which fails on a machine that lacks one. This drops those from the request, as later versions do.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};
use serde_json::Value;

pub(super) fn run(arguments: &[&str]) -> io::Result<()> {
    if let Some(pair) = arguments.windows(2).find(|pair| pair[0] == "--bundle") {
        let path = Path::new(pair[1]).join("config.json");
        let mut config: Value = serde_json::from_slice(&fs::read(&path)?)?;
        let sets = config["process"]["capabilities"].as_object_mut().into_iter().flat_map(|sets| sets.values_mut());
        for set in sets.filter_map(Value::as_array_mut) {
            set.retain(|name| name.as_str().is_some_and(is_available));
        }
        fs::write(path, config.to_string())?;
    }
    Err(Command::new("runc").args(arguments).exec())
}

fn is_available(name: &str) -> bool {
    let capability = name.strip_prefix("CAP_").and_then(CapabilitySet::from_name);
    capability.is_some_and(|capability| capability_is_in_bounding_set(capability) == Ok(true))
}
