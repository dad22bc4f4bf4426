//! Leases, and the next step for each disk, as the leader decides them. It knows no clock, no socket and no gRPC.

mod controller;
mod leases;
mod obstacle;
mod planner;

pub use controller::{CallHold, call_hold, controller_for};
pub use leases::{FENCE_MARGIN, Lease, Leases};
pub use obstacle::{Obstacle, obstacles};
pub use planner::{DiskPlan, FENCE_COMMAND_WAIT, Planner, is_fence_wanted};
