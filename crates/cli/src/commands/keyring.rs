//! `operator root keyring`.

use clap::Subcommand;
use pannier_wire::{RootKey, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::format::{row, table, time};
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
            Self::Keyring(Keyring::List) => client.call(endpoint::KEYS, []).read().await?,
            Self::Keyring(Keyring::Rotate { full }) => {
                Vec::from_iter(client.call(endpoint::ROTATE_KEYS, []).query("full", full).read().await?.key)
            }
        };
        let line = |key: &RootKey| row![client.id(key.id), key.state, time(key.create_time)];
        say(table("Key|State|Create Time", keys.iter().map(line)))
    }
}
