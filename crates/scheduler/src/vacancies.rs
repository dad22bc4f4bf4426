//! The slots of a group that have never had an allocation. There may be far more than could run, so none is listed.

use std::ops::Range;

use crate::draft::Draft;
use crate::pass::Stage;
use crate::place::{Placer, Request};
use crate::roll::Members;

pub(crate) struct Vacancies<'a> {
    settled: &'a [u128],
    /// The other slots that have an allocation, in order.
    unsettled: Vec<u128>,
}

impl<'a> Vacancies<'a> {
    /// The slots that no settled allocation fills.
    pub fn of(members: &'a Members) -> Self {
        Self { settled: &members.settled, unsettled: Vec::new() }
    }

    /// Slots have to come in order.
    pub fn exclude(&mut self, slot: u32) {
        self.unsettled.push(slot.into());
    }

    /// How many of these slots are vacant.
    pub fn count(&self, slots: Range<u32>) -> u32 {
        let below = |taken: &[u128], end: u32| taken.partition_point(|post| *post < end.into());
        let within = |taken: &[u128]| below(taken, slots.end) - below(taken, slots.start);
        (slots.len() - within(self.settled) - within(&self.unsettled)) as u32
    }

    /// The first of `slots`, found without a walk over those that are taken.
    fn first(&self, mut slots: Range<u32>) -> Option<u32> {
        if self.count(slots.clone()) == 0 {
            return None;
        }
        while self.count(slots.start..slots.start + 1) == 0 {
            let middle = slots.start + (slots.end - slots.start) / 2;
            slots = if self.count(slots.start..middle) > 0 { slots.start..middle } else { middle..slots.end };
        }
        Some(slots.start)
    }

    /// Places an allocation in each vacant slot, as far as the plan has room.
    pub fn fill<'job>(&self, draft: &mut Draft, placer: &mut Placer<'job>, request: Request<'job>) {
        let group = request.group;
        let Some(first) = draft.first_post(Stage::Vacancies) else { return };
        let mut rest = (first as u32).min(group.count)..group.count;
        while let Some(slot) = self.first(rest.clone()).filter(|slot| draft.may_try(Stage::Vacancies, *slot)) {
            rest.start = slot + 1;
            if !placer.place(draft, Request { slot, ..request }) && placer.fits_nowhere(&request) {
                return draft.fail_more(&group.name, self.count(rest));
            }
        }
    }
}
