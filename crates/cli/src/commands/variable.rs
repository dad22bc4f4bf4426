//! `var put`, `var get`, `var list`, `var purge` and `var init`. `var lock` has a file of its own.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::{Args, Subcommand, ValueEnum};
use pannier_client::Request;
use pannier_hcl::Source;
use pannier_jobspec::{VariableFile, parse_variable};
use pannier_model::Items;
use pannier_wire::{Variable, VariableEntry, VariableRequest, endpoint};
use reqwest::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_bytes;
use crate::format::{fields, properties, row, table, time};
use crate::output::{Selection, say_through};
use crate::terminal::{say, say_json, section, warn, write_raw};

#[derive(Subcommand)]
pub enum Var {
    /// Create a variable, or with -force or -check-index replace it
    Put(Put),
    /// Show a variable
    Get {
        /// Print only this item's value
        #[arg(long)]
        item: Option<String>,
        /// [default: table in a terminal, and otherwise json]
        #[arg(long)]
        out: Option<Output>,
        #[command(flatten)]
        template: Template,
        path: String,
    },
    /// List the variables
    List {
        /// [default: table in a terminal, and otherwise json]
        #[arg(long)]
        out: Option<Output>,
        #[command(flatten)]
        template: Template,
        #[command(flatten)]
        selection: Selection,
        prefix: Option<String>,
    },
    /// Remove a variable for good
    Purge {
        /// Only if the variable is at this index
        #[arg(long)]
        check_index: Option<u64>,
        path: String,
    },
    /// Run a command while holding the lock on a variable
    Lock(super::lock::Lock),
    /// Write an example file for `var put`
    Init {
        #[arg(long, value_parser = ["hcl", "json"], default_value = "hcl")]
        out: String,
        /// Say nothing on success
        #[arg(long)]
        quiet: bool,
        file: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Table,
    Json,
    Hcl,
    /// Only the paths
    Terse,
    GoTemplate,
    None,
}

#[derive(Args)]
pub struct Template {
    /// The template of -out=go-template
    #[arg(long, required_if_eq("out", "go-template"))]
    template: Option<String>,
}

impl Template {
    /// Scripts get JSON.
    fn choose(&self, out: Option<Output>, in_terminal: Output) -> Result<Output> {
        match (out, &self.template) {
            (None | Some(Output::GoTemplate), Some(_)) => Ok(Output::GoTemplate),
            (Some(_), Some(_)) => Err(Error::input("-template is only for -out=go-template")),
            (out, None) => Ok(out.unwrap_or(if io::stdout().is_terminal() { in_terminal } else { Output::Json })),
        }
    }

    fn print(&self, record: &impl Serialize) -> Result {
        say_through(self.template.as_deref().unwrap_or_default(), &json!(record))
    }
}

#[derive(Args)]
pub struct Put {
    /// Only if the variable is at this index, or with 0 if there is none
    #[arg(long)]
    check_index: Option<u64>,
    /// Replace whatever is there
    #[arg(long, conflicts_with = "check_index")]
    force: bool,
    /// Accepted for Nomad's scripts. The format is recognised.
    #[arg(long = "in", value_parser = ["hcl", "json"])]
    _format: Option<String>,
    /// [default: none in a terminal, and otherwise json]
    #[arg(long)]
    out: Option<Output>,
    #[command(flatten)]
    template: Template,
    /// A path, a specification as @FILE or -, or both. Then items as KEY=VALUE, KEY=@FILE or KEY=-
    #[arg(required = true, value_name = "PATH|@FILE|KEY=VALUE")]
    words: Vec<String>,
}

/// Slashes around a path do not count.
fn trimmed(path: &str) -> &str {
    path.trim_matches('/')
}

/// One item of a variable.
pub async fn item(client: &Client, path: &str, name: &str) -> Result<String> {
    let variable = client.call(endpoint::VARIABLE, [trimmed(path)]).read().await?;
    let value = variable.items.and_then(|mut items| items.remove(name));
    value.ok_or_else(|| Error::input(format!("Variable {path:?} has no item {name:?}")))
}

impl Var {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Put(put) => put.run(client).await,
            Self::Lock(lock) => lock.run(client).await,
            Self::Get { item: Some(name), path, .. } => {
                let value = item(client, &path, &name).await?;
                if io::stdout().is_terminal() { say(value) } else { write_raw(io::stdout(), value.as_bytes()) }
            }
            Self::Get { item: None, out, template, path } => {
                let variable = client.call(endpoint::VARIABLE, [trimmed(&path)]).read().await?;
                print(&variable, template.choose(out, Output::Table)?, &template)
            }
            Self::List { out, template, selection, prefix } => {
                let out = template.choose(out, Output::Table)?;
                let line = |each: &VariableEntry| row![each.namespace, each.path, time(each.modify_time)];
                let print = async |found: Vec<VariableEntry>| match out {
                    Output::Json => say_json(&json!(found)),
                    Output::GoTemplate => template.print(&found),
                    Output::Terse => found.iter().try_for_each(|each| say(&each.path)),
                    Output::Hcl | Output::None => {
                        Err(Error::input("A list is shown as table, json, terse or go-template"))
                    }
                    Output::Table if found.is_empty() => say("No variables found"),
                    Output::Table => say(table("Namespace|Path|Last Updated", found.iter().map(line))),
                };
                selection
                    .show(client.call(endpoint::VARIABLES, []).query("prefix", prefix.unwrap_or_default()), print)
                    .await
            }
            Self::Purge { check_index, path } => {
                checked(client.call(endpoint::PURGE_VARIABLE, [trimmed(&path)]), check_index).await?;
                say(format_args!("Successfully purged variable {path:?}!"))
            }
            Self::Init { out, quiet, file } => {
                let file = file.unwrap_or(format!("spec.nv.{out}"));
                let path = "nomad/jobs/example";
                let items = Items::from([("key".into(), "value".into())]);
                let text = match out.as_str() {
                    "json" => format!("{:#}\n", json!({"Namespace": "default", "Path": path, "Items": items})),
                    _ => as_hcl(
                        &VariableEntry { namespace: "default".into(), path: path.into(), ..VariableEntry::default() },
                        &items,
                    ),
                };
                let written = fs::File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes()));
                written.map_err(|error| Error::input(format!("Cannot create {file:?}: {error}")))?;
                if quiet { Ok(()) } else { say(format_args!("Example variable specification written to {file}")) }
            }
        }
    }
}

