//! On what proof a disk leaves a lost node, and when a machine is turned off for it.

use pannier_leader::Request;
use pannier_model::*;
use pannier_state::{Command, Restore, Snapshot, State, Step};

use crate::cluster::{Cluster, node};
use crate::volumes::{add_volume, cluster, disk, end_call, user_of};

/// A job writes to the volume `data` on node 1, and node 2 is free.
fn in_use(machine: MachineKind, fencing: Option<Fencing>, fences: FencePolicy) -> Cluster {
    let mut cluster = being_mounted(machine, fencing, fences);
    let seen = Observation::Gated { disk: disk("data"), attachment: attachment(&cluster).id, at: [].into() };
    cluster.apply(Command::Observe { node: node(1), seen: vec![seen] });
    cluster
}

fn being_mounted(machine: MachineKind, fencing: Option<Fencing>, fences: FencePolicy) -> Cluster {
    let mut cluster = cluster(2, 0);
    reconfigure(&mut cluster, fences);
    set_machine(&mut cluster, machine);
    add_volume(&mut cluster, "data", None);
    let volume = cluster.state.volumes().next().unwrap().clone();
    cluster.apply(Command::PutVolume(Volume { fencing, ..volume }.into()));
    cluster.apply(Command::SetEligible { node: node(2), eligible: false });
    cluster.run(&user_of("db", 1, &["data"]));
    end_call(&mut cluster, "data", Ok(Properties::new()));
    cluster.apply(Command::SetEligible { node: node(2), eligible: true });
    cluster
}

fn set_machine(cluster: &mut Cluster, machine: MachineKind) {
    let facts = NodeFacts { machine, ..NodeFacts::clone(&cluster.state.node(node(1)).unwrap().facts) };
    cluster.apply(Command::RegisterNode { facts: facts.into(), lease: Span::secs(10) });
}

fn reconfigure(cluster: &mut Cluster, fences: FencePolicy) {
    cluster.settings.fences = fences;
    cluster.change_leader();
    cluster.pass(Span::ZERO);
}

fn trusting(trusts_leases: bool) -> FencePolicy {
    FencePolicy { trusts_leases, ..FencePolicy::default() }
}

fn with_power() -> FencePolicy {
    let scope = PowerScope { pools: ["default".into()].into(), ..PowerScope::default() };
    FencePolicy { power_fences: vec![scope], ..FencePolicy::default() }
}

fn attachment(cluster: &Cluster) -> &Attachment {
    cluster.state.disk(&disk("data")).unwrap().attachment_on(node(1)).unwrap()
}

fn is_fenced_in_time(cluster: &mut Cluster) -> bool {
    cluster.pass(Span::secs(3));
    !attachment(cluster).is_on_node()
}

#[test]
fn a_lease_frees_a_disk_only_from_bare_metal_or_on_the_operators_word() {
    use MachineKind::{Physical, Unknown, Virtual};
    for (machine, fencing, trusts_leases, moves) in [
        (Physical, None, false, true),
        (Virtual, None, false, false),
        (Unknown, None, false, false),
        (Virtual, Some(Fencing::Lease), false, true),
        (Virtual, None, true, true),
        (Physical, Some(Fencing::Manual), true, false),
    ] {
        let mut cluster = in_use(machine, fencing, trusting(trusts_leases));
        let freezes = cluster.state.assignment(node(1)).unwrap().disks[0].fencing == Fencing::Lease;
        cluster.apply(Command::LoseNode(node(1)));
        assert_eq!((freezes, is_fenced_in_time(&mut cluster)), (moves, moves), "{machine} {fencing:?}");
    }
}

#[test]
fn a_disk_that_the_gate_cannot_see_loses_its_lease_unless_the_user_has_chosen_it() {
    for (fencing, moves) in [(None, false), (Some(Fencing::Lease), true)] {
        let mut cluster = in_use(MachineKind::Physical, fencing, trusting(false));
        let seen = Observation::Ungated { disk: disk("data"), attachment: attachment(&cluster).id, why: "FC".into() };
        cluster.apply(Command::Observe { node: node(1), seen: vec![seen] });
        cluster.apply(Command::LoseNode(node(1)));
        assert_eq!(is_fenced_in_time(&mut cluster), moves);
    }
}

