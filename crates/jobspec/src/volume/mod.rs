//! Volume files, for `volume register` and `volume create`.

mod backup;
mod evaluated;
mod host;

use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::literal::{self, Data, Item};
use pannier_hcl::units::parse_capacity;
use pannier_hcl::{Diagnostics, Parsed, Source};
use pannier_model::{Fencing, FileMode, NotAFileMode};
use serde_json::{Map, Value, json};

use crate::JobInputs;
use crate::json::push;

/// What `volume init` writes.
pub const EXAMPLE_VOLUME: &str = include_str!("example.hcl");
/// What `volume init -json` writes.
pub const EXAMPLE_VOLUME_JSON: &str = include_str!("example.json");
/// What `volume init -type host` writes.
pub const EXAMPLE_HOST_VOLUME: &str = include_str!("example-host.hcl");
/// The same with `-json`.
pub const EXAMPLE_HOST_VOLUME_JSON: &str = include_str!("example-host.json");

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Map,
    Capacity,
    Capabilities,
    Constraints,
    MountOptions,
    Topologies,
    Fencing,
    Flag,
    Path,
    Number,
    Mode,
    Schedule,
    Backup,
}

const KEYS: &[(&str, &str, Kind)] = &[
    ("id", "ID", Kind::Text),
    ("name", "Name", Kind::Text),
    ("namespace", "Namespace", Kind::Text),
    ("plugin_id", "PluginID", Kind::Text),
    ("external_id", "ExternalID", Kind::Text),
    ("snapshot_id", "SnapshotID", Kind::Text),
    ("clone_id", "CloneID", Kind::Text),
    ("access_mode", "AccessMode", Kind::Text),
    ("attachment_mode", "AttachmentMode", Kind::Text),
    ("capacity_min", "RequestedCapacityMin", Kind::Capacity),
    ("capacity_max", "RequestedCapacityMax", Kind::Capacity),
    ("capability", "RequestedCapabilities", Kind::Capabilities),
    ("mount_options", "MountOptions", Kind::MountOptions),
    ("topology_request", "RequestedTopologies", Kind::Topologies),
    ("secrets", "Secrets", Kind::Map),
    ("parameters", "Parameters", Kind::Map),
    ("context", "Context", Kind::Map),
    ("fencing", "Fencing", Kind::Fencing),
    ("release_after_frozen", "ReleaseAfterFrozen", Kind::Flag),
    ("secrets_variable", "SecretsVariable", Kind::Path),
    ("uid", "UID", Kind::Number),
    ("gid", "GID", Kind::Number),
    ("mode", "Mode", Kind::Mode),
    ("replicas", "Replicas", Kind::Number),
    ("snapshot_schedule", "SnapshotSchedule", Kind::Schedule),
    ("backup", "Backup", Kind::Backup),
];

/// Reads a volume file, in HCL or JSON, to the `CSIVolume` of Nomad's API, less the fields that the server owns.
/// One of type `host` is read to a `HostVolume`, whose `Type` says so.
///
/// Pannier's own fields are present only if the file sets them. An unknown top-level key is a warning, since Nomad
/// accepts files that have one.
pub fn parse_volume(source: &Source) -> Result<Parsed<Value>, Diagnostics> {
    parse_volume_with(source, &JobInputs::default())
}

/// A file that uses variables is HCL2. Any other is taken literally, as Nomad takes it, so `${...}` reaches the plugin.
pub fn parse_volume_with(source: &Source, inputs: &JobInputs) -> Result<Parsed<Value>, Diagnostics> {
    let mut findings = Findings::default();
    let items = match evaluated::is_needed(source, inputs) {
        true => evaluated::items(source, inputs, &mut findings)?,
        false => literal::parse(source).map_err(|fault| fault.within(source))?,
    };
    literal::repeats(&items).into_iter().for_each(|fault| findings.error(fault));
    let is_host = |item: &Item| item.name() == "type" && item.text().is_ok_and(|it| it.eq_ignore_ascii_case("host"));
    if items.iter().any(is_host) {
        let value = host::read(&items, &mut findings);
        return Ok(Parsed { warnings: findings.finish(source)?, value });
    }
    let mut volume = Map::new();
    for &(_, field, kind) in KEYS {
        let zero = match kind {
            Kind::Text => json!(""),
            Kind::Capacity => json!(0),
            Kind::Fencing | Kind::Flag | Kind::Path | Kind::Number | Kind::Mode | Kind::Schedule | Kind::Backup => {
                continue;
            }
            _ => Value::Null,
        };
        volume.insert(field.to_owned(), zero);
    }
    let mut typed = false;
    for item in literal::present(&items) {
        let name = item.name();
        if name == "type" {
            typed = true;
            if !item.text().is_ok_and(|text| text.eq_ignore_ascii_case("csi")) {
                findings.error(item.invalid("expected \"csi\" or \"host\""));
            }
        } else if let Some(&(_, field, kind)) = KEYS.iter().find(|(key, ..)| *key == name) {
            findings.note(read(item, kind, volume.entry(field).or_insert(Value::Null)));
        } else {
            let fault = Fault::new(item.at.clone(), format!("unknown key `{}` is ignored", item.key));
            findings.warn(fault.suggest(&name, KEYS.iter().map(|(key, ..)| *key)));
        }
    }
    if !typed && findings.places().next().is_none() {
        findings.error(Fault::new(0..0, "this volume file has no `type`").hint("add the line `type = \"csi\"`"));
    }
    Ok(Parsed { warnings: findings.finish(source)?, value: volume.into() })
}

