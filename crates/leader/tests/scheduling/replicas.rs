//! What the state lets happen to a replicated disk's copies after a restore.

use pannier_model::*;
use pannier_state::{Command, Founding, Refusal, ReplicaStep, Restore, State};

use crate::cluster::{Cluster, node};

const SET: ReplicaSetId = ReplicaSetId::MAX;

fn apply(state: &mut State, command: Command) -> Result<(), Refusal> {
    state.apply(Timestamp::default(), &command).map(drop)
}

fn step(state: &mut State, step: ReplicaStep) -> Result<(), Refusal> {
    apply(state, Command::StepReplicas { set: SET, step })
}

/// Nodes 1 and 2 each have a copy, of which neither has said anything since a backup was restored.
fn restored() -> State {
    let mut state = Cluster::new(2).state;
    let nodes = vec![node(1), node(2)];
    let founding = Founding { errand: ErrandId::MAX, nodes, wanted: 2, size: 1, fs_type: "ext4".into(), seed: None };
    step(&mut state, ReplicaStep::Found(founding)).unwrap();
    step(&mut state, ReplicaStep::Establish).unwrap();
    let restore = Restore { snapshot: state.snapshot().into(), lineage: Vec::new(), longest_lease: Span::ZERO };
    apply(&mut state, Command::Restore(restore)).unwrap();
    state
}

fn hear(state: &mut State, number: u128, news: ReplicaNews) {
    apply(state, Command::Observe { node: node(number), seen: vec![Observation::Replica(SET, news.into())] }).unwrap();
}

fn layout(state: &State) -> ReplicaLayout {
    state.replicas(&SET.disk()).unwrap().layout.clone()
}

#[test]
fn an_expansion_does_not_hide_that_a_copy_went_on_alone_after_the_backup() {
    let mut state = restored();
    let known = layout(&state);
    let later = ReplicaLayout { epoch: known.epoch + 1, mode: ReplicaMode::Alone, primary: node(2), ..known };

    assert!(step(&mut state.clone(), ReplicaStep::Grow(2)).is_err());

    let recalled = ReplicaNews::Recalled { cluster_epoch: state.epoch(), last: Some((0, later.clone().into())) };
    hear(&mut state, 2, recalled);
    assert_eq!(layout(&state), later);
}

#[test]
fn the_other_copy_is_left_alone_until_the_one_that_an_operator_chose_is_in_use() {
    let mut state = restored();
    step(&mut state, ReplicaStep::AcceptLoss(node(1))).unwrap();

    for (data, is_primary, duty) in
        [(CopyData::Inconsistent, false, ReplicaDuty::Keep), (CopyData::UpToDate, true, ReplicaDuty::Serve)]
    {
        let status = CopyStatus { data, is_primary, ..CopyStatus::default() };
        let report = ReplicaReport { epoch: layout(&state).epoch, status, ..ReplicaReport::default() };
        hear(&mut state, 1, ReplicaNews::Report(report));
        assert_eq!(state.assignment(node(2)).unwrap().replicas[0].duty, duty);
    }
}