#[test]
fn a_lease_counts_by_default_only_once_the_node_has_put_the_disk_behind_its_gate() {
    for (fencing, moves) in [(None, false), (Some(Fencing::Lease), true)] {
        let mut cluster = being_mounted(MachineKind::Physical, fencing, trusting(false));
        cluster.apply(Command::LoseNode(node(1)));
        assert_eq!(is_fenced_in_time(&mut cluster), moves);
    }
}

#[test]
fn a_cloud_disk_whose_mount_breaks_is_attached_again_although_no_list_shows_its_detach() {
    let mut cluster = in_use(MachineKind::Virtual, Some(Fencing::Storage), trusting(false));
    let broke = Observation::MountBroke { disk: disk("data"), why: "its device is gone".into() };
    cluster.apply(Command::Observe { node: node(1), seen: vec![broke] });
    let unmounted = Observation::Unmounted { disk: disk("data"), severed: attachment(&cluster).severed.unwrap() };
    cluster.apply(Command::Observe { node: node(1), seen: vec![unmounted] });
    assert_eq!(attachment(&cluster).call.unwrap().kind, CallKind::Attach);
}

#[test]
fn a_word_that_is_withdrawn_during_the_margin_no_longer_counts() {
    let mut cluster = in_use(MachineKind::Virtual, None, trusting(true));
    cluster.apply(Command::LoseNode(node(1)));
    reconfigure(&mut cluster, trusting(false));
    assert!(!is_fenced_in_time(&mut cluster));
    let step = Step::Fence(Evidence::LeaseEnded);
    assert!(
        cluster.try_apply(Command::Step { disk: disk("data"), attachment: attachment(&cluster).id, step }).is_err()
    );
}

/// As a version would have stored it that knew none of these fields.
fn without_fields(state: &State, fields: &[&str]) -> State {
    let mut bytes = rmp_serde::to_vec_named(&state.snapshot()).unwrap();
    for field in fields {
        let key = rmp_serde::to_vec(field).unwrap();
        let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&key)).collect();
        assert!(!places.is_empty(), "no field {field}");
        places.into_iter().for_each(|at| bytes[at + 1] = b'_');
    }
    State::restore(rmp_serde::from_slice::<Snapshot>(&bytes).unwrap()).unwrap()
}

#[test]
fn a_lease_from_before_there_were_proofs_counts_only_on_the_operators_word() {
    for (fencing, trusts_leases, moves) in
        [(None, false, false), (None, true, true), (Some(Fencing::Lease), false, true)]
    {
        let mut cluster = in_use(MachineKind::Physical, fencing, trusting(false));
        cluster.apply(Command::LoseNode(node(1)));
        cluster.state = without_fields(&cluster.state, &["proofs", "machine", "fence_policy"]);
        assert_eq!((attachment(&cluster).fencing, attachment(&cluster).proofs), (Fencing::Lease, None));
        reconfigure(&mut cluster, trusting(trusts_leases));
        assert_eq!(is_fenced_in_time(&mut cluster), moves, "{fencing:?} {trusts_leases}");
    }
}

#[test]
fn a_machine_is_turned_off_at_once_for_a_disk_with_no_other_proof_and_again_until_that_works() {
    let mut cluster = in_use(MachineKind::Virtual, None, with_power());
    cluster.apply(Command::LoseNode(node(1)));
    assert_eq!(cluster.powered_off, [node(1)]);
    cluster.pass(Span::secs(9));
    assert_eq!(cluster.powered_off.len(), 1);
    cluster.pass(Span::secs(1));
    assert_eq!(cluster.powered_off.len(), 2);

    let loss = cluster.state.node(node(1)).unwrap().loss.unwrap().index;
    cluster.apply(Command::FenceNode { node: node(1), loss, evidence: Evidence::PowerFence });
    cluster.pass(Span::minutes(5));
    assert_eq!((attachment(&cluster).phase, cluster.powered_off.len()), (Phase::Detaching(Evidence::PowerFence), 2));
}

