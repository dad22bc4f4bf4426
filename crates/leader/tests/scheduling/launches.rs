use pannier_model::JobType::Batch;
use pannier_model::*;
use pannier_state::{Command, Occasion, Refusal};

use crate::cluster::*;

/// The clock starts at 01:00 UTC on the first day of 1970.
fn periodic(spec: &str, edit: impl FnOnce(&mut PeriodicConfig)) -> Cluster {
    let mut cluster = Cluster::new(1);
    let mut config = PeriodicConfig { spec: spec.into(), ..PeriodicConfig::default() };
    edit(&mut config);
    cluster.submit(&Job { periodic: Some(config), ..job("cron", Batch, 1, |_| {}) });
    cluster
}

fn children(cluster: &Cluster, parent: &str) -> Vec<String> {
    cluster.state.children_of(&key(parent)).map(|child| child.current.spec.id.to_string()).collect()
}

#[test]
fn each_launch_is_made_once_whoever_leads() {
    let mut cluster = periodic("*/10 * * * *", |_| {});
    cluster.pass(Span::secs(599));
    assert_eq!((children(&cluster, "cron").len(), cluster.live("cron").len()), (0, 0));
    cluster.pass(Span::secs(1));
    cluster.end(&cluster.live("cron/periodic-4200")[0], ClientStatus::Complete);
    cluster.decide(vec![pannier_leader::Request::CollectNow]);
    // This leader's clock is behind, and the child is collected.
    cluster.now.wall = cluster.now.wall + Span::secs(-30);
    cluster.change_leader();
    cluster.pass(Span::secs(60));
    assert_eq!(children(&cluster, "cron"), [""; 0]);

    cluster.now = cluster.now + Span::minutes(35);
    cluster.change_leader();
    cluster.pass(Span::ZERO);
    assert_eq!(children(&cluster, "cron"), ["cron/periodic-4800"], "three were missed, and one is made up for");
}

#[test]
fn a_launch_follows_its_time_zone() {
    let mut cluster = periodic("0 11 * * *", |config| config.time_zone = "Asia/Tokyo".into());
    cluster.pass(Span::hours(1));
    assert_eq!(children(&cluster, "cron"), ["cron/periodic-7200"]);
}

#[test]
fn an_overlapping_launch_is_skipped_and_a_stopped_job_makes_none() {
    let mut cluster = periodic("*/10 * * * *", |config| config.prohibit_overlap = true);
    (0..2).for_each(|_| cluster.pass(Span::minutes(10)));
    cluster.end(&cluster.live("cron/periodic-4200")[0], ClientStatus::Complete);
    cluster.pass(Span::minutes(10));
    assert_eq!(children(&cluster, "cron"), ["cron/periodic-4200", "cron/periodic-5400"]);
    cluster.end(&cluster.live("cron/periodic-5400")[0], ClientStatus::Complete);
    cluster.stop("cron");
    cluster.pass(Span::minutes(10));
    assert_eq!(children(&cluster, "cron").len(), 2);
}

#[test]
fn a_dispatch_is_checked_against_its_job_and_made_once_for_each_token() {
    let rules =
        ParameterizedConfig { payload: PayloadRule::Required, meta_required: vec!["a".into()], ..Default::default() };
    let mut cluster = Cluster::new(1);
    cluster.submit(&Job { parameterized: Some(rules), ..job("work", Batch, 1, |_| {}) });
    let mut dispatch = |child: &str, keys: &[&str], bytes: usize| {
        let meta = keys.iter().map(|key| (key.to_string(), "1".to_owned())).collect();
        let occasion = Occasion::Dispatch(Dispatch { meta, payload: vec![0; bytes], idempotency_token: "t".into() });
        let command = Command::Launch { parent: key("work"), child: child.into(), occasion, eval: cluster.new_eval() };
        cluster.try_apply(command)
    };
    for (keys, bytes, words) in [
        (&["a"][..], 0, "requires a payload"),
        (&["a"], 16_385, "the limit is 16384"),
        (&[], 1, "requires the meta keys [\"a\"]"),
        (&["a", "b"], 1, "[\"b\"] are not in"),
    ] {
        let refusal = dispatch("work/0", keys, bytes).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    dispatch("work/1", &["a"], 1).unwrap();
    assert_eq!(dispatch("work/2", &["a"], 1), Err(Refusal::Launched(key("work/1"))));
    assert_eq!(cluster.live("work/1")[0].job.spec.meta["a"], "1");

    let plain = Command::RegisterJob {
        spec: job("work", Batch, 1, |_| {}).into(),
        eval: cluster.new_eval(),
        check_index: None,
    };
    assert!(matches!(cluster.try_apply(plain), Err(Refusal::JobKindChanged { .. })));
}
