//! Metrics, alert rules and logs.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use pannier_testbed::*;
use serde_json::Value;

use crate::{idle_job, other, scenario};

const TELEMETRY: &str =
    "telemetry {\nprometheus_metrics = true\npublish_node_metrics = true\npublish_allocation_metrics = true\n}";
const DIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../dist");

/// From the host itself, which works while it is cut off.
fn scrape(host: &Host) -> String {
    host.sh(&format!("pannier operator metrics -address {} -format prometheus", host.url())).success()
}

/// The series that has this name and, for each of the other words, that label.
fn reading(scrape: &str, selector: &str) -> Option<f64> {
    let (name, labels) = selector.split_once(' ').unwrap_or((selector, ""));
    let has = |line: &str, label: &str| line.contains(&format!("{}\"", label.replace('=', "=\"")));
    let mut lines = scrape.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
    lines.find(|line| labels.split_whitespace().all(|label| has(line, label)))?.rsplit(' ').next()?.parse().ok()
}

#[track_caller]
fn await_readings(host: &Host, wanted: &[(&str, f64)]) -> String {
    until(&format!("{} has these metrics", host.name), || {
        let text = scrape(host);
        match wanted.iter().find(|(selector, value)| reading(&text, selector) != Some(*value)) {
            Some(lacking) => Err(format!("{lacking:?} is not in:\n{text}")),
            None => Ok(text),
        }
    })
}

/// Prometheus reads it, finds fault only with Nomad's names, and the manual has each name.
fn check_scrape(cluster: &Cluster, scrape: &str) {
    let checked = Outcome::of(
        Command::new("promtool").args(["check", "metrics"]).stdin(fs::File::open(cluster.file(scrape)).unwrap()),
    );
    let is_inherited = |remark: &str| {
        remark.starts_with("nomad_")
            && ["camelCase", "suffix", "type 'summary'"].iter().any(|words| remark.contains(words))
    };
    assert!(matches!(checked.code, Some(0 | 3)) && checked.stderr.lines().all(is_inherited), "{checked:#?}");
    let series: Vec<_> = scrape.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0)).collect();
    assert_eq!(series.len(), BTreeSet::from_iter(&series).len(), "a series is there twice:\n{scrape}");

    let spans = include_str!("../../../../docs/monitoring.md").split('`');
    let spelt_out = |span: &str| {
        let (start, ends) = span.trim_end_matches('}').split_once('{').unwrap_or((span, ""));
        ends.split(',').map(|end| format!("{start}{end}")).collect::<Vec<_>>()
    };
    let documented: BTreeSet<_> = spans.flat_map(spelt_out).collect();
    for name in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(documented.contains(name), "docs/monitoring.md lacks {name}");
    }
}