#[test]
fn a_machine_is_left_on_if_its_lease_will_do_or_nobody_waits_for_its_disk() {
    let mut bare_metal = in_use(MachineKind::Physical, None, with_power());
    let mut unwanted = in_use(MachineKind::Virtual, None, with_power());
    unwanted.stop("db");
    for cluster in [&mut bare_metal, &mut unwanted] {
        cluster.apply(Command::LoseNode(node(1)));
        cluster.pass(Span::minutes(5));
        assert_eq!(cluster.powered_off, []);
    }
}

#[test]
fn a_machine_is_turned_off_once_its_storage_fence_has_refused_or_taken_a_minute() {
    for refusals in [0, 3] {
        let mut cluster = in_use(MachineKind::Virtual, Some(Fencing::Storage), with_power());
        cluster.apply(Command::LoseNode(node(1)));
        for _ in 0..refusals {
            cluster.pass(Span::secs(1));
            assert_eq!(cluster.powered_off, []);
            end_call(&mut cluster, "data", Err(CallError::new(CallErrorKind::NotFound, "no such server")));
        }
        if refusals == 0 {
            cluster.pass(Span::secs(59));
            assert_eq!(cluster.powered_off, []);
            cluster.pass(Span::secs(1));
        }
        assert_eq!(cluster.powered_off, [node(1)]);
    }
}

#[test]
fn a_reservation_stands_until_its_holder_has_seen_it_gone() {
    for has_unreserved in [false, true] {
        let mut cluster = in_use(MachineKind::Virtual, None, trusting(false));
        let id = attachment(&cluster).id;
        let device = ReservableDevice { id: "wwid".into(), ..ReservableDevice::default() };
        let reservable = Observation::Reservable { disk: disk("data"), attachment: id, device };
        cluster.apply(Command::Observe { node: node(1), seen: vec![reservable] });
        cluster.pass(Span::ZERO);
        let reserved = Observation::Reserved { disk: disk("data"), attachment: id, by: "one".into() };
        cluster.apply(Command::Observe { node: node(1), seen: vec![reserved] });

        let writer = cluster.live("db").remove(0);
        cluster.stop("db");
        cluster.end(&writer, ClientStatus::Complete);
        cluster.pass(Span::secs(60));
        let release = attachment(&cluster).phase_index;
        let unstaged = Observation::Unstaged { disk: disk("data"), attachment: id, release, has_unreserved };
        cluster.apply(Command::Observe { node: node(1), seen: vec![unstaged] });

        assert_eq!(attachment(&cluster).phase, Phase::Detaching(Evidence::Unstaged));
        assert_eq!(cluster.state.disk(&disk("data")).unwrap().reservation.may_stand, !has_unreserved);
    }
}

#[test]
fn after_a_restore_a_machine_that_can_be_paused_keeps_only_a_disk_that_is_known_to_be_unfenced() {
    use MachineKind::{Physical, Virtual};
    for (machine, fencing, was_lost, may_be_fenced) in [
        (Virtual, Fencing::Storage, false, false),
        (Virtual, Fencing::Storage, true, true),
        (Virtual, Fencing::Lease, true, false),
        (Physical, Fencing::Storage, true, false),
    ] {
        let mut cluster = in_use(machine, Some(fencing), trusting(false));
        let snapshot = cluster.state.snapshot().into();
        if was_lost {
            cluster.apply(Command::LoseNode(node(1)));
        }
        let restore = Restore { snapshot, lineage: Vec::new(), longest_lease: Span::ZERO };
        cluster.decide_once(vec![Request::Apply(Command::Restore(restore))]);

        let order = &cluster.state.assignment(node(1)).unwrap().disks[0];
        assert_eq!(order.may_be_fenced, may_be_fenced, "{machine} {fencing} {was_lost}");
    }
}
