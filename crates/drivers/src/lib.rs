//! Runs tasks with Docker or directly on the kernel. It decides nothing: when to start, stop or freeze is the caller's.
//!
//! Tasks, their log capture and their exit codes outlive the calling process. A binary that uses [`Drivers`] calls
//! [`run_helper_if_asked`] first thing in `main`.

mod capabilities;
pub mod cgroup;
mod config;
mod docker;
mod drivers;
mod error;
mod helper;
mod keys;
pub mod mounts;
mod process;
mod signal;
mod spec;
mod state;
mod task;

pub use cgroup::Cgroup;
pub use config::{Config, DockerConfig, Driver};
pub use drivers::{Drivers, Fingerprint, check_config};
pub use error::{DriverError, ErrorKind};
pub use helper::run_helper_if_asked;
pub use keys::{ConfigCheck, ConfigMap};
pub use signal::Signal;
pub use spec::{Device, Logs, Mount, Port, Propagation, Resources, TaskId, TaskSpec, create_task_dirs};
pub use task::{Adopted, Exit, Task};
