//! Loads the files into Pannier. What it has already stays as it is, so a run can be repeated.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pannier_wire::{JobRequest, Plugin, TagRequest, VariableRequest, VolumesRequest, endpoint};
use serde_json::Value;

use super::claims;
use super::json::Fields;
use super::kind::Kind;
use super::nomad::Nomad;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::{read_source, typed};
use crate::terminal::{say, warn};

/// For a plugin that this run has started to answer, so that its volumes can be registered.
const PLUGIN_PATIENCE: Duration = Duration::from_secs(60);

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_ours = |path: &Path| path.extension().is_some_and(|kind| kind == "json" || kind == "hcl");
    let mut found: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files(&path) } else { Vec::from_iter(is_ours(&path).then_some(path)) })
        .collect();
    found.sort();
    found
}

/// Every file is read before anything is changed.
fn read_all(dir: &Path, kind: Kind) -> Result<Vec<(Kind, PathBuf, Value)>> {
    let read = |path: PathBuf| {
        let source = read_source(&path)?;
        let record = match kind {
            Kind::Volume => pannier_jobspec::parse_volume_with(&source, &Default::default())?.value,
            Kind::Job => pannier_jobspec::parse_job(&source, &Default::default())?,
            _ => serde_json::from_str::<serde_json::Map<_, _>>(source.text())
                .map_err(|error| {
                    Error::input(format!("Error: {} is not a JSON object, at line {}", path.display(), error.line()))
                })?
                .into(),
        };
        Ok((kind, path, record))
    };
    files(&dir.join(kind.dir())).into_iter().map(read).collect()
}

fn plugins_of(job: &Value) -> impl Iterator<Item = &str> {
    let tasks = job["TaskGroups"].items().iter().flat_map(|group| group["Tasks"].items());
    tasks.filter_map(|task| task["CSIPluginConfig"]["ID"].as_str())
}

fn is_named(job: &Value, name: &str) -> bool {
    name == format!("{}/{}", job.str("Namespace"), job.str("ID"))
        || (name == job.str("ID") && job["Namespace"] == "default")
}

pub(super) async fn run(nomad: &Nomad, pannier: &Client, dir: &Path, named: &[String]) -> Result {
    let mut records = Vec::new();
    for kind in Kind::ALL {
        records.extend(read_all(dir, kind)?);
    }
    let has_file = |name: &&String| records.iter().any(|(kind, _, job)| *kind == Kind::Job && is_named(job, name));
    match named.iter().find(|name| !has_file(name)) {
        Some(name) => return Err(Error::input(format!("Error: {} has no job {name:?}", dir.display()))),
        None if records.is_empty() => {
            return Err(Error::input(format!("Error: {} has nothing to load", dir.display())));
        }
        None => {}
    }
    let is_chosen =
        |job: &Value| if named.is_empty() { job["Stop"] != true } else { named.iter().any(|name| is_named(job, name)) };
    records.retain(|(kind, _, record)| *kind != Kind::Job || is_chosen(record));
    records.sort_by_key(|(kind, _, record)| match kind {
        Kind::Job if plugins_of(record).next().is_some() => 1,
        Kind::Volume => 2,
        Kind::Job => 3,
        _ => 0,
    });

    let mut failures = 0;
    let mut starting = Vec::new();
    for (kind, path, record) in &records {
        if let Some(at) = starting.iter().position(|plugin| record["PluginID"] == *plugin) {
            await_plugin(pannier, starting.swap_remove(at)).await;
        }
        let name = path.strip_prefix(dir).unwrap_or(path).display();
        match load(nomad, &pannier.within(record.str("Namespace")), *kind, record).await {
            Ok(true) => {
                starting.extend(plugins_of(record));
                say(format_args!("{name}: loaded"))?;
            }
            Ok(false) => say(format_args!("{name}: is there already"))?,
            Err(error) => {
                failures += 1;
                warn(format_args!("{name}: not loaded: {}", error.to_string().trim_start_matches("Error: ")));
            }
        }
    }
    if failures == 0 { Ok(()) } else { Err(Error::input(format!("{failures} of {} were not loaded.", records.len()))) }
}

