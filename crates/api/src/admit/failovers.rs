//! What failover a job's volumes get, so that nobody learns it in an outage.

use std::collections::BTreeMap;

use pannier_explain::Fleet;
use pannier_model::{Job, Usage, VolumeKey, VolumeType};
use pannier_state::State;

/// One sentence or more for each `volume` block whose volume exists or will be made.
#[derive(Default)]
pub struct Failovers {
    /// Those that would need a person although the user has not asked for that. Nomad's tools show warnings too.
    pub warnings: Vec<String>,
    pub others: Vec<String>,
}

pub fn of(job: &Job, state: &State) -> Failovers {
    let mut failovers = Failovers::default();
    for group in &job.task_groups {
        for request in group.volumes.values().filter(|request| request.volume_type == VolumeType::Csi) {
            let slots = if request.per_alloc { group.count.max(1) } else { 1 };
            let key = |slot| VolumeKey::new(job.namespace.clone(), request.source_for(slot));
            let existing: Vec<_> = (0..slots).filter_map(|slot| state.volume(&key(slot))).collect();
            let unmade = request.volume_for(&job.namespace, 0).filter(|_| existing.len() < slots as usize);
            let mut fleets = BTreeMap::new();
            let judged = existing.into_iter().chain(&unmade).map(|volume| {
                let fleet = fleets.entry(&volume.disk.plugin).or_insert_with_key(|plugin| Fleet::of(state, plugin));
                let failover = fleet.failover_in(state, volume, Usage::of(request, volume).capability.access);
                (failover.is_unexpected(volume), failover)
            });
            let weakest = judged.min_by_key(|(is_unexpected, failover)| (!is_unexpected, failover.proof));
            let Some((is_unexpected, failover)) = weakest else { continue };
            let list = if is_unexpected { &mut failovers.warnings } else { &mut failovers.others };
            list.push(format!("group {:?}, volume {:?}: failover is {}", group.name, request.name, failover.text()));
        }
    }
    failovers
}
