use pannier_model::JobType::{Batch, Service};
use pannier_model::LifecycleHook::{Poststart, Poststop, Prestart};
use pannier_model::*;
use pannier_node_core::{Event, RestartRefusal, TaskNews};

use crate::rig::*;

const NOTHING: [&str; 0] = [];

fn hooked(name: &str, hook: LifecycleHook, sidecar: bool) -> Task {
    Task { lifecycle: Some(Lifecycle { hook, sidecar }), ..task(name) }
}

fn restarting(name: &str, attempts: u32, mode: RestartMode) -> Task {
    let interval = Span::minutes(5);
    let delay = Span::secs(10);
    Task { restart_policy: RestartPolicy { attempts, interval, delay, mode, render_templates: false }, ..task(name) }
}

fn rig(job_type: JobType, tasks: Vec<Task>, started: &[&str]) -> Rig {
    let mut rig = Rig::new();
    assert_eq!(rig.add(job_type, TaskGroup { tasks, ..TaskGroup::default() }, Vec::new()), started);
    rig
}

#[test]
fn on_a_new_stream_reports_wait_for_the_first_assignment() {
    let mut rig = rig(Batch, vec![task("main")], &["start main"]);
    rig.tell(Event::Connected);
    rig.exit("main", 0);
    assert_eq!(rig.report.status, ClientStatus::Running);
    rig.assign();
    assert_eq!(rig.report.status, ClientStatus::Complete);
}

#[test]
fn hooks_run_around_the_main_task() {
    let tasks = vec![
        hooked("cleanup", Poststop, false),
        hooked("warm", Poststart, false),
        task("main"),
        hooked("init", Prestart, false),
        hooked("proxy", Prestart, true),
    ];
    let mut rig = rig(Service, tasks, &["start init", "start proxy"]);
    assert_eq!(rig.exit("init", 0), ["start main", "start warm"]);
    assert_eq!(rig.exit("warm", 0), NOTHING);
    assert_eq!(rig.stop(), ["stop main"]);
    assert_eq!(rig.exit("main", 0), ["stop proxy"]);
    assert_eq!(rig.exit("proxy", 0), ["start cleanup"]);
    assert!(!rig.report.status.is_terminal());
    rig.exit("cleanup", 0);
    assert_eq!((rig.report.status, rig.report.released), (ClientStatus::Complete, true));
}

#[test]
fn a_failed_prestart_task_fails_the_allocation_before_the_main_task_runs() {
    let init = Task { lifecycle: Some(Lifecycle::default()), ..restarting("init", 0, RestartMode::Fail) };
    let mut rig = rig(Service, vec![task("main"), init], &["start init"]);
    assert_eq!(rig.exit("init", 1), NOTHING);
    assert_eq!(rig.report.status, ClientStatus::Failed);
}

#[test]
fn sidecars_stop_when_batch_work_is_done() {
    let mut rig = rig(Batch, vec![task("main"), hooked("logs", Poststart, true)], &["start main", "start logs"]);
    assert_eq!(rig.exit("main", 0), ["stop logs"]);
    rig.exit("logs", 143);
    assert_eq!(rig.report.status, ClientStatus::Complete);
}

#[test]
fn the_leader_task_stops_first_and_its_end_stops_the_rest() {
    let tasks = || vec![task("other"), Task { leader: true, ..task("leader") }];
    let mut asked = rig(Service, tasks(), &["start other", "start leader"]);
    assert_eq!(asked.stop(), ["stop leader"]);
    assert_eq!(asked.exit("leader", 0), ["stop other"]);

    let mut done = rig(Batch, tasks(), &["start other", "start leader"]);
    assert_eq!(done.exit("leader", 0), ["stop other"]);
}

