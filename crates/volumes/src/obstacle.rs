//! What stands between a waiting allocation and its grant.

use std::collections::BTreeSet;

use pannier_model::{Allocation, Attachment, Claim, DiskId, Errand, Node, NodeId, PluginId, ReplicaSet, Work};
use pannier_state::{Doubt, State};

/// What keeps an allocation from being granted a disk.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle<'a> {
    NodeLost,
    VolumeGone,
    Holder(&'a Allocation),
    /// One on another node, or one on this node that cannot be used as it is.
    Attachment(&'a Attachment),
    /// The disk was fenced on this node, and is still mounted there.
    StaleMount,
    /// The storage refuses the node.
    NetworkFence,
    NoNodePlugin,
    /// The node has all the disks that the plugin allows, until this one has left.
    NodeFull(&'a DiskId),
    /// A controller is expected, and has not yet said whether it attaches.
    ControllerUnknown,
    /// A backup was restored, and the disk may have a writer that it does not know of.
    Restored(Doubt),
    OlderWaiter(&'a Allocation),
    /// The disk can be expanded only while no node has it, and this is the chance.
    Expansion(&'a Errand),
    /// The disk is replicated, and the waiter's node does not have its primary copy.
    Copies(&'a ReplicaSet),
}

/// Empty when the allocation can be granted all of its disks. Each is looked for only once it is asked for.
pub fn obstacles<'a>(state: &'a State, waiter: &'a Allocation) -> impl Iterator<Item = (&'a Claim, Obstacle<'a>)> {
    let older_waiter = move |claim: &'a Claim| {
        let mut older = state.waiters_for(&claim.disk).take_while(|(other, _)| other.id != waiter.id);
        let is_ahead = |(other, theirs): &(&Allocation, &Claim)| {
            theirs.usage.excludes(&claim.usage, other.node == waiter.node) && could_be_granted(state, other)
        };
        older.find(is_ahead).map(|(other, _)| (claim, Obstacle::OlderWaiter(other)))
    };
    apart_from_waiters(state, waiter).chain(waiter.claims.iter().filter_map(older_waiter))
}

/// Whether only attachments that nobody keeps are in the way, and their nodes can let go of them.
pub(crate) fn could_be_granted(state: &State, waiter: &Allocation) -> bool {
    apart_from_waiters(state, waiter).all(|(claim, obstacle)| {
        let Obstacle::Attachment(each) = obstacle else { return matches!(obstacle, Obstacle::Copies(_)) };
        let is_kept = state.holders_of(&claim.disk).any(|(holder, _)| holder.node == each.node.id && holder.is_live());
        !each.is_on_node() || !(is_kept || state.is_node_lost(each.node.id))
    })
}

/// An offline expansion takes the first moment at which nobody holds the disk. One that cannot get on holds nobody up.
pub(crate) fn due_expansion<'a>(state: &'a State, disk: &DiskId) -> Option<&'a Errand> {
    let errand = state.errands_on(disk).find(|errand| matches!(errand.work, Work::Expand { is_offline: true, .. }))?;
    let is_free = state.holders_of(disk).next().is_none()
        && !state.attachments_of(disk).iter().any(|each| each.blocks() && state.is_node_lost(each.node.id));
    let gets_on = errand.failures() < Errand::PATIENCE && state.controllers_with(disk).next().is_some();
    (errand.call.is_some() || (is_free && gets_on)).then_some(errand)
}

/// Whether the claim can use the disk as the node has staged it.
pub(crate) fn is_staged_for(state: &State, attachment: &Attachment, claim: &Claim) -> bool {
    state.volume(&claim.volume).is_some_and(|volume| attachment.is_staged_for(&claim.usage, volume))
}

/// A stage that another allocation keeps cannot be made again. The claim's own flags and context then reach its publish.
fn may_join(state: &State, attachment: &Attachment, claim: &Claim) -> bool {
    let stays = |(holder, _): (&Allocation, &Claim)| holder.node == attachment.node.id && holder.is_live();
    is_staged_for(state, attachment, claim)
        || attachment.usage.can_serve(&claim.usage) && state.holders_of(&claim.disk).any(stays)
}

/// A disk that is on its way out, and whose place under the node's limit the waiter needs.
fn leaving_disk<'a>(state: &'a State, waiter: &Allocation, plugin: &PluginId) -> Option<&'a DiskId> {
    let limit = state.node_plugin(plugin, waiter.node).map(|abilities| abilities.max_volumes).filter(|it| *it > 0)?;
    let attached = state.attachments_on(waiter.node).filter(|(disk, each)| disk.plugin == *plugin && each.blocks());
    let attached: BTreeSet<_> = attached.map(|(disk, _)| disk).collect();
    let wanted = waiter.claims.iter().map(|claim| &claim.disk).filter(|disk| disk.plugin == *plugin);
    if wanted.chain(attached.iter().copied()).collect::<BTreeSet<_>>().len() as u64 <= limit {
        return None;
    }
    let is_kept = |disk| state.claims_on(disk).any(|(alloc, _)| alloc.node == waiter.node && alloc.is_live());
    attached.into_iter().find(|disk| !is_kept(disk))
}

