//! Reads Nomad's records, writes them as files, and reports what needs a person.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use pannier_client::Error::Refused;
use pannier_wire::{JobRequest, endpoint};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::json::Fields;
use super::kind::Kind;
use super::nomad::Nomad;
use super::volume_file;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::terminal::{pretty, say};

/// What Nomad's servers keep about a record, as opposed to what its author wrote.
const BOOKKEEPING: &str = "CreateIndex ModifyIndex JobModifyIndex CreateTime ModifyTime SubmitTime Hash Status \
                           StatusDescription Stable Version NomadTokenID RulesJSON";
/// Constraints that Nomad adds for itself, on attributes that Pannier's nodes lack.
const NOMADS_OWN: [&str; 2] = ["${attr.os.signals}", "${attr.nomad.version}"];
const NAME_BYTES_MAX: usize = 150;

struct Export<'a> {
    nomad: &'a Nomad,
    /// Asked whether it would take each job.
    checker: Option<&'a Client>,
    dir: &'a Path,
    counts: Vec<String>,
    attention: Vec<String>,
    /// How the checker begins to refuse a job for want of a record that is loaded before it.
    mended: Vec<String>,
}

pub(super) async fn run(nomad: &Nomad, checker: Option<&Client>, dir: &Path) -> Result {
    if std::fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::input(format!(
            "Error: {} is not empty, and its files may have been edited; name another",
            dir.display()
        )));
    }
    let mut export = Export { nomad, checker, dir, counts: Vec::new(), attention: Vec::new(), mended: Vec::new() };
    for kind in Kind::ALL {
        export.all(kind).await?;
    }
    if let Ok(tokens) = nomad.tokens().await {
        export.attention.push(format!("Tokens are not imported. Make new ones for Nomad's {}.", tokens.items().len()));
    }
    let host_volumes = nomad.host_volumes().await.unwrap_or_else(|error| {
        export.attention.push(format!("Dynamic host volumes could not be listed: {error}"));
        Value::Null
    });
    for volume in host_volumes.items() {
        let (name, node) = (volume.str("Name"), volume.str("NodeID"));
        export
            .attention
            .push(format!("Host volume {name:?} is not imported. Register its directory on node {node} anew."));
    }
    if checker.is_none() {
        export
            .attention
            .push("No Pannier agent answered, so drivers and unsupported settings were not checked.".into());
    }
    let notes: String = export.attention.iter().map(|note| format!("\n* {note}")).collect();
    let report = format!("Wrote {}.\n\nNeeds attention: {}{notes}", export.counts.join(", "), export.attention.len());
    export.write(Path::new("REPORT.txt"), &format!("{report}\n"))?;
    say(report)
}

/// Any ID becomes one harmless name. `position` tells apart those that are cut short.
fn file_name(id: &str, position: usize) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_[]".contains(&byte);
    let name: String =
        id.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect();
    if name.len() > NAME_BYTES_MAX { format!("{}.{position}", &name[..NAME_BYTES_MAX]) } else { name }
}

fn redacted_secrets(method: &Value) -> Vec<String> {
    let config = &method["Config"];
    let secrets = [(config, "OIDCClientSecret"), (&config["OIDCClientAssertion"]["PrivateKey"], "PemKey")];
    let redacted = secrets.into_iter().filter(|(block, key)| block.str(key) == pannier_model::AuthConfig::REDACTED);
    redacted.map(|(_, key)| format!("Nomad does not show its {key}; write it into the file")).collect()
}

