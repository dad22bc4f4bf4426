//! Files that users write: each is refused with a message, or accepted and loses nothing on its way.

use pannier_agent_config::AgentConfig;
use pannier_hcl::{Diagnostics, Source};
use pannier_jobspec::{
    JobInputs, JobOptions, format, parse_job_with, parse_namespace, parse_node_pool, parse_policy, parse_volume,
};
use pannier_model::Job;
use serde_json::Value;

use crate::cluster::{Cluster, LEDGER, PLUGIN};

const EVERY_BLOCK: &str = include_str!("../../../crates/jobspec/tests/fixtures/every_block.nomad.hcl");
const DATABASE: &str = include_str!("../../../crates/jobspec/tests/fixtures/database.nomad.hcl");
const LANGUAGE: &str = include_str!("../../../crates/jobspec/tests/fixtures/language.nomad.hcl");
const FUNCTIONS: &str = include_str!("../../../crates/jobspec/tests/fixtures/functions.nomad.hcl");
const NEWER: &str = include_str!("../../../crates/jobspec/tests/fixtures/newer.nomad.hcl");
const OLDER: &str = include_str!("../../../crates/jobspec/tests/fixtures/older.nomad");
const HCL_JSON: &str = include_str!("../../../crates/jobspec/tests/fixtures/syntax.nomad.json");

fn accepted<T>(bytes: &[u8], parse: impl FnOnce(Source) -> Result<T, Diagnostics>) -> Option<T> {
    let parsed = Source::from_bytes("file", bytes).and_then(parse);
    parsed.inspect_err(|refusal| assert!(!refusal.to_string().trim().is_empty(), "a refusal says nothing")).ok()
}

fn wire(bytes: &[u8]) -> Option<Value> {
    let options = |hcl1| JobOptions { hcl1, ..JobOptions::default() };
    let read = |hcl1| accepted(bytes, |source| parse_job_with(&source, &JobInputs::default(), options(hcl1)));
    read(false).or_else(|| read(true))
}

pub fn job(bytes: &[u8]) -> bool {
    if let Some((before, after)) = accepted(bytes, |source| Ok((source.text().to_owned(), format(&source)?))) {
        assert_eq!(
            before.replace([' ', '\t'], ""),
            after.replace([' ', '\t'], ""),
            "formatting changed more than spaces"
        );
    }
    let located = JobOptions { validate: true, ..JobOptions::default() };
    if let Some(wire) = accepted(bytes, |source| parse_job_with(&source, &JobInputs::default(), located)) {
        assert!(Job::from_wire(wire).is_ok(), "a broken rule was not reported");
    }
    let Some(job) = wire(bytes)
        .and_then(|wire| Job::from_wire(wire).inspect_err(|errors| assert!(!errors.problems().is_empty())).ok())
    else {
        return false;
    };
    assert_eq!(
        Job::from_wire(serde_json::to_value(&job).unwrap()).as_ref(),
        Ok(&job),
        "it does not read back from its JSON"
    );
    let key = job.key();
    let mut cluster = Cluster::new();
    let is_new = cluster.state.job(&key).is_none();
    cluster.register(job.clone());
    assert!(!is_new || *cluster.state.job(&key).unwrap().current.spec == job, "it does not read back from the log");
    cluster.check_snapshot_and_explanations();
    true
}

pub fn job_samples() -> Vec<Vec<u8>> {
    let hcl = [LEDGER, PLUGIN, EVERY_BLOCK, DATABASE, LANGUAGE, FUNCTIONS, NEWER, OLDER, HCL_JSON]
        .map(|text| text.as_bytes().to_vec());
    let json = hcl.iter().filter_map(|text| serde_json::to_vec_pretty(&wire(text)?).ok());
    json.collect::<Vec<_>>().into_iter().chain(hcl).collect()
}

pub fn volume(bytes: &[u8]) -> bool {
    let Some(parsed) = accepted(bytes, |source| parse_volume(&source)) else { return false };
    assert!(parsed.value.is_object() && parsed.warnings.iter().all(|warning| !warning.summary().is_empty()));
    true
}

pub fn volume_samples() -> Vec<Vec<u8>> {
    let json =
        r#"{"type": "csi", "id": "a", "capacity_max": "1.5G", "capability": [{"access_mode": "single-node-writer"}]}"#;
    let hcl = include_str!("../../../crates/jobspec/tests/fixtures/ledger.volume.hcl");
    [hcl, include_str!("../../../examples/ledger.volume.hcl"), json].map(|text| text.as_bytes().to_vec()).into()
}

pub fn config(bytes: &[u8]) -> bool {
    let Some(parsed) = accepted(bytes, |source| AgentConfig::dev().load(&[source])) else { return false };
    let lease = parsed.value.server.lease();
    assert!(lease >= pannier_model::Span::secs(1), "a lease of {lease} was accepted");
    parsed.value.validate().is_ok()
}

pub fn config_samples() -> Vec<Vec<u8>> {
    let json = r#"{"ports": {"http": 1}, "server": [{"node_lease": "5s"}], "client": {"reserved": {"reserved_ports": "1-9"}}}"#;
    [include_str!("../../../crates/agent-config/tests/fixtures/agent.hcl"), json]
        .map(|text| text.as_bytes().to_vec())
        .into()
}

/// Also as a namespace or a node pool.
pub fn policy(bytes: &[u8]) -> bool {
    let as_tenancy = [parse_namespace, parse_node_pool].map(|parse| accepted(bytes, |source| parse(&source)));
    accepted(bytes, |source| parse_policy(&source)).is_some() || as_tenancy.iter().any(Option::is_some)
}

pub fn policy_samples() -> Vec<Vec<u8>> {
    let samples = [
        "namespace \"a-*\" {\npolicy = \"read\"\nvariables {\npath \"b/*\" {\ncapabilities = [\"list\"]\n}\n}\n}\nnode {\npolicy = \"deny\"\n}\n",
        r#"{"namespace": {"capabilities": ["read-job"]}, "host_volume": [{"v": {"policy": "write"}}]}"#,
        "name = \"a\"\ncapabilities {\nenabled_task_drivers = [\"exec\"]\n}\nmeta {\nk = 1\n}\n",
        "node_pool \"a\" {\ndescription = \"b\"\n}\n",
    ];
    samples.map(|text| text.as_bytes().to_vec()).into()
}
