//! Dropping old records. Nothing that a release needs can be dropped.

use super::Writer;
use crate::refusal::require;
use crate::{Garbage, Refusal};

impl Writer<'_> {
    /// Drops a record that nothing needs any more, and refuses one that something does.
    pub fn collect(&mut self, garbage: &Garbage) -> Result<(), Refusal> {
        let state = &mut *self.state;
        match garbage {
            Garbage::Alloc(id) => {
                require(state.alloc(*id).is_none_or(|alloc| state.is_collectable(alloc)), "a holder collected")?;
                if let Some(alloc) = state.set_alloc(*id, None) {
                    self.changes.assignments.insert(alloc.node);
                    self.changes.disks.extend(alloc.claims.iter().map(|claim| claim.disk.clone()));
                    self.touch_job(&alloc.job_key());
                }
            }
            Garbage::Eval(id) => state.set_eval(*id, None),
            Garbage::Deployment(id) => state.set_deployment(*id, None),
            Garbage::Job(key) => {
                require(!state.allocs_of(key).any(|alloc| alloc.is_live()), "a running job collected")?;
                let was_launched = state.job(key).is_some_and(|job| job.current.origin.is_some());
                state.set_job(key, None);
                // Any other job may be run again, and then wants its data back.
                if was_launched {
                    self.drop_sticky_claims_of(key);
                }
            }
            Garbage::Node(id) => {
                require(state.is_node_lost(*id), "a node collected before its lease ended")?;
                require(
                    !state.attachments_on(*id).any(|(_, each)| each.blocks() || each.network_fence.stands()),
                    "a node collected with a disk",
                )?;
                require(!state.unfinished_on(*id).any(|alloc| alloc.is_live()), "a node collected with work")?;
                self.take_volumes_along(*id);
                self.state.set_node(*id, None);
                self.changes.nodes.insert(*id);
            }
            Garbage::Plugin(id) => {
                require(!state.is_plugin_in_use(id), "a plugin collected while in use")?;
                state.plugins.remove(id);
            }
            Garbage::Errand(id) => {
                require(state.errand(*id).is_none_or(|errand| !errand.is_open()), "an open errand collected")?;
                state.set_errand(*id, None);
            }
            Garbage::Transfer(id) => {
                require(
                    state.transfer(*id).is_none_or(|transfer| !transfer.is_active()),
                    "an active transfer collected",
                )?;
                state.transfers.set(*id, None);
            }
            Garbage::Disk(id) => {
                require(state.attachments_of(id).is_empty(), "an attached disk collected")?;
                require(state.replicas(id).is_none(), "a disk collected whose copies a node has")?;
                state.set_disk(id, None);
            }
        }
        Ok(())
    }
}
