//! `import`: from a running Nomad cluster to files, and from those to Pannier. Nomad is only ever read.

mod apply;
mod claims;
mod export;
mod json;
mod kind;
mod nomad;
mod volume_file;

use std::path::PathBuf;

use clap::Args;
use pannier_wire::endpoint;

use self::nomad::Nomad;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::options::General;

#[derive(Args)]
pub struct Import {
    /// The URL of a Nomad agent
    #[arg(long, value_name = "URL")]
    from: String,
    /// Nomad's ACL token. Only a management token sees everything
    #[arg(long, env = "PANNIER_IMPORT_TOKEN", hide_env_values = true, value_name = "SECRET")]
    from_token: Option<String>,
    /// The authority that signed Nomad's certificate
    #[arg(long, value_name = "FILE")]
    from_ca_cert: Option<PathBuf>,
    /// A certificate to show to Nomad
    #[arg(long, value_name = "FILE", requires = "from_client_key")]
    from_client_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "from_client_cert")]
    from_client_key: Option<PathBuf>,
    /// Load the directory's files into Pannier, instead of writing them
    #[arg(long)]
    apply: bool,
    /// With -apply, start only this job, even if it was stopped; may be repeated
    #[arg(long, requires = "apply", value_name = "[NAMESPACE/]ID")]
    job: Vec<String>,
    dir: PathBuf,
}

/// Pannier names itself when it refuses a path, even to a caller without a token. No job has an empty ID.
async fn is_pannier(client: &Client) -> Result<bool> {
    match client.call(endpoint::EXPLAIN_JOB, [""]).json().await {
        Err(pannier_client::Error::Refused { message, .. }) => Ok(message.starts_with("Pannier")),
        outcome => Ok(outcome.map(|_| false)?),
    }
}

impl Import {
    pub async fn run(self, general: &General) -> Result {
        let tls = pannier_https::Tls {
            authorities: Vec::from_iter(self.from_ca_cert),
            identity: self.from_client_cert.zip(self.from_client_key),
            ..Default::default()
        };
        let source = Client::of_another_cluster(&self.from, &tls, self.from_token)?;
        let pannier = Client::new(general)?;
        if is_pannier(&source).await? {
            return Err(Error::input(
                "Error: -from is a Pannier agent; to copy Pannier's state, use `operator snapshot`",
            ));
        }
        let nomad = Nomad::new(source);
        if !self.apply {
            let checker = is_pannier(&pannier).await.unwrap_or(false).then_some(&pannier);
            return export::run(&nomad, checker, &self.dir).await;
        }
        // NOMAD_ADDR is likely to be set, and to name Nomad.
        if !is_pannier(&pannier).await? {
            return Err(Error::input("Error: the agent to load into is not Pannier's; set -address or PANNIER_ADDR"));
        }
        apply::run(&nomad, &pannier, &self.dir, &self.job).await
    }
}
