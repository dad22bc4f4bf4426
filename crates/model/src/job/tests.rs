use serde_json::{Value, json};

use crate::*;

fn wire() -> Value {
    json!({"ID": "db", "TaskGroups": [{"Name": "main", "Tasks": [{"Name": "postgres", "Driver": "exec"}]}]})
}

fn with_volume(access_mode: &str) -> Value {
    let mut wire = wire();
    wire["TaskGroups"][0]["Volumes"] =
        json!({"data": {"Type": "csi", "Source": "pg", "AccessMode": access_mode, "AttachmentMode": "file-system"}});
    wire
}

/// Also checks that the job reads back unchanged.
fn accepted(wire: Value) -> Job {
    let job = Job::from_wire(wire).unwrap_or_else(|errors| panic!("{errors}"));
    let json = serde_json::to_value(&job).unwrap();
    assert_eq!(serde_json::from_value::<Job>(json.clone()).unwrap(), job);
    assert_eq!(Job::from_wire(json).unwrap(), job);
    job
}

fn refused(wire: Value) -> Vec<String> {
    Job::from_wire(wire).unwrap_err().problems().iter().map(ToString::to_string).collect()
}

#[test]
fn lists_are_read_without_spare_room() {
    let mut wire = wire();
    wire["TaskGroups"][0]["Tasks"].as_array_mut().unwrap().push(Value::Null);
    let job = accepted(wire);
    assert_eq!(job.task_groups.capacity(), 1);
    assert_eq!(job.task_groups[0].tasks.capacity(), 1);
}

#[test]
fn defaults_depend_on_the_type_of_job() {
    let group_of = |job_type: &str| {
        let mut wire = wire();
        wire["Type"] = job_type.into();
        accepted(wire).task_groups.remove(0)
    };
    let service = group_of("service");
    assert_eq!(service.update, Some(UpdateStrategy::default()));
    assert_eq!(service.migrate, Some(MigrateStrategy::default()));
    assert!(service.reschedule_policy.unwrap().unlimited);
    assert_eq!((service.tasks[0].resources.cpu, service.tasks[0].resources.memory_mb), (100, 300));

    let batch = group_of("batch");
    assert_eq!((batch.update, batch.migrate), (None, None));
    assert_eq!(batch.tasks[0].restart_policy.attempts, 3);
    assert_eq!(batch.reschedule_policy.unwrap().attempts, 1);

    let system = group_of("system");
    assert_eq!((system.update, system.reschedule_policy), (None, None));
    assert!(!group_of("sysbatch").reschedule_policy.unwrap().is_enabled());
}

#[test]
fn inner_blocks_override_outer_ones_field_by_field() {
    let mut wire = wire();
    wire["Update"] = json!({"MaxParallel": 3, "AutoRevert": true});
    let group = &mut wire["TaskGroups"][0];
    group["Update"] = json!({"MaxParallel": null, "Canary": 1});
    group["RestartPolicy"] = json!({"Attempts": 5, "Mode": "delay"});
    group["Tasks"][0]["RestartPolicy"] = json!({"Attempts": 7});
    group["Tasks"][0]["Resources"] = json!({"Cores": 2});
    group["Services"] = json!([{
        "PortLabel": "5432",
        "CheckRestart": {"Limit": 3},
        "Checks": [{"Type": "TCP", "Interval": 2_000_000_000, "Timeout": 1_000_000_000, "CheckRestart": {"Limit": 0, "Grace": 0}}],
    }]);

    let job = accepted(wire);
    let group = job.group("main").unwrap();
    assert_eq!(
        group.update,
        Some(UpdateStrategy { max_parallel: 3, auto_revert: true, canary: 1, ..Default::default() })
    );
    assert_eq!(
        group.tasks[0].restart_policy,
        RestartPolicy { attempts: 7, mode: RestartMode::Delay, ..Default::default() }
    );
    assert_eq!((group.tasks[0].resources.cpu, group.tasks[0].resources.cores), (0, 2));
    assert_eq!(group.services[0].name, "db-main");
    assert_eq!(
        group.services[0].checks[0].check_restart,
        Some(CheckRestart { limit: 3, grace: Span::ZERO, ignore_warnings: false })
    );
}

#[test]
fn updating_everything_at_once_survives_a_round_trip() {
    let mut wire = wire();
    wire["Update"] = json!({"MaxParallel": 0});
    assert_eq!(accepted(wire).task_groups[0].update.as_ref().unwrap().max_parallel, 0);
}

#[test]
fn case_nulls_and_fields_of_the_server_change_nothing() {
    let untidy = json!({
        "id": "db", "Version": 7, "Status": "running", "Meta": null, "Namespace": "", "Priority": 0,
        "taskgroups": [null, {"NAME": "main", "count": null, "tasks": [{"name": "postgres", "driver": "exec"}]}],
    });
    assert_eq!(accepted(untidy), accepted(wire()));
}

#[test]
fn every_problem_is_reported_with_its_place() {
    let mut wire = wire();
    wire["Type"] = "servce".into();
    wire["TaskGroups"][0]["Count"] = "3".into();
    wire["TaskGroups"][0]["Tasks"][0]["Resources"] = json!({"CPU": -1, "MemoryMB": 4});
    assert_eq!(
        refused(wire),
        [
            r#"Type: "servce" is not one of "service", "batch", "system", "sysbatch""#,
            "TaskGroups[0].Count: expected a whole number from 0 to 4294967295, found a string",
            "TaskGroups[0].Tasks[0].Resources.CPU: expected a whole number from 0 to 4294967295, found integer `-1`",
            r#"group "main", task "postgres", resources: memory must be at least 10 MB, not 4"#,
        ]
    );
    assert_eq!(refused(json!([])), ["a job must be a JSON object: expected an object, found a list"]);
}

