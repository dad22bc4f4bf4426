//! What policies grant, alone and together.

use pannier_acl::Rights;
use pannier_hcl::Source;
use pannier_jobspec::parse_policy;
use pannier_model::NamespaceRight::*;
use pannier_model::*;
use pannier_state::{AccessChange, Command, State};

fn state_with(policies: &[(&str, Option<Workloads>)]) -> State {
    let mut state = State::default();
    let mut token = AclToken::default();
    let mut apply = |change: AccessChange| state.apply(Timestamp::default(), &Command::Access(change.into())).unwrap();
    for (number, (text, workloads)) in policies.iter().cloned().enumerate() {
        let rules = parse_policy(&Source::new("policy", text)).unwrap();
        apply(AccessChange::PutPolicy(AclPolicy { name: number.to_string(), rules, workloads, ..Default::default() }));
        token.policies.push(number.to_string());
    }
    apply(AccessChange::CreateToken(token));
    state
}

fn rights(policies: &[&str]) -> Rights {
    let state = state_with(&Vec::from_iter(policies.iter().map(|text| (*text, None))));
    Rights::of_token(&state, &Fingerprint::default(), Timestamp::default()).unwrap()
}

fn variable(namespace: &str, path: &str) -> VariableKey {
    VariableKey { namespace: namespace.into(), path: path.into() }
}

#[test]
fn only_the_closest_rule_applies_and_a_deny_in_it_wins() {
    let rights = rights(&[
        r#"namespace "*" { policy = "write" }
           namespace "prod-*" { policy = "read" }
           namespace "prod-db" { capabilities = ["read-logs"] }
           namespace "vault" { policy = "write" }"#,
        r#"{"namespace": {"vault": {"policy": "deny"}, "prod-*": {"capabilities": ["scale-job"]}}}"#,
    ]);
    for (namespace, right, is_granted) in [
        ("dev", SubmitJob, true),
        ("dev", AllocNodeExec, false),
        ("dev", RegisterPlugin, false),
        ("prod-web", ReadJob, true),
        ("prod-web", ScaleJob, true),
        ("prod-web", SubmitJob, false),
        ("prod-web", ReadLogs, false),
        ("prod-db", ReadLogs, true),
        ("prod-db", ReadJob, false),
        ("vault", ReadJob, false),
    ] {
        assert_eq!(rights.in_namespace(namespace, right), is_granted, "{right} in {namespace}");
    }
    assert!(rights.knows_namespace("prod-db") && !rights.knows_namespace("vault"));
    assert!(!rights.on_variable(&variable("dev", "a"), VariableRight::Read), "`write` says nothing of variables");
}

#[test]
fn variables_pools_and_areas_have_rights_of_their_own() {
    let rights = rights(&[
        r#"namespace {
             variables {
               path "*" { capabilities = ["read"] }
               path "root/*" { capabilities = ["read"] }
             }
           }
           node_pool "gpu-*" { policy = "write" }
           node { policy = "write" }
           agent { policy = "write" }
           plugin { policy = "list" }"#,
        r#"namespace "default" { variables { path "root/*" { capabilities = ["deny"] } } }
           agent { policy = "deny" }
           node { policy = "read" }"#,
    ]);
    let may = |namespace, path, right| rights.on_variable(&variable(namespace, path), right);
    assert!(may("default", "a/b", VariableRight::List) && !may("default", "a/b", VariableRight::Write));
    assert!(!may("default", "root/a", VariableRight::Read) && !may("default-2", "a", VariableRight::Read));
    assert!(rights.on_pool("gpu-a", PoolRight::Delete) && !rights.on_pool("default", PoolRight::Read));
    assert!(rights.in_area(Area::Node, Level::Write) && !rights.in_area(Area::Agent, Level::Read));
    assert!(rights.in_area(Area::Plugin, Level::List) && !rights.in_area(Area::Plugin, Level::Read));
}

#[test]
fn a_task_reads_its_own_variables_and_has_its_job_s_policies() {
    let of = |group: &str| Some(Workloads { job: JobKey::new("default", "db"), group: group.into(), task: "".into() });
    let state = state_with(&[(r#"node { policy = "read" }"#, of("")), (r#"agent { policy = "read" }"#, of("other"))]);
    let rights_of = |job: &str| {
        let spec = Job { id: job.into(), namespace: Namespace::standard(), ..Job::default() }.into();
        let alloc = Allocation {
            job: JobVersion { spec, ..Default::default() }.into(),
            group: "g".into(),
            ..Default::default()
        };
        Rights::of_workload(&state, &alloc, &"t".into())
    };
    let db = rights_of("db");
    let starred = rights_of("*");
    let reads = |rights: &Rights, path| rights.on_variable(&variable("default", path), VariableRight::Read);
    assert!(["nomad/jobs", "nomad/jobs/db", "nomad/jobs/db/g", "nomad/jobs/db/g/t"].iter().all(|it| reads(&db, it)));
    assert!(!["nomad/jobs/web", "nomad/jobs/db/g/u", "nomad/jobs/db/g/t/x"].iter().any(|it| reads(&db, it)));
    assert!(!db.on_variable(&variable("default", "nomad/jobs/db"), VariableRight::Write));
    assert!(!db.on_variable(&variable("prod", "nomad/jobs/db"), VariableRight::Read));
    assert!(db.in_area(Area::Node, Level::Read) && !db.in_area(Area::Agent, Level::Read));
    assert!(!reads(&starred, "nomad/jobs/db") && !starred.in_area(Area::Node, Level::Read));
}

#[test]
fn a_mistake_in_a_policy_is_refused_at_its_place() {
    for (text, words) in [
        ("namespace \"a\" {\n  capabilites = [\"deny\"]\n}", "capabilities"),
        ("namespace \"a\" {\n  policy = \"admin\"\n}", "deny, read, write, scale"),
        ("\nnamespaces \"a\" {}", "unknown key `namespaces`"),
        ("\nnamespace \"a b\" { policy = \"read\" }", "invalid namespace name"),
        ("\nhost_volume { policy = \"read\" }", "needs a name"),
        ("node {\n  policy = \"list\"\n}", "deny, read, write"),
        ("operator {\n  capabilities = [\"snapshot-safe\"]\n}", "snapshot-save"),
        ("\nnode {}", "needs a `policy`"),
        ("namespace \"a\" {\n  variables {}\n}", "needs a `path`"),
        ("namespace \"a\" { variables {\n path \"/x\" { capabilities = [\"read\"] } } }", "slash"),
    ] {
        let error = parse_policy(&Source::new("policy", text)).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("policy:2:"), "{text}: {error}");
    }
}
