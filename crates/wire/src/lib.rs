//! The HTTP API's requests and replies as types, in the JSON of Nomad 1.6, and the endpoint that each belongs to. No I/O.
//!
//! The server builds these and the client reads them, so a field that is renamed fails to compile at both ends. Nomad's
//! command line dereferences many fields without a check, so none is left out lightly.

mod acl;
mod agent;
mod alloc;
mod answer;
mod cluster;
mod deployment;
mod diff;
pub mod endpoint;
mod findings;
mod frames;
mod host_volume;
mod job;
mod node;
mod notice;
mod openapi;
mod plugin;
mod record;
mod scaling;
mod search;
mod service;
mod sign_in;
mod spelling;
mod submission;
mod tenancy;
mod transfer;
mod usage;
mod variable;
mod volume;

pub use acl::*;
pub use agent::*;
pub use alloc::*;
pub use answer::*;
pub use cluster::*;
pub use deployment::*;
pub use diff::*;
pub use endpoint::{Endpoint, Method, Stream};
pub use findings::*;
pub use frames::*;
pub use host_volume::*;
pub use job::*;
pub use node::*;
pub use notice::*;
pub use openapi::openapi;
pub use plugin::*;
pub use scaling::*;
pub use search::*;
pub use service::*;
pub use sign_in::*;
pub use spelling::*;
pub use submission::*;
pub use tenancy::*;
pub use transfer::*;
pub use usage::*;
pub use variable::*;
pub use volume::*;