impl Export<'_> {
    /// The files hold secrets.
    fn write(&self, relative: &Path, text: &str) -> Result {
        let path = self.dir.join(relative);
        let written =
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(self.dir)).and_then(|()| {
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?.write_all(text.as_bytes())
            });
        written.map_err(|error| Error::input(format!("Error: cannot write {}: {error}", path.display())))
    }

    async fn all(&mut self, kind: Kind) -> Result {
        let entries = match self.nomad.list(kind).await {
            Err(Refused { message, .. }) if message.contains("ACL support disabled") => return Ok(()),
            Err(Refused { status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND, message }) if kind != Kind::Job => {
                self.attention.push(format!("Nomad does not list its {}: {message}", kind.dir()));
                return Ok(());
            }
            entries => entries?,
        };
        let mut count = 0;
        for (position, entry) in entries.items().iter().enumerate() {
            let id = entry.str(kind.key());
            let namespace = entry.str("Namespace");
            let is_built_in = kind == Kind::NodePool && ["all", "default"].contains(&id);
            if is_built_in || !entry.str("ParentID").is_empty() {
                continue;
            }
            let record = match self.nomad.get(kind, namespace, id).await {
                Err(Refused { message, .. }) => {
                    self.attention.push(format!("Nomad does not show {id:?} of its {}: {message}", kind.dir()));
                    continue;
                }
                record => record?,
            };
            let name = file_name(if kind == Kind::Role { entry.str("Name") } else { id }, position);
            let extension = if kind == Kind::Volume { "hcl" } else { "json" };
            let file = Path::new(kind.dir()).join(file_name(namespace, 0)).join(format!("{name}.{extension}"));
            let (text, notes) = self.convert(kind, record).await?;
            self.write(&file, &text)?;
            self.attention.extend(notes.into_iter().map(|note| format!("{}: {note}", file.display())));
            match kind {
                Kind::Namespace => self.mended.push(format!("nonexistent namespace {id:?}")),
                Kind::NodePool => self.mended.push(format!("nonexistent node pool {id:?}")),
                _ => {}
            }
            count += 1;
        }
        self.counts.push(format!("{count} in {}", kind.dir()));
        Ok(())
    }

    async fn convert(&self, kind: Kind, mut record: Value) -> Result<(String, Vec<String>)> {
        let notes = match kind {
            Kind::Volume => return Ok((volume_file::text(&record), volume_file::notes(&record))),
            Kind::Job => self.convert_job(&mut record).await,
            Kind::AuthMethod => redacted_secrets(&record),
            _ => Vec::new(),
        };
        if let Some(fields) = record.as_object_mut() {
            fields.retain(|key, value| !value.is_null() && !BOOKKEEPING.split(' ').any(|each| each == key));
            fields.retain(|key, _| !matches!(kind, Kind::Role | Kind::BindingRule) || key != "ID");
        }
        Ok((pretty(&if kind == Kind::Job { json!({"Job": record}) } else { record })? + "\n", notes))
    }

    async fn convert_job(&self, job: &mut Value) -> Vec<String> {
        let mut notes = Vec::new();
        if job["Stop"] == true || job["Status"] == "dead" {
            job["Stop"] = true.into();
            notes.push("it is stopped or has ended, so -apply starts it only if -job names it".into());
        }
        let versions = self.nomad.versions(job.str("Namespace"), job.str("ID")).await.unwrap_or_else(|error| {
            notes.push(format!("its earlier versions, which may have tags, could not be listed: {error}"));
            Value::Null
        });
        for earlier in versions.items().iter().filter(|version| version["Version"] != job["Version"]) {
            let tag = earlier["VersionTag"]["Name"].as_str();
            notes.extend(tag.map(|tag| format!("its earlier version with the tag {tag:?} is not imported")));
        }
        for group in job["TaskGroups"].as_array_mut().into_iter().flatten() {
            if let Some(constraints) = group["Constraints"].as_array_mut() {
                constraints.retain(|each| !NOMADS_OWN.contains(&each.str("LTarget")));
            }
            let mut volumes = group["Volumes"].as_object().into_iter().flatten();
            if volumes.any(|(_, volume)| volume["Type"] == "host") || group["EphemeralDisk"]["Sticky"] == true {
                notes.push(format!("group {} keeps data on a node, which is not copied", group["Name"]));
            }
        }
        let body = JobRequest { job: job.clone(), ..JobRequest::default() };
        let (problems, warnings) = match self.checker {
            Some(pannier) => match pannier.call(endpoint::VALIDATE_JOB, []).body(&body).read().await {
                Ok(verdict) => {
                    let mut errors = verdict.validation_errors.0;
                    errors.retain(|error| !self.mended.iter().any(|start| error.starts_with(start)));
                    (errors.join("\n"), verdict.warnings)
                }
                Err(error) => (String::new(), format!("it could not be checked: {}", Error::Call(error))),
            },
            None => (
                pannier_model::Job::from_wire(body.job).err().map(|it| it.to_string()).unwrap_or_default(),
                String::new(),
            ),
        };
        let lines = |text: &str| text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n    ");
        notes.extend((!problems.is_empty()).then(|| format!("Pannier would refuse it: {}", lines(&problems))));
        notes.extend((!warnings.is_empty()).then(|| lines(&warnings)));
        notes
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_id_leads_out_of_its_directory() {
        assert_eq!(super::file_name("../a b/data[0]", 0), "%2E%2E%2Fa%20b%2Fdata[0]");
        assert_eq!(super::file_name(&"é".repeat(99), 7).len(), 152);
    }
}
