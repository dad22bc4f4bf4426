//! Volumes: who has the disk, how it is fenced, and what has happened to it.

use pannier_model::{Allocation, Attachment, ClaimState, DiskEvent, Happening, NodeId, Phase, Proof, Volume};
use pannier_volumes::next_snapshot;
use pannier_wire::{Explanation, Subject, TimelineEntry, Waiting};

use crate::disk::failed_call;
use crate::{Explainer, alloc_name, counted, disk_name, failover_of};

/// How far an attachment has come, in a word.
pub fn stage_of(attachment: &Attachment) -> &'static str {
    match attachment.phase {
        Phase::InUse if attachment.publish_context.is_none() => "attaching",
        Phase::InUse => "attached",
        Phase::Releasing => "unmounting",
        Phase::Detaching(_) => "detaching",
        Phase::Remembered { .. } if attachment.network_fence.stands() => "blocked",
        Phase::Remembered { .. } => "detached",
    }
}

impl Explainer<'_> {
    /// All that the volume's users, its disk and its transfers wait for.
    pub fn volume_waits(&self, volume: &Volume) -> Vec<Waiting> {
        let mut waits = [self.disk_waits(volume), self.data_waits(volume)].concat();
        waits.iter_mut().for_each(|wait| wait.put_in_words(self.now));
        waits
    }

    pub(crate) fn disk_waits(&self, volume: &Volume) -> Vec<Waiting> {
        let state = self.state;
        let disk = &volume.disk;
        let claimants = state.waiters_for(disk).chain(state.holders_of(disk));
        let mut waits: Vec<_> = claimants.flat_map(|(alloc, _)| self.alloc_waits(alloc)).collect();
        let of_attachment = |each| self.attachment_wait(disk, each).or_else(|| self.growth_wait(disk, each));
        let own = state.attachments_of(disk).iter().filter_map(of_attachment);
        let own = own.chain(state.replicas(disk).and_then(|set| self.copies_wait(set)));
        for wait in own.chain(state.errands_on(disk).map(|errand| self.errand_wait(errand))) {
            if waits.iter().all(|old| old.what != wait.what) {
                waits.push(wait.by(format!("volume {}", volume.key)));
            }
        }
        waits
    }

    fn volume_summary(&self, volume: &Volume) -> String {
        let disk = &volume.disk;
        let holders: Vec<_> = self.state.holders_of(disk).map(|(holder, _)| holder).collect();
        let standing = match holders[..] {
            _ if volume.deleting => "is being deleted".into(),
            [] => "has no holder".into(),
            [only] => format!("is held by {} on {}", alloc_name(only), self.node_name(only.node)),
            _ => format!("is held by {}", counted(holders.len(), "allocation")),
        };
        format!("Volume {} is disk {disk}, and {standing}.", volume.key)
    }

    /// Only the summary and the waits, for a list. The facts take a look at every node.
    pub fn volume_in_brief(&self, volume: &Volume) -> Explanation {
        let summary = self.volume_summary(volume);
        Explanation::new(Subject::Volume, &volume.key.id, summary, self.volume_waits(volume), Vec::new(), self.now)
    }

    /// Who holds a volume, who waits for it, and why.
    pub fn volume(&self, volume: &Volume) -> Explanation {
        let state = self.state;
        let disk = &volume.disk;
        let holders: Vec<_> = state.holders_of(disk).map(|(holder, _)| holder).collect();
        let summary = self.volume_summary(volume);
        let waits = self.volume_waits(volume);
        let mut facts = vec![format!("Its failover is {}", failover_of(state, volume).text())];
        facts.extend(state.attachments_of(disk).iter().map(|attachment| self.attachment_fact(attachment)));
        facts.extend(state.replicas(disk).into_iter().flat_map(|set| self.copy_facts(set)));
        let strangers = state.disk(disk).into_iter().flat_map(|disk| &disk.strangers);
        facts.extend(strangers.map(|machine| format!("Someone else has attached it to machine {machine:?}.")));
        facts.extend(next_snapshot(volume).map(|at| format!("Its next snapshot is in {}.", self.time_until(at))));
        facts.extend(self.backup_facts(volume));
        let twins = state.volumes_of(disk).filter(|other| other.key != volume.key);
        facts.extend(twins.map(|other| format!("Volume {} is the same disk, and its users count too.", other.key)));
        if holders.len() > 1 {
            facts.extend(holders.iter().flat_map(|holder| self.holdings(holder)));
        }
        let timeline = state.disk(disk).map(|disk| timeline(&disk.timeline)).unwrap_or_default();
        Explanation { timeline, ..Explanation::new(Subject::Volume, &volume.key.id, summary, waits, facts, self.now) }
    }

    pub(crate) fn holdings(&self, alloc: &Allocation) -> Vec<String> {
        let held = alloc.claims.iter().filter(|claim| claim.state == ClaimState::Held);
        held.map(|claim| {
            let who = alloc_name(alloc);
            let node = self.node_name(alloc.node);
            format!("{who} holds {} (volume {}) on {node}.", disk_name(&claim.disk), claim.volume)
        })
        .collect()
    }

    fn attachment_fact(&self, attachment: &Attachment) -> String {
        let node = &attachment.node;
        let age = self.age(attachment.phase_since);
        let note = match attachment.phase {
            Phase::Detaching(evidence) => format!(": {evidence}"),
            Phase::Remembered { .. } if attachment.network_fence.stands() => {
                ", until the node has dropped the mounts that the network fence cut".into()
            }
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

/// A fence names its proof, and so does the grant that moves the disk to another node.
fn timeline(events: &[DiskEvent]) -> Vec<TimelineEntry> {
    let mut departure: Option<(NodeId, Proof)> = None;
    let mut entries = Vec::new();
    for event in events {
        let node = event.node.id;
        let mut entry = timeline_entry(event);
        match event.what {
            Happening::Released(_) => departure = Some((node, Proof::Release)),
            Happening::Fenced(evidence) => {
                departure = Some((node, evidence.proof()));
                entry.proof = Some(evidence.proof());
            }
            Happening::Granted(_) => {
                entry.proof = departure.take().filter(|(from, _)| *from != node).map(|(_, proof)| proof);
            }
            _ => {}
        }
        entry.text.extend(entry.proof.map(|proof| format!(" (proof: {proof})")));
        entries.push(entry);
    }
    entries
}

fn timeline_entry(event: &DiskEvent) -> TimelineEntry {
    let mut duration = None;
    let mut failure = None;
    let (name, text) = match &event.what {
        Happening::Granted(alloc) => ("grant", format!("granted to allocation {}", alloc.short())),
        Happening::Released(alloc) => ("release", format!("released by allocation {}", alloc.short())),
        Happening::LeaseEnded => ("lease-ended", "the node's lease ended".into()),
        Happening::Fenced(evidence) => ("fence", format!("fenced: {evidence}")),
        Happening::Severed => ("severed", "someone else detached it at the provider".into()),
        Happening::Replica(what) => ("copy", what.clone()),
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
        proof: None,
        text,
    }
}
