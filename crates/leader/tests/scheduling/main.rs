//! What the leader decides in the ordinary course of things. The simulator judges disks under faults.

mod cluster;
mod lifetime;
mod placement;
mod updates;
mod volumes;
