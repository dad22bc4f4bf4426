//! From the parsed command line to the code of its command.

use pannier_wire::endpoint;

use crate::args::{Alloc, Cli, Command, Deployment, Eval, Job, Node, Operator, Plugin, Reconcile, System, Volume};
use crate::client::Client;
use crate::commands::{
    agent, alloc, host_volume, job, job_status, node, plugin, pool, records, scale, steer, volume_status,
};
use crate::error::Result;
use crate::lookup::{Found, Kind, Listed, find_among};
use crate::show::print_list;
use crate::terminal::say;

pub async fn run(cli: Cli) -> Result {
    // These need no agent, so a bad address must not stop them.
    match &cli.command {
        Command::Version => return say(concat!("Pannier v", env!("CARGO_PKG_VERSION"))),
        Command::Run(run) | Command::Job(Job::Run(run)) if run.output => return run.print(),
        Command::Init(args) | Command::Job(Job::Init(args)) if !args.needs_agent() => return args.run(),
        Command::Volume(Volume::Init(args)) => return args.run(),
        Command::Fmt(args) => return args.run(),
        Command::Tls(command) => return command.run(&cli.general),
        Command::Context(command) => return command.run(&cli.general).await,
        Command::Node(Node::Pool(pool::Pool::Init(args))) => return args.run(),
        _ => {}
    }
    let client = &Client::new(&cli.general)?;
    match cli.command {
        Command::Version | Command::Fmt(_) | Command::Tls(_) | Command::Context(_) => Ok(()),
        Command::Init(args) | Command::Job(Job::Init(args)) => args.run_with(client).await,
        Command::AgentInfo(listing) => agent::info(client, &listing).await,
        Command::Check(args) => args.run(client).await,
        Command::Monitor(args) => args.run(client).await,
        Command::Operator(Operator::Metrics(args)) => args.run(client).await,
        Command::Scaling(command) => command.run(client).await,
        Command::Node(Node::Meta(command)) => command.run(client).await,
        Command::Node(Node::Config(args)) => args.run(client).await,
        Command::Eval(Eval::Delete(args)) => args.run(client).await,
        Command::Operator(Operator::Api(args)) => args.run(client).await,
        Command::Operator(Operator::Root(command)) => command.run(client).await,
        Command::Deployment(Deployment::Unblock(args)) => args.unblock(client).await,
        Command::System(System::Reconcile(Reconcile::Summaries)) => {
            Ok(client.call(endpoint::RECONCILE_SUMMARIES, []).read().await?)
        }
        Command::Run(args) | Command::Job(Job::Run(args)) => args.run(client).await,
        Command::Stop(args) | Command::Job(Job::Stop(args)) => args.run(client).await,
        Command::Status(args) => any_status(client, args).await,
        Command::Logs(args) | Command::Alloc(Alloc::Logs(args)) => args.run(client).await,
        Command::Import(args) => args.run(&cli.general).await,
        Command::Operator(Operator::Snapshot(command)) => command.run(client).await,
        Command::Explain(args) => args.run(client).await,
        Command::Job(Job::Status(args)) => args.run(client).await,
        Command::Validate(file) | Command::Job(Job::Validate(file)) => job::validate(client, &file).await,
        Command::Inspect(args) | Command::Job(Job::Inspect(args)) => args.run(client).await,
        Command::Job(Job::Eval(args)) => args.run(client).await,
        Command::Plan(args) | Command::Job(Job::Plan(args)) => args.run(client).await,
        Command::Job(Job::History(args)) => args.run(client).await,
        Command::Job(Job::Start(args)) => args.run(client).await,
        Command::Job(Job::Action(args)) => args.run(client).await,
        Command::Job(Job::Revert(args)) => args.run(client).await,
        Command::Job(Job::Deployments(args)) => args.run(client).await,
        Command::Job(Job::Scale(args)) => args.run(client).await,
        Command::Job(Job::Restart(args)) => args.run(client).await,
        Command::Job(Job::Dispatch(args)) => args.run(client).await,
        Command::Job(Job::Periodic(args)) => args.run(client).await,
        Command::Job(Job::Allocs(args)) => args.allocations(client).await,
        Command::Job(Job::ScalingEvents { job }) => scale::events(client, &job).await,
        Command::Job(Job::Promote(args)) => args.job(client).await,
        Command::Alloc(Alloc::Restart(args)) => args.run(client).await,
        Command::Alloc(Alloc::Status(args)) => args.run(client).await,
        Command::Exec(args) | Command::Alloc(Alloc::Exec(args)) => args.run(client).await,
        Command::Fs(args) | Command::Alloc(Alloc::Fs(args)) => args.run(client).await,
        Command::Alloc(Alloc::Signal(args)) => args.run(client).await,
        Command::Alloc(Alloc::Checks(args)) => args.run(client).await,
        Command::Alloc(Alloc::Stop(args)) => args.run(client).await,
        Command::Node(Node::Status(args)) => args.run(client).await,
        Command::Node(Node::Drain(args)) => args.run(client).await,
        Command::Node(Node::Eligibility(args)) => args.run(client).await,
        Command::Node(Node::Fence(args)) => args.run(client).await,
        Command::Node(Node::Purge(args)) => args.run(client).await,
        Command::Doctor(args) => args.run(client).await,
        Command::Ui(args) => args.run(client).await,
        Command::Backup(command) => command.run(client).await,
        Command::Job(Job::Rebalance(args)) => args.run(client).await,
        Command::Volume(Volume::Backup(command)) => command.run(client).await,
        Command::Volume(Volume::Restore(args)) => args.run(client).await,
        Command::Volume(Volume::Move(args)) => args.run(client).await,
        Command::Volume(Volume::Transfer(command)) => command.run(client).await,
        Command::Volume(Volume::Init(_)) => Ok(()),
        Command::Volume(Volume::Snapshot(command)) => command.run(client).await,
        Command::Volume(Volume::Create(file)) => file.create(client).await,
        Command::Volume(Volume::Register(file)) => file.register(client).await,
        Command::Volume(Volume::Status(args)) => args.run(client).await,
        Command::Volume(Volume::Claim(command)) => command.run(client).await,
        Command::Volume(Volume::Deregister(args)) => args.run(client).await,
        Command::Volume(Volume::Delete(args)) => args.run(client).await,
        Command::Volume(Volume::AcceptLoss(args)) => args.run(client).await,
        Command::Volume(Volume::Detach(args)) => args.run(client).await,
        Command::Plugin(Plugin::Status(args)) => plugin::status(client, &args.show).await,
        Command::Deployment(Deployment::Status(args)) => args.run(client).await,
        Command::Deployment(Deployment::List { listing, selection }) => {
            let print = async |page: Vec<_>| print_list(client, &page, &listing);
            selection.show(pannier_wire::Deployment::request(client), print).await
        }
        Command::Deployment(Deployment::Promote(args)) => args.deployment(client).await,
        Command::Deployment(Deployment::Fail(args)) => args.fail(client).await,
        Command::Deployment(Deployment::Pause { deployment }) => steer::pause(client, &deployment).await,
        Command::Deployment(Deployment::Resume(args)) => args.resume(client).await,
        Command::Eval(Eval::Status(args)) => args.run(client).await,
        Command::Eval(Eval::List(args)) => args.run(client).await,
        Command::Cluster(command) => command.run(client).await,
        Command::Login(args) => args.run(client).await,
        Command::Job(Job::Tag(command)) => command.run(client).await,
        Command::Acl(command) => command.run(client).await,
        Command::Namespace(command) => command.run(client).await,
        Command::Node(Node::Pool(command)) => command.run(client).await,
        Command::Service(command) => command.run(client).await,
        Command::Var(command) => command.run(client).await,
        Command::Server(command) => command.run(client).await,
        Command::Operator(Operator::Raft(command)) => command.run(client).await,
        Command::Operator(Operator::Scheduler(command)) => command.run(client).await,
        Command::System(System::Gc) => Ok(client.call(endpoint::COLLECT, []).read().await?),
    }
}

async fn any_status(client: &Client, mut args: job_status::Status) -> Result {
    let Some(typed) = &args.show.id else { return args.run(client).await };
    let Found { kind, id, namespace, .. } = find_among(client, &Kind::ALL, typed).await?;
    args.show.id = Some(id);
    let client = &client.within(&namespace);
    match kind {
        Kind::Job => args.run(client).await,
        Kind::Volume => volume_status::status(client, &args.show).await,
        Kind::HostVolume => host_volume::status(client, &args.show).await,
        Kind::Alloc => alloc::status(client, &args.show).await,
        Kind::Node => node::status(client, &args.show).await,
        Kind::Plugin => plugin::status(client, &args.show).await,
        Kind::Deployment => records::deployment_status(client, &args.show).await,
        Kind::Eval => records::eval_status(client, &args.show).await,
    }
}
