use pannier_model::*;
use pannier_node_core::{Backing, Event, Mounted, TaskNews};

use crate::rig::*;

pub fn disk() -> DiskId {
    DiskId { plugin: "disk".into(), external_id: "a".into() }
}

fn answer(rig: &mut Rig, error: Option<CallErrorKind>) -> Vec<String> {
    let outcome = error.map_or(Ok(Mounted::default()), |kind| Err(CallError::new(kind, "no")));
    rig.tell(Event::NodeCallEnded { disk: disk(), outcome: Box::new(outcome) })
}

/// A node that is staging a `lease` disk for this task.
pub fn staging_for(user: Task) -> Rig {
    let mut rig = Rig::new();
    let csi_plugin_config = Some(CsiPluginConfig { id: "disk".into(), ..CsiPluginConfig::default() });
    let group = |task| TaskGroup { tasks: vec![task], ..TaskGroup::default() };
    rig.add(JobType::System, group(Task { csi_plugin_config, ..task("plugin") }), Vec::new());
    let node = Some(NodeAbilities { stages: true, ..NodeAbilities::default() });
    rig.hear("plugin", TaskNews::Plugin(Ok(PluginReport { node, ..PluginReport::default() })));
    rig.assignment.disks = vec![DiskOrder {
        disk: disk(),
        publish_context: Some(Properties::new()),
        fencing: Fencing::Lease,
        ..Default::default()
    }];
    let claim = Claim { disk: disk(), state: ClaimState::Held, ..Claim::default() };
    assert_eq!(rig.add(JobType::Service, group(user), vec![claim]), ["stage"]);
    rig
}

/// A node whose stage has failed in this way, and whose disk is then released.
fn released_after(error: CallErrorKind) -> Rig {
    let mut rig = staging_for(task("db"));
    answer(&mut rig, Some(error));
    rig.assignment.disks[0].release = Some(1);
    rig.stop();
    rig
}

#[test]
fn the_node_unmounts_by_itself_when_its_plugin_keeps_failing_to() {
    let mut rig = released_after(CallErrorKind::Refused);
    for _ in 0..3 {
        assert_eq!(rig.pass(Span::secs(5)), ["unstage"]);
        answer(&mut rig, Some(CallErrorKind::Refused));
    }
    assert_eq!(rig.pass(Span::secs(5)), ["own unstage"]);
    answer(&mut rig, None);
    assert!(rig.has_reported_unstage);
}

#[test]
fn a_plugin_that_may_still_be_mounting_is_killed_before_the_node_unmounts_by_itself() {
    let mut rig = released_after(CallErrorKind::Unanswered);
    for _ in 0..6 {
        assert_eq!(rig.pass(Span::secs(5)), ["unstage"]);
        answer(&mut rig, Some(CallErrorKind::Busy));
    }
    assert_eq!(rig.pass(Span::secs(5)), ["kill plugin"]);
    assert!(!rig.has_reported_unstage);
    assert_eq!(rig.exit("plugin", 137), ["start plugin"]);
    assert_eq!(rig.pass(Span::secs(10)), ["own unstage"]);
}

#[test]
fn a_stage_whose_device_is_gone_is_made_again_although_the_servers_see_no_drift() {
    let mut rig = staging_for(Task { volume_mounts: vec![VolumeMount::default()], ..task("db") });
    let on_a_device = || {
        let mounted = Mounted { is_mount: true, backing: Some(Backing::default()), ..Mounted::default() };
        Event::NodeCallEnded { disk: disk(), outcome: Box::new(Ok(mounted)) }
    };
    assert_eq!(rig.tell(on_a_device()), ["publish"]);
    assert_eq!(rig.tell(on_a_device()), ["start db"]);

    let broken = rig.probed.iter().map(|dir| (dir.clone(), "its device is gone".into())).collect();
    assert_eq!(rig.tell(Event::Probed { disk: disk(), broken }), ["kill db"]);
    assert_eq!(rig.exit("db", 137), ["unpublish"]);
    assert_eq!(answer(&mut rig, None), ["unstage"]);
    assert_eq!(answer(&mut rig, None), ["stage"]);
    assert_eq!(rig.tell(on_a_device()), ["publish"]);
    assert_eq!(rig.tell(on_a_device()), ["start db"]);
}

#[test]
fn without_a_lease_only_a_killed_task_is_excused() {
    for (exit, phase) in [((1, 0), TaskPhase::Dead), ((137, 9), TaskPhase::Pending)] {
        let restart_policy = RestartPolicy { attempts: 0, ..RestartPolicy::default() };
        let mut rig = staging_for(Task { restart_policy, ..task("db") });
        answer(&mut rig, None);
        assert_eq!(answer(&mut rig, None), ["start db"]);
        rig.lose_lease();
        let exit = Exit { code: exit.0, signal: exit.1, ..Exit::default() };
        rig.hear("db", TaskNews::Exited { exit, at: Timestamp::default(), lost: None });
        assert_eq!(rig.report.tasks[&TaskName::from("db")].phase, phase);
    }
}