#[test]
fn two_writers_are_refused_with_a_remedy() {
    for (pointer, key, value, remedy) in [
        ("/TaskGroups/0", "Count", json!(2), "per_alloc = true"),
        ("", "Update", json!({"Canary": 1}), "set canary = 0"),
        ("", "Type", json!("system"), "use a service or batch job"),
    ] {
        let asking = |mode| {
            let mut wire = with_volume(mode);
            wire.pointer_mut(pointer).unwrap()[key] = value.clone();
            wire
        };
        for mode in ["single-node-writer", "single-node-single-writer", "multi-node-single-writer"] {
            let problems = refused(asking(mode));
            assert!(
                matches!(&problems[..], [only] if only.contains("one writer") && only.contains(remedy)),
                "{problems:?}"
            );
        }
        accepted(asking("multi-node-multi-writer"));
    }
}

#[test]
fn per_alloc_gives_each_allocation_its_own_volume() {
    let mut wire = with_volume("single-node-writer");
    wire["TaskGroups"][0]["Count"] = 3.into();
    wire["TaskGroups"][0]["Volumes"]["data"]["PerAlloc"] = true.into();
    assert_eq!(accepted(wire).task_groups[0].volumes["data"].source_for(2).as_str(), "pg[2]");
}

#[test]
fn names_and_paths_cannot_leave_their_directory() {
    for name in ["..", ".", "a/b", "a\0", "alloc"] {
        let mut wire = wire();
        wire["TaskGroups"][0]["Tasks"][0]["Name"] = name.into();
        assert!(refused(wire)[0].ends_with("rename it"), "{name}");
    }
    let with_destination = |path: &str| {
        let mut wire = wire();
        wire["TaskGroups"][0]["Tasks"][0]["Templates"] = json!([{"EmbeddedTmpl": "x", "DestPath": path}]);
        wire
    };
    accepted(with_destination("../alloc/shared.conf"));
    assert!(refused(with_destination("local/../../../x"))[0].ends_with("leaves the allocation's directory"));
}

#[test]
fn extreme_numbers_are_refused_quickly() {
    let mut wire = wire();
    wire["TaskGroups"][0]["Count"] = 100_001.into();
    wire["Reschedule"] =
        json!({"Attempts": u32::MAX, "Unlimited": false, "Interval": i64::MAX - 1, "MaxDelay": i64::MAX});
    let problems = refused(wire);
    assert!(problems[0].contains("count can be at most 100000"), "{problems:?}");
    assert!(problems[1].contains("attempts need an interval"), "{problems:?}");
}

#[test]
fn mount_flags_stay_out_of_logs() {
    let options = MountOptions { fs_type: "cifs".into(), mount_flags: vec!["password=hunter2".into()] };
    assert_eq!(format!("{options:?}"), r#"MountOptions { fs_type: "cifs", mount_flags: [1 redacted] }"#);
}

#[test]
fn a_schedule_must_fire_in_a_known_zone() {
    let periodic = |config: Value| {
        let mut wire = wire();
        (wire["Type"], wire["Periodic"]) = ("batch".into(), config);
        wire
    };
    accepted(periodic(json!({"Specs": ["@daily", "0 0 29 2 *"], "TimeZone": "Australia/Lord_Howe"})));
    for (config, words) in [
        (json!({"Spec": "0 0 30 2 *"}), "never fires"),
        (json!({"Spec": "30 2 14 3 * 2027", "TimeZone": "America/New_York"}), "never fires"),
        (json!({"Spec": "61 * * * *"}), "is not valid"),
        (json!({"Spec": "@often"}), "five to seven fields"),
        (json!({"Spec": "@daily", "TimeZone": "Mars/Olympus"}), "is not a zone"),
    ] {
        let problems = refused(periodic(config));
        assert!(problems.len() == 1 && problems[0].contains(words), "{problems:?}");
    }
}

#[test]
fn disconnect_fills_the_older_fields() {
    let mut wire = wire();
    wire["TaskGroups"][0]["Disconnect"] =
        json!({"LostAfter": Span::hours(1), "StopOnClientAfter": 0, "Reconcile": "keep_original"});
    let group = accepted(wire.clone()).task_groups.remove(0);
    assert_eq!((group.max_client_disconnect, group.stop_after_client_disconnect), (Some(Span::hours(1)), None));
    assert_eq!(group.disconnect, Some(Disconnect { replace: true, reconcile: Reconcile::KeepOriginal }));

    wire["TaskGroups"][0]["MaxClientDisconnect"] = json!(Span::hours(2));
    assert!(refused(wire)[0].contains("only one of disconnect.lost_after and max_client_disconnect"));
}

#[test]
fn a_job_past_a_limit_is_refused_with_the_limit() {
    for (pointer, key, value, words) in [
        ("", "TaskGroups", json!(vec![json!({}); 1_001]), "at most 1000 groups"),
        ("/TaskGroups/0", "Services", json!(vec![json!({}); 100_000]), "at most 100000 blocks"),
        ("/TaskGroups/0", "Count", json!(100_001), "at most 100000, not"),
    ] {
        let mut wire = wire();
        wire.pointer_mut(pointer).unwrap()[key] = value;
        assert!(matches!(&refused(wire)[..], [only] if only.contains(words)), "{words}");
    }
}
