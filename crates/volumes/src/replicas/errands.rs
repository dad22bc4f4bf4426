//! A controller's work, which for replicated disks the leader does by ordering copies and snapshots.

use pannier_model::{
    CallError, CallErrorKind, DiskId, Done, Errand, NodeId, NodeLabel, Provided, ReplicaMode, ReplicaSet, ReplicaSetId,
    ReplicaSettings, ReplicaSnapshot, SnapshotStage, Volume, Work, size_text,
};
use pannier_state::{Command, ErrandStep, Founding, ReplicaStep, State};

/// How many nodes a refusal names.
const NODES_NAMED: usize = 5;

/// What an errand needs next.
enum Next {
    Order(ReplicaSetId, ReplicaStep),
    Wait,
    End(Done),
}

type Outcome = Result<Next, CallError>;

fn refused(why: impl Into<String>) -> CallError {
    CallError::new(CallErrorKind::Refused, why)
}

/// For what ends by itself, as when a node returns.
fn put_off(why: impl Into<String>) -> CallError {
    CallError::new(CallErrorKind::Busy, why)
}

/// `None` while the errand waits for a node, or to be tried again.
pub(crate) fn errand_command(state: &State, errand: &Errand, may_fail_again: bool) -> Option<Command> {
    let step = match next(state, errand) {
        Ok(Next::Order(set, step)) => return Some(Command::StepReplicas { set, step }),
        Ok(Next::Wait) => return None,
        Ok(Next::End(done)) => ErrandStep::End(Ok(done)),
        Err(error) => may_fail_again.then_some(ErrandStep::Fail(error))?,
    };
    Some(Command::StepErrand { errand: errand.id, step })
}

fn next(state: &State, errand: &Errand) -> Outcome {
    let set = state.replicas(&errand.disk);
    let live = || set.filter(|set| !set.is_deleted()).ok_or_else(|| refused("the disk does not exist"));
    match &errand.work {
        Work::Create { volume, customer } => {
            // A transfer's disk is best made where the job of its volume runs.
            let replaced = state.transfer_reserving(&volume.key).and_then(|transfer| state.volume(&transfer.volume));
            let of_holder = || Some(state.holders_of(&replaced?.disk).next()?.0.node);
            create(state, errand, volume, customer.as_ref().map(|it| it.node).or_else(of_holder))
        }
        Work::Delete => {
            Ok(live().map_or(Next::End(Done::Removed), |set| Next::Order(set.layout.id, ReplicaStep::Delete)))
        }
        Work::Expand { capacity_min, .. } => expand(state, live()?, *capacity_min),
        Work::Snapshot { .. } => match snapshot(state, errand, live()?)? {
            Ok(taken) => Ok(Next::End(Done::Snapshot(live()?.described(taken)))),
            Err(next) => Ok(next),
        },
        Work::Prune(id) => Ok(match state.replica_snapshot(id) {
            Some((set, snapshot)) => Next::Order(set.layout.id, ReplicaStep::RemoveSnapshot(snapshot.id)),
            None => Next::End(Done::Removed),
        }),
    }
}

fn create(state: &State, errand: &Errand, volume: &Volume, preferred: Option<NodeId>) -> Outcome {
    let id = ReplicaSetId::from_bits(errand.id.bits());
    let begun = state.replicas(&id.disk());
    if let Some(set) = begun {
        let layout = &set.layout;
        let is_confirming = layout.mode == ReplicaMode::Paired && layout.seed.is_none() && !layout.is_complete();
        if is_confirming && layout.copies.iter().all(|copy| state.is_node_ready(copy.node.id)) {
            return Ok(Next::Wait);
        }
        if layout.mode != ReplicaMode::Founding {
            // The file system of a snapshot may be smaller than its new volume.
            let grow_to = if layout.seed.is_some() && !layout.fs_type.is_empty() { layout.size } else { 0 };
            let provided = Provided { capacity: layout.size, grow_to, ..Provided::default() };
            return Ok(Next::End(Done::Created { external_id: id.disk().external_id, provided }));
        }
        if layout.copies.iter().all(|copy| state.is_node_ready(copy.node.id)) {
            return node_error(set).map(|()| Next::Wait);
        }
    }
    let settings = ReplicaSettings::of(volume).map_err(|why| refused(why.to_string()))?;
    let mut founding = Founding {
        errand: errand.id,
        nodes: Vec::new(),
        wanted: settings.replicas,
        size: settings.size,
        fs_type: settings.fs_type,
        seed: None,
    };
    let source = match (&volume.genesis.snapshot, &volume.genesis.clone) {
        (Some(snapshot), _) => {
            state.replica_snapshot(snapshot).ok_or_else(|| refused("the snapshot does not exist"))?
        }
        (None, Some(original)) => {
            let original = state.replicas(&DiskId { external_id: original.clone(), ..id.disk() });
            let original = original.filter(|set| !set.is_deleted()).ok_or_else(|| refused("clone_id names no disk"))?;
            match snapshot(state, errand, original)? {
                Ok(taken) => (original, taken),
                Err(next) => return Ok(next),
            }
        }
        (None, None) => {
            founding.nodes = hosts(state, &founding, preferred, begun)?;
            return Ok(Next::Order(id, ReplicaStep::Found(founding)));
        }
    };
    seed(state, &mut founding, source, begun)?;
    Ok(Next::Order(id, ReplicaStep::Found(founding)))
}

