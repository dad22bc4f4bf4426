//! `ui`.

use std::process::{Command, Stdio};

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::client::Client;
use crate::error::Result;
use crate::lookup::{Found, Kind, find_among};
use crate::terminal::{say, warn};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Args)]
pub struct Ui {
    /// Open the sign-in form first. There are no one-time tokens, and no token is put in an address
    #[arg(long)]
    authenticate: bool,
    /// Print the address, and open no browser
    #[arg(long)]
    show_url: bool,
    /// A job, allocation, node, volume or plugin. Without it, the overview is opened
    id: Option<String>,
}

impl Ui {
    pub async fn run(self, client: &Client) -> Result {
        let mut url = client.address();
        // They would be printed, and seen in the list of processes.
        let _ = (url.set_username(""), url.set_password(None));
        let page = match &self.id {
            Some(typed) => page_of(client, typed).await?,
            None => String::new(),
        };
        url.set_path(&format!("{}/ui/{page}", url.path().trim_end_matches('/')));
        if let Some(namespace) = client.namespace.as_ref().filter(|_| self.id.is_none()) {
            url.query_pairs_mut().append_pair("namespace", namespace);
        }
        if self.authenticate {
            url.set_fragment(Some("sign-in"));
            warn("Pannier has no one-time tokens, so paste your token into the page's form.");
        }
        if self.show_url {
            return say(format_args!("URL for web UI: {url}"));
        }
        say(format_args!("Opening URL {:?}", url.as_str()))?;
        // It may last as long as the browser does, so it is not waited for.
        let mut opener = Command::new("xdg-open");
        if let Err(error) = opener.arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
            warn(format_args!("No browser was opened, since xdg-open cannot run: {error}"));
        }
        Ok(())
    }
}

async fn page_of(client: &Client, typed: &str) -> Result<String> {
    let kinds = [Kind::Job, Kind::Volume, Kind::Alloc, Kind::Node, Kind::Plugin];
    let Found { kind, id, namespace, .. } = find_among(client, &kinds, typed).await?;
    let escaped = |text| utf8_percent_encode(text, RESERVED);
    Ok(match kind {
        Kind::Job | Kind::Volume => format!("{}s/{}@{}", kind.noun(), escaped(&id), escaped(&namespace)),
        _ => format!("{}s/{}", kind.noun(), escaped(&id)),
    })
}
