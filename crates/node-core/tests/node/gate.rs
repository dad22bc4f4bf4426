use std::collections::BTreeSet;
use std::net::SocketAddr;

use pannier_model::{
    AttachmentId, Claim, ClaimState, DiskId, DiskOrder, Fencing, JobType, Span, Task, TaskGroup, VolumeMount,
};
use pannier_node_core::{Custody, Endpoint, Event, GateSetting, Mounted, Route};

use crate::mounts::{disk, staging_for};
use crate::rig::{Rig, task};

fn nas() -> BTreeSet<Endpoint> {
    [SocketAddr::from(([192, 0, 2, 5], 2049)).into()].into()
}

fn running_on(route: Route) -> Rig {
    let mut rig = staging_for(Task { volume_mounts: vec![VolumeMount::default()], ..task("db") });
    for next in ["publish", "start db"] {
        let outcome = Ok(Mounted { is_mount: true, route: route.clone(), ..Mounted::default() });
        assert_eq!(rig.tell(Event::NodeCallEnded { disk: disk(), outcome: Box::new(outcome) }), [next]);
    }
    rig
}

fn gate(rig: &Rig) -> GateSetting {
    Custody::default().gate(&rig.orders)
}

#[test]
fn after_a_fence_the_gate_stays_shut_and_no_plugin_is_called_until_the_purge_is_over() {
    let mut rig = running_on(Route { endpoints: nas(), ..Route::default() });
    assert_eq!(gate(&rig).timed, nas());
    assert_eq!(gate(&rig).open_until, rig.orders.lease.unwrap().until() + Span::secs(1));

    let attachment = rig.assignment.disks.remove(0).attachment;
    assert_eq!(rig.assign(), ["kill db"]);
    rig.tell(Event::CutOff(disk()));
    assert_eq!(rig.exit("db", 137), [""; 0]);
    assert_eq!(rig.pass(Span::minutes(10)), [""; 0]);
    assert_eq!(gate(&rig).shut, nas());
    assert!(rig.report.waiting.as_ref().unwrap().what.contains("discard the writes"));

    assert_eq!(rig.tell(Event::GateStands { fault: None, purged: [attachment].into() }), ["unpublish"]);
    assert_eq!(gate(&rig).shut, [].into());
}

#[test]
fn the_servers_hear_of_each_disk_that_the_gate_does_not_protect() {
    let fail = |rig: &mut Rig| rig.tell(Event::GateStands { fault: Some("no BPF".into()), purged: [].into() });
    let mut local = running_on(Route::default());
    fail(&mut local);
    assert_eq!(local.ungated, None);

    let mut on_nas = running_on(Route { endpoints: nas(), ..Route::default() });
    assert!(!on_nas.is_gated, "the guard has not set up the gate yet");
    on_nas.tell(Event::GuardFollows { number: on_nas.orders.number, abandoned: [].into() });
    assert_eq!((on_nas.is_gated, &on_nas.ungated), (true, &None));
    fail(&mut on_nas);
    assert_eq!(on_nas.ungated.unwrap(), "the node cannot set up its gate: no BPF");

    let mut unseen = running_on(Route { unseen: Some("/dev/sdb".into()), ..Route::default() });
    unseen.tell(Event::GuardFollows { number: unseen.orders.number, abandoned: [].into() });
    assert!(!unseen.is_gated);
    assert_eq!(unseen.ungated.unwrap(), "the kernel's gate cannot see the traffic of /dev/sdb");
}

#[test]
fn a_change_to_lease_fencing_is_not_confirmed_once_the_lease_has_ended() {
    for has_lease in [true, false] {
        let mut rig = running_on(Route::default());
        rig.assignment.disks[0].fencing = Fencing::Manual;
        rig.assign();
        if !has_lease {
            rig.lose_lease();
        }
        rig.assignment.disks[0].fencing = Fencing::Lease;
        rig.assignment.disks[0].fencing_unconfirmed = true;
        rig.assign();
        rig.tell(Event::GuardFollows { number: rig.orders.number, abandoned: [].into() });
        assert_eq!(rig.has_confirmed_fencing, has_lease);
    }
}

#[test]
fn a_fenced_disk_whose_mount_was_never_answered_keeps_the_gate_shut_too() {
    let mut rig = running_on(Route { endpoints: nas(), ..Route::default() });
    let answered = rig.assignment.disks[0].clone();
    let second = DiskId { external_id: "b".into(), ..disk() };
    let unanswered = DiskOrder { disk: second.clone(), attachment: AttachmentId::MAX, ..answered.clone() };
    rig.assignment.disks.push(unanswered);
    let claim = Claim { disk: second, state: ClaimState::Held, ..Claim::default() };
    let group = TaskGroup { tasks: vec![task("other")], ..TaskGroup::default() };
    assert_eq!(rig.add(JobType::Service, group, vec![claim]), ["stage"]);

    rig.assignment.disks.clear();
    rig.assign();
    rig.tell(Event::GateStands { fault: None, purged: [answered.attachment].into() });
    assert_eq!(gate(&rig).shut, nas());
    rig.tell(Event::GateStands { fault: None, purged: [AttachmentId::MAX].into() });
    assert_eq!(gate(&rig).shut, [].into());
}
