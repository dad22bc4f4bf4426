use pannier_model::JobType::{Service, System};
use pannier_model::*;
use pannier_state::{Command, Restore};

use crate::cluster::*;

pub fn disk(name: &str) -> DiskId {
    DiskId { plugin: "disk".into(), external_id: name.into() }
}

/// Node N's plugin is in zone `zN`.
pub fn cluster(nodes: u128, max_volumes: u64) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    let config = CsiPluginConfig { id: "disk".into(), plugin_type: PluginType::Monolith, ..Default::default() };
    let plugins = job("plugin", System, 1, |group| {
        (group.tasks[0].csi_plugin_config, group.tasks[0].resources.memory_mb) = (Some(config), 10);
    });
    for alloc in cluster.run(&plugins) {
        report_plugin(&mut cluster, &alloc, max_volumes, true);
    }
    cluster
}

fn report_plugin(cluster: &mut Cluster, alloc: &Allocation, max_volumes: u64, attaches: bool) {
    let topology = [("Zone".into(), format!("z{}", alloc.node.bits())), ("host".into(), "any".into())].into();
    let plugin = Some(PluginReport {
        controller: Some(ControllerAbilities { attaches, creates: true, snapshots: true, ..Default::default() }),
        node: Some(NodeAbilities { max_volumes, topology, ..Default::default() }),
        ..PluginReport::default()
    });
    let tasks = [("main".into(), TaskState { plugin: plugin.map(Box::new), ..TaskState::default() })].into();
    cluster.report(alloc, AllocReport { status: ClientStatus::Running, tasks, ..AllocReport::default() });
}

pub fn add_volume(cluster: &mut Cluster, name: &str, zone: Option<&str>) {
    let topologies = zone.map(|zone| [("zone".into(), zone.into())].into()).into_iter().collect();
    cluster.apply(Command::PutVolume(Box::new(Volume {
        key: VolumeKey::new(Namespace::standard(), name),
        disk: disk(name),
        capabilities: vec![Capability::default()],
        provided: Some(Provided { topologies, ..Provided::default() }),
        ..Volume::default()
    })));
}

pub fn user_of(name: &str, count: u32, sources: &[&str]) -> Job {
    let request = |&source: &&str| {
        let name = source.to_owned();
        let volume_type = VolumeType::Csi;
        let per_alloc = count > 1;
        (name.clone(), VolumeRequest { name, volume_type, source: source.into(), per_alloc, ..Default::default() })
    };
    job(name, Service, count, |group| group.volumes = sources.iter().map(request).collect())
}

pub fn end_call(cluster: &mut Cluster, name: &str, outcome: Result<Properties, CallError>) -> CallKind {
    let call = cluster.state.disk(&disk(name)).unwrap().call().expect("a call is in flight");
    let seen = vec![Observation::CallEnded { disk: disk(name), call: call.id, outcome }];
    cluster.apply(Command::Observe { node: call.runner, seen });
    call.kind
}

#[test]
fn each_slot_gets_its_own_volume_and_a_missing_one_holds_up_no_other() {
    let mut cluster = cluster(2, 0);
    add_volume(&mut cluster, "data[0]", None);
    add_volume(&mut cluster, "data[2]", None);
    cluster.submit(&user_of("db", 3, &["data"]));
    let held = |cluster: &Cluster| -> Vec<_> {
        cluster.live("db").iter().filter(|it| it.holds_a_disk()).map(|it| it.claims[0].volume.id.to_string()).collect()
    };
    assert_eq!(held(&cluster), ["data[0]", "data[2]"]);
    assert!(cluster.unplaced("db").unwrap().filtered.contains_key("missing CSI Volume data[1]"));
    add_volume(&mut cluster, "data[1]", None);
    assert_eq!(held(&cluster), ["data[0]", "data[1]", "data[2]"]);
}

#[test]
fn every_volume_has_to_be_reachable_from_the_node() {
    let mut cluster = cluster(3, 0);
    for (name, zone) in [("anywhere", None), ("in-3", Some("z3")), ("in-1", Some("z1")), ("in-2", Some("z2"))] {
        add_volume(&mut cluster, name, zone);
    }
    cluster.submit(&user_of("db", 1, &["anywhere", "in-3"]));
    cluster.submit(&user_of("torn", 1, &["in-1", "in-2"]));
    assert_eq!((cluster.nodes_of("db"), cluster.nodes_of("torn")), (vec![3], vec![]));
}

