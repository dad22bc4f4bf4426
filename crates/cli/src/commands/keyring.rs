//! `operator root keyring`.

use clap::Subcommand;
use serde_json::Value;

use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, table, time};
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Root {
    /// List or rotate the keys
    #[command(subcommand)]
    Keyring(Keyring),
}

#[derive(Subcommand)]
pub enum Keyring {
    /// List the keys
    List,
    /// Make new keys, and use those from now on
    Rotate {
        /// Also seal every variable again
        #[arg(long)]
        full: bool,
    },
}

impl Root {
    pub async fn run(self, client: &Client) -> Result {
        let keys = match self {
            Self::Keyring(Keyring::List) => client.get(&["operator", "keyring", "keys"]).page().await?.0,
            Self::Keyring(Keyring::Rotate { full }) => {
                vec![client.put(&["operator", "keyring", "rotate"]).query("full", full).json().await?["Key"].take()]
            }
        };
        let line = |key: &Value| vec![client.id(key, "KeyID"), key.text("State"), time(&key["CreateTime"])];
        say(table("Key|State|Create Time", keys.iter().map(line)))
    }
}
