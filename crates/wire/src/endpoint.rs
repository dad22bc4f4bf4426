//! Each endpoint of the API, with the types of its request and its reply.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use crate::{
    AgentHealth, AgentSelf, AllocEntry, AllocStopped, AllocUsage, Allocation, BootstrapRequest, Certificates,
    CheckResult, ClusterIdentity, Deployment, DispatchRequest, Dispatched, DrainRequest, EligibilityRequest, Empty,
    EnrolRequest, Enrolled, EvalCount, EvalDeletion, EvalsDeleted, EvaluateRequest, Evaluated, Evaluation,
    ExchangeRequest, Exchanged, Explanation, ExternalVolumes, FileInfo, Findings, FuzzyRequest, FuzzyResult, HostUsage,
    Job, JobEntry, JobFile, JobRequest, JobSummary, JobVersions, JoinTokenEntry, JoinTokenRequest, Joined, Launched,
    Members, MetaRequest, NamespaceRecord, NamespaceSpec, NewJoinToken, Node, NodeChanged, NodeEntry, NodeMeta,
    OidcDiscovery, OneTimeTokenMade, ParseRequest, Plan, Plugin, PluginEntry, Policy, PolicyEntry, PolicyRequest,
    PoolRecord, PoolSpec, RaftConfiguration, RestartRequest, Role, RoleRequest, RootKey, Rotated, RotationRequest,
    ScaleRequest, ScaleStatus, ScalingEntry, ScalingPolicy, SchedulerConfiguration, SchedulerSettings, SchedulerUpdate,
    SearchRequest, SearchResult, SecretsRequest, ServersHealth, ServiceInstance, Services, SignalRequest, Snapshots,
    SnapshotsRequest, SteerRequest, Steered, Token, TokenEntry, TokenRequest, Validation, Variable, VariableEntry,
    VariableRequest, VersionRequest, Volume, VolumeEntry, VolumeUsage, VolumesCreated, VolumesRequest, Written,
};
use crate::{
    AuthMethod, AuthMethodEntry, AuthMethodRequest, AuthUrl, AuthUrlRequest, BindingRule, BindingRuleRequest,
    CompleteAuthRequest, JobAction, LoginRequest, TagRequest, Tagged,
};
use crate::{Backup, BackupStore, BackupStoreRequest, MoveRequest, RestoreRequest, Transfer};
use crate::{DynamicHostVolume, HostVolumeEntry, HostVolumeProvided, HostVolumeRequest, VolumeClaim};

/// `Put` stands for POST too, as in Nomad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Put,
    Delete,
}

/// A body that is not one JSON value.
#[derive(JsonSchema)]
pub struct Stream;

/// A method and a path with this many `{parameters}`, which takes a `Body` and gives a `Reply`. `()` is none, or null.
pub struct Endpoint<Body, Reply, const PARAMETERS: usize> {
    pub method: Method,
    pub path: &'static str,
    /// Apart from those that all endpoints of its kind have.
    pub query: &'static [&'static str],
    types: PhantomData<fn(Body) -> Reply>,
}

impl<Body, Reply, const PARAMETERS: usize> Clone for Endpoint<Body, Reply, PARAMETERS> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Body, Reply, const PARAMETERS: usize> Copy for Endpoint<Body, Reply, PARAMETERS> {}

impl<Body, Reply, const PARAMETERS: usize> Endpoint<Body, Reply, PARAMETERS> {
    /// For a caller that passes JSON on as it is.
    pub const fn untyped(self) -> Endpoint<(), (), PARAMETERS> {
        Endpoint { method: self.method, path: self.path, query: self.query, types: PhantomData }
    }
}

/// An endpoint as the OpenAPI description needs it.
pub(crate) struct Description {
    pub name: &'static str,
    pub summary: &'static str,
    pub method: Method,
    pub path: &'static str,
    /// Apart from those that all endpoints of its kind have.
    pub query: &'static [&'static str],
    pub body: Schema,
    pub reply: Schema,
}

const fn parameters_in(path: &str) -> usize {
    let mut count = 0;
    let mut rest = path.as_bytes();
    while let [first, others @ ..] = rest {
        count += (*first == b'{') as usize;
        rest = others;
    }
    count
}

