//! The tree of commands. Each command's own flags sit beside its code.

use clap::{Parser, Subcommand};

use crate::commands::{
    acl, action, agent, alloc, api, author, backup, cluster, context, doctor, drain, evals, exec, explain, fs, history,
    host_volume, import, job, job_status, keyring, launch, logs, meta, namespace, node, plan, policy, pool, rebalance,
    records, restart, scale, scheduler, server, service, snapshot, steer, store, tag, telemetry, tls, transfer, ui,
    variable, volume, volume_status,
};
use crate::files::JobFile;
use crate::options::{General, Listing};
use crate::output::Selection;

const AGENT_COMMANDS: &str = "\
Running a cluster:
  cluster init     Make this machine the first of a cluster, with TLS and ACLs
  cluster join     Add this machine to one
  agent            Run a server, a node or both
  config validate  Check an agent's configuration
  demo             Start a cluster and show data surviving a failure
  plugin local     Run the built-in CSI plugin

-autocomplete-install sets up completion for bash, zsh and fish, and -autocomplete-uninstall removes it.";

const MACHINE_COMMANDS: &str = "\
On a machine itself, as root:
  init   Make it the first of a new cluster
  join   Add it to a cluster, by a join token
  leave  Drain it, and undo either";

/// Runs Nomad's job files, and never leaves a volume stuck.
#[derive(Parser)]
#[command(name = "pannier", bin_name = "pannier", version, args_override_self = true, after_help = AGENT_COMMANDS)]
#[command(disable_version_flag = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub general: General,
    /// Print the version
    #[arg(short = 'v', long, action = clap::ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
pub enum Command {
    /// Submit a job (short for `job run`)
    Run(job::Run),
    /// Show what submitting a job would do (short for `job plan`)
    Plan(plan::Plan),
    /// Check a job file (short for `job validate`)
    Validate(JobFile),
    /// Print a job as the cluster has it (short for `job inspect`)
    Inspect(job::Inspect),
    /// Write an example job file (short for `job init`)
    Init(author::Init),
    /// Rewrite HCL files in the standard layout
    Fmt(author::Fmt),
    /// Stop a job (short for `job stop`)
    Stop(job::Stop),
    /// List the jobs, or show whatever has this ID
    Status(job_status::Status),
    /// Print a task's output (short for `alloc logs`)
    Logs(logs::Logs),
    /// Run a command in a task (short for `alloc exec`)
    Exec(exec::Exec),
    /// List or print an allocation's files (short for `alloc fs`)
    Fs(fs::Fs),
    /// Say what a job, allocation, volume or node waits for, or list all that waits
    Explain(explain::Explain),
    /// Copy a Nomad cluster's jobs, volumes and settings to files, or load those
    Import(import::Import),
    /// Check the whole cluster. Exits with 1 for a warning, 2 for a critical finding, and 3 if it cannot check
    Doctor(doctor::Doctor),
    /// Open the web UI, or print its address
    Ui(ui::Ui),
    /// Work with jobs
    #[command(subcommand)]
    Job(Job),
    /// Work with allocations
    #[command(subcommand)]
    Alloc(Alloc),
    /// Work with nodes
    #[command(subcommand)]
    Node(Node),
    /// Work with CSI volumes and dynamic host volumes
    #[command(subcommand)]
    Volume(Volume),
    /// Set up the store that backups go to
    #[command(subcommand)]
    Backup(store::Store),
    /// Look at CSI plugins
    #[command(subcommand, after_help = "`plugin local` runs the built-in CSI plugin.")]
    Plugin(Plugin),
    /// Look at the built-in catalogue of services
    #[command(subcommand)]
    Service(service::Service),
    /// Work with variables, which hold secrets for tasks
    #[command(subcommand)]
    Var(variable::Var),
    /// Work with namespaces
    #[command(subcommand)]
    Namespace(namespace::Namespace),
    /// Get a token by signing in with an identity provider
    Login(acl::login::Login),
    /// Work with policies, roles, tokens and auth methods
    #[command(subcommand)]
    Acl(acl::Acl),
    /// Set up machines, and manage join tokens and certificates
    #[command(subcommand, after_help = MACHINE_COMMANDS)]
    Cluster(cluster::Cluster),
    /// Store how to reach a cluster, for another machine or another tool
    #[command(subcommand)]
    Context(context::ContextCommand),
    /// Make an authority and certificates of your own for the cluster
    #[command(subcommand)]
    Tls(tls::Tls),
    /// Work with deployments
    #[command(subcommand)]
    Deployment(Deployment),
    /// Look at evaluations
    #[command(subcommand)]
    Eval(Eval),
    /// Work with the servers
    #[command(subcommand)]
    Server(server::Server),
    /// Configure the scheduler, and repair the group of servers
    #[command(subcommand)]
    Operator(Operator),
    /// Tidy the cluster's records
    #[command(subcommand)]
    System(System),
    /// Look at the policies that autoscalers follow
    #[command(subcommand)]
    Scaling(policy::Scaling),
    /// Show the state of the agent that is asked
    AgentInfo(Listing),
    /// Check an agent's health, as a Nagios plugin does. Exits with 2 if it is not healthy
    Check(agent::Check),
    /// Follow an agent's log
    Monitor(telemetry::Monitor),
    /// Print the version
    Version,
}