/// A node whose task runs on a network file system.
fn in_use() -> Rig {
    let mut rig = staging_for(Task { volume_mounts: vec![VolumeMount::default()], ..task("db") });
    for next in ["publish", "start db"] {
        let outcome = Ok(Mounted { is_mount: true, may_die: true, ..Mounted::default() });
        assert_eq!(rig.tell(Event::NodeCallEnded { disk: disk(), outcome: Box::new(outcome) }), [next]);
    }
    rig
}

/// A node that has released its disk while the plugin did not answer.
fn released_without_the_plugin() -> Rig {
    let mut rig = in_use();
    rig.assignment.disks[0].release = Some(1);
    assert_eq!(rig.stop(), ["stop db"]);
    assert_eq!(rig.exit("db", 0), ["unpublish"]);
    answer(&mut rig, Some(CallErrorKind::Unanswered));
    assert_eq!(rig.pass(Span::secs(5)), ["own unpublish"]);
    assert_eq!(answer(&mut rig, None), ["own unstage"]);
    assert_eq!(answer(&mut rig, None), ["unpublish"]);
    assert!(rig.has_reported_unstage);
    rig
}

#[test]
fn a_plugin_is_asked_to_undo_its_work_in_order_until_it_has() {
    let mut rig = released_without_the_plugin();
    for _ in 0..20 {
        answer(&mut rig, Some(CallErrorKind::Refused));
        assert_eq!(rig.pass(Span::minutes(1)), ["unpublish"]);
    }
    assert_eq!(answer(&mut rig, None), ["unstage"]);
    answer(&mut rig, None);
    assert_eq!(rig.pass(Span::minutes(1)), [""; 0]);
}

#[test]
fn a_new_stage_waits_for_the_undoing_of_the_last_unless_that_keeps_failing() {
    for (error, tries) in [(None, 1), (Some(CallErrorKind::Refused), 3)] {
        let mut rig = released_without_the_plugin();
        assert_eq!(answer(&mut rig, None), ["unstage"]);
        rig.assignment.disks[0].release = None;
        let claim = Claim { disk: disk(), state: ClaimState::Held, ..Claim::default() };
        rig.add(JobType::Service, TaskGroup { tasks: vec![task("next")], ..TaskGroup::default() }, vec![claim]);
        for _ in 1..tries {
            assert_eq!(answer(&mut rig, error), [""; 0]);
            assert_eq!(rig.pass(Span::secs(1)), ["unstage"]);
        }
        assert_eq!([answer(&mut rig, error), rig.pass(Span::ZERO)].concat(), ["stage"]);
    }
}

#[test]
fn a_silent_mount_is_waited_for_and_said_to_be() {
    let mut rig = in_use();
    for is_last_chance in [false, true] {
        assert_eq!(rig.tell(Event::ProbeUnanswered(disk())), [""; 0]);
        assert_eq!(rig.pass(Span::secs(90)), [""; 0]);
        assert_eq!(rig.is_last_probe, is_last_chance);
        assert!(rig.report.waiting.as_ref().is_some_and(|wait| wait.what.contains("does not answer")));
    }
    assert_eq!(rig.tell(Event::Probed { disk: disk(), broken: Default::default() }), [""; 0]);
    assert_eq!(rig.report.waiting, None);
}

fn refused_stage_with_reservation() -> Rig {
    let mut rig = staging_for(task("db"));
    rig.assignment.disks[0].reservation = Some(ReservationOrder::default());
    answer(&mut rig, Some(CallErrorKind::Refused));
    rig
}

#[test]
fn the_servers_hear_whether_an_unstage_has_cleared_the_reservation() {
    for is_unreserved in [false, true] {
        let mut rig = refused_stage_with_reservation();
        rig.assignment.disks[0].release = Some(1);
        rig.stop();
        assert_eq!(rig.pass(Span::secs(5)), ["unstage"]);
        let outcome = Ok(Mounted { is_unreserved, ..Mounted::default() });
        rig.tell(Event::NodeCallEnded { disk: disk(), outcome: Box::new(outcome) });
        assert!(rig.has_reported_unstage);
        assert_eq!(rig.has_unreserved, is_unreserved);
    }
}

#[test]
fn a_mount_that_was_cut_off_leaves_the_reservation_alone() {
    for is_cut_off in [false, true] {
        let mut rig = refused_stage_with_reservation();
        if is_cut_off {
            rig.tell(Event::GuardFollows { number: 0, abandoned: [AttachmentId::default()].into() });
            rig.tell(Event::CutOff(disk()));
        }
        rig.assignment.disks[0].release = Some(1);
        rig.stop();
        assert_eq!(rig.pass(Span::secs(5)), ["unstage"]);
        assert_eq!(rig.has_asked_to_clear, !is_cut_off);
    }
}

#[test]
fn after_a_restore_a_lease_does_not_keep_a_disk_that_may_have_been_fenced() {
    for may_be_fenced in [false, true] {
        let mut rig = staging_for(task("db"));
        assert_eq!(answer(&mut rig, None), ["publish"]);
        assert_eq!(answer(&mut rig, None), ["start db"]);

        rig.assignment.epoch = 1;
        rig.assignment.disks[0].is_doubted = true;
        rig.assignment.disks[0].may_be_fenced = may_be_fenced;
        rig.assign();
        assert_eq!(rig.orders.disks.iter().any(|disk| disk.is_doomed), may_be_fenced);
    }
}
