//! The flags that many commands have.

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "General options")]
pub struct General {
    /// The agent's URL [default: $PANNIER_ADDR, $NOMAD_ADDR or http://127.0.0.1:4646]
    #[arg(long, global = true, value_name = "URL")]
    pub address: Option<String>,
    /// A stored context, in place of the variables [default: $PANNIER_CONTEXT, or without an address the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// A namespace, or * for all [default: $PANNIER_NAMESPACE, $NOMAD_NAMESPACE or default]
    #[arg(long, global = true)]
    pub namespace: Option<String>,
    /// Refuse to act on a cluster of another region [default: $PANNIER_REGION or $NOMAD_REGION]
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The secret of an ACL token [default: $PANNIER_TOKEN or $NOMAD_TOKEN]
    #[arg(long, global = true, value_name = "SECRET")]
    pub token: Option<String>,
    /// The authority that signed the agent's certificate [default: $NOMAD_CACERT]
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_cert: Option<String>,
    /// A directory of such authorities [default: $NOMAD_CAPATH]
    #[arg(long, global = true, value_name = "DIR")]
    pub ca_path: Option<String>,
    /// A certificate to show to the agent [default: $NOMAD_CLIENT_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    pub client_cert: Option<String>,
    /// That certificate's key [default: $NOMAD_CLIENT_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    pub client_key: Option<String>,
    /// The name to expect in the agent's certificate [default: $NOMAD_TLS_SERVER_NAME]
    #[arg(long, global = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Trust any certificate, and so anyone on the way [default: $NOMAD_SKIP_VERIFY]
    #[arg(long, global = true)]
    pub tls_skip_verify: bool,
    /// Show whole IDs and more detail
    #[arg(long, global = true)]
    pub verbose: bool,
    /// Leave states without colour, also on a terminal [default: $NO_COLOR]
    #[arg(long, global = true)]
    pub no_color: bool,
    /// Colour them in a pipe too
    #[arg(long, global = true)]
    pub force_color: bool,
}

/// One record, or the list of them.
#[derive(Args, Default)]
pub struct Show {
    #[command(flatten)]
    pub listing: Listing,
    /// Print only the first section
    #[arg(long)]
    pub short: bool,
    /// An ID or the start of one. Without it, all are listed
    pub id: Option<String>,
}

#[derive(Args, Default)]
pub struct Listing {
    /// Print the API's JSON
    #[arg(long)]
    pub json: bool,
    /// Print that through a Go template
    #[arg(short = 't', conflicts_with = "json")]
    pub template: Option<String>,
}