#[test]
fn a_disk_that_is_still_detaching_counts_against_the_limit() {
    let mut cluster = cluster(1, 1);
    add_volume(&mut cluster, "a", None);
    add_volume(&mut cluster, "b", None);
    let first = cluster.run(&user_of("first", 1, &["a"])).remove(0);
    cluster.submit(&user_of("second", 1, &["b"]));
    cluster.stop("first");
    cluster.end(&first, ClientStatus::Complete);
    assert_eq!(end_call(&mut cluster, "a", Ok(Properties::new())), CallKind::Attach);
    assert!(cluster.unplaced("second").unwrap().exhausted.contains_key("attachments of CSI plugin disk"));
    assert_eq!(end_call(&mut cluster, "a", Ok(Properties::new())), CallKind::Detach);
    assert_eq!(cluster.nodes_of("second"), [1]);
}

#[test]
fn an_unanswered_attach_is_detached_again_even_after_one_elsewhere_has_succeeded() {
    let mut cluster = cluster(2, 0);
    add_volume(&mut cluster, "a", None);
    let first = cluster.run(&user_of("db", 1, &["a"])).remove(0);
    cluster.apply(Command::SetEligible { node: first.node, eligible: false });
    cluster.apply(Command::Evict { allocs: vec![first.id], why: Eviction::Operator });
    cluster.end(&first, ClientStatus::Complete);
    end_call(&mut cluster, "a", Err(CallError::new(CallErrorKind::Unanswered, "timed out")));
    cluster.pass(Span::millis(100));
    assert_eq!(end_call(&mut cluster, "a", Ok(Properties::new())), CallKind::Detach);
    assert_eq!(end_call(&mut cluster, "a", Ok(Properties::new())), CallKind::Attach);

    cluster.pass(Attachment::LATE_LANDING);
    let remembered = cluster.state.disk(&disk("a")).unwrap().attachment_on(first.node).unwrap();
    assert_eq!(remembered.call.unwrap().kind, CallKind::Detach);
}

#[test]
fn an_attach_that_began_before_a_reboot_does_not_count_after_it() {
    let mut cluster = cluster(2, 0);
    add_volume(&mut cluster, "a", Some("z2"));
    cluster.submit(&user_of("db", 1, &["a"]));
    let before = cluster.state.disk(&disk("a")).unwrap().call().unwrap();
    let facts = NodeFacts { boot: "another".into(), ..(*cluster.state.node(node(2)).unwrap().facts).clone() };
    cluster.apply(Command::RegisterNode { facts: facts.into(), lease: Span::secs(10) });
    let late = Observation::CallEnded { disk: disk("a"), call: before.id, outcome: Ok(Properties::new()) };
    cluster.apply(Command::Observe { node: before.runner, seen: vec![late] });
    cluster.pass(Span::millis(100));
    assert_eq!(cluster.state.attachments_of(&disk("a"))[0].publish_context, None);
    assert_eq!(end_call(&mut cluster, "a", Ok(Properties::new())), CallKind::Attach);
}

#[test]
fn a_waiter_gives_up_its_place_when_the_holder_comes_back() {
    let mut cluster = cluster(2, 0);
    add_volume(&mut cluster, "a", None);
    let mut db = user_of("db", 1, &["a"]);
    db.task_groups[0].max_client_disconnect = Some(Span::hours(1));
    let holder = cluster.run(&db).remove(0);
    end_call(&mut cluster, "a", Ok(Properties::new()));
    // Only where it is can the holder run, so no stand-in competes for the disk.
    db.task_groups[0].constraints = vec![Constraint {
        l_target: "${node.unique.id}".into(),
        operand: "=".into(),
        r_target: holder.node.to_string(),
    }];
    cluster.submit(&db);
    cluster.submit(&user_of("twin", 1, &["a"]));
    cluster.apply(Command::LoseNode(holder.node));
    assert!(cluster.live("twin")[0].awaits_grant());

    let seen = vec![Observation::Returned { assignment: cluster.state.index() }];
    cluster.apply(Command::Observe { node: holder.node, seen });
    assert!(cluster.live("twin").is_empty());
    cluster.live("plugin").iter().for_each(|alloc| report_plugin(&mut cluster, alloc, 0, true));
    cluster.submit(&revised(&db));
    assert_eq!(cluster.live("db")[0].previous, Some(holder.id));
}

