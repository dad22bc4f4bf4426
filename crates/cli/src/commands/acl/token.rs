//! `acl token`.

use clap::{Args, Subcommand};
use pannier_client::Request;
use pannier_model::TokenType;
use pannier_wire::{self as wire, Link, TokenEntry, TokenRequest, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{pairs, row, table, time};
use crate::options::Listing;
use crate::show::print_all;
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Token {
    /// Create a token
    Create {
        #[command(flatten)]
        parts: Parts,
        /// How long it lasts, such as 8h [default: for ever]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<String>,
    },
    /// Change a token. What is not given stays
    Update {
        #[command(flatten)]
        parts: Parts,
        accessor: String,
    },
    /// Delete a token
    Delete { accessor: String },
    /// Show a token
    Info {
        #[command(flatten)]
        listing: Listing,
        accessor: String,
    },
    /// Show the token that is in use
    #[command(name = "self")]
    Own(Listing),
    /// List the tokens
    List(Listing),
}

#[derive(Args)]
pub struct Parts {
    #[command(flatten)]
    listing: Listing,
    #[arg(long)]
    name: Option<String>,
    /// [default: client]
    #[arg(long = "type", value_name = "TYPE", value_parser = ["client", "management"])]
    token_type: Option<String>,
    /// Recorded for Nomad's tools. There is one region
    #[arg(long)]
    global: bool,
    /// A policy's name; may be repeated
    #[arg(long)]
    policy: Vec<String>,
    /// A role's ID; may be repeated
    #[arg(long, value_name = "ID")]
    role_id: Vec<String>,
    /// A role's name; may be repeated
    #[arg(long, value_name = "NAME")]
    role_name: Vec<String>,
}

impl Parts {
    async fn put(self, request: Request<TokenRequest, wire::Token>, earlier: wire::Token) -> Result {
        let token_type = self.token_type.and_then(|word| word.parse().ok());
        let by_id = self.role_id.into_iter().map(|id| Link { id, name: String::new() });
        let roles: Vec<_> = by_id.chain(self.role_name.into_iter().map(Link::named)).collect();
        // A token that becomes a management token loses both.
        let keeps = token_type != Some(TokenType::Management);
        let body = TokenRequest {
            name: self.name.or(Some(earlier.entry.name)),
            token_type: token_type.or(Some(earlier.entry.token_type)),
            global: self.global.then_some(true),
            policies: if keeps && self.policy.is_empty() { earlier.entry.policies.0 } else { self.policy },
            roles: if keeps && roles.is_empty() { earlier.entry.roles } else { roles },
            lifetime: earlier.lifetime.into(),
            ..TokenRequest::default()
        };
        show(&request.body(&body).read().await?, &self.listing)
    }
}

pub fn show(token: &wire::Token, listing: &Listing) -> Result {
    if listing.is_raw() {
        return listing.print(token);
    }
    let entry = &token.entry;
    let mut lines = vec![
        ("Accessor ID", entry.accessor.to_string()),
        ("Secret ID", token.secret.0.clone()),
        ("Name", entry.name.clone()),
        ("Type", entry.token_type.to_string()),
        ("Global", entry.global.to_string()),
        ("Create Time", time(entry.create_time)),
        ("Expiry Time", entry.expiration_time.map(time).unwrap_or_default()),
        ("Create Index", entry.indexes.create_index.to_string()),
        ("Modify Index", entry.indexes.modify_index.to_string()),
    ];
    if entry.token_type == TokenType::Management {
        lines.extend([("Policies", "n/a".into()), ("Roles", "n/a".into())]);
        return say(pairs(lines));
    }
    lines.push(("Policies", format!("[{}]", entry.policies.join(" "))));
    say(pairs(lines))?;
    match &entry.roles[..] {
        [] => section("Roles", "<none>"),
        roles => section("Roles", table("ID|Name", roles.iter().map(|role| row![role.id, role.name]))),
    }
}

fn line(token: &TokenEntry) -> Vec<String> {
    let end = token.expiration_time.and_then(|end| end.0);
    let has_expired = end.is_some_and(|end| i128::from(end.0) <= jiff::Timestamp::now().as_nanosecond());
    row![token.name, token.token_type, token.global, token.accessor, has_expired]
}

impl Token {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Create { parts, ttl } => {
                let blank = wire::Token { lifetime: ttl.unwrap_or_default(), ..wire::Token::default() };
                parts.put(client.call(endpoint::CREATE_TOKEN, []), blank).await
            }
            Self::Update { parts, accessor } => {
                let earlier = client.call(endpoint::TOKEN, [&accessor]).read().await?;
                parts.put(client.call(endpoint::UPDATE_TOKEN, [&accessor]), earlier).await
            }
            Self::Delete { accessor } => {
                client.call(endpoint::DELETE_TOKEN, [&accessor]).send().await?;
                say(format_args!("Token {accessor} successfully deleted"))
            }
            Self::Info { listing, accessor } => {
                show(&client.call(endpoint::TOKEN, [&accessor]).read().await?, &listing)
            }
            Self::Own(listing) => show(&client.call(endpoint::OWN_TOKEN, []).read().await?, &listing),
            Self::List(listing) => {
                let tokens = client.call(endpoint::TOKENS, []).read().await?;
                print_all(&tokens, "tokens", &listing, "Name|Type|Global|Accessor ID|Expired", line)
            }
        }
    }
}
