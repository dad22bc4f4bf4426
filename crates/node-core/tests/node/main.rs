//! What a node decides about its tasks and mounts. The tests play the servers and the drivers.

mod gate;
mod mounts;
mod rig;
mod tasks;