#[test]
fn a_task_restarts_after_its_delay_until_its_attempts_are_spent() {
    let tasks = vec![restarting("main", 2, RestartMode::Fail), task("other")];
    let mut rig = rig(Service, tasks, &["start main", "start other"]);
    // A service that exits with success has failed all the same.
    for code in [0, 1] {
        assert_eq!(rig.exit("main", code), NOTHING);
        assert_eq!(rig.pass(Span::secs(9)), NOTHING);
        assert_eq!(rig.pass(Span::secs(1)), ["start main"]);
    }
    assert_eq!(rig.exit("main", 1), ["stop other"]);
    rig.exit("other", 0);
    assert_eq!((rig.report.status, rig.report.tasks["main"].restarts), (ClientStatus::Failed, 2));
}

#[test]
fn in_delay_mode_a_task_waits_for_the_next_interval() {
    let mut rig = rig(Service, vec![restarting("main", 1, RestartMode::Delay)], &["start main"]);
    rig.exit("main", 1);
    assert_eq!(rig.pass(Span::secs(10)), ["start main"]);
    rig.exit("main", 1);
    assert_eq!(rig.pass(Span::secs(289)), NOTHING);
    assert_eq!(rig.pass(Span::secs(1)), ["start main"]);

    // The new interval has its own attempts.
    rig.exit("main", 1);
    assert_eq!(rig.pass(Span::secs(10)), ["start main"]);
}

#[test]
fn the_shutdown_delays_of_group_and_task_add_up() {
    let tasks = vec![task("quick"), Task { shutdown_delay: Span::secs(3), ..task("slow") }];
    let mut rig = Rig::new();
    rig.add(Service, TaskGroup { tasks, shutdown_delay: Some(Span::secs(5)), ..TaskGroup::default() }, Vec::new());
    assert_eq!(rig.stop(), NOTHING);
    assert_eq!(rig.pass(Span::secs(4)), NOTHING);
    assert_eq!(rig.pass(Span::secs(1)), ["stop quick"]);
    assert_eq!(rig.pass(Span::secs(3)), ["stop slow"]);
}

#[test]
fn a_restart_puts_off_the_verdict_on_health() {
    let mut rig = rig(Service, vec![restarting("main", 1, RestartMode::Fail)], &["start main"]);
    rig.pass(Span::secs(9));
    rig.exit("main", 1);
    rig.pass(Span::secs(10));
    rig.pass(Span::secs(9));
    assert_eq!(rig.report.health, None);
    rig.pass(Span::secs(1));
    assert!(rig.report.health.as_ref().unwrap().healthy);
}

#[test]
fn services_that_are_not_offered_yet_are_no_proof_of_health() {
    // The rig never says where a task can be reached, like an agent that has not found it again yet.
    let services = vec![pannier_model::Service::default()];
    let of_group = TaskGroup { services: services.clone(), tasks: vec![task("main")], ..TaskGroup::default() };
    let of_task = TaskGroup { tasks: vec![Task { services, ..task("main") }], ..TaskGroup::default() };
    for group in [of_group, of_task] {
        let mut rig = Rig::new();
        assert_eq!(rig.add(Service, group, Vec::new()), ["start main"]);
        rig.pass(Span::minutes(1));
        assert_eq!(rig.report.health, None);
    }
}

#[test]
fn a_users_restart_spends_no_attempt_and_can_run_the_hooks_again_in_order() {
    let restart_policy = RestartPolicy { attempts: 0, ..RestartPolicy::default() };
    let init = Task { lifecycle: Some(Lifecycle { hook: LifecycleHook::Prestart, sidecar: false }), ..task("init") };
    let after = Task { lifecycle: Some(Lifecycle { hook: Poststart, sidecar: false }), ..task("after") };
    let mut rig = Rig::new();
    let tasks = vec![init, Task { restart_policy, ..task("main") }, after];
    rig.add(JobType::Service, TaskGroup { tasks, ..TaskGroup::default() }, Vec::new());
    for hook in ["init", "after"] {
        rig.exit(hook, 0);
        rig.hear(hook, TaskNews::Destroyed);
    }
    assert_eq!(rig.restart(&Restart::Task("init".into())), Err(RestartRefusal::NotRunning("init".into())));
    assert_eq!(rig.restart(&Restart::Running).unwrap(), ["stop main"]);
    assert_eq!(rig.exit("main", 130), ["start main"]);
    assert_eq!(rig.restart(&Restart::All).unwrap(), ["stop main"]);
    assert_eq!(rig.exit("main", 130), ["start init"]);
    assert_eq!(rig.exit("init", 0), ["start main", "start after"]);
}

