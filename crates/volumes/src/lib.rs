//! The next step for each disk, as the leader decides it. It knows no clock, no socket and no gRPC.

mod controller;
mod drift;
mod errands;
mod fences;
mod network_fence;
mod obstacle;
mod planner;
mod replicas;
mod submission;
mod transfers;

pub use controller::{CallHold, call_hold, controller_for};
pub use drift::{Drift, SURVEY_INTERVAL, SURVEY_REPEAT, Surveyor};
pub use errands::{ErrandHold, errand_hold, errand_step, next_snapshot};
pub use fences::{is_fence_wanted, is_power_fence_due};
pub use obstacle::{Obstacle, obstacles};
pub use planner::{DiskPlan, Planner};
pub use replicas::{Move, wanted_move};
pub use submission::{Purpose, Submission, submission};
pub use transfers::{TransferHold, due_backup, transfer_step};
