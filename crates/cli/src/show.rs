//! What the commands share that show one record, or the list of them.

use pannier_wire::Endpoint;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::Client;
use crate::error::Result;
use crate::format::table;
use crate::lookup::{Kind, Listed, find, list};
use crate::options::{Listing, Show};
use crate::terminal::say;

pub fn print_list<T: Listed>(client: &Client, records: &[T], listing: &Listing) -> Result {
    match T::KIND {
        _ if listing.is_raw() => listing.print(&records),
        _ if !records.is_empty() => say(T::table(client, records)),
        Kind::Job => say("No running jobs"),
        kind @ (Kind::Volume | Kind::Plugin) => say(format_args!("No CSI {}s", kind.noun())),
        kind => say(format_args!("No {}s found", kind.noun())),
    }
}

/// Fetches the record that is to be described, with a client for its namespace. If the list or the JSON was asked for,
/// it prints that instead.
pub async fn record_to_show<Entry: Listed, Record: DeserializeOwned>(
    client: &Client,
    detail: Endpoint<(), Record, 1>,
    show: &Show,
) -> Result<Option<(Client, Record)>> {
    let Some(typed) = &show.id else {
        return print_list(client, &list::<Entry>(client, "").await?, &show.listing).map(|()| None);
    };
    let entry: Entry = find(client, typed).await?;
    let client = client.within(entry.namespace());
    let request = client.call(detail, [&entry.id()]);
    if show.listing.is_raw() {
        return show.listing.print(&request.json().await?).map(|()| None);
    }
    Ok(Some((client, request.read().await?)))
}

/// A list of records that need no lookup, such as policies.
pub fn print_all<T: Serialize>(
    records: &[T],
    plural: &str,
    listing: &Listing,
    header: &str,
    line: fn(&T) -> Vec<String>,
) -> Result {
    match records {
        all if listing.is_raw() => listing.print(&all),
        [] => say(format_args!("No {plural} found")),
        all => say(table(header, all.iter().map(line))),
    }
}
