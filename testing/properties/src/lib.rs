//! What must hold for any bytes that reach a parser. Seeded tests and the fuzzer both check these.

mod cluster;
mod files;
mod stream;

pub struct Property {
    pub name: &'static str,
    /// Panics if the property fails. Returns whether the input was accepted, and so went deep.
    pub check: fn(&[u8]) -> bool,
    /// Good inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const JOB: Property = Property { name: "job", check: files::job, samples: files::job_samples };
pub const VOLUME: Property = Property { name: "volume", check: files::volume, samples: files::volume_samples };
pub const CONFIG: Property = Property { name: "config", check: files::config, samples: files::config_samples };
pub const POLICY: Property = Property { name: "policy", check: files::policy, samples: files::policy_samples };
pub const PROTOCOL: Property = Property { name: "protocol", check: stream::check, samples: stream::samples };
