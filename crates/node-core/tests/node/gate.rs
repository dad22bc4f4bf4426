use std::collections::BTreeSet;
use std::net::SocketAddr;

use pannier_model::{Span, Task, VolumeMount};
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
