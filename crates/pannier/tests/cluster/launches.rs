//! Periodic and parameterized jobs.

use std::collections::BTreeSet;

use pannier_testbed::*;

use crate::scenario;
use crate::script::*;

#[test]
fn a_periodic_job_launches_once_for_each_moment_across_a_change_of_leader() {
    scenario(Plan { servers: 3, ..plan(1) }, |cluster| {
        let job = "type = \"batch\"\nperiodic {\ncron = \"*/2 * * * * * *\"\ntime_zone = \"Asia/Tokyo\"\n}";
        cluster.run(Script { job, run: "echo $NOMAD_JOB_PARENT_ID $NOMAD_JOB_ID", ..Script::new("tick") });
        until("it has launched", || said(cluster, "tick").len() >= 2);
        cluster.leader().power_off();
        cluster.leader();
        let before = said(cluster, "tick").len();
        until("it goes on", || said(cluster, "tick").len() >= before + 3);
        cluster.stop("tick");
        let lines = said(cluster, "tick");
        let moment = |line: &String| line.strip_prefix("tick tick/periodic-").unwrap().parse::<u64>().unwrap();
        let moments: BTreeSet<_> = lines.iter().map(moment).filter(|moment| moment % 2 == 0).collect();
        assert_eq!(moments.len(), lines.len(), "{lines:?}");
    });
}

#[test]
fn launches_do_not_overlap_unless_one_is_forced() {
    scenario(plan(1), |cluster| {
        let job = "type = \"batch\"\nperiodic {\ncrons = [\"* * * * * * *\"]\nprohibit_overlap = true\n}";
        cluster.run(Script { job, run: "echo began; exec sleep 600", ..Script::new("slow") });
        await_said(cluster, "slow", &["began"]);
        for_a_while(3, "there is one launch", || cluster.list("jobs").len() == 2);
        cluster.cli("job periodic force -detach slow").success();
        await_said(cluster, "slow", &["began", "began"]);
    });
}

#[test]
fn a_dispatch_hands_its_payload_and_meta_to_the_task() {
    scenario(plan(1), |cluster| {
        cluster.run(Script {
            job: "type = \"batch\"\nparameterized {\npayload = \"required\"\nmeta_required = [\"who\"]\n}",
            task: "dispatch_payload {\nfile = \"in/words\"\n}",
            run: "echo $(cat $NOMAD_TASK_DIR/in/words) $NOMAD_META_who",
            ..Script::new("greet")
        });
        let payload = cluster.file("hello");
        cluster.cli(&format!("job dispatch -detach greet {payload}")).refused(&["who"]);
        for _ in 0..2 {
            cluster
                .cli(&format!("job dispatch -detach -idempotency-token once -meta who=world greet {payload}"))
                .success();
        }
        await_said(cluster, "greet", &["hello world"]);
        assert_eq!(cluster.list("jobs").len(), 2);
    });
}