#[derive(Subcommand)]
pub enum Job {
    /// Submit a job, and follow it until it is deployed
    Run(job::Run),
    /// Stop jobs
    Stop(job::Stop),
    /// Run a stopped job again, as it last ran
    Start(history::Start),
    /// Run a command that a task's `action` block names
    Action(action::Action),
    /// List the jobs, or show one
    Status(job_status::Status),
    /// Check a job file without submitting it
    Validate(JobFile),
    /// Print a job as the cluster has it
    Inspect(job::Inspect),
    /// Have the scheduler look at a job again
    Eval(job::Evaluate),
    /// Show what submitting a job would do. Exits with 1 if allocations would come or go, and 255 on an error
    Plan(plan::Plan),
    /// Write an example job file
    Init(author::Init),
    /// List a job's versions
    History(history::History),
    /// Go back to an earlier version
    Revert(history::Revert),
    /// Name a job's versions
    #[command(subcommand)]
    Tag(tag::Tag),
    /// List a job's deployments
    Deployments(history::Deployments),
    /// List a job's allocations
    Allocs(history::Records),
    /// Change a group's count
    Scale(scale::Scale),
    /// List the latest changes of a job's counts
    ScalingEvents { job: String },
    /// Restart or replace a job's allocations, a batch at a time
    Restart(restart::JobRestart),
    /// Spread a job's allocations again, as after nodes have returned
    Rebalance(rebalance::Rebalance),
    /// Launch a parameterized job
    Dispatch(launch::Dispatch),
    /// Work with periodic jobs
    #[command(subcommand)]
    Periodic(launch::Periodic),
    /// Promote the canaries of a job's latest deployment
    Promote(steer::Promote),
}

#[derive(Subcommand)]
pub enum Alloc {
    /// Show an allocation and its tasks
    Status(alloc::Status),
    /// Run a command in a task
    Exec(exec::Exec),
    /// List or print an allocation's files
    Fs(fs::Fs),
    /// Send a signal to an allocation's tasks
    Signal(alloc::Signal),
    /// Show the latest results of an allocation's checks
    Checks(alloc::Checks),
    /// Print a task's output
    Logs(logs::Logs),
    /// Stop an allocation and have it replaced
    Stop(alloc::Stop),
    /// Restart an allocation's tasks in place
    Restart(restart::AllocRestart),
}

#[derive(Subcommand)]
pub enum Node {
    /// List the nodes, or show one
    Status(node::Status),
    /// Move all work off a node, plugins last
    Drain(drain::Drain),
    /// Allow or forbid new work on a node
    Eligibility(node::Eligibility),
    /// Declare that a down node is off, so that its disks can move
    Fence(node::Fence),
    /// Remove a node's record. This is no fence
    Purge(node::Purge),
    /// Work with node pools
    #[command(subcommand)]
    Pool(pool::Pool),
    /// Show or change a node's metadata
    #[command(subcommand)]
    Meta(meta::Meta),
    /// Show or add to the servers that a node knows
    Config(agent::NodeConfig),
}

