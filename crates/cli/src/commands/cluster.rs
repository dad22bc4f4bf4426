//! `cluster status`, `rotate` and `token`. `init`, `join` and `leave` work on a machine, and are in the binary's crate.

use clap::Subcommand;
use pannier_hcl::units::parse_duration;
use pannier_model::{AgentRole, Span};
use pannier_wire::{JoinTokenEntry, JoinTokenRequest, MachineEntry, RotationRequest, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{fields, joined, row, table, time};
use crate::options::Listing;
use crate::terminal::{say, section, warn};

#[derive(Subcommand)]
pub enum Cluster {
    /// Show the authority, and each machine's certificate
    Status(Listing),
    /// Replace the authority. No task pauses
    Rotate {
        /// How long agents' certificates last from now on, such as 72h
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        certificate_lifetime: Option<Span>,
        /// End a rotation now. The machines that it waits for then have to join again
        #[arg(long, conflicts_with = "certificate_lifetime")]
        finish: bool,
    },
    /// Work with the tokens that let machines join
    #[command(subcommand)]
    Token(Token),
}

#[derive(Subcommand)]
pub enum Token {
    /// Print a new join token
    Create {
        /// It lets servers join too. A server can read every secret of the cluster
        #[arg(long)]
        server: bool,
        /// How long it lasts [default: 1h]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        ttl: Option<Span>,
        /// How many machines may join with it [default: any number]
        #[arg(long, value_name = "COUNT")]
        uses: Option<u32>,
    },
    /// List the join tokens
    List(Listing),
    /// Revoke a join token. The machines that have used it stay
    Revoke {
        /// Its ID, or the start of that
        id: String,
    },
}

impl Cluster {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Status(listing) => status(client, &listing).await,
            Self::Rotate { finish: true, .. } => {
                client.call(endpoint::FINISH_ROTATION, []).send().await?;
                say("Only the current authority is trusted now.")
            }
            Self::Rotate { certificate_lifetime: lifetime, .. } => {
                client.call(endpoint::ROTATE_AUTHORITY, []).body(&RotationRequest { lifetime }).send().await?;
                say(
                    "A new authority signs now. The earlier one is dropped once every agent has renewed its certificate,",
                )?;
                say("which `pannier cluster status` shows. All join tokens have ended.")
            }
            Self::Token(command) => command.run(client).await,
        }
    }
}

async fn status(client: &Client, listing: &Listing) -> Result {
    let known = client.call(endpoint::CERTIFICATES, []).read().await?;
    if listing.is_raw() {
        return listing.print(&known);
    }
    let (current, retiring) = known.authorities.split_first().ok_or_else(|| Error::garbled("it has no authority"))?;
    say(fields! {
        "Authority" => client.id(current.id),
        "Authority Expires" => time(current.expiration_time),
        "Still Trusted" => joined(retiring.iter().map(|authority| client.id(authority.id))),
        "Certificate Lifetime" => known.lifetime,
    })?;
    let line = |machine: &MachineEntry| {
        row![
            client.id(machine.id),
            machine.name,
            machine.role,
            time(machine.expiration_time),
            machine.holds_up_rotation
        ]
    };
    section("Machines", table("ID|Name|Role|Certificate Expires|Holds Up Rotation", known.machines.iter().map(line)))
}

impl Token {
    async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create { server, ttl, uses } => {
                let role = if server { AgentRole::Server } else { AgentRole::Node };
                let request = JoinTokenRequest { role, lifetime: ttl, uses_max: uses };
                let made = client.call(endpoint::CREATE_JOIN_TOKEN, []).body(&request).read().await?;
                // Only the token is on standard output, for scripts.
                warn(format_args!(
                    "Join token {} lasts until {}. On the new machine: sudo pannier cluster join{} TOKEN",
                    client.id(made.entry.id),
                    time(made.entry.expiration_time),
                    if server { " -server" } else { "" },
                ));
                say(made.token.0)
            }
            Self::List(listing) => {
                let tokens = client.call(endpoint::JOIN_TOKENS, []).read().await?;
                if listing.is_raw() {
                    return listing.print(&tokens);
                }
                let line = |token: &JoinTokenEntry| {
                    let uses_max = token.uses_max.map_or("any".into(), |most| most.to_string());
                    row![client.id(token.id), token.role, time(token.expiration_time), token.uses, uses_max]
                };
                say(table("ID|Role|Expires|Uses|Max Uses", tokens.iter().map(line)))
            }
            Self::Revoke { id } => revoke(client, &id).await,
        }
    }
}

async fn revoke(client: &Client, typed: &str) -> Result {
    let tokens = client.call(endpoint::JOIN_TOKENS, []).read().await?;
    let ids = tokens.iter().map(|token| token.id.to_string());
    let matching: Vec<_> = ids.filter(|id| !typed.is_empty() && id.starts_with(typed)).collect();
    // What was typed is not quoted, since it may be the token itself.
    let [id] = &matching[..] else {
        return Err(Error::input(format!("{} join tokens have such an ID; see `cluster token list`.", matching.len())));
    };
    client.call(endpoint::REVOKE_JOIN_TOKEN, [id]).send().await?;
    say(format_args!("Join token {} is revoked.", client.id(id)))
}