async fn await_plugin(pannier: &Client, id: &str) {
    let is_ready = |plugin: Plugin| {
        let health = plugin.entry.health;
        health.nodes_healthy > 0 && (health.controllers_expected == 0 || health.controllers_healthy > 0)
    };
    let began = Instant::now();
    while began.elapsed() < PLUGIN_PATIENCE && !pannier.call(endpoint::PLUGIN, [id]).read().await.is_ok_and(is_ready) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn exists(pannier: &Client, kind: Kind, record: &Value) -> Result<bool> {
    // The files of roles and binding rules have no ID.
    let (shown, id) = match kind {
        Kind::BindingRule => {
            let keys = ["AuthMethod", "Selector", "BindType", "BindName"];
            let is_alike = |rule: &Value| keys.iter().all(|key| rule.str(key) == record.str(key));
            return Ok(pannier.call(endpoint::BINDING_RULES, []).json().await?.items().iter().any(is_alike));
        }
        Kind::Role => (endpoint::ROLE_NAMED.untyped(), record.str("Name")),
        _ => (kind.endpoints().1, record.str(kind.key())),
    };
    match pannier.call(shown, [id]).json().await {
        Ok(_) => Ok(true),
        Err(error) if claims::is_absent(&error) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Returns whether it was new.
async fn load(nomad: &Nomad, pannier: &Client, kind: Kind, record: &Value) -> Result<bool> {
    if exists(pannier, kind, record).await? {
        return tag(pannier, record).await.map(|()| false);
    }
    let id = record.str(kind.key());
    match kind {
        Kind::Namespace => pannier.call(endpoint::PUT_NAMESPACE, [id]).body_as_read(record).send().await?,
        Kind::NodePool => pannier.call(endpoint::PUT_POOL, [id]).body_as_read(record).send().await?,
        Kind::Policy => pannier.call(endpoint::PUT_POLICY, [id]).body_as_read(record).send().await?,
        Kind::Role => pannier.call(endpoint::CREATE_ROLE, []).body_as_read(record).send().await?,
        Kind::AuthMethod => pannier.call(endpoint::PUT_AUTH_METHOD, [id]).body_as_read(record).send().await?,
        Kind::BindingRule => pannier.call(endpoint::CREATE_BINDING_RULE, []).body_as_read(record).send().await?,
        Kind::Variable => {
            // A lock's holder is a client of the other cluster.
            let body = VariableRequest { lock: None, ..typed(record.clone())? };
            pannier.call(endpoint::PUT_VARIABLE, [id]).body(&body).send().await?
        }
        Kind::Volume => {
            let body = VolumesRequest { volumes: vec![typed(record.clone())?] };
            pannier.call(endpoint::REGISTER_VOLUMES, [id]).body(&body).send().await?
        }
        Kind::Job => {
            let mut job = record.clone();
            job["Stop"] = false.into();
            claims::check(nomad, pannier, &job).await?;
            // With the index 0, it must still be new.
            let body = JobRequest { job, enforce_index: true, ..JobRequest::default() };
            pannier.call(endpoint::UPDATE_JOB, [id]).body(&body).send().await?
        }
    };
    tag(pannier, record).await.map(|()| true)
}

/// Gives a job's first version the tag that it had, also if an earlier run ended between the two steps.
async fn tag(pannier: &Client, job: &Value) -> Result {
    let Some(name) = job["VersionTag"]["Name"].as_str() else { return Ok(()) };
    let id = job.str("ID");
    let loaded = pannier.call(endpoint::JOB, [id]).json().await?;
    if loaded["Version"] == 0 && loaded["VersionTag"].is_null() {
        let description = Some(job["VersionTag"].str("Description").into());
        let body = TagRequest { description, latest: true, version: None };
        pannier.call(endpoint::TAG_VERSION, [id, name]).body(&body).send().await?;
    }
    Ok(())
}