#[test]
fn a_failover_shows_in_the_metrics_that_the_alerts_use() {
    let plan = Plan { agent: TELEMETRY, lease_seconds: 6, needs: &["promtool"], ..Plan::with(Storage::Bookkeeping) };
    scenario(plan, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "fencing = \"lease\"");
        let [server, old, new] = ["s1", &first.host, other(&first.host)].map(|name| cluster.host(name));
        let too_large = idle_job("odd\"name", "service", "count = 2\nephemeral_disk {\nsize = 999999999\n}");
        cluster.run(too_large);
        let calm = [
            ("nomad_nomad_job_summary_running job=db namespace=default", 1.0),
            ("nomad_nomad_job_summary_queued job=odd\\\"name task_group=main host=s1", 2.0),
            ("nomad_nomad_blocked_evals_total_blocked", 1.0),
            ("nomad_nomad_blocked_evals_memory", 600.0),
            ("nomad_nomad_heartbeat_active", 2.0),
            ("pannier_attachments phase=attached", 1.0),
            ("pannier_plugin_healthy role=node", 2.0),
            ("pannier_fences_total kind=lease", 0.0),
            ("pannier_failover_seconds_count", 0.0),
        ];
        let at_first = await_readings(&server, &calm);
        let of_task = format!("nomad_client_allocs_memory_allocated job=db alloc_id={}", first.alloc);
        let busy = [
            (&*of_task, f64::from(300 << 20)),
            ("nomad_client_allocations_running node_status=ready", 2.0),
            ("nomad_client_allocated_memory", 600.0),
            ("nomad_client_unallocated_memory", 7400.0),
            ("pannier_csi_call_seconds_count call=stage plugin=store", 1.0),
            ("pannier_client_frozen_tasks", 0.0),
        ];
        let of_holder = await_readings(&old, &busy);
        let space = rustix::fs::statvfs(&cluster.root).unwrap();
        let size = reading(&of_holder, "pannier_volume_size_bytes volume=db");
        assert_eq!(size, Some((space.f_blocks * space.f_frsize) as f64));

        cluster.provider.spoil(Rpc::Stage, "", Fault::Fail(Code::Internal));
        old.cut_link();
        await_readings(&old, &[("pannier_client_frozen_tasks", 1.0), ("pannier_client_has_lease", 0.0)]);
        until("the stage has failed for a while", || {
            reading(&scrape(&server), "pannier_wait_oldest_seconds cause=node") > Some(2.0)
        });
        await_readings(&server, &[("pannier_fences_total kind=lease", 1.0), ("pannier_failover_seconds_count", 0.0)]);
        cluster.provider.lift();
        cluster.await_move("db", &first);

        let moved = [
            ("pannier_failover_seconds_count", 1.0),
            ("pannier_failover_phase_seconds_count phase=fence", 1.0),
            ("pannier_failover_phase_seconds_count phase=start", 1.0),
            ("pannier_fences_total kind=lease", 1.0),
            ("pannier_fences_total kind=storage", 0.0),
            ("pannier_nodes_lost", 1.0),
        ];
        let of_server = await_readings(&server, &moved);
        let took = |phase| reading(&of_server, &format!("pannier_failover_phase_seconds_sum phase={phase}")).unwrap();
        let [fence, detach, attach, mount] = ["fence", "detach", "attach", "mount"].map(took);
        assert!(fence >= 1.9 && detach > 0.0 && attach > 0.0 && mount > 1.0, "{of_server}");
        let whole = reading(&of_server, "pannier_failover_seconds_sum").unwrap();
        assert!((whole - (fence + detach + attach + mount)).abs() < 1e-6, "{of_server}");
        for rising in ["nomad_raft_appliedIndex", "pannier_wait_oldest_seconds cause=placement"] {
            assert!(reading(&of_server, rising).unwrap() > reading(&at_first, rising).unwrap(), "{rising}");
        }
        let failed = cluster.provider.calls().iter().filter(|it| it.rpc == Rpc::Stage && !it.has_succeeded()).count();
        let of_node = await_readings(&new, &[("pannier_csi_errors_total call=stage", failed as f64)]);

        [&of_server, &of_node].into_iter().for_each(|text| check_scrape(cluster, text));
        for command in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
            Outcome::of(Command::new("promtool").args(command).env("TMPDIR", &cluster.root).current_dir(DIST))
                .success();
        }
        let rules = fs::read_to_string(format!("{DIST}/alerts.yml")).unwrap();
        let words = rules.split(|each: char| !each.is_alphanumeric() && each != '_');
        // These two need TLS and ACLs. `joining::certificates` and the API's tests read them.
        let words = words.filter(|word| !["pannier_certificate_overdue", "pannier_metrics_withheld"].contains(word));
        // A test on machines reads those of replicated volumes.
        let words = words.filter(|word| !word.starts_with("pannier_volume_copies_"));
        // `volumes::transfers` reads those of backups.
        let words = words.filter(|word| !word.starts_with("pannier_backup_"));
        for name in words.filter(|word| word.starts_with("pannier_") || word.starts_with("nomad_")) {
            let is_in = |text| [name, &format!("{name}_count")].iter().any(|name| reading(text, name).is_some());
            assert!(is_in(&of_server) || is_in(&of_node), "an alert uses {name}, which no agent has");
        }
        old.restore_link();
        await_readings(&old, &[("pannier_client_frozen_tasks", 0.0), ("pannier_client_has_lease", 1.0)]);
    });
}

#[test]
fn only_what_the_telemetry_block_allows_is_published_and_only_the_leader_speaks_of_jobs() {
    let agent = "telemetry {\ndisable_hostname = true\nprefix_filter = [\"-nomad.raft\", \"+nomad.raft.peers\"]\n}";
    let plan =
        Plan { servers: 3, nodes: 1, agent, runs_plugin: false, needs: &["nomad"], ..Plan::with(Storage::Share) };
    scenario(plan.patient(), |cluster| {
        cluster.run(idle_job("idle", "service", ""));
        cluster.cli("operator metrics -format prometheus").refused(&["prometheus_metrics"]);
        assert!(cluster.try_get("metrics?format=xml").unwrap_err().contains("400 format must be"));
        for host in cluster.hosts() {
            let mut nomads = Command::new(nomad().unwrap());
            nomads.env_clear().envs(host.environment()).args(["operator", "metrics", "-json"]);
            for said in [Outcome::of(&mut nomads).success(), host.cli("operator metrics -pretty").success()] {
                let summary: Value = serde_json::from_str(&said).unwrap();
                let gauge = |name: &str| summary["Gauges"].as_array().unwrap().iter().find(|it| it["Name"] == name);
                let is_server = host.name.starts_with('s');
                assert_eq!(gauge("nomad.raft.peers").map(|it| it["Value"].as_f64()), is_server.then_some(Some(3.0)));
                assert_eq!(gauge("nomad.client.allocations.running").is_some(), !is_server);
                let leads = gauge("pannier.raft.is_leader").is_some_and(|it| it["Value"].as_f64() == Some(1.0));
                assert_eq!(gauge("nomad.nomad.job_summary.running").is_some(), leads);
                assert_eq!(said.contains("pannier.fences_total"), is_server);
                let unwanted = ["nomad.raft.lastIndex", "nomad.client.host", "nomad.client.allocs", "\"host\""];
                assert!(unwanted.iter().all(|words| !said.contains(words)), "{said}");
            }
        }
    });
}

