//! Deletes, schedules and drift, where time or an older server's records matter.

use pannier_leader::Request;
use pannier_model::JobType::Service;
use pannier_model::*;
use pannier_state::{Command, Restore};
use pannier_volumes::{SURVEY_INTERVAL, SURVEY_REPEAT, Surveyor};

use crate::cluster::*;
use crate::volumes::{add_volume, cluster, disk, end_call, user_of};

fn volume(cluster: &Cluster) -> Volume {
    cluster.state.volume(&VolumeKey::new(Namespace::standard(), "data")).unwrap().clone()
}

pub fn calling(cluster: &Cluster) -> Option<Errand> {
    cluster.state.open_errands().find(|errand| errand.call.is_some()).cloned()
}

pub fn end_errand(cluster: &mut Cluster, outcome: Result<Done, CallError>) -> Work {
    let Errand { call, work, .. } = calling(cluster).expect("a call is in flight");
    let seen = vec![Observation::ErrandEnded { call: call.unwrap().id, outcome }];
    cluster.apply(Command::Observe { node: call.unwrap().runner, seen });
    work
}

fn delete(volume: &Volume) -> Command {
    Command::BeginErrand(Errand::on(ErrandId::from_bits(1), volume, Work::Delete).into())
}

#[test]
fn a_volume_is_not_made_again_while_its_delete_may_land() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    cluster.apply(delete(&volume(&cluster)));
    end_errand(&mut cluster, Err(CallError::new(CallErrorKind::Unanswered, "")));
    cluster.pass(Span::secs(1));
    end_errand(&mut cluster, Ok(Done::Removed));

    let mut volumes = user_of("db", 1, &["data"]).task_groups.remove(0).volumes;
    volumes.get_mut("data").unwrap().create =
        Some(VolumeRecipe { plugin_id: "disk".into(), ..Default::default() }.into());
    cluster.submit(&job("db", Service, 1, |group| group.volumes = volumes));
    cluster.pass(Span::minutes(9));
    cluster.change_leader();
    cluster.pass(Span::secs(1));
    assert_eq!(calling(&cluster), None);
    cluster.pass(Span::minutes(1));
    end_errand(&mut cluster, Ok(Done::Created { external_id: "data".into(), provided: Provided::default() }));
    assert_eq!(cluster.live("db").len(), 1);
}

#[test]
fn after_a_restore_a_disk_is_not_deleted_under_a_writer_that_the_backup_does_not_know_of() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    cluster.apply(Command::PutVolume(Volume { fencing: Some(Fencing::Manual), ..volume(&cluster) }.into()));
    let restore = Restore { snapshot: cluster.state.snapshot().into(), lineage: Vec::new(), longest_lease: Span::ZERO };
    cluster.decide_once(vec![Request::Apply(Command::Restore(restore))]);
    cluster.change_leader();
    cluster.pass(Span::minutes(2));

    cluster.apply(delete(&volume(&cluster)));
    assert_eq!(calling(&cluster), None);
    cluster.apply(Command::ReleaseFromDoubt(Some(volume(&cluster).key)));
    assert_eq!(end_errand(&mut cluster, Ok(Done::Removed)), Work::Delete);
}

#[test]
fn a_refusal_opens_a_volume_again_only_if_no_earlier_delete_may_have_landed() {
    use CallErrorKind::*;
    for (first, may_have_landed) in [(NotSent, false), (Busy, true), (Unanswered, true)] {
        let mut cluster = cluster(1, 0);
        add_volume(&mut cluster, "data", None);
        cluster.apply(delete(&volume(&cluster)));
        end_errand(&mut cluster, Err(CallError::new(first, "")));
        cluster.pass(Attachment::LATE_LANDING + Span::secs(1));
        end_errand(&mut cluster, Err(CallError::new(Refused, "internal")));
        cluster.change_leader();
        cluster.pass(Span::minutes(1));
        assert_eq!(volume(&cluster).deleting, may_have_landed, "{first:?}");
        if may_have_landed {
            end_errand(&mut cluster, Err(CallError::new(NotFound, "")));
            assert_eq!(cluster.state.volumes().count(), 0);
        }
    }
}

#[test]
fn a_delete_never_hits_a_later_volume_of_the_same_id() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    let earlier = volume(&cluster);
    cluster.apply(Command::DeregisterVolume { volume: earlier.key.clone(), force: false });
    add_volume(&mut cluster, "data", None);
    assert!(cluster.try_apply(delete(&earlier)).is_err());
}

#[test]
fn a_snapshot_is_pruned_only_once_its_successor_is_ready_and_an_outage_costs_one() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    let snapshot_schedule = Some(SnapshotSchedule { cron: "@hourly".into(), keep: 1, ..Default::default() });
    cluster.apply(Command::PutVolume(Volume { snapshot_schedule, ..volume(&cluster) }.into()));
    let taken = |id: &str, is_ready| Ok(Done::Snapshot(DiskSnapshot { id: id.into(), is_ready, ..Default::default() }));
    cluster.pass(Span::hours(5));
    end_errand(&mut cluster, taken("old", true));
    assert_eq!(calling(&cluster), None);

    cluster.pass(Span::hours(1));
    let asked = end_errand(&mut cluster, taken("new", false));
    cluster.pass(Span::secs(1));
    assert_eq!(end_errand(&mut cluster, taken("new", true)), asked);
    assert_eq!(end_errand(&mut cluster, Ok(Done::Removed)), Work::Prune("old".into()));
    assert_eq!((volume(&cluster).scheduled_snapshots.kept.len(), calling(&cluster)), (1, None));
}

#[test]
fn only_two_lists_in_a_row_that_show_the_disk_as_detached_sever_it() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    cluster.submit(&user_of("db", 1, &["data"]));
    end_call(&mut cluster, "data", Ok(Properties::new()));
    let machine = cluster.state.attachments_of(&disk("data"))[0].external_node.clone();
    let on = |attached_to| vec![ListedDisk { id: "data".into(), attached_to, ..ListedDisk::default() }];
    let mut surveyor = Surveyor::default();
    for (listed, commands, pause) in [
        (on(vec![]), 0, SURVEY_REPEAT),
        (on(vec![machine]), 0, SURVEY_INTERVAL),
        (on(vec![]), 0, SURVEY_REPEAT),
        (vec![], 0, SURVEY_INTERVAL),
        (on(vec![]), 0, SURVEY_REPEAT),
        (on(vec![]), 1, SURVEY_INTERVAL),
    ] {
        let drift = surveyor.compare(&cluster.state, &cluster.state, &"disk".into(), &listed);
        assert_eq!((drift.commands.len(), drift.next_survey_in), (commands, pause));
        drift.commands.into_iter().for_each(|command| cluster.apply(command));
    }
    let record = cluster.state.disk(&disk("data")).unwrap();
    assert!(record.attachments[0].severed.is_some() && record.call().is_none(), "no attach under the stale mount");
}
