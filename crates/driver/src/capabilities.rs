//! Linux capabilities by name, and which of them a task gets.

use rustix::thread::CapabilitySet;

use crate::error::{DriverError, Result};
use crate::keys::Keys;

const DEFAULT: &str = "audit_write chown dac_override fowner fsetid kill mknod net_bind_service setfcap setgid \
                       setpcap setuid sys_chroot";

pub fn default_names() -> Vec<String> {
    DEFAULT.split_whitespace().map(String::from).collect()
}

pub fn names(set: CapabilitySet) -> Vec<String> {
    set.iter_names().map(|(name, _)| name.to_owned()).collect()
}

pub fn parse(names: &[String]) -> Result<CapabilitySet> {
    let one = |name: &String| match name.to_ascii_uppercase().trim_start_matches("CAP_") {
        "ALL" => Ok(CapabilitySet::all().iter_names().map(|(_, capability)| capability).collect()),
        bare => {
            CapabilitySet::from_name(bare).ok_or_else(|| DriverError::invalid(format!("{name:?} is not a capability")))
        }
    };
    names.iter().map(one).collect()
}

/// A task's `cap_add` and `cap_drop`.
#[derive(Clone, Copy)]
pub struct Request {
    pub add: CapabilitySet,
    drop: CapabilitySet,
}

impl Request {
    pub fn read(keys: &mut Keys) -> Self {
        let mut set = |key| keys.parsed_list(key, |name| parse(&[name.into()])).into_iter().collect();
        Self { add: set("cap_add"), drop: set("cap_drop") }
    }

    pub fn grant(self, allow_caps: &[String]) -> Result<CapabilitySet> {
        let allowed = parse(allow_caps)?;
        let refused = self.add - allowed;
        if !refused.is_empty() {
            let refused = names(refused).join(", ");
            return Err(DriverError::invalid(format!("the agent's allow_caps does not include {refused}")));
        }
        Ok(((parse(&default_names())? & allowed) - self.drop) | self.add)
    }
}
