//! Every route, with who answers it and what it asks of its caller. Nothing is served that is not here.

use pannier_acl::Place::{Alloc, Body, Deployment, Eval, Query, ScalingPolicy};
use pannier_acl::Rule::{self, AllOf, AnyOf, Filtered, In, Management, Pool, Public, Successor, Variable, Workload};
use pannier_model::NamespaceRight::*;
use pannier_model::{Area, Level, PoolRight, VariableRight};

use super::acl::{policies, roles, tokens};
use super::client::upkeep;
use super::*;

const AGENT_READ: Rule = Rule::Area(Area::Agent, Level::Read);
const AGENT_WRITE: Rule = Rule::Area(Area::Agent, Level::Write);
pub const NODE_READ: Rule = Rule::Area(Area::Node, Level::Read);
pub const NODE_WRITE: Rule = Rule::Area(Area::Node, Level::Write);
pub const OPERATOR_READ: Rule = Rule::Area(Area::Operator, Level::Read);
pub const OPERATOR_WRITE: Rule = Rule::Area(Area::Operator, Level::Write);
pub const PLUGIN_LIST: Rule = Rule::Area(Area::Plugin, Level::List);
pub const PLUGIN_READ: Rule = Rule::Area(Area::Plugin, Level::Read);
pub const EXPLAIN_NODE: Rule = AllOf(&[NODE_READ, OPERATOR_READ]);

pub const LIST_JOBS: Rule = In(Query, &[ListJobs]);
pub const READ_JOB: Rule = In(Query, &[ReadJob]);
const SUBMIT_JOB: Rule = In(Query, &[SubmitJob]);
const READ_ALLOC: Rule = In(Alloc, &[ReadJob]);
const READ_FILES: Rule = In(Alloc, &[ReadFs]);
const READ_SERVICES: Rule = AnyOf(&[READ_JOB, Workload]);
pub const LIST_POLICIES: Rule = AnyOf(&[In(Query, &[ListScalingPolicies]), AllOf(&[LIST_JOBS, READ_JOB])]);
const READ_POLICY: Rule = In(ScalingPolicy, &[ReadScalingPolicy, ReadJob]);
const STEER: Rule = In(Deployment, &[SubmitJob]);
pub const LIST_VOLUMES: Rule = In(Query, &[ListVolume, ReadVolume, MountVolume, ListJobs]);
pub const READ_VOLUME: Rule = In(Query, &[ReadVolume, MountVolume, ReadJob]);
const WRITE_VOLUME: Rule = AllOf(&[In(Query, &[WriteVolume]), PLUGIN_READ]);
const SUBMIT_VOLUME: Rule = AllOf(&[In(Body, &[WriteVolume]), PLUGIN_READ]);

