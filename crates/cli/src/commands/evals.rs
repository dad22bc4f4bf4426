//! `eval list` and `eval delete`.

use clap::{ArgGroup, Args};
use pannier_wire::{EvalDeletion, Evaluation, endpoint};

use crate::client::Client;
use crate::error::Result;
use crate::lookup::Listed;
use crate::options::Listing;
use crate::output::Selection;
use crate::show::print_list;
use crate::terminal::{confirm, say};

#[derive(Args)]
pub struct List {
    /// Only this job's
    #[arg(long)]
    job: Option<String>,
    /// Only those with this status
    #[arg(long)]
    status: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    selection: Selection,
}

impl List {
    pub async fn run(self, client: &Client) -> Result {
        let request = Evaluation::request(client).query("job", self.job.unwrap_or_default());
        let request = request.query("status", self.status.unwrap_or_default());
        self.selection.show(request, async |page| print_list(client, &page, &self.listing)).await
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub struct Delete {
    /// All for which this holds
    #[arg(long, group = "which", value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Do not ask before deleting by a filter
    #[arg(long)]
    yes: bool,
    /// The whole ID
    #[arg(group = "which")]
    id: Option<String>,
}

impl Delete {
    pub async fn run(self, client: &Client) -> Result {
        if let Some(filter) = self.filter.as_ref().filter(|_| !self.yes) {
            let found = client.call(endpoint::COUNT_EVALS, []).query("filter", filter).read().await?;
            confirm(format_args!("Delete up to {} evaluations?", found.count))?;
        }
        let body = EvalDeletion { ids: Vec::from_iter(self.id), filter: self.filter.unwrap_or_default() };
        match client.call(endpoint::DELETE_EVALS, []).body(&body).read().await?.count {
            0 => say("No evaluations were deleted"),
            count => say(format_args!("Successfully deleted {count} evaluation{}", if count == 1 { "" } else { "s" })),
        }
    }
}
