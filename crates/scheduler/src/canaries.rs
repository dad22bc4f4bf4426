//! Canaries run beside the allocations whose slots they take over once they are promoted.

use std::collections::BTreeMap;

use pannier_model::*;

use crate::draft::Draft;
use crate::place::{Placer, Request};
use crate::slots::{fill, need_of};

/// Keeps `count` canaries of the deployment running. New ones take the first of `free_slots`.
pub(crate) fn reconcile<'a>(
    draft: &mut Draft,
    placer: &mut Placer<'a>,
    job: &'a JobVersion,
    request: Request<'a>,
    count: u32,
    canaries: &[&'a Allocation],
    free_slots: impl Iterator<Item = u32>,
) {
    let mut slots: BTreeMap<u32, Vec<&Allocation>> = BTreeMap::new();
    for &canary in canaries {
        slots.entry(canary.slot).or_default().push(canary);
    }
    for slot in free_slots {
        if slots.len() >= count as usize {
            break;
        }
        slots.entry(slot).or_default();
    }
    for (slot, allocs) in slots {
        let request = Request { slot, is_canary: true, ..request };
        let need = need_of(draft, placer, job, request.group, &allocs, false);
        if !draft.is_full() {
            fill(draft, placer, request, &need);
        }
    }
}
