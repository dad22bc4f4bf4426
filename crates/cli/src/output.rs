//! Output for programs, and lists in parts.

use clap::Args;
use pannier_client::Request;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::options::Listing;
use crate::terminal::{say, say_json, warn};

impl Listing {
    /// Whether the record itself is wanted, and not its description.
    pub fn is_raw(&self) -> bool {
        self.json || self.template.is_some()
    }

    pub fn print(&self, record: &impl Serialize) -> Result {
        let record = json!(record);
        self.template.as_ref().map_or_else(|| say_json(&record), |template| say_through(template, &record))
    }
}

pub fn say_through(template: &str, record: &Value) -> Result {
    let text = pannier_template::format_data(template, record);
    say(text.map_err(|error| Error::input(format!("Error: the template fails at {error}")))?)
}

#[derive(Args, Default)]
pub struct Selection {
    /// List only those for which this holds, such as 'Status == "running"'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// List at most this many
    #[arg(long, value_name = "COUNT")]
    per_page: Option<u32>,
    /// Where to go on from
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
}

impl Selection {
    pub fn is_set(&self) -> bool {
        self.filter.is_some() || self.per_page.is_some() || self.page_token.is_some()
    }

    /// The note of a next page goes to standard error, so that the output stays what a program expects.
    pub async fn show<T: DeserializeOwned>(
        &self,
        request: Request<(), Vec<T>>,
        print: impl AsyncFnOnce(Vec<T>) -> Result,
    ) -> Result {
        let request = request
            .query("filter", self.filter.as_deref().unwrap_or_default())
            .query("per_page", self.per_page.unwrap_or_default())
            .query("next_token", self.page_token.as_deref().unwrap_or_default());
        let (page, next) = request.page().await?;
        print(page).await?;
        next.inspect(|token| warn(format_args!("\nThere are more. Add -page-token {token}")));
        Ok(())
    }
}

/// For a flag of Nomad's that is accepted, so that scripts run, and has nothing to act on.
pub fn warn_if_given(is_given: bool, flag: &str, why: &str) {
    if is_given {
        warn(format_args!("{flag} has no effect: {why}."));
    }
}