fn apart_from_waiters<'a>(state: &'a State, waiter: &'a Allocation) -> impl Iterator<Item = (&'a Claim, Obstacle<'a>)> {
    let of_claim = move |claim| for_claim(state, waiter, claim).map(move |obstacle| (claim, obstacle));
    waiter.claims.iter().flat_map(of_claim)
}

/// Those at the node come last, since they are dear to find, and a disk that is moving has one of its own.
fn for_claim<'a>(state: &'a State, waiter: &'a Allocation, claim: &'a Claim) -> impl Iterator<Item = Obstacle<'a>> {
    let is_gone = state.volume(&claim.volume).is_none_or(|volume| volume.deleting || volume.disk != claim.disk);
    let (first, node) = match state.node(waiter.node).filter(|node| node.is_ready()) {
        None => (vec![Obstacle::NodeLost], None),
        Some(_) if is_gone => (vec![Obstacle::VolumeGone], None),
        node => (at_disk(state, waiter.node, claim), node),
    };
    first.into_iter().chain(node.into_iter().flat_map(move |node| at_node(state, waiter, &claim.disk, node)))
}

/// What keeps the disk from being used on this node.
fn at_disk<'a>(state: &'a State, node: NodeId, claim: &Claim) -> Vec<Obstacle<'a>> {
    let disk = &claim.disk;
    let holders =
        state.holders_of(disk).filter(|(holder, held)| held.usage.excludes(&claim.usage, holder.node == node));
    let mut found = Vec::from_iter(state.doubt_about(claim).map(Obstacle::Restored));
    found.extend(holders.map(|(holder, _)| Obstacle::Holder(holder)));
    for attachment in state.attachments_of(disk) {
        let is_in_the_way = if attachment.node.id != node {
            attachment.blocks() && attachment.usage.excludes(&claim.usage, false)
        } else if attachment.is_on_node() {
            attachment.is_doubted || !may_join(state, attachment, claim)
        } else {
            attachment.blocks() || attachment.call.is_some()
        };
        found.extend(is_in_the_way.then_some(Obstacle::Attachment(attachment)));
    }
    found.extend(due_expansion(state, disk).map(Obstacle::Expansion));
    found.extend(state.replicas(disk).filter(|set| !set.serves(node)).map(Obstacle::Copies));
    found
}

/// What keeps the waiter's node from taking the disk.
fn at_node<'a>(state: &'a State, waiter: &Allocation, disk: &DiskId, record: &Node) -> Vec<Obstacle<'a>> {
    let node = record.id();
    let mut found = Vec::new();
    if record.stale_mounts.contains(disk) {
        found.push(Obstacle::StaleMount);
    }
    if state.is_fenced_off(node, &disk.plugin) || state.standing_fences(node).any(|(fenced, _)| fenced == disk) {
        found.push(Obstacle::NetworkFence);
    }
    let is_attached = state.attachments_of(disk).iter().any(|each| each.node.id == node && each.is_on_node());
    if is_attached {
        return found;
    }
    if state.node_plugin(&disk.plugin, node).is_none() {
        found.push(Obstacle::NoNodePlugin);
    }
    found.extend(leaving_disk(state, waiter, &disk.plugin).map(Obstacle::NodeFull));
    let is_known = state.plugin(&disk.plugin).is_some_and(|plugin| plugin.controller.is_some());
    if !is_known && state.expects_controller(&disk.plugin) {
        found.push(Obstacle::ControllerUnknown);
    }
    found
}
