//! `pannier cluster init`, `join` and `leave`: they set a machine up as a member of a closed cluster, and undo that.

mod address;
mod checks;
mod init;
mod introduction;
mod join;
mod leave;
mod machine;
mod membership;
mod unit;

use std::net::IpAddr;
use std::process::ExitCode;

use anyhow::ensure;

use self::machine::Places;

/// Sets up this machine.
#[derive(clap::Parser)]
#[command(name = "pannier cluster", bin_name = "pannier cluster")]
pub enum Command {
    /// Make this machine the first server and node of a new cluster, with TLS and ACLs
    Init(init::Init),
    /// Add this machine to a cluster
    Join(join::Join),
    /// Move this machine's work away, take it out of its cluster, and remove what init or join has made
    Leave(leave::Leave),
}

/// The flags of both `init` and `join`.
#[derive(clap::Args)]
struct Setup {
    /// The address at which the other machines reach this one [default: found by itself]
    #[arg(long, value_name = "IP")]
    advertise: Option<IpAddr>,
    /// Its name in the cluster [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// Its datacenter [default: dc1]
    #[arg(long, value_name = "NAME")]
    dc: Option<String>,
    /// A name for a server's certificate, by which browsers reach it; may be repeated
    #[arg(long, value_name = "NAME")]
    dns_name: Vec<String>,
    /// Where the agent keeps its state [default: /var/lib/pannier]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<std::path::PathBuf>,
    /// Only check the machine, and change nothing
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    places: Places,
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    ensure!(rustix::process::geteuid().is_root(), "this sets up the machine, so run it with sudo");
    let outcome = match command {
        Command::Init(init) => init.run().await,
        Command::Join(join) => join.run().await,
        Command::Leave(leave) => leave.run().await,
    };
    outcome.map(|()| ExitCode::SUCCESS)
}

/// The work goes on if nobody reads it, or the machine would be left half made.
fn tell(text: impl std::fmt::Display) {
    let _unread = pannier_cli::say(text);
}