#[test]
fn a_disk_that_was_never_attached_is_not_left_to_a_detach_to_fence() {
    let mut cluster = cluster(2, 0);
    let plugins = cluster.live("plugin");
    plugins.iter().for_each(|alloc| report_plugin(&mut cluster, alloc, 0, false));
    add_volume(&mut cluster, "a", None);
    let volume = cluster.state.volumes().next().unwrap().clone();
    cluster.apply(Command::PutVolume(Box::new(Volume { fencing: Some(Fencing::Storage), ..volume })));
    let first = cluster.run(&user_of("db", 1, &["a"])).remove(0);
    let gated = Observation::Gated { disk: disk("a"), attachment: stage(&cluster).id, at: [].into() };
    cluster.apply(Command::Observe { node: first.node, seen: vec![gated] });

    cluster.apply(Command::LoseNode(first.node));
    report_plugin(&mut cluster, plugins.iter().find(|alloc| alloc.node != first.node).unwrap(), 0, true);
    cluster.pass(Span::secs(3));
    assert!(cluster.live("db")[0].holds_a_disk());
}

fn sharer(name: &str, count: u32, access: AccessMode, flag: &str) -> Job {
    let mut job = user_of(name, count, &["a"]);
    let request = job.task_groups[0].volumes.get_mut("a").unwrap();
    (request.access_mode, request.per_alloc) = (Some(access), false);
    request.mount_options = Some(MountOptions { mount_flags: vec![flag.into()], ..MountOptions::default() });
    job
}

fn stage(cluster: &Cluster) -> &Attachment {
    &cluster.state.attachments_of(&disk("a"))[0]
}

/// Plays the node and the controller, for a disk that nobody holds.
fn release(cluster: &mut Cluster, name: &str) {
    let Attachment { id, node, phase_index, .. } = cluster.state.attachments_of(&disk(name))[0].clone();
    let seen =
        vec![Observation::Unstaged { disk: disk(name), attachment: id, release: phase_index, has_unreserved: false }];
    cluster.apply(Command::Observe { node: node.id, seen });
    assert_eq!(end_call(cluster, name, Ok(Properties::new())), CallKind::Detach);
}

fn holds(cluster: &Cluster, job: &str) -> Vec<bool> {
    cluster.live(job).iter().map(Allocation::holds_a_disk).collect()
}

#[test]
fn an_update_with_other_flags_or_another_context_gets_a_stage_of_its_own() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "a", None);
    let mut old = cluster.run(&sharer("web", 1, AccessMode::MultiNodeMultiWriter, "noatime")).remove(0);
    let mut web = sharer("web", 1, AccessMode::MultiNodeMultiWriter, "sync");
    for context in [Properties::new(), [("server".into(), "new".into())].into()] {
        end_call(&mut cluster, "a", Ok(Properties::new()));
        let volume = Volume { context: context.clone(), ..cluster.state.volumes().next().unwrap().clone() };
        cluster.apply(Command::PutVolume(volume.into()));
        let before = stage(&cluster).id;
        web = revised(&web);
        cluster.submit(&web);
        assert_eq!(holds(&cluster, "web"), [false]);
        cluster.end(&old, ClientStatus::Complete);
        release(&mut cluster, "a");
        assert_eq!(holds(&cluster, "web"), [true]);
        let after = stage(&cluster);
        assert!(after.id != before && after.usage.mount_options.mount_flags == ["sync"]);
        assert_eq!((&after.volume_context, &after.first_context), (&context, &None));
        old = cluster.live("web").remove(0);
    }
}

#[test]
fn a_reader_joins_a_writer_and_a_writer_keeps_off_a_reader_s_stage() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "a", None);
    let writer = sharer("writer", 1, AccessMode::MultiNodeMultiWriter, "sync");
    let reader = sharer("reader", 1, AccessMode::MultiNodeReaderOnly, "noatime");
    cluster.run(&writer);
    cluster.run(&reader);
    assert_eq!([holds(&cluster, "writer"), holds(&cluster, "reader")], [[true], [true]]);

    let mut cluster = self::cluster(1, 0);
    add_volume(&mut cluster, "a", None);
    cluster.run(&reader);
    cluster.submit(&writer);
    assert!(cluster.unplaced("writer").unwrap().filtered.keys().any(|why| why.contains("in use by allocation")));
}

#[test]
fn an_update_takes_the_place_of_its_own_disk_under_the_node_s_limit() {
    let mut cluster = cluster(1, 1);
    add_volume(&mut cluster, "a", None);
    add_volume(&mut cluster, "b", None);
    let old = cluster.run(&user_of("db", 1, &["a"])).remove(0);
    end_call(&mut cluster, "a", Ok(Properties::new()));
    cluster.submit(&user_of("db", 1, &["b"]));
    cluster.end(&old, ClientStatus::Complete);
    assert_eq!((cluster.live("db")[0].claims[0].disk.clone(), holds(&cluster, "db")), (disk("b"), vec![false]));
    release(&mut cluster, "a");
    assert_eq!(holds(&cluster, "db"), [true]);
}

