//! Talks to the kernel: cgroups, mounts, counters, and the calls that have no safe wrapper. It holds no policy.

pub mod cgroup;
pub mod clock;
pub mod heap;
pub mod image;
pub mod mounts;
mod resources;
pub mod sys;
pub mod usage;

pub use cgroup::Cgroup;
pub use resources::Resources;
pub use usage::Usage;
