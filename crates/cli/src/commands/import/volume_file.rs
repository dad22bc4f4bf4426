//! A volume of Nomad's API as a volume file.

use std::fmt::Write;

use serde_json::Value;

use super::claims::is_claimed;
use super::json::Fields;

/// A volume file is literal, except that no escape and no closing quote counts after a `${`.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace("${", "$\\u007b")
}

fn map(name: &str, entries: &Value) -> String {
    let entries = entries.as_object().into_iter().flatten();
    let lines: String = entries
        .map(|(key, value)| format!("  {} = {}\n", quoted(key), quoted(value.as_str().unwrap_or_default())))
        .collect();
    if lines.is_empty() { lines } else { format!("\n{name} = {{\n{lines}}}\n") }
}

pub(super) fn text(volume: &Value) -> String {
    let mut text = String::from("type = \"csi\"\n");
    let names = [
        ("id", "ID"),
        ("namespace", "Namespace"),
        ("name", "Name"),
        ("plugin_id", "PluginID"),
        ("external_id", "ExternalID"),
    ];
    for (key, field) in names {
        _ = writeln!(text, "{key} = {}", quoted(volume.str(field)));
    }
    for each in volume["RequestedCapabilities"].items() {
        let [access, attachment] = ["AccessMode", "AttachmentMode"].map(|key| quoted(each.str(key)));
        _ = writeln!(text, "\ncapability {{\n  access_mode = {access}\n  attachment_mode = {attachment}\n}}");
    }
    let fs_type = volume["MountOptions"].str("FSType");
    let flags = volume["MountOptions"]["MountFlags"].items();
    if !fs_type.is_empty() || !flags.is_empty() {
        let flags: Vec<_> = flags.iter().map(|flag| quoted(flag.as_str().unwrap_or_default())).collect();
        _ = writeln!(
            text,
            "\nmount_options {{\n  fs_type = {}\n  mount_flags = [{}]\n}}",
            quoted(fs_type),
            flags.join(", ")
        );
    }
    let zones: String = volume["Topologies"]
        .items()
        .iter()
        .map(|each| map("segments", &each["Segments"]))
        .filter(|it| !it.is_empty())
        .map(|it| format!("topology {{{it}}}\n"))
        .collect();
    if !zones.is_empty() {
        _ = writeln!(text, "\ntopology_request {{\nrequired {{\n{zones}}}\n}}");
    }
    text + &map("parameters", &volume["Parameters"]) + &map("context", &volume["Context"])
}

pub(super) fn notes(volume: &Value) -> Vec<String> {
    let notes = [
        (true, "Nomad does not reveal secrets; add the volume's `secrets`, if it has any"),
        (!volume["MountOptions"]["MountFlags"].items().is_empty(), "Nomad hides its mount_flags; write them in"),
        (is_claimed(volume), "Nomad has it claimed; its job must stop there before it starts here"),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_reads_back_from_its_file() {
        let zone = json!({"Segments": {"topology.ebs.csi.aws.com/zone": "a"}});
        let volume = json!({
            "ID": "data[0]", "Namespace": "n", "Name": "\"${x}\n%{if}", "PluginID": "p", "ExternalID": "vol-1",
            "RequestedCapabilities": [{"AccessMode": "single-node-writer", "AttachmentMode": "file-system"}],
            "MountOptions": {"FSType": "xfs", "MountFlags": ["[REDACTED]"]},
            "Topologies": [null, zone], "Parameters": {"a/b": "${c}"}, "Context": {"d": "${\"e"},
        });
        let source = pannier_hcl::Source::new("v.hcl", &text(&volume));
        let read = pannier_jobspec::parse_volume_with(&source, &Default::default()).unwrap().value;
        for key in
            ["ID", "Namespace", "Name", "ExternalID", "RequestedCapabilities", "MountOptions", "Parameters", "Context"]
        {
            assert_eq!(read[key], volume[key], "{key}");
        }
        assert_eq!(read["RequestedTopologies"]["Required"], json!([zone]));
    }
}
