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
mod network;
mod process;
mod program;
mod session;
mod signal;
mod spec;
mod state;
mod task;
mod usage;

pub use cgroup::Cgroup;
pub use config::{Config, Driver};
pub use docker::{CleanUp, DanglingContainers, DockerConfig, DockerTls};
pub use drivers::{Drivers, Fingerprint, check_config};
pub use error::{DriverError, ErrorKind};
pub use helper::{host_ids, run_helper_if_asked};
pub use keys::{ConfigCheck, ConfigMap};
pub use network::{Dns, GroupNetwork, NetworkConfig, NetworkSpec};
pub use session::{ExecInput, ExecOutput, ExecSpec, Session};
pub use signal::Signal;
pub use spec::{Device, Logs, Mount, Origin, Port, Propagation, Resources, TaskId, TaskSpec, create_task_dirs};
pub use task::{Adopted, Exit, Task};
pub use usage::{CoreTimes, DiskUsage, HostMemory, HostUsage, Usage, host_usage};