#[derive(Subcommand)]
pub enum Volume {
    /// Have a plugin create a disk and register it, or change and expand a volume
    Create(volume::File),
    /// Register a disk that exists
    Register(volume::File),
    /// List the volumes, or show one with its holders and timeline
    Status(volume_status::VolumeStatus),
    /// Forget a volume, and keep its disk
    Deregister(volume::Deregister),
    /// Destroy a volume's disk, and forget the volume
    Delete(volume::Delete),
    /// Check that a volume has left a node or is leaving it
    Detach(volume::Detach),
    /// Go on from an older copy of a replicated volume, whose newest is lost
    AcceptLoss(crate::commands::volume_copies::AcceptLoss),
    /// Write an example volume file
    Init(author::InitVolume),
    /// Work with backups
    #[command(subcommand)]
    Backup(transfer::Backup),
    /// Give a volume the data of a backup or a snapshot, and keep its present disk
    Restore(transfer::Restore),
    /// Move a volume to another plugin or size, and keep its present disk
    Move(transfer::Move),
    /// Follow or cancel backups, restores and moves
    #[command(subcommand)]
    Transfer(transfer::Transfers),
    /// Work with snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    /// Work with the claims that tie groups to sticky host volumes
    #[command(subcommand)]
    Claim(host_volume::Claim),
}

#[derive(Subcommand)]
pub enum Plugin {
    /// List the plugins, or show one
    Status(volume_status::Status),
}

#[derive(Subcommand)]
pub enum Deployment {
    /// Show a deployment
    Status(records::DeploymentStatus),
    /// List the deployments
    List {
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        selection: Selection,
    },
    /// Let healthy canaries take over, and update the rest
    Promote(steer::Promote),
    /// End a deployment as failed, and revert the job if it asks for that
    Fail(steer::Steer),
    /// Place nothing more until it is resumed
    Pause { deployment: String },
    /// Continue a paused deployment
    Resume(steer::Steer),
    /// Passed on, so that the agent says why it cannot be done.
    #[command(hide = true)]
    Unblock(steer::Steer),
}

#[derive(Subcommand)]
pub enum Eval {
    /// Show an evaluation
    Status(records::EvalStatus),
    /// List the evaluations
    List(evals::List),
    /// Drop evaluations that are complete
    Delete(evals::Delete),
}

#[derive(Subcommand)]
pub enum Operator {
    /// Work with the Raft group
    #[command(subcommand)]
    Raft(server::Raft),
    /// Show or change the scheduler's configuration
    #[command(subcommand)]
    Scheduler(scheduler::Scheduler),
    /// Send any request to the API, and print the reply
    Api(api::Api),
    /// Print the metrics of the agent that is asked
    Metrics(telemetry::Metrics),
    /// Work with the keys that seal variables and sign identities
    #[command(subcommand)]
    Root(keyring::Root),
    /// Save and restore the servers' state
    #[command(subcommand)]
    Snapshot(backup::Snapshot),
}

#[derive(Subcommand)]
pub enum System {
    /// Drop every record that is over. Recovery never needs this
    Gc,
    /// Bring what is derived in line with the records
    #[command(subcommand)]
    Reconcile(Reconcile),
}

#[derive(Subcommand)]
pub enum Reconcile {
    /// It changes nothing, since summaries are computed whenever they are read
    Summaries,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn leaves(command: &clap::Command) -> Vec<Vec<&str>> {
        let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
        let below = |inner| if clap::Command::has_subcommands(inner) { leaves(inner) } else { vec![Vec::new()] };
        shown.flat_map(|inner| below(inner).into_iter().map(|rest| [vec![inner.get_name()], rest].concat())).collect()
    }

    #[test]
    fn the_tree_is_sound_and_the_docs_list_each_command() {
        Cli::command().debug_assert();
        let page = include_str!("../../../docs/compatibility.md").split("\n## ").find(|it| it.starts_with("Commands"));
        let cells = page.unwrap().lines().filter_map(|row| row.strip_prefix("| ")?.split(" |").next());
        let spans: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        let is_listed = |leaf: &Vec<&str>| {
            spans.iter().any(|span| {
                let mut words = span.split(' ');
                leaf.iter().all(|name| words.next().is_some_and(|word| word.split("\\|").any(|each| each == *name)))
            })
        };
        assert_eq!(Vec::from_iter(leaves(&Cli::command()).into_iter().filter(|leaf| !is_listed(leaf))), [[""; 0]; 0]);
    }
}
