//! Volumes: who has the disk, how it is fenced, and what has happened to it.

use pannier_model::*;
use pannier_state::State;
use pannier_volumes::{FENCE_MARGIN, next_snapshot};

use crate::disk::failed_call;
use crate::{Explainer, Explanation, Subject, TimelineEntry, alloc_name, counted, disk_name};

/// The mode that applies to the volume as it is used, or else as its first capability would use it.
pub fn fencing_of(state: &State, volume: &Volume) -> Fencing {
    let used = state.users_of(volume).next().map(|(_, claim)| claim.usage.capability);
    let access = used.or(volume.capabilities.first().copied()).unwrap_or_default().access;
    volume.fencing_for(access, state.plugin(&volume.disk.plugin))
}

/// How far an attachment has come, in a word.
pub fn stage_of(attachment: &Attachment) -> &'static str {
    match attachment.phase {
        Phase::InUse if attachment.publish_context.is_none() => "attaching",
        Phase::InUse => "attached",
        Phase::Releasing => "unmounting",
        Phase::Detaching(_) => "detaching",
        Phase::Remembered { .. } => "detached",
    }
}

impl Explainer<'_> {
    pub fn volume(&self, volume: &Volume) -> Explanation {
        let (state, disk) = (self.state, &volume.disk);
        let holders: Vec<_> = state.holders_of(disk).map(|(holder, _)| holder).collect();
        let standing = match holders[..] {
            _ if volume.deleting => "is being deleted".into(),
            [] => "has no holder".into(),
            [only] => format!("is held by {} on {}", alloc_name(only), self.node_name(only.node)),
            _ => format!("is held by {}", counted(holders.len(), "allocation")),
        };
        let summary = format!("Volume {} is disk {disk}, and {standing}.", volume.key);

        let holding = holders.iter().copied();
        let claimants = state.waiters_for(disk).map(|(waiter, _)| waiter).chain(holding);
        let mut waits: Vec<_> = claimants.flat_map(|alloc| self.alloc_waits(alloc)).collect();
        let mut facts = vec![fencing_fact(volume, fencing_of(state, volume))];
        facts.extend(state.attachments_of(disk).iter().map(|attachment| self.attachment_fact(attachment)));
        let of_attachment = |each| self.attachment_wait(disk, each).or_else(|| self.growth_wait(disk, each));
        let own = state.attachments_of(disk).iter().filter_map(of_attachment);
        for wait in own.chain(state.errands_on(disk).map(|errand| self.errand_wait(errand))) {
            if waits.iter().all(|old| old.what != wait.what) {
                waits.push(wait.by(format!("volume {}", volume.key)));
            }
        }
        let strangers = state.disk(disk).into_iter().flat_map(|disk| &disk.strangers);
        facts.extend(strangers.map(|machine| format!("Someone else has attached it to machine {machine:?}.")));
        facts.extend(next_snapshot(volume).map(|at| format!("Its next snapshot is in {}.", self.time_until(at))));
        let twins = state.volumes_of(disk).filter(|other| other.key != volume.key);
        facts.extend(twins.map(|other| format!("Volume {} is the same disk, and its users count too.", other.key)));
        if holders.len() > 1 {
            facts.extend(holders.iter().flat_map(|holder| self.holdings(holder)));
        }
        let timeline = state.disk(disk).iter().flat_map(|disk| &disk.timeline).map(timeline_entry).collect();
        Explanation { timeline, ..Explanation::new(Subject::Volume, &volume.key.id, summary, waits, facts, self.now) }
    }

    pub(crate) fn holdings(&self, alloc: &Allocation) -> Vec<String> {
        let held = alloc.claims.iter().filter(|claim| claim.state == ClaimState::Held);
        held.map(|claim| {
            let (who, node) = (alloc_name(alloc), self.node_name(alloc.node));
            format!("{who} holds {} (volume {}) on {node}.", disk_name(&claim.disk), claim.volume)
        })
        .collect()
    }

    fn attachment_fact(&self, attachment: &Attachment) -> String {
        let (node, age) = (&attachment.node, self.age(attachment.phase_since));
        let note = match attachment.phase {
            Phase::Detaching(evidence) => format!(": {evidence}"),
            Phase::Remembered { .. } => {
                ", and is watched because an attach that was never answered may still land".into()
            }
            _ if !attachment.former_fencing.is_empty() => {
                let former: Vec<_> = attachment.former_fencing.iter().map(|mode| mode.as_str()).collect();
                format!(", and the node may still follow fencing mode {}", former.join(" or "))
            }
            _ => String::new(),
        };
        format!("On node {node} it has been {} for {age}{note}.", stage_of(attachment))
    }
}

/// When the mode lets a disk leave a lost node.
pub fn fencing_rule(mode: Fencing) -> String {
    match mode {
        Fencing::Storage => "the disk leaves a lost node once its lease has ended and the detach has succeeded".into(),
        Fencing::Lease => format!(
            "a node without a lease freezes the tasks, and the disk leaves it {FENCE_MARGIN} later, after any detach"
        ),
        Fencing::Manual => "the disk leaves a lost node only after `pannier node fence` or a fence_command, or when \
                            the node releases it"
            .into(),
    }
}

fn fencing_fact(volume: &Volume, mode: Fencing) -> String {
    let limit = match mode {
        Fencing::Storage => "This trusts the provider's detach to cut the machine off",
        Fencing::Lease => {
            "This needs the node's kernel and guard to run, which those of a paused virtual machine do not"
        }
        Fencing::Manual => "Until then whoever needs it alone waits",
    };
    let origin = match volume.fencing {
        None => " (the default)",
        Some(chosen) if chosen != mode => " (the plugin has no detach for \"storage\" to rely on)",
        Some(_) => "",
    };
    format!("Its fencing mode is {mode}{origin}: {}. {limit}.", fencing_rule(mode))
}

fn timeline_entry(event: &DiskEvent) -> TimelineEntry {
    let (mut duration, mut failure) = (None, None);
    let (name, text) = match &event.what {
        Happening::Granted(alloc) => ("grant", format!("granted to allocation {}", alloc.short())),
        Happening::Released(alloc) => ("release", format!("released by allocation {}", alloc.short())),
        Happening::LeaseEnded => ("lease-ended", "the node's lease ended".into()),
        Happening::Fenced(evidence) => ("fence", format!("fenced: {evidence}")),
        Happening::Severed => ("severed", "someone else detached it at the provider".into()),
        Happening::MountBroke(why) => ("mount-broke", format!("the mount broke: {why}")),
        Happening::Called { kind, took, error, times } => {
            (duration, failure) = (Some(*took), error.clone());
            let text = match error {
                None => format!("{kind} took {}", took.rounded()),
                Some(error) => format!("{} (after {})", failed_call(*kind, *times, error), took.rounded()),
            };
            (kind.as_str(), text)
        }
    };
    TimelineEntry {
        time: event.at,
        node: event.node.to_string(),
        event: name.into(),
        took: duration,
        error: failure,
        text,
    }
}
