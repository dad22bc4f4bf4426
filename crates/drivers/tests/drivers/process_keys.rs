//! The settings that `exec` and `raw_exec` share.

use pannier_driver::*;
use pannier_drivers::*;
use serde_json::json;

use crate::host::isolated;
use crate::lifecycle::on;
use crate::rig::*;

on!(exec, Exec, isolated(&[]), [runs_where_and_as_whom_it_is_told, denied_users_are_refused]);
on!(raw_exec, RawExec, isolated(&[]), [runs_where_and_as_whom_it_is_told, denied_users_are_refused]);

async fn runs_where_and_as_whom_it_is_told(rig: &Rig) {
    let mut spec = TaskSpec { user: Some("daemon:4321".into()), ..rig.task("t", "") };
    let script = "id -un; id -g; echo $USER; pwd; cat /proc/self/oom_score_adj; echo $KEPT-$SECRET_A";
    spec.config.extend(map(json!({
        "args": ["-c", script], "work_dir": "/usr", "oom_score_adj": 250, "denied_envvars": ["SECRET_*"],
    })));
    spec.env = [("KEPT".into(), "kept".into()), ("SECRET_A".into(), "sesame".into())].into();
    assert_eq!(rig.output(spec).await, "daemon\n4321\ndaemon\n/usr\n250\nkept-\n");

    // The variable that tells this test that it is inside its namespaces stands in for one of the agent's.
    let inherited = || rig.task("inherits", "echo [$PANNIER_TEST_INSIDE]");
    assert_eq!(rig.output(inherited()).await, "[test]\n");
    let mut config = rig.config.clone();
    config.process.env_denylist = vec!["PANNIER_TEST_INSIDE".into()];
    patiently(Drivers::new(config).unwrap().start(inherited()).await.unwrap().wait()).await;
    assert_eq!(rig.read("a/alloc/logs/inherits.stdout.0"), "[test]\n[]\n");
}

async fn denied_users_are_refused(rig: &Rig) {
    let config = Config { user_denylist: Config::new("").user_denylist, ..rig.config.clone() };
    let drivers = Drivers::new(config).unwrap();
    for user in ["root", "0", "00", "root:daemon"] {
        match drivers.start(TaskSpec { user: Some(user.into()), ..rig.task("t", "true") }).await {
            Ok(task) => assert!(rig.driver == Driver::RawExec && patiently(task.wait()).await.success(), "{user}"),
            Err(error) => assert!(rig.driver == Driver::Exec && error.message.contains("user.denylist"), "{error}"),
        }
    }
}
