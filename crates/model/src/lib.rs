//! The nouns of a cluster: jobs, nodes, allocations, volumes and attachments. No I/O.
//!
//! These types are stored and sent by field name, so a new field needs a default and no field is renamed.

mod access;
mod alloc;
mod assignment;
mod attachment;
mod claims;
mod correspondence;
mod device;
mod enrolment;
mod errand;
mod evidence;
mod gate;
mod host_volume;
mod ids;
mod job;
mod lease;
mod level;
mod naming;
mod network;
mod network_fence;
mod node;
mod notice;
mod ownership;
mod plugin;
mod policy;
mod power_fence;
mod proof;
mod random;
mod registration;
mod replica;
mod reschedule;
mod reservation;
mod scheduling;
mod seldom;
mod sign_in;
mod snapshot;
mod task_states;
mod tenancy;
mod time;
mod transfer;
mod variable;
mod version;
mod volume;

pub use access::*;
pub use alloc::*;
pub use assignment::*;
pub use attachment::*;
pub use claims::{ClaimSubject, UnknownReference, check_claim};
pub use correspondence::{Correspondence, Recollection};
pub use device::{DeviceId, NodeDevice, TaskDevices};
pub use enrolment::*;
pub use errand::*;
pub use evidence::{Evidence, NoProof, evidence_for, suffices};
pub use gate::StorageAddress;
pub use host_volume::*;
pub use ids::*;
pub use job::*;
pub use lease::{FENCE_MARGIN, LONG_LEASE, Lease, renewal_interval};
pub use level::FeatureLevel;
pub use naming::{CSI_NAME_BYTES_MAX, NameSeed};
pub use network::*;
pub use network_fence::{FenceStage, FenceTrial, FenceUse, NetworkFence};
pub use node::*;
pub use notice::NoticeKind;
pub use ownership::*;
pub use plugin::*;
pub use policy::*;
pub use power_fence::{ParameterError, ParameterProblem, PowerFence};
pub use proof::{FencePolicy, Fencing, LeaseBasis, MachineKind, PowerScope, Proof, Proofs, Situation, StorageFence};
pub use random::*;
pub use registration::*;
pub use replica::*;
pub use reschedule::*;
pub use reservation::{DiskReservation, Initiator, ReservableDevice, ReservationKey, ReservationOrder};
pub use scheduling::*;
pub use seldom::Seldom;
pub use sign_in::{AssertionKey, AuthConfig, AuthKind, AuthMethod, BindType, BindingRule, ClientAssertion};
pub use snapshot::*;
pub use task_states::TaskStates;
pub use tenancy::*;
pub use time::*;
pub use transfer::*;
pub use variable::*;
pub use version::*;
pub use volume::*;

/// Appends to a history, forgetting the oldest entries beyond `limit`.
pub fn push_bounded<T>(history: &mut Vec<T>, entry: T, limit: usize) {
    history.push(entry);
    history.drain(..history.len().saturating_sub(limit));
}

/// A size as people read it, such as `1.5 GiB`.
pub fn size_text(bytes: i64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    let scaled = bytes as f64 / 1024f64.powi(power as i32);
    let digits = usize::from(power > 0 && scaled < 10.0);
    format!("{scaled:.digits$} {}", units[power as usize])
}

/// Leaves a field out of the records that a cluster has by the million.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
