//! What new disks and snapshots are called.

use pannier_model::*;
use pannier_state::{Command, Refusal, Restore};
use pannier_volumes::{Purpose, submission};

use crate::cluster::Cluster;
use crate::errands::{calling, end_errand};
use crate::volumes::{add_volume, cluster, disk, user_of};

fn file(namespace: &str, id: &str, name: Option<&str>) -> Volume {
    let genesis = Genesis { name: name.map(String::from), ..Genesis::default() };
    Volume { key: VolumeKey::new(namespace, id), disk: disk(""), genesis, ..Volume::default() }
}

fn create(cluster: &mut Cluster, file: Volume) -> Result<(), Refusal> {
    let id = ErrandId::from_bits(cluster.new_eval().bits());
    let submitted = submission(&cluster.state, file, Purpose::Create, id, cluster.now.wall)?;
    submitted.commands.into_iter().for_each(|command| cluster.apply(command));
    Ok(())
}

fn made(id: &str) -> Result<Done, CallError> {
    Ok(Done::Created { external_id: id.into(), provided: Provided::default() })
}

fn ordered(cluster: &Cluster) -> Vec<String> {
    cluster.state.open_errands().map(|errand| errand.disk.external_id.to_string()).collect()
}

/// Its volumes have `create` blocks with this `name`.
fn maker(count: u32, sources: &[&str], name: &str) -> Job {
    let mut job = user_of("db", count, sources);
    for request in job.task_groups[0].volumes.values_mut() {
        request.create =
            Some(VolumeRecipe { plugin_id: "disk".into(), name: name.into(), ..Default::default() }.into());
    }
    job
}

#[test]
fn two_clusters_make_different_names_until_one_is_restored_from_the_other() {
    let name_in = |cluster: &Cluster| cluster.state.named(file("default", "data", None)).disk_name();
    let mut first = cluster(1, 0);
    let mut second = Cluster::new(0);
    second.change_leader();
    second.pass(Span::ZERO);
    assert_ne!(name_in(&first), name_in(&second));

    let name = name_in(&first);
    first.change_leader();
    create(&mut first, file("default", "data", None)).unwrap();
    assert_eq!(ordered(&first), [name.as_str()]);

    let restore = Restore { snapshot: first.state.snapshot().into(), lineage: Vec::new(), longest_lease: Span::ZERO };
    second.decide_once(vec![pannier_leader::Request::Apply(Command::Restore(restore))]);
    assert_eq!(name_in(&second), name);
}

#[test]
fn a_job_sends_its_name_with_the_index_or_else_one_that_is_made() {
    let mut named = cluster(2, 0);
    named.submit(&maker(2, &["data"], "ledger"));
    assert_eq!(ordered(&named), ["ledger-0", "ledger-1"]);

    let mut nameless = cluster(1, 0);
    nameless.submit(&maker(1, &["data"], ""));
    assert_eq!(ordered(&nameless), [nameless.state.named(file("default", "data", None)).disk_name()]);
}

#[test]
fn a_name_is_refused_while_another_volume_has_it_or_is_about_to() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "registered", None);
    create(&mut cluster, file("default", "made", Some("first"))).unwrap();
    end_errand(&mut cluster, made("vol-1"));
    create(&mut cluster, file("default", "made", Some("renamed"))).unwrap();
    create(&mut cluster, file("default", "ordered", Some("second"))).unwrap();
    for (name, owner) in [("registered", "registered"), ("First", "made"), ("vol-1", "made"), ("second", "ordered")] {
        let taken = |owner| Err(Refusal::NameTaken { name: name.into(), plugin: "disk".into(), owner });
        assert_eq!(create(&mut cluster, file("default", "new", Some(name))), taken(Some(owner.into())));
        assert_eq!(create(&mut cluster, file("dev", "new", Some(name))), taken(None));
    }
}

#[test]
fn two_volumes_of_a_job_never_get_one_name() {
    let mut cluster = cluster(1, 0);
    let mut job = maker(1, &["data"], "ledger");
    let other = maker(1, &["logs"], "ledger").task_groups.remove(0);
    job.task_groups.insert(0, TaskGroup { name: "first".into(), ..other });
    cluster.submit(&job);
    assert_eq!(ordered(&cluster), ["ledger"]);
    end_errand(&mut cluster, made("share/ledger"));
    let reasons = cluster.unplaced("db").unwrap().filtered;
    assert!(reasons.keys().any(|why| why.contains("a disk named \"ledger\" already")), "{reasons:?}");
}

#[test]
fn a_create_that_returns_the_disk_of_another_volume_registers_nothing() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "vol-1", None);
    create(&mut cluster, file("default", "new", Some("its-unknown-name"))).unwrap();
    end_errand(&mut cluster, made("vol-1"));
    assert_eq!(cluster.state.volumes().count(), 1);
    assert!(cluster.state.errands().all(|errand| matches!(errand.outcome, Some(Err(_)))));
}

#[test]
fn a_name_is_not_used_again_while_the_delete_of_its_disk_may_land() {
    let mut cluster = cluster(1, 0);
    create(&mut cluster, file("default", "old", Some("ledger"))).unwrap();
    end_errand(&mut cluster, made("share/ledger"));
    let delete = Errand::on(ErrandId::from_bits(1), cluster.state.volumes().next().unwrap(), Work::Delete);
    cluster.apply(Command::BeginErrand(delete.into()));
    end_errand(&mut cluster, Err(CallError::new(CallErrorKind::Unanswered, "")));
    cluster.pass(Span::secs(1));
    end_errand(&mut cluster, Ok(Done::Removed));

    create(&mut cluster, file("default", "new", Some("ledger"))).unwrap();
    assert_eq!(calling(&cluster), None);
    cluster.pass(Attachment::LATE_LANDING);
    assert!(calling(&cluster).is_some());
}

#[test]
fn a_create_from_before_names_were_recorded_keeps_its_name() {
    for (namespace, former) in [("default", "data[0]"), ("dev", "dev-data[0]-4ec96736")] {
        let mut cluster = cluster(1, 0);
        let work = Work::Create { volume: file(namespace, "data[0]", None).into(), customer: None };
        let volume = VolumeKey::new(namespace, "data[0]");
        cluster.apply(Command::BeginErrand(Errand { volume, disk: disk(former), work, ..Errand::default() }.into()));
        cluster.change_leader();
        create(&mut cluster, file(namespace, "data[0]", Some("label"))).unwrap();
        assert_eq!(ordered(&cluster), [former]);

        end_errand(&mut cluster, made("vol-1"));
        assert!(create(&mut cluster, file("default", "new", Some(former))).is_err(), "{former} stays taken");
    }
}
