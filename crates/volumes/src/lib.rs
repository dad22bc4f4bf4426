//! Leases, and the next step for each disk, on the leader and on a node. It knows no clock, no socket and no gRPC.

mod controller;
mod leases;
mod obstacle;
mod planner;

pub use controller::{CallHold, call_hold, controller_for};
pub use leases::{FENCE_MARGIN, Lease, Leases};
pub use obstacle::{Obstacle, obstacles};
pub use planner::{DiskPlan, FENCE_COMMAND_WAIT, Planner, is_fence_wanted};