/// The first copy is made beside the snapshot, and the second from the first once the volume exists.
fn seed(
    state: &State,
    founding: &mut Founding,
    (original, snapshot): (&ReplicaSet, &ReplicaSnapshot),
    begun: Option<&ReplicaSet>,
) -> Result<(), CallError> {
    founding.size = founding.size.max(snapshot.size);
    founding.fs_type.clone_from(&original.layout.fs_type);
    founding.seed = Some(snapshot.id);
    founding.nodes = vec![snapshot.node.id];
    let unusable = |why: String| refused(format!("the snapshot is on node {}, and {why}", snapshot.node));
    let node = state.node(snapshot.node.id).ok_or_else(|| unusable("that is gone".into()))?;
    state.check_room_for_copy(node, founding.size, begun).map_err(|why| unusable(why.to_string()))
}

fn hosts(
    state: &State,
    founding: &Founding,
    preferred: Option<NodeId>,
    begun: Option<&ReplicaSet>,
) -> Result<Vec<NodeId>, CallError> {
    let size = founding.size;
    let has_room =
        |node: &NodeId| state.node(*node).is_some_and(|it| state.check_room_for_copy(it, size, begun).is_ok());
    let first = preferred.filter(has_room).or_else(|| state.host_for_copy(size, None, None));
    let second = first.filter(|_| founding.wanted > 1).and_then(|first| state.host_for_copy(size, Some(first), None));
    let nodes: Vec<_> = first.into_iter().chain(second).collect();
    if nodes.len() == founding.wanted {
        return Ok(nodes);
    }
    let others = state.nodes(..).filter(|node| !node.purged && !nodes.contains(&node.id()));
    let reasons = others.take(NODES_NAMED).map(|node| {
        let why = state.check_room_for_copy(node, size, None).err().map(|why| why.to_string());
        format!("; node {}: {}", NodeLabel::from(&*node.facts), why.as_deref().unwrap_or("it takes no new work"))
    });
    let lack = match founding.wanted {
        1 => format!("no node has room for {}", size_text(size)),
        _ => format!("it needs two nodes with room for {}, or `replicas = 1`", size_text(size)),
    };
    Err(refused(lack + &reasons.collect::<String>()))
}

fn node_error(set: &ReplicaSet) -> Result<(), CallError> {
    for copy in &set.layout.copies {
        if let Some(error) = set.report_of(copy.node.id).and_then(|report| report.error.as_ref()) {
            return Err(refused(format!("node {}: {error}", copy.node)));
        }
    }
    Ok(())
}

fn expand(state: &State, set: &ReplicaSet, bytes: i64) -> Outcome {
    let layout = &set.layout;
    if set.doubt.is_some() {
        return Err(put_off("since the restore, its nodes have not said which copy is the newest"));
    }
    let size = ReplicaSettings::rounded(bytes);
    if size > layout.size {
        for copy in layout.copies.iter().filter(|copy| state.node(copy.node.id).is_some()) {
            let room = state.replica_room(copy.node.id);
            if room < size - layout.size {
                return Err(refused(format!("node {} has room for {} more", copy.node, size_text(room))));
            }
        }
        return Ok(Next::Order(layout.id, ReplicaStep::Grow(size)));
    }
    if set.status_of(layout.primary).is_some_and(|status| status.size >= size) {
        return Ok(Next::End(Done::Expanded { capacity: size, needs_node: !layout.fs_type.is_empty() }));
    }
    if state.is_node_lost(layout.primary) {
        return Err(put_off("the node with its newest data is down"));
    }
    node_error(set).map(|()| Next::Wait).map_err(|error| put_off(error.message))
}

/// The errand's snapshot once it is ready, and until then what that needs.
fn snapshot<'a>(
    state: &State,
    errand: &Errand,
    set: &'a ReplicaSet,
) -> Result<Result<&'a ReplicaSnapshot, Next>, CallError> {
    let layout = &set.layout;
    if let Some(begun) = set.snapshot(errand.id) {
        return match &begun.stage {
            SnapshotStage::Ready => Ok(Ok(begun)),
            SnapshotStage::Failed(why) => Err(refused(format!("node {}: {why}", begun.node))),
            _ if state.is_node_lost(begun.node.id) => Err(refused(format!("node {} went down", begun.node))),
            _ => Ok(Err(Next::Wait)),
        };
    }
    // Reading the secondary costs the job less, and that copy can be kept from changing.
    let copies = layout.secondary().into_iter().chain(layout.copy_on(layout.primary));
    let usable = copies.filter(|copy| copy.is_current() && state.is_heard(copy.node.id) && set.doubt.is_none());
    let usable: Vec<_> = usable.map(|copy| copy.node.id).collect();
    if usable.is_empty() {
        return Err(put_off("no node that is up has an up-to-date copy"));
    }
    let node = usable.into_iter().find(|node| state.replica_room(*node) >= layout.size);
    let node =
        node.ok_or_else(|| refused(format!("no node with a copy has room for {} more", size_text(layout.size))))?;
    let is_for_clone = matches!(errand.work, Work::Create { .. });
    Ok(Err(Next::Order(layout.id, ReplicaStep::TakeSnapshot { id: errand.id, node, is_for_clone })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expansion_waits_until_the_newest_copy_is_known() {
        let mut set = ReplicaSet::default();
        assert!(matches!(expand(&State::default(), &set, 1), Ok(Next::Order(_, ReplicaStep::Grow(_)))));

        set.doubt = Some(Default::default());
        assert_eq!(expand(&State::default(), &set, 1).err().map(|error| error.kind), Some(CallErrorKind::Busy));
    }
}
