//! The cluster's replicated state. [`State::apply`] is its only writer, and the last check that a disk has one writer.
//!
//! It knows no clock, no chance and no Raft: time and new IDs arrive inside commands. A clone is cheap, and is a
//! snapshot.

mod access;
mod apply;
mod assignment;
mod command;
mod concern;
mod difference;
mod directory;
mod enrolments;
mod errands;
mod host_volumes;
mod index;
mod level;
mod names;
mod network_fences;
mod places;
mod plugins;
mod proofs;
mod query;
mod refusal;
mod replica_loss;
mod replica_step;
mod replicas;
mod restoration;
mod seat;
mod sign_in;
mod snapshot;
mod summary;
mod tables;
mod tenancy;
mod transfers;

pub use access::AccessChange;
pub use assignment::Briefing;
pub use command::*;
pub use concern::Concern;
pub use difference::{Difference, Pair};
pub use enrolments::{EnrolmentChange, EnrolmentRefusal};
pub use host_volumes::{HostVolumeChange, HostVolumeHold, HostVolumeOutcome, HostVolumeRefusal};
pub use network_fences::LiftHold;
pub use plugins::{PluginCounts, PluginInstance};
pub use refusal::{Refusal, RefusalKind};
pub use replica_loss::LossRefusal;
pub use replica_step::{Founding, ReplicaStep};
pub use replicas::NoRoomForCopy;
pub use restoration::{Doubt, Restoration};
pub use seat::Seat;
pub use sign_in::SignInChange;
pub use snapshot::{BrokenSnapshot, Snapshot};
pub use summary::GroupSummary;
pub use tables::{Changes, State};
pub use tenancy::TenancyChange;
pub use transfers::{TransferChange, TransferRefusal};
