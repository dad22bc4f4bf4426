//! Runs real clusters for tests, and breaks them.
//!
//! [`scenario`] runs the calling test again inside namespaces that reach nothing else. There it gets a [`Cluster`] of
//! [`Host`]s, and a [`Provider`] behind a real CSI plugin. Every scenario ends with an audit of the disks.
//! [`machines`] does the same with virtual machines and real storage.

mod audit;
mod browser;
mod cgroups;
mod cluster;
mod docker;
mod host;
mod http;
mod jobs;
mod journal;
mod loops;
pub mod machines;
mod mounts;
mod needs;
mod neighbours;
mod plan;
mod podman;
mod process;
mod provider;
mod roles;
mod scenario;
mod stand_in;
mod standing;
mod wait;

pub use browser::Browser;
pub use cluster::{Cluster, TEST_ADDRESS};
pub use docker::IMAGE;
pub use host::Host;
pub use http::TOKEN;
pub use jobs::{Driver, PLUGIN, PluginJob, Volume, Writer};
pub use journal::Entry;
pub use loops::ScratchDisk;
pub use needs::{nomad, postgres, program};
pub use neighbours::Neighbour;
pub use plan::{Cgroups, Plan, Storage, Traits};
pub use process::{Outcome, Process};
pub use provider::{Call, Fault, Provider, Rpc};
pub use roles::FLAG as ROLE_FLAG;
pub use rustix::process::Signal;
pub use scenario::{median, report, scenario};
pub use stand_in::{Asked, StandIn, claims_of};
pub use tonic::Code;
pub use wait::{for_a_while, until, until_within};