/// The reply to a conflict has the variable's secrets, and is not shown.
async fn checked<Body, Reply: DeserializeOwned>(
    request: Request<Body, Reply>,
    check_index: Option<u64>,
) -> Result<Reply> {
    let request = check_index.into_iter().fold(request, |request, expected| request.query("cas", expected));
    match request.read().await {
        Err(pannier_client::Error::Refused { status: StatusCode::CONFLICT, message }) => {
            let present = serde_json::from_str::<VariableEntry>(&message).unwrap_or_default();
            let found = present.indexes.modify_index;
            let Some(expected) = check_index.filter(|_| present.lock.is_none()) else {
                return Err(Error::input("The variable is locked, so nothing was changed."));
            };
            Err(Error::input(format!(
                "Check-and-set conflict: the variable is at index {found}, not {expected}, so nothing was changed.\n\
                 Pass -check-index={found} to go ahead."
            )))
        }
        outcome => Ok(outcome?),
    }
}

/// `-` is standard input.
fn read(name: &str) -> Result<String> {
    let (name, bytes) = read_bytes(Path::new(name))?;
    pannier_text::decode(&bytes).map_err(|error| Error::input(format!("Error: cannot read {name}: {error}")))
}

impl Put {
    async fn run(self, client: &Client) -> Result {
        if self.words.iter().filter(|word| *word == "-" || word.ends_with("=-")).count() > 1 {
            return Err(Error::input("Standard input can be read only once"));
        }
        let out = self.template.choose(self.out, Output::None)?;
        let mut file = VariableFile::default();
        let mut path = None;
        let mut items = Vec::new();
        for (position, word) in self.words.iter().enumerate() {
            match (word.strip_prefix('@').or((word == "-").then_some(word)), word.split_once('=')) {
                (Some(name), _) if position < 2 => {
                    file = parse_variable(&Source::new(name, &read(name)?)).map_err(Error::Input)?;
                }
                (_, Some((name, value))) if !name.is_empty() => {
                    let from = value.strip_prefix('@').or((value == "-").then_some(value));
                    let plain = value.strip_prefix('\\').filter(|rest| rest.starts_with('@')).unwrap_or(value);
                    items.push((name.to_owned(), from.map_or(Ok(plain.into()), read)?));
                }
                _ if position == 0 => path = Some(word.clone()),
                _ => return Err(Error::input(format!("Argument {} is not KEY=VALUE", position + 1))),
            }
        }
        // As in Nomad, an empty value removes the item.
        for (name, value) in items {
            drop(if value.is_empty() { file.items.remove(&name) } else { file.items.insert(name, value) });
        }
        let path = path.or(Some(file.path)).filter(|path| !path.is_empty());
        let path = path.ok_or_else(|| Error::input("Name the variable's path first, or in its file"))?;
        let client = if client.namespace.is_some() { client } else { &client.within(&file.namespace) };
        let check_index = (!self.force).then(|| self.check_index.unwrap_or(file.modify_index));
        let body = VariableRequest { items: Some(file.items), ..VariableRequest::default() };
        let stored = checked(client.call(endpoint::PUT_VARIABLE, [trimmed(&path)]).body(&body), check_index).await?;
        if out == Output::None {
            let indexes = &stored.entry.indexes;
            let verb = if indexes.create_index == indexes.modify_index { "Created" } else { "Updated" };
            warn(format_args!("{verb} variable {path:?} with modify index {}", indexes.modify_index));
        }
        print(&stored, out, &self.template)
    }
}

fn as_hcl(entry: &VariableEntry, items: &Items) -> String {
    let mut text = format!("namespace = {}\npath      = {}\n", json!(entry.namespace), json!(entry.path));
    if entry.indexes.modify_index > 0 {
        text += &format!("\nmodify_index = {}\n", entry.indexes.modify_index);
    }
    let line = |(name, value)| format!("  {} = {}\n", json!(name), json!(value)).replace("${", "\\u0024{");
    text + "\nitems = {\n" + &items.iter().map(line).collect::<String>() + "}\n"
}

fn print(variable: &Variable, out: Output, template: &Template) -> Result {
    let entry = &variable.entry;
    let items = variable.items.clone().unwrap_or_default();
    match out {
        Output::GoTemplate => template.print(variable),
        Output::None => Ok(()),
        Output::Json => say_json(&json!(variable)),
        Output::Hcl => say(as_hcl(entry, &items).trim_end()),
        Output::Terse => say(&entry.path),
        Output::Table => {
            say(fields! {
                "Namespace" => entry.namespace,
                "Path" => entry.path,
                "Create Time" => time(entry.create_time),
                "Modify Time" => time(entry.modify_time),
                "Check Index" => entry.indexes.modify_index,
            })?;
            section("Items", properties(&items))
        }
    }
}