fn read(item: &Item, kind: Kind, slot: &mut Value) -> Result<(), Fault> {
    match kind {
        Kind::Text | Kind::Path => *slot = item.text()?.into(),
        Kind::Number => *slot = item.count::<u32>()?.into(),
        Kind::Mode => {
            let Data::Text(text) = &item.value.data else { return Err(item.invalid(NotAFileMode)) };
            *slot = text.parse::<FileMode>().map_err(|error| item.invalid(error))?.to_string().into();
        }
        Kind::Schedule => {
            if !slot.is_null() {
                return Err(Fault::new(item.at.clone(), "`snapshot_schedule` is given twice").hint("a volume has one"));
            }
            *slot = json!({});
            for entry in item.items()? {
                match entry.name().as_str() {
                    "cron" => slot["Cron"] = entry.text()?.into(),
                    "time_zone" => slot["TimeZone"] = entry.text()?.into(),
                    "keep" => slot["Keep"] = entry.count::<u32>()?.into(),
                    "parameters" => slot["Parameters"] = json!(entry.map()?),
                    _ => return Err(unknown(entry, item, &["cron", "time_zone", "keep", "parameters"])),
                }
            }
        }
        Kind::Backup => backup::read(item, slot)?,
        Kind::Flag => *slot = item.flag()?.into(),
        Kind::Capacity => {
            let text = item.text()?;
            *slot =
                if text.is_empty() { 0 } else { parse_capacity(&text).map_err(|error| item.invalid(error))? }.into();
        }
        Kind::Fencing => {
            let word = item.text()?;
            let fault = || item.invalid("expected \"lease\", \"storage\" or \"manual\"");
            *slot =
                word.parse::<Fencing>().map_err(|_| fault().suggest(&word, Fencing::WORDS.to_vec()))?.as_str().into();
        }
        Kind::Map => {
            for entry in item.items()? {
                // Plugins get what Nomad sent them for the same file: "1" for an unquoted true.
                let value: Value = match entry.value.data {
                    Data::Bool(flag) => u8::from(flag).to_string().into(),
                    _ => entry.text()?.into(),
                };
                // It may be in an earlier block of the same name.
                if slot.get(&entry.key).is_some_and(|earlier| *earlier != value) {
                    return Err(entry.repeated());
                }
                slot[&entry.key] = value;
            }
        }
        Kind::Capabilities => {
            for body in item.bodies()? {
                let mut capability = json!({"AccessMode": "", "AttachmentMode": ""});
                for entry in body {
                    match entry.name().as_str() {
                        "access_mode" => capability["AccessMode"] = entry.text()?.into(),
                        "attachment_mode" => capability["AttachmentMode"] = entry.text()?.into(),
                        _ => return Err(unknown(entry, item, &["access_mode", "attachment_mode"])),
                    }
                }
                push(slot, capability);
            }
        }
        Kind::Constraints => host::constraints(item, slot)?,
        Kind::MountOptions => {
            if !slot.is_null() {
                return Err(Fault::new(item.at.clone(), "`mount_options` is given twice").hint("merge the two blocks"));
            }
            *slot = json!({"FSType": "", "MountFlags": null});
            for entry in item.items()? {
                match entry.name().as_str() {
                    "fs_type" => slot["FSType"] = entry.text()?.into(),
                    "mount_flags" => slot["MountFlags"] = entry.texts()?.into(),
                    _ => return Err(unknown(entry, item, &["fs_type", "mount_flags"])),
                }
            }
        }
        Kind::Topologies => {
            *slot = json!({"Required": null, "Preferred": null});
            for entry in item.items()? {
                match entry.name().as_str() {
                    "required" => topologies(entry, &mut slot["Required"])?,
                    "preferred" => topologies(entry, &mut slot["Preferred"])?,
                    _ => return Err(unknown(entry, item, &["required", "preferred"])),
                }
            }
        }
    }
    Ok(())
}

fn topologies(request: &Item, slot: &mut Value) -> Result<(), Fault> {
    for topology in only(request, "topology")? {
        for segments in only(topology, "segments")? {
            let segments = segments.map()?;
            if !segments.is_empty() {
                push(slot, json!({ "Segments": segments }));
            }
        }
    }
    Ok(())
}

/// The items of a block that takes a single key.
fn only<'a>(block: &'a Item, key: &str) -> Result<Vec<&'a Item>, Fault> {
    let items = block.items()?;
    match items.iter().find(|item| item.name() != key) {
        Some(stray) => Err(unknown(stray, block, &[key])),
        None => Ok(items),
    }
}

fn unknown(item: &Item, block: &Item, known: &[&str]) -> Fault {
    Fault::new(item.at.clone(), format!("unknown key `{}` in `{}`", item.key, block.key))
        .hint(format!("it takes {}", known.join(" and ")))
        .suggest(&item.key, known.iter().copied())
}