#[rustfmt::skip]
pub fn table() -> Vec<Route> {
    let of_this_agent = vec![
        get("/v1/agent/self", AGENT_READ, agent::describe),
        get("/v1/agent/health", Public, agent::health),
        write("/v1/agent/join", AGENT_WRITE, agent::join),
        get("/v1/agent/servers", AGENT_READ, upkeep::servers),
        write("/v1/agent/servers", AGENT_WRITE, upkeep::suggest_servers),
        get("/v1/agent/monitor", AGENT_READ, monitor::follow),
        // As in Nomad, whose scrapers send no token.
        get("/v1/metrics", Public, metrics::scrape),
        get("/v1/regions", Public, agent::regions),
        write("/v1/jobs/parse", In(Query, &[ParseJob, SubmitJob]), submit::parse),

        get("/", Public, ui::file),
        get("/ui", Public, ui::file),
        get("/ui/", Public, ui::file),
        get("/ui/{*path}", Public, ui::file),
        get("/v1/ui/settings", Filtered, ui::session::settings),
    ];
    let of_any_server = vec![
        get("/v1/agent/members", NODE_READ, agent::members),
        get("/v1/status/peers", Public, agent::peers),
    ];
    let of_a_node = vec![
        get("/v1/client/stats", NODE_READ, client::stats::of_node),
        get("/v1/client/metadata", NODE_READ, upkeep::meta),
        write("/v1/client/metadata", NODE_WRITE, upkeep::change_meta),
        get("/v1/client/gc", NODE_WRITE, upkeep::collect),
        write("/v1/client/gc", NODE_WRITE, upkeep::collect),
        get("/v1/client/allocation/{id}/gc", In(Alloc, &[SubmitJob]), upkeep::collect_one),
        write("/v1/client/allocation/{id}/gc", In(Alloc, &[SubmitJob]), upkeep::collect_one),
        get("/v1/client/allocation/{id}/stats", READ_ALLOC, client::stats::of_alloc),
        get("/v1/client/allocation/{id}/checks", READ_ALLOC, client::checks),
        get("/v1/allocation/{id}/checks", READ_ALLOC, client::checks),
        get("/v1/client/allocation/{id}/exec", In(Alloc, &[AllocExec]), client::exec::exec).with_handshake(),
        write("/v1/client/allocation/{id}/signal", In(Alloc, &[AllocLifecycle]), client::signal),
        get("/v1/client/allocation/{id}/snapshot", AnyOf(&[READ_FILES, Successor]), client::files::snapshot),
        get("/v1/client/fs/ls/{id}", READ_FILES, client::files::list),
        get("/v1/client/fs/stat/{id}", READ_FILES, client::files::stat),
        get("/v1/client/fs/cat/{id}", READ_FILES, client::files::read),
        get("/v1/client/fs/readat/{id}", READ_FILES, client::files::read),
        get("/v1/client/fs/stream/{id}", READ_FILES, client::files::stream),
    ];
    let of_the_leader = vec![
        get("/v1/status/leader", Public, agent::leader),
        write("/v1/agent/force-leave", AGENT_WRITE, agent::force_leave),
        get("/v1/operator/raft/configuration", Management, agent::raft_configuration),
        delete("/v1/operator/raft/peer", Management, agent::remove_peer),
        get("/v1/operator/scheduler/configuration", OPERATOR_READ, scheduler::configuration),
        write("/v1/operator/scheduler/configuration", OPERATOR_WRITE, scheduler::configure),
        get("/v1/operator/snapshot", Management, backup::save),
        write("/v1/operator/snapshot", Management, backup::restore).with_large_body(),
        write("/v1/operator/snapshot/release", Management, backup::release),
        get("/v1/operator/keyring/keys", Management, keys::list),
        write("/v1/operator/keyring/rotate", Management, keys::rotate),
        get("/.well-known/jwks.json", Public, keys::public),
        get("/.well-known/openid-configuration", Public, keys::discovery),
        write("/v1/system/gc", Management, agent::collect),
        write("/v1/system/reconcile/summaries", Management, agent::reconcile_summaries),
        get("/v1/operator/autopilot/health", OPERATOR_READ, agent::servers_health),
        write("/v1/search", Filtered, search::by_prefix),
        write("/v1/search/fuzzy", Filtered, fuzzy::search),
        get("/v1/event/stream", Filtered, stream::events),

        write("/v1/acl/bootstrap", Public, tokens::bootstrap),
        get("/v1/acl/rights", Public, tokens::rights),
        get("/v1/acl/tokens", Management, tokens::list),
        write("/v1/acl/token", Management, tokens::create),
        get("/v1/acl/token/self", Filtered, tokens::own),
        get("/v1/acl/token/{id}", Filtered, tokens::detail),
        write("/v1/acl/token/{id}", Management, tokens::update),
        delete("/v1/acl/token/{id}", Management, tokens::delete),
        get("/v1/acl/policies", Filtered, policies::list),
        get("/v1/acl/policy/{name}", Filtered, policies::detail),
        write("/v1/acl/policy/{name}", Management, policies::put),
        delete("/v1/acl/policy/{name}", Management, policies::delete),
        get("/v1/acl/roles", Filtered, roles::list),
        write("/v1/acl/role", Management, roles::create),
        get("/v1/acl/role/{id}", Filtered, roles::detail),
        get("/v1/acl/role/name/{name}", Filtered, roles::named),
        write("/v1/acl/role/{id}", Management, roles::update),
        delete("/v1/acl/role/{id}", Management, roles::delete),

        get("/v1/namespaces", Filtered, namespaces::list),
        write("/v1/namespace", Management, namespaces::put),
        get("/v1/namespace/{name}", Filtered, namespaces::detail),
        write("/v1/namespace/{name}", Management, namespaces::put),
        delete("/v1/namespace/{name}", Management, namespaces::delete),
        get("/v1/node/pools", Filtered, pools::list),
        write("/v1/node/pools", Pool(PoolRight::Write), pools::put),
        get("/v1/node/pool/{name}", Pool(PoolRight::Read), pools::detail),
        write("/v1/node/pool/{name}", Pool(PoolRight::Write), pools::put),
        delete("/v1/node/pool/{name}", Pool(PoolRight::Delete), pools::delete),
        get("/v1/node/pool/{name}/jobs", Pool(PoolRight::Read), pools::jobs),
        get("/v1/node/pool/{name}/nodes", AllOf(&[Pool(PoolRight::Read), NODE_READ]), pools::nodes),

        write("/v1/validate/job", In(Body, &[ReadJob]), submit::validate),
        get("/v1/jobs", LIST_JOBS, jobs::list),
        write("/v1/jobs", In(Body, &[SubmitJob]), submit::register),
        get("/v1/job/{id}", READ_JOB, jobs::detail),
        write("/v1/job/{id}", In(Body, &[SubmitJob]), submit::update),
        delete("/v1/job/{id}", SUBMIT_JOB, submit::stop),
        get("/v1/job/{id}/allocations", READ_JOB, jobs::allocations),
        get("/v1/job/{id}/deployment", READ_JOB, jobs::latest_deployment),
        get("/v1/job/{id}/deployments", READ_JOB, jobs::deployments),
        write("/v1/job/{id}/evaluate", SUBMIT_JOB, submit::evaluate),
        get("/v1/job/{id}/evaluations", READ_JOB, jobs::evaluations),
        get("/v1/job/{id}/submission", READ_JOB, source::submission),
        get("/v1/job/{id}/summary", READ_JOB, jobs::summary),
        get("/v1/job/{id}/versions", READ_JOB, history::versions),
        write("/v1/job/{id}/revert", SUBMIT_JOB, history::revert),
        write("/v1/job/{id}/stable", SUBMIT_JOB, history::set_stable),
        write("/v1/job/{id}/plan", In(Body, &[SubmitJob]), plan::plan),
        get("/v1/job/{id}/scale", In(Query, &[ReadJobScaling, ReadJob]), scale::status),
        write("/v1/job/{id}/scale", In(Query, &[ScaleJob, SubmitJob]), scale::scale),
        get("/v1/job/{id}/services", READ_JOB, services::of_job),
        write("/v1/job/{id}/dispatch", In(Query, &[DispatchJob]), launches::dispatch),
        write("/v1/job/{id}/periodic/force", In(Query, &[DispatchJob, SubmitJob]), launches::force),
        get("/v1/scaling/policies", LIST_POLICIES, scaling::list),
        get("/v1/scaling/policy/{id}", READ_POLICY, scaling::detail),

        get("/v1/allocations", READ_JOB, allocs::list),
        get("/v1/allocation/{id}", AnyOf(&[READ_ALLOC, Successor]), allocs::detail),
        write("/v1/allocation/{id}/stop", In(Alloc, &[AllocLifecycle]), allocs::stop),
        get("/v1/allocation/{id}/services", READ_ALLOC, services::of_alloc),
        write("/v1/client/allocation/{id}/restart", In(Alloc, &[AllocLifecycle]), restart::restart),
        get("/v1/client/fs/logs/{id}", In(Alloc, &[ReadLogs, ReadFs]), logs::stream),
        get("/v1/evaluations", READ_JOB, evals::list),
        delete("/v1/evaluations", Management, evals::delete),
        get("/v1/evaluations/count", READ_JOB, evals::count),
        get("/v1/evaluation/{id}", In(Eval, &[ReadJob]), evals::detail),
        get("/v1/evaluation/{id}/allocations", In(Eval, &[ReadJob]), allocs::of_evaluation),
        get("/v1/deployments", READ_JOB, allocs::deployments),
        get("/v1/deployment/{id}", In(Deployment, &[ReadJob]), allocs::deployment),
        get("/v1/deployment/allocations/{id}", In(Deployment, &[ReadJob]), allocs::of_deployment),
        write("/v1/deployment/allocation-health/{id}", STEER, steer::judge),
        write("/v1/deployment/fail/{id}", STEER, steer::fail),
        write("/v1/deployment/pause/{id}", STEER, steer::pause),
        write("/v1/deployment/promote/{id}", STEER, steer::promote),
        write("/v1/deployment/unblock/{id}", STEER, steer::unblock),

        get("/v1/services", READ_SERVICES, services::list),
        get("/v1/service/{name}", READ_SERVICES, services::instances),
        delete("/v1/service/{name}/{*id}", SUBMIT_JOB, services::delete),
        get("/v1/vars", Filtered, variables::list),
        get("/v1/var/{*path}", Variable(Query, VariableRight::Read), variables::detail),
        write("/v1/var/{*path}", Variable(Body, VariableRight::Write), variables::put),
        delete("/v1/var/{*path}", Variable(Query, VariableRight::Destroy), variables::purge),

        get("/v1/nodes", NODE_READ, nodes::list),
        get("/v1/node/{id}", NODE_READ, nodes::detail),
        get("/v1/node/{id}/allocations", NODE_READ, nodes::allocations),
        write("/v1/node/{id}/drain", NODE_WRITE, nodes::drain),
        write("/v1/node/{id}/eligibility", NODE_WRITE, nodes::eligibility),
        write("/v1/node/{id}/evaluate", NODE_WRITE, evals::of_node),
        // A wrong fence makes two writers, in any namespace.
        write("/v1/node/{id}/fence", AllOf(&[NODE_WRITE, OPERATOR_WRITE]), nodes::fence),
        write("/v1/node/{id}/purge", NODE_WRITE, nodes::purge),

        get("/v1/plugins", PLUGIN_LIST, volumes::plugins),
        get("/v1/plugin/csi/{id}", PLUGIN_READ, volumes::plugin),
        get("/v1/volumes", LIST_VOLUMES, volumes::list),
        get("/v1/volumes/external", AllOf(&[LIST_VOLUMES, PLUGIN_LIST]), provider::disks),
        get("/v1/volumes/usage", READ_VOLUME, provider::usage),
        get("/v1/volumes/snapshot", AllOf(&[LIST_VOLUMES, PLUGIN_LIST]), provider::snapshots),
        write("/v1/volumes/snapshot", WRITE_VOLUME, provider::take_snapshot),
        delete("/v1/volumes/snapshot", WRITE_VOLUME, provider::delete_snapshot),
        get("/v1/volume/csi/{id}", READ_VOLUME, volumes::detail),
        write("/v1/volume/csi/{id}", SUBMIT_VOLUME, volumes::register),
        delete("/v1/volume/csi/{id}", In(Query, &[WriteVolume]), volumes::deregister),
        write("/v1/volume/csi/{id}/create", SUBMIT_VOLUME, volumes::create),
        delete("/v1/volume/csi/{id}/delete", WRITE_VOLUME, volumes::delete),
        delete("/v1/volume/csi/{id}/detach", AllOf(&[In(Query, &[MountVolume]), PLUGIN_READ]), volumes::detach),

        // These two name the jobs and volumes of every namespace.
        get("/v1/doctor", OPERATOR_READ, doctor::examine),
        get("/v1/explain/node/{id}", EXPLAIN_NODE, explain::node),
        get("/v1/explain/job/{id}", READ_JOB, explain::job),
        get("/v1/explain/allocation/{id}", READ_ALLOC, explain::allocation),
        get("/v1/explain/volume/{id}", READ_VOLUME, explain::volume),

        get("/v1/ui/session", Filtered, ui::session::session),
        get("/v1/ui/overview", Filtered, ui::overview::overview),
        get("/v1/ui/jobs", LIST_JOBS, ui::lists::jobs),
        get("/v1/ui/allocations", READ_JOB, ui::lists::allocations),
        get("/v1/ui/nodes", NODE_READ, ui::lists::nodes),
        get("/v1/ui/volumes", LIST_VOLUMES, ui::lists::volumes),
        get("/v1/ui/node/{id}", NODE_READ, ui::records::node),
        get("/v1/ui/volume/{id}", READ_VOLUME, ui::records::volume),
    ];
    let groups = [
        (Answerer::ThisAgent, of_this_agent),
        (Answerer::AnyServer, of_any_server),
        (Answerer::Node, of_a_node),
        (Answerer::Leader, of_the_leader),
    ];
    groups.into_iter().flat_map(|(answerer, all)| all.into_iter().map(move |it| Route { answerer, ..it })).collect()
}
