//! Canaries run beside the allocations whose slots they take over once they are promoted.

use std::collections::BTreeMap;

use pannier_model::{Allocation, JobVersion};

use crate::draft::Draft;
use crate::pass::Stage;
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
    let mut missing = (count.min(request.group.count) as usize).saturating_sub(slots.len());
    let may_try = draft.may_try(Stage::Canaries, 0_u32);
    for (&slot, allocs) in &slots {
        let need = need_of(draft, placer, job, request.group, allocs, false);
        if may_try && !draft.is_full() {
            fill(draft, placer, Request { slot, is_canary: true, ..request }, &need);
        }
    }
    for slot in free_slots.take_while(|_| may_try) {
        if missing == 0 || draft.is_full() {
            return;
        }
        if slots.insert(slot, Vec::new()).is_none() {
            missing -= 1;
            if !placer.place(draft, Request { slot, is_canary: true, ..request }) {
                return draft.fail_more(&request.group.name, missing as u32);
            }
        }
    }
}