#[test]
fn an_update_to_a_mode_that_the_old_version_shuts_out_replaces_all_at_once() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "a", None);
    let version = |access| {
        let mut job = sharer("web", 2, access, "sync");
        job.task_groups[0].update = Some(UpdateStrategy { max_parallel: 1, ..UpdateStrategy::default() });
        job
    };
    let old = cluster.run(&version(AccessMode::SingleNodeMultiWriter));
    end_call(&mut cluster, "a", Ok(Properties::new()));
    cluster.submit(&version(AccessMode::MultiNodeMultiWriter));
    assert!(cluster.live("web").iter().all(|new| new.job_index > old[0].job_index));
    old.iter().for_each(|alloc| cluster.end(alloc, ClientStatus::Complete));
    release(&mut cluster, "a");
    assert_eq!(holds(&cluster, "web"), [true, true]);
}

#[test]
fn another_machine_cannot_pass_for_a_node_that_has_a_disk_until_that_is_known_to_be_off() {
    let mut cluster = cluster(1, 0);
    let on = |cluster: &Cluster, hardware: &str| NodeFacts {
        hardware: hardware.into(),
        ..(*cluster.state.node(node(1)).unwrap().facts).clone()
    };
    cluster.apply(Command::RegisterNode { facts: on(&cluster, "original").into(), lease: Span::secs(10) });
    let is_refused = |cluster: &Cluster, hardware| cluster.state.is_unsafe_copy(&on(cluster, hardware));
    assert!(!is_refused(&cluster, "clone"), "nothing is at stake");

    add_volume(&mut cluster, "a", None);
    cluster.run(&user_of("db", 1, &["a"]));
    end_call(&mut cluster, "a", Ok(Properties::new()));
    assert_eq!(["clone", "original", ""].map(|hardware| is_refused(&cluster, hardware)), [true, false, false]);
    cluster.apply(Command::LoseNode(node(1)));
    assert!(is_refused(&cluster, "clone"));
    let loss = cluster.state.node(node(1)).unwrap().loss.unwrap().index;
    cluster.apply(Command::FenceNode { node: node(1), loss, evidence: Evidence::Operator });
    assert!(!is_refused(&cluster, "clone"));
}

#[test]
fn after_a_restore_fellow_writers_wait_only_where_an_unknown_holder_could_be_a_sole_writer() {
    let shared = Capability { access: AccessMode::MultiNodeMultiWriter, ..Capability::default() };
    for (capabilities, is_granted) in [(vec![shared], true), (vec![shared, Capability::default()], false)] {
        let mut cluster = cluster(2, 0);
        let key = VolumeKey::new(Namespace::standard(), "data");
        let volume = Volume { key, disk: disk("data"), capabilities, ..Volume::default() };
        cluster.apply(Command::PutVolume(volume.into()));
        let restore =
            Restore { snapshot: cluster.state.snapshot().into(), lineage: Vec::new(), longest_lease: Span::ZERO };
        cluster.decide_once(vec![pannier_leader::Request::Apply(Command::Restore(restore))]);
        cluster.change_leader();
        cluster.pass(Span::minutes(2));

        let mut web = user_of("web", 1, &["data"]);
        web.task_groups[0].volumes.values_mut().for_each(|request| request.access_mode = Some(shared.access));
        cluster.submit(&web);
        assert_eq!(cluster.live("web")[0].holds_a_disk(), is_granted);
        cluster.apply(Command::ReleaseFromDoubt(None));
        assert!(cluster.live("web")[0].holds_a_disk());
    }
}

#[test]
fn a_stale_mount_concerns_the_jobs_with_volumes_and_a_loss_all_that_ran_there() {
    let mut cluster = cluster(1, 0);
    add_volume(&mut cluster, "data", None);
    cluster.run(&user_of("db", 1, &["data"]));
    cluster.run(&job("web", Service, 1, |_| {}));
    let concerned = |command| cluster.state.clone().apply(cluster.now.wall, &command).unwrap().jobs;

    let stale = Observation::StaleMounts { assignment: cluster.state.index(), disks: [disk("old")].into() };
    assert_eq!(concerned(Command::Observe { node: node(1), seen: vec![stale] }), ["db", "plugin"].map(key).into());
    assert_eq!(concerned(Command::LoseNode(node(1))), ["db", "plugin", "web"].map(key).into());
}