/// A row is `NAME: Method "path" ? "query parameters" => (Body) Reply;`.
macro_rules! endpoints {
    ($(#[doc = $summary:literal] $name:ident: $method:ident $path:literal $(? $($query:literal),+)? => ($body:ty) $reply:ty;)*) => {
        $(
            #[doc = $summary]
            pub const $name: Endpoint<$body, $reply, { parameters_in($path) }> =
                Endpoint { method: Method::$method, path: $path, query: &[$($($query),+)?], types: PhantomData };
        )*

        pub(crate) fn describe_all(schemas: &mut SchemaGenerator) -> Vec<Description> {
            vec![$(Description {
                name: stringify!($name),
                summary: $summary,
                method: Method::$method,
                path: $path,
                query: &[$($($query),+)?],
                body: schemas.subschema_for::<$body>(),
                reply: schemas.subschema_for::<$reply>(),
            }),*]
        }
    };
}

endpoints! {
    /// The agent that is asked.
    AGENT: Get "/v1/agent/self" => (()) AgentSelf;
    /// Whether the agent can do its work. If not, the status is 500.
    AGENT_HEALTH: Get "/v1/agent/health" => (()) AgentHealth;
    /// Introduces the server to others.
    JOIN: Put "/v1/agent/join" ? "address" => (()) Joined;
    /// The servers that the node knows.
    NODE_SERVERS: Get "/v1/agent/servers" => (()) Vec<String>;
    /// Tells the node of more servers.
    SUGGEST_SERVERS: Put "/v1/agent/servers" ? "address" => (()) ();
    /// An agent's log, as `FileFrame`s.
    MONITOR: Get "/v1/agent/monitor" ? "log_level", "log_json", "plain", "node_id", "server_id" => (()) Stream;
    /// The servers.
    MEMBERS: Get "/v1/agent/members" => (()) Members;
    /// Removes a server by its name.
    FORCE_LEAVE: Put "/v1/agent/force-leave" ? "node", "prune" => (()) ();
    /// The agent's metrics, as JSON or for Prometheus.
    METRICS: Get "/v1/metrics" ? "format" => (()) Stream;
    /// The one region.
    REGIONS: Get "/v1/regions" => (()) Vec<String>;
    /// The RPC addresses of the servers that vote.
    PEERS: Get "/v1/status/peers" => (()) Vec<String>;
    /// The leader's RPC address.
    LEADER: Get "/v1/status/leader" => (()) String;
    /// The members of the Raft group.
    RAFT_CONFIGURATION: Get "/v1/operator/raft/configuration" => (()) RaftConfiguration;
    /// Removes a server from the Raft group.
    REMOVE_PEER: Delete "/v1/operator/raft/peer" ? "id", "address" => (()) ();
    /// Whether every server answers. If not, the status is 429.
    SERVERS_HEALTH: Get "/v1/operator/autopilot/health" => (()) ServersHealth;
    /// The scheduler's settings.
    SCHEDULER: Get "/v1/operator/scheduler/configuration" => (()) SchedulerConfiguration;
    /// Replaces the scheduler's settings.
    CONFIGURE_SCHEDULER: Put "/v1/operator/scheduler/configuration" ? "cas" => (SchedulerSettings) SchedulerUpdate;
    /// A snapshot of the servers' state, with its keys.
    SAVE_STATE: Get "/v1/operator/snapshot" => (()) Stream;
    /// Replaces the servers' state with a snapshot.
    RESTORE_STATE: Put "/v1/operator/snapshot" => (Stream) Empty;
    /// Says that no other machine has a restored volume.
    RELEASE_FROM_DOUBT: Put "/v1/operator/snapshot/release" ? "volume", "all" => (()) Empty;
    /// The store of backups, and how the servers' own stand.
    BACKUP_STORE: Get "/v1/operator/backup" => (()) BackupStore;
    /// Has all backups go to a store, which it makes if that is new.
    SET_BACKUP_STORE: Put "/v1/operator/backup" => (BackupStoreRequest) BackupStore;
    /// The servers' snapshots in the store, oldest first.
    SERVER_BACKUPS: Get "/v1/operator/backup/snapshots" => (()) Vec<Backup>;
    /// The keys that seal and sign.
    KEYS: Get "/v1/operator/keyring/keys" => (()) Vec<RootKey>;
    /// Makes new keys.
    ROTATE_KEYS: Put "/v1/operator/keyring/rotate" ? "full" => (()) Rotated;
    /// The keys that check workload identities.
    PUBLIC_KEYS: Get "/.well-known/jwks.json" => (()) Value;
    /// Where those keys are.
    OIDC_DISCOVERY: Get "/.well-known/openid-configuration" => (()) OidcDiscovery;
    /// Drops every record that is over.
    COLLECT: Put "/v1/system/gc" => (()) ();
    /// Does nothing, since summaries are never stored.
    RECONCILE_SUMMARIES: Put "/v1/system/reconcile/summaries" => (()) ();
    /// Finds IDs by their start.
    SEARCH: Put "/v1/search" => (SearchRequest) SearchResult;
    /// Finds records by a part of their name.
    FUZZY_SEARCH: Put "/v1/search/fuzzy" => (FuzzyRequest) FuzzyResult;
    /// What changes, as lines of JSON.
    EVENTS: Get "/v1/event/stream" ? "topic" => (()) Stream;
    /// All that is wrong, or would be in a failover.
    DOCTOR: Get "/v1/doctor" => (()) Findings;
    /// Each job, volume and node that waits or fails, the most pressing first.
    EXPLAIN_ALL: Get "/v1/explain" => (()) Vec<Explanation>;
    /// What a node waits for.
    EXPLAIN_NODE: Get "/v1/explain/node/{id}" => (()) Explanation;
    /// What a job waits for.
    EXPLAIN_JOB: Get "/v1/explain/job/{id}" => (()) Explanation;
    /// What an allocation waits for.
    EXPLAIN_ALLOC: Get "/v1/explain/allocation/{id}" => (()) Explanation;
    /// What a volume waits for, and its timeline.
    EXPLAIN_VOLUME: Get "/v1/explain/volume/{id}" => (()) Explanation;

    /// Makes the first management token.
    BOOTSTRAP: Put "/v1/acl/bootstrap" => (BootstrapRequest) Token;
    /// What the caller's token allows. Agents ask this of each other.
    RIGHTS: Get "/v1/acl/rights" => (()) Value;
    /// The tokens.
    TOKENS: Get "/v1/acl/tokens" ? "global" => (()) Vec<TokenEntry>;
    /// Makes a token.
    CREATE_TOKEN: Put "/v1/acl/token" => (TokenRequest) Token;
    /// The caller's token.
    OWN_TOKEN: Get "/v1/acl/token/self" => (()) Token;
    /// A token.
    TOKEN: Get "/v1/acl/token/{id}" => (()) Token;
    /// Changes a token.
    UPDATE_TOKEN: Put "/v1/acl/token/{id}" => (TokenRequest) Token;
    /// Deletes a token.
    DELETE_TOKEN: Delete "/v1/acl/token/{id}" => (()) ();
    /// Makes a secret that can be exchanged once for the caller's token.
    CREATE_ONE_TIME_TOKEN: Put "/v1/acl/token/onetime" => (()) OneTimeTokenMade;
    /// Spends such a secret.
    EXCHANGE_ONE_TIME_TOKEN: Put "/v1/acl/token/onetime/exchange" => (ExchangeRequest) Exchanged;
    /// The authority and the servers of a cluster that manages its certificates.
    CLUSTER_IDENTITY: Get "/v1/cluster/identity" => (()) ClusterIdentity;
    /// Lets a machine in, by a join token.
    ENROL: Put "/v1/cluster/enrol" => (EnrolRequest) Enrolled;
    /// The join tokens.
    JOIN_TOKENS: Get "/v1/cluster/join-tokens" => (()) Vec<JoinTokenEntry>;
    /// Makes a join token.
    CREATE_JOIN_TOKEN: Put "/v1/cluster/join-tokens" => (JoinTokenRequest) NewJoinToken;
    /// Revokes a join token. The machines that have used it stay.
    REVOKE_JOIN_TOKEN: Delete "/v1/cluster/join-token/{id}" => (()) ();
    /// The authorities, and each machine's certificate.
    CERTIFICATES: Get "/v1/cluster/certificates" => (()) Certificates;
    /// Has a new authority sign.
    ROTATE_AUTHORITY: Put "/v1/cluster/rotation" => (RotationRequest) ();
    /// Stops trusting the earlier authority, although that shuts some machines out.
    FINISH_ROTATION: Put "/v1/cluster/rotation/finish" => (()) ();
    /// The policies.
    POLICIES: Get "/v1/acl/policies" => (()) Vec<PolicyEntry>;
    /// A policy. Unless one is called that, `self` lists the caller's own.
    POLICY: Get "/v1/acl/policy/{name}" => (()) Policy;
    /// Makes or replaces a policy.
    PUT_POLICY: Put "/v1/acl/policy/{name}" => (PolicyRequest) ();
    /// Deletes a policy.
    DELETE_POLICY: Delete "/v1/acl/policy/{name}" => (()) ();
    /// The roles.
    ROLES: Get "/v1/acl/roles" => (()) Vec<Role>;
    /// Makes a role.
    CREATE_ROLE: Put "/v1/acl/role" => (RoleRequest) Role;
    /// A role.
    ROLE: Get "/v1/acl/role/{id}" => (()) Role;
    /// A role, by its name.
    ROLE_NAMED: Get "/v1/acl/role/name/{name}" => (()) Role;
    /// Changes a role.
    UPDATE_ROLE: Put "/v1/acl/role/{id}" => (RoleRequest) Role;
    /// Deletes a role.
    DELETE_ROLE: Delete "/v1/acl/role/{id}" => (()) ();

    /// The auth methods.
    AUTH_METHODS: Get "/v1/acl/auth-methods" => (()) Vec<AuthMethodEntry>;
    /// Makes or changes the auth method that the body names.
    CREATE_AUTH_METHOD: Put "/v1/acl/auth-method" => (AuthMethodRequest) AuthMethod;
    /// An auth method.
    AUTH_METHOD: Get "/v1/acl/auth-method/{name}" => (()) AuthMethod;
    /// Makes or changes an auth method.
    PUT_AUTH_METHOD: Put "/v1/acl/auth-method/{name}" => (AuthMethodRequest) AuthMethod;
    /// Deletes an auth method, and its binding rules.
    DELETE_AUTH_METHOD: Delete "/v1/acl/auth-method/{name}" => (()) ();
    /// The binding rules.
    BINDING_RULES: Get "/v1/acl/binding-rules" => (()) Vec<BindingRule>;
    /// Makes a binding rule.
    CREATE_BINDING_RULE: Put "/v1/acl/binding-rule" => (BindingRuleRequest) BindingRule;
    /// A binding rule.
    BINDING_RULE: Get "/v1/acl/binding-rule/{id}" => (()) BindingRule;
    /// Changes a binding rule.
    UPDATE_BINDING_RULE: Put "/v1/acl/binding-rule/{id}" => (BindingRuleRequest) BindingRule;
    /// Deletes a binding rule.
    DELETE_BINDING_RULE: Delete "/v1/acl/binding-rule/{id}" => (()) ();
    /// Makes a token for the bearer of a provider's.
    LOGIN: Put "/v1/acl/login" => (LoginRequest) Token;
    /// Begins a sign-in by OpenID Connect.
    AUTH_URL: Put "/v1/acl/oidc/auth-url" => (AuthUrlRequest) AuthUrl;
    /// Ends one, and makes its token.
    COMPLETE_AUTH: Put "/v1/acl/oidc/complete-auth" => (CompleteAuthRequest) Token;
    /// The namespaces.
    NAMESPACES: Get "/v1/namespaces" => (()) Vec<NamespaceRecord>;
    /// Makes or replaces the namespace that the body names.
    CREATE_NAMESPACE: Put "/v1/namespace" => (NamespaceSpec) ();
    /// A namespace.
    NAMESPACE: Get "/v1/namespace/{name}" => (()) NamespaceRecord;
    /// Makes or replaces a namespace.
    PUT_NAMESPACE: Put "/v1/namespace/{name}" => (NamespaceSpec) ();
    /// Deletes a namespace.
    DELETE_NAMESPACE: Delete "/v1/namespace/{name}" => (()) ();
    /// The node pools.
    POOLS: Get "/v1/node/pools" => (()) Vec<PoolRecord>;
    /// Makes or replaces the pool that the body names.
    CREATE_POOL: Put "/v1/node/pools" => (PoolSpec) ();
    /// A pool.
    POOL: Get "/v1/node/pool/{name}" => (()) PoolRecord;
    /// Makes or replaces a pool.
    PUT_POOL: Put "/v1/node/pool/{name}" => (PoolSpec) ();
    /// Deletes a pool.
    DELETE_POOL: Delete "/v1/node/pool/{name}" => (()) ();
    /// A pool's jobs.
    POOL_JOBS: Get "/v1/node/pool/{name}/jobs" ? "health" => (()) Vec<JobEntry>;
    /// A pool's nodes.
    POOL_NODES: Get "/v1/node/pool/{name}/nodes" => (()) Vec<NodeEntry>;

    /// Reads a job file, and gives the job as JSON.
    PARSE_JOB: Put "/v1/jobs/parse" => (ParseRequest) Value;
    /// Checks a job.
    VALIDATE_JOB: Put "/v1/validate/job" => (JobRequest) Validation;
    /// The jobs.
    JOBS: Get "/v1/jobs" ? "health" => (()) Vec<JobEntry>;
    /// Runs a job.
    REGISTER_JOB: Put "/v1/jobs" => (JobRequest) Evaluated;
    /// A job.
    JOB: Get "/v1/job/{id}" => (()) Job;
    /// Runs the job that the path names.
    UPDATE_JOB: Put "/v1/job/{id}" => (JobRequest) Evaluated;
    /// Stops a job.
    STOP_JOB: Delete "/v1/job/{id}" ? "purge", "no_shutdown_delay", "global", "eval_priority" => (()) Evaluated;
    /// A job's allocations, newest first.
    JOB_ALLOCS: Get "/v1/job/{id}/allocations" ? "all" => (()) Vec<AllocEntry>;
    /// A job's latest deployment.
    LATEST_DEPLOYMENT: Get "/v1/job/{id}/deployment" ? "all" => (()) Option<Deployment>;
    /// A job's deployments, newest first.
    JOB_DEPLOYMENTS: Get "/v1/job/{id}/deployments" ? "all" => (()) Vec<Deployment>;
    /// Has the scheduler look at a job.
    EVALUATE_JOB: Put "/v1/job/{id}/evaluate" => (EvaluateRequest) Evaluated;
    /// Spreads a job's allocations again, within its `migrate` limits.
    REBALANCE_JOB: Put "/v1/job/{id}/rebalance" => (()) Written;
    /// Moves no more of them.
    STOP_REBALANCING: Delete "/v1/job/{id}/rebalance" => (()) Written;
    /// A job's evaluations, newest first.
    JOB_EVALS: Get "/v1/job/{id}/evaluations" => (()) Vec<Evaluation>;
    /// The file that a version was read from.
    JOB_FILE: Get "/v1/job/{id}/submission" ? "version" => (()) JobFile;
    /// The counts of a job's allocations.
    JOB_SUMMARY: Get "/v1/job/{id}/summary" => (()) JobSummary;
    /// A job's versions.
    JOB_VERSIONS: Get "/v1/job/{id}/versions" ? "diffs", "diff_version", "diff_tag" => (()) JobVersions;
    /// Names a version, which keeps it.
    TAG_VERSION: Put "/v1/job/{id}/versions/{tag}/tag" => (TagRequest) Tagged;
    /// Takes such a name away.
    UNTAG_VERSION: Delete "/v1/job/{id}/versions/{tag}/tag" => (()) Written;
    /// The actions of a job's tasks.
    JOB_ACTIONS: Get "/v1/job/{id}/actions" => (()) Vec<JobAction>;
    /// Runs an earlier version again.
    REVERT_JOB: Put "/v1/job/{id}/revert" => (VersionRequest) Evaluated;
    /// Marks a version as stable, or not.
    MARK_STABLE: Put "/v1/job/{id}/stable" => (VersionRequest) Written;
    /// What running a job would do.
    PLAN_JOB: Put "/v1/job/{id}/plan" => (JobRequest) Plan;
    /// The counts of a job's groups.
    SCALE_STATUS: Get "/v1/job/{id}/scale" => (()) ScaleStatus;
    /// Sets a group's count.
    SCALE_JOB: Put "/v1/job/{id}/scale" => (ScaleRequest) Evaluated;
    /// A job's services.
    JOB_SERVICES: Get "/v1/job/{id}/services" => (()) Vec<ServiceInstance>;
    /// Launches a parameterized job.
    DISPATCH_JOB: Put "/v1/job/{id}/dispatch" ? "idempotency_token" => (DispatchRequest) Dispatched;
    /// The same, with the body as the payload.
    DISPATCH_PAYLOAD: Put "/v1/job/{id}/dispatch/payload" ? "idempotency_token" => (Stream) Dispatched;
    /// Launches a periodic job now.
    FORCE_LAUNCH: Put "/v1/job/{id}/periodic/force" => (()) Launched;
    /// The scaling policies.
    SCALING_POLICIES: Get "/v1/scaling/policies" ? "job", "type" => (()) Vec<ScalingEntry>;
    /// A scaling policy.
    SCALING_POLICY: Get "/v1/scaling/policy/{id}" => (()) ScalingPolicy;

    /// The allocations.
    ALLOCS: Get "/v1/allocations" ? "resources", "task_states" => (()) Vec<AllocEntry>;
    /// An allocation.
    ALLOC: Get "/v1/allocation/{id}" => (()) Allocation;
    /// Stops an allocation, and has it replaced.
    STOP_ALLOC: Put "/v1/allocation/{id}/stop" ? "no_shutdown_delay", "reschedule" => (()) AllocStopped;
    /// An allocation's services.
    ALLOC_SERVICES: Get "/v1/allocation/{id}/services" => (()) Vec<ServiceInstance>;
    /// An allocation's checks.
    ALLOC_CHECKS: Get "/v1/allocation/{id}/checks" => (()) BTreeMap<String, CheckResult>;
    /// The same.
    CLIENT_CHECKS: Get "/v1/client/allocation/{id}/checks" => (()) BTreeMap<String, CheckResult>;
    /// Restarts tasks where they are.
    RESTART_ALLOC: Put "/v1/client/allocation/{id}/restart" => (RestartRequest) Empty;
    /// Signals tasks.
    SIGNAL_ALLOC: Put "/v1/client/allocation/{id}/signal" => (SignalRequest) Empty;
    /// A WebSocket to a command in a task.
    EXEC: Get "/v1/client/allocation/{id}/exec" ? "task", "command", "action", "tty", "ws_handshake" => (()) Stream;
    /// What an allocation's tasks use.
    ALLOC_USAGE: Get "/v1/client/allocation/{id}/stats" ? "task" => (()) AllocUsage;
    /// Removes a finished allocation's directory.
    COLLECT_ALLOC: Put "/v1/client/allocation/{id}/gc" => (()) Empty;
    /// The same, as Nomad's clients ask for it.
    COLLECT_ALLOC_BY_GET: Get "/v1/client/allocation/{id}/gc" => (()) Empty;
    /// A finished allocation's ephemeral disk, as a tar file.
    ALLOC_ARCHIVE: Get "/v1/client/allocation/{id}/snapshot" => (()) Stream;
    /// A task's output, as `FileFrame`s.
    LOGS: Get "/v1/client/fs/logs/{id}" ? "task", "type", "follow", "origin", "offset", "plain" => (()) Stream;
    /// A directory of an allocation.
    LIST_FILES: Get "/v1/client/fs/ls/{id}" ? "path" => (()) Vec<FileInfo>;
    /// A file's size and mode.
    STAT_FILE: Get "/v1/client/fs/stat/{id}" ? "path" => (()) FileInfo;
    /// A file.
    READ_FILE: Get "/v1/client/fs/cat/{id}" ? "path" => (()) Stream;
    /// A part of a file.
    READ_FILE_AT: Get "/v1/client/fs/readat/{id}" ? "path", "offset", "limit" => (()) Stream;
    /// A file as it grows, as `FileFrame`s.
    FOLLOW_FILE: Get "/v1/client/fs/stream/{id}" ? "path", "offset", "origin", "follow" => (()) Stream;
    /// The evaluations.
    EVALS: Get "/v1/evaluations" ? "job", "status" => (()) Vec<Evaluation>;
    /// Deletes evaluations that are complete.
    DELETE_EVALS: Delete "/v1/evaluations" => (EvalDeletion) EvalsDeleted;
    /// How many evaluations there are.
    COUNT_EVALS: Get "/v1/evaluations/count" ? "filter" => (()) EvalCount;
    /// An evaluation.
    EVAL: Get "/v1/evaluation/{id}" ? "related" => (()) Evaluation;
    /// What an evaluation placed.
    EVAL_ALLOCS: Get "/v1/evaluation/{id}/allocations" => (()) Vec<AllocEntry>;
    /// The deployments.
    DEPLOYMENTS: Get "/v1/deployments" => (()) Vec<Deployment>;
    /// A deployment.
    DEPLOYMENT: Get "/v1/deployment/{id}" => (()) Deployment;
    /// A deployment's allocations.
    DEPLOYMENT_ALLOCS: Get "/v1/deployment/allocations/{id}" => (()) Vec<AllocEntry>;
    /// Calls allocations healthy, or not.
    JUDGE_ALLOCS: Put "/v1/deployment/allocation-health/{id}" => (SteerRequest) Steered;
    /// Fails a deployment.
    FAIL_DEPLOYMENT: Put "/v1/deployment/fail/{id}" => (SteerRequest) Steered;
    /// Pauses or resumes a deployment.
    PAUSE_DEPLOYMENT: Put "/v1/deployment/pause/{id}" => (SteerRequest) Steered;
    /// Promotes canaries.
    PROMOTE_DEPLOYMENT: Put "/v1/deployment/promote/{id}" => (SteerRequest) Steered;
    /// Is always refused, since there is no federation.
    UNBLOCK_DEPLOYMENT: Put "/v1/deployment/unblock/{id}" => (SteerRequest) Steered;

    /// The services.
    SERVICES: Get "/v1/services" => (()) Vec<Services>;
    /// A service's instances.
    SERVICE: Get "/v1/service/{name}" ? "choose", "tag", "passing" => (()) Vec<ServiceInstance>;
    /// Takes an instance out of the catalogue.
    DELETE_INSTANCE: Delete "/v1/service/{name}/{*id}" => (()) ();
    /// The variables.
    VARIABLES: Get "/v1/vars" => (()) Vec<VariableEntry>;
    /// A variable.
    VARIABLE: Get "/v1/var/{*path}" => (()) Variable;
    /// Makes or replaces a variable. A conflict has the status 409.
    PUT_VARIABLE: Put "/v1/var/{*path}" ? "cas", "lock-acquire", "lock-renew", "lock-release" => (VariableRequest) Variable;
    /// Deletes a variable. Only a conflict's reply has a body.
    PURGE_VARIABLE: Delete "/v1/var/{*path}" ? "cas" => (()) Option<Variable>;

    /// The nodes.
    NODES: Get "/v1/nodes" ? "purged" => (()) Vec<NodeEntry>;
    /// A node.
    NODE: Get "/v1/node/{id}" => (()) Node;
    /// A node's allocations, newest first.
    NODE_ALLOCS: Get "/v1/node/{id}/allocations" ? "jobs" => (()) Vec<Allocation>;
    /// Starts or cancels a drain.
    DRAIN_NODE: Put "/v1/node/{id}/drain" => (DrainRequest) NodeChanged;
    /// Lets a node take new work, or not.
    SET_ELIGIBILITY: Put "/v1/node/{id}/eligibility" => (EligibilityRequest) NodeChanged;
    /// Has the scheduler look at a node's jobs.
    EVALUATE_NODE: Put "/v1/node/{id}/evaluate" => (()) NodeChanged;
    /// Says that a lost node's machine is off, which frees its disks.
    FENCE_NODE: Put "/v1/node/{id}/fence" => (()) NodeChanged;
    /// Hides a node that is gone.
    PURGE_NODE: Put "/v1/node/{id}/purge" => (()) NodeChanged;
    /// What a node's machine uses.
    HOST_USAGE: Get "/v1/client/stats" ? "node_id" => (()) HostUsage;
    /// A node's metadata.
    NODE_META: Get "/v1/client/metadata" ? "node_id" => (()) NodeMeta;
    /// Changes a node's metadata.
    CHANGE_META: Put "/v1/client/metadata" ? "node_id" => (MetaRequest) NodeMeta;
    /// Removes the directories of a node's finished allocations.
    COLLECT_NODE: Put "/v1/client/gc" ? "node_id" => (()) Empty;
    /// The same, as Nomad's clients ask for it.
    COLLECT_NODE_BY_GET: Get "/v1/client/gc" ? "node_id" => (()) Empty;

    /// The CSI plugins.
    PLUGINS: Get "/v1/plugins" ? "type" => (()) Vec<PluginEntry>;
    /// A plugin.
    PLUGIN: Get "/v1/plugin/csi/{id}" => (()) Plugin;
    /// The CSI volumes, or with `type=host` a `HostVolumeEntry` for each dynamic host volume.
    VOLUMES: Get "/v1/volumes" ? "type", "node_id", "node_pool", "plugin_id" => (()) Vec<VolumeEntry>;
    /// The disks that a provider has.
    EXTERNAL_VOLUMES: Get "/v1/volumes/external" ? "plugin_id", "per_page", "next_token" => (()) ExternalVolumes;
    /// How full a volume is.
    VOLUME_USAGE: Get "/v1/volumes/usage" ? "id" => (()) VolumeUsage;
    /// A provider's snapshots.
    SNAPSHOTS: Get "/v1/volumes/snapshot" ? "plugin_id", "per_page", "next_token", "secrets_variable" => (SecretsRequest) Snapshots;
    /// Takes snapshots.
    TAKE_SNAPSHOTS: Put "/v1/volumes/snapshot" => (SnapshotsRequest) Snapshots;
    /// Deletes a snapshot.
    DELETE_SNAPSHOT: Delete "/v1/volumes/snapshot" ? "plugin_id", "snapshot_id", "secrets_variable" => (SecretsRequest) ();
    /// A volume's backups, oldest first. The volume need not exist any more.
    BACKUPS: Get "/v1/volumes/backup" ? "id" => (()) Vec<Backup>;
    /// Begins a backup.
    BACK_UP_VOLUME: Put "/v1/volumes/backup" ? "id" => (()) Transfer;
    /// Deletes a backup from the store.
    DELETE_BACKUP: Delete "/v1/volumes/backup" ? "id", "backup_id" => (()) ();
    /// Begins to give a volume the data of a backup, a snapshot or its earlier disk.
    RESTORE_VOLUME: Put "/v1/volumes/restore" ? "id" => (RestoreRequest) Transfer;
    /// Begins to move a volume to another disk.
    MOVE_VOLUME: Put "/v1/volumes/move" ? "id" => (MoveRequest) Transfer;
    /// The backups, restores and moves, newest first.
    TRANSFERS: Get "/v1/volumes/transfers" ? "volume_id" => (()) Vec<Transfer>;
    /// One of them.
    TRANSFER: Get "/v1/volumes/transfer/{id}" => (()) Transfer;
    /// Ends one, and leaves the volume as it was.
    CANCEL_TRANSFER: Delete "/v1/volumes/transfer/{id}" => (()) Transfer;
    /// A volume.
    VOLUME: Get "/v1/volume/csi/{id}" => (()) Volume;
    /// Registers volumes whose disks exist.
    REGISTER_VOLUMES: Put "/v1/volume/csi/{id}" => (VolumesRequest) ();
    /// Forgets a volume, and leaves its disk.
    DEREGISTER_VOLUME: Delete "/v1/volume/csi/{id}" ? "force" => (()) ();
    /// Creates disks, and registers them.
    CREATE_VOLUMES: Put "/v1/volume/csi/{id}/create" => (VolumesRequest) VolumesCreated;
    /// Destroys a volume's disk.
    DELETE_VOLUME: Delete "/v1/volume/csi/{id}/delete" => (SecretsRequest) ();
    /// Has a replicated volume go on from this node's copy, although that may lack writes.
    ACCEPT_LOSS: Put "/v1/volume/csi/{id}/accept-loss" ? "node" => (()) ();
    /// Succeeds if the disk is leaving the node anyway, and else says why not.
    DETACH_VOLUME: Delete "/v1/volume/csi/{id}/detach" ? "node" => (()) ();

    /// Has a plugin make a dynamic host volume, or change one.
    CREATE_HOST_VOLUME: Put "/v1/volume/host/create" => (HostVolumeRequest) HostVolumeProvided;
    /// Offers a path of a node as a dynamic host volume.
    REGISTER_HOST_VOLUME: Put "/v1/volume/host/register" => (HostVolumeRequest) HostVolumeProvided;
    /// A dynamic host volume.
    HOST_VOLUME: Get "/v1/volume/host/{id}" => (()) DynamicHostVolume;
    /// Deletes one. Its data is destroyed if a plugin made it.
    DELETE_HOST_VOLUME: Delete "/v1/volume/host/{id}" ? "force" => (()) Empty;
    /// The same.
    DELETE_HOST_VOLUME_AS_CSI: Delete "/v1/volume/host/{id}/delete" ? "force" => (()) Empty;
    /// What a dynamic host volume waits for.
    EXPLAIN_HOST_VOLUME: Get "/v1/explain/host-volume/{id}" => (()) Explanation;
    /// The claims of groups with sticky volumes.
    VOLUME_CLAIMS: Get "/v1/volumes/claims" ? "claim_id", "job_id", "task_group", "volume_name" => (()) Vec<VolumeClaim>;
    /// Lets an index of a group start with another volume.
    DELETE_VOLUME_CLAIM: Delete "/v1/volumes/claim/{id}" => (()) Empty;
}

/// [`VOLUMES`] as it answers with `type=host`.
pub const HOST_VOLUMES: Endpoint<(), Vec<HostVolumeEntry>, 0> =
    Endpoint { method: VOLUMES.method, path: VOLUMES.path, query: VOLUMES.query, types: PhantomData };

/// [`POLICY`] as it answers for the name `self`: the caller's own.
pub const OWN_POLICIES: Endpoint<(), Vec<PolicyEntry>, 0> =
    Endpoint { method: POLICY.method, path: "/v1/acl/policy/self", query: POLICY.query, types: PhantomData };