/// Follows a log from `host` into a file, which the result reads.
pub fn follow(host: &Host, file: &str, command: &str) -> (Process, impl Fn() -> String + use<>) {
    let mut command = host.script(&format!("exec {command}"));
    command.envs(host.environment());
    let path = host.dir.join(file);
    (host.spawn(command, file), move || fs::read_to_string(&path).unwrap_or_default())
}

#[test]
fn any_agents_log_can_be_followed_through_another_at_any_level_and_holds_no_secret() {
    let agent = "log_json = true\nenable_syslog = true";
    let plan = Plan { servers: 3, acls: true, agent, needs: &["nomad"], ..Plan::with(Storage::Share).patient() };
    scenario(plan, |cluster| {
        let n1 = cluster.host("n1");
        let n2 = cluster.host("n2");
        let leader = cluster.leader();
        let follower = cluster.host(if leader.name == "s1" { "s2" } else { "s1" });
        let reload = |host: &Host| host.signal_agent(Signal::HUP);
        n2.reconfigure("log_level = \"debug\"", "log_level = \"error\"");
        let hears = |host: &Host, log: &dyn Fn() -> String| {
            until(&format!("{} is heard", host.name), || {
                reload(host);
                log().contains("reloaded the `tls` block")
            })
        };
        let id = cluster.node("n2")["ID"].as_str().unwrap().to_owned();
        let nomad = nomad().unwrap();
        let nomads = format!("{} monitor -log-level TRACE -node-id {}", nomad.display(), &id[..8]);
        let (_, of_node) = follow(&n1, "nomad.log", &nomads);
        let (_, of_leader) = follow(&n1, "leader.log", "pannier monitor -log-level trace -json -server-id leader");
        let (_, of_follower) = follow(&n1, "follower.log", &format!("pannier monitor -server-id {}", follower.name));
        hears(&n2, &of_node);
        assert!(!of_leader().contains("reloaded") && of_follower().is_empty());
        hears(&follower, &of_follower);
        hears(&leader, &of_leader);

        cluster.cli("var put nomad/jobs/db password=sesame").success();
        cluster.provider.spoil_next(1, Rpc::Stage, "", Fault::Fail(Code::Internal));
        cluster.deploy(Writer { on: "n2", ..Writer::new("db") }, "secrets {\nkey = \"sesame\"\n}");
        until("the calls are heard of", || of_node().contains("DEBUG") && of_node().contains("call=\"publish\""));
        until("the grant is heard of", || {
            ["is granted its disks", "no longer the leader"].iter().any(|words| of_leader().contains(words))
        });
        assert!(!n2.log().contains("a call to a plugin") && n2.log().contains("`enable_syslog` has no effect"));
        n2.signal_guard(Signal::TERM);
        until("the guard has had its say", || n2.log().contains("\"@module\":\"pannier_guard"));
        for log in cluster.hosts().iter().map(|host| host.log()).chain([of_leader()]) {
            let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            for line in whole.map(|line| serde_json::from_str::<Value>(line).expect(line)) {
                assert!(["@level", "@message", "@timestamp"].iter().all(|key| line[key].is_string()), "{line}");
            }
            assert!([&log, &of_node()].iter().all(|log| !log.contains("sesame") && !log.contains(TOKEN)));
        }

        n1.cli("monitor -server-id s9").refused(&["server \"s9\" not found"]);
        assert!(n1.get("agent/monitor?log_level=loud").unwrap_err().contains("400 log_level is one of"));
        cluster.cli(&format!("acl policy apply logs {}", cluster.file("agent {\npolicy = \"read\"\n}"))).success();
        let token: Value = serde_json::from_str(&cluster.cli("acl token create -json -policy logs").success()).unwrap();
        let [accessor, secret] = ["AccessorID", "SecretID"].map(|key| token[key].as_str().unwrap());
        let (process, own) = follow(&n1, "own.log", &format!("pannier monitor -token {secret}"));
        hears(&n1, &own);
        cluster.cli(&format!("acl token delete {accessor}")).success();
        assert!(!process.wait().success() && own().contains("the token no longer allows it"), "{}", own());
    });
}
