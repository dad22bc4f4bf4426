//! What the leader decides in the ordinary course of things. The simulator judges disks under faults.

mod canaries;
mod cluster;
mod crowds;
mod errands;
mod launches;
mod lifetime;
mod names;
mod placement;
mod preemption;
mod proofs;
mod properties;
mod replicas;
mod system_updates;
mod updates;
mod volumes;