#[test]
fn a_restart_keeps_the_delays_and_the_order_of_a_stop_and_a_start() {
    let main = Task { shutdown_delay: Span::secs(3), ..task("main") };
    let tasks = vec![hooked("proxy", Prestart, true), main];
    let mut rig = Rig::new();
    rig.add(Service, TaskGroup { tasks, shutdown_delay: Some(Span::secs(2)), ..TaskGroup::default() }, Vec::new());
    assert_eq!(rig.restart(&Restart::Running).unwrap(), [""; 0]);
    assert_eq!(rig.pass(Span::secs(4)), [""; 0]);
    assert_eq!(rig.pass(Span::secs(1)), ["stop main"]);
    assert_eq!(rig.exit("main", 0), ["stop proxy"]);
    assert_eq!(rig.exit("proxy", 0), ["start proxy", "start main"]);
}

#[test]
fn a_poststart_task_that_waits_to_be_tried_again_keeps_its_allocation_from_being_healthy() {
    let lifecycle = Some(Lifecycle { hook: Poststart, sidecar: false });
    let seed = Task { lifecycle, ..restarting("seed", 1, RestartMode::Fail) };
    let mut rig = rig(Service, vec![task("main"), seed], &["start main", "start seed"]);
    rig.exit("seed", 1);
    rig.pass(Span::secs(9));
    assert_eq!(rig.report.health, None);
    assert_eq!(rig.pass(Span::secs(10)), ["start seed"]);
    assert_eq!(rig.report.health, None);
    rig.exit("seed", 0);
    assert!(rig.report.health.as_ref().unwrap().healthy);
}

#[test]
fn on_a_nearly_full_disk_only_the_allocation_that_is_furthest_over_its_size_is_stopped() {
    let mut rig = Rig::new();
    for name in ["within", "over", "hog"] {
        rig.add(Service, TaskGroup { tasks: vec![task(name)], ..TaskGroup::default() }, Vec::new());
    }
    let filling = |mebibytes: [u64; 3]| {
        let used = (1..).map(AllocId::from_bits).zip(mebibytes.map(|size| size << 20)).collect();
        Event::DiskFilling(pannier_node_core::DiskPressure { room: DiskRoom::NearlyFull, used })
    };
    assert_eq!(rig.tell(filling([300, 1, 1])), [""; 0]);
    assert_eq!(rig.tell(filling([300, 400, 900])), ["kill hog"]);
    rig.exit("hog", 137);
    assert_eq!(rig.tell(filling([300, 400, 900])), [""; 0]);
    assert_eq!(rig.report.status, ClientStatus::Failed);
    let events = &rig.report.tasks["hog"].events;
    assert!(events.iter().any(|event| event.message.ends_with("uses 900 MiB of an ephemeral_disk of 300 MiB")));
}

#[test]
fn max_run_duration_counts_through_a_restart_and_skips_poststop() {
    let tasks = vec![task("main"), hooked("after", Poststop, false)];
    let mut rig = Rig::new();
    rig.add(Batch, TaskGroup { tasks, max_run_duration: Some(Span::secs(60)), ..TaskGroup::default() }, Vec::new());
    rig.exit("main", 1);
    assert_eq!(rig.pass(Span::secs(59)), ["start main"]);
    assert_eq!(rig.pass(Span::secs(1)), ["stop main"]);
    assert!(!rig.exit("main", 130).contains(&"start after".into()));
}
