//! Volume files.

use pannier_jobspec::{Diagnostics, Parsed, Source, parse_volume};
use serde_json::{Value, json};

const LEDGER: &str = include_str!("fixtures/ledger.volume.hcl");

fn parse(text: &str) -> Result<Parsed<Value>, Diagnostics> {
    parse_volume(&Source::new("v.hcl", text))
}

#[test]
fn a_volume_becomes_the_json_of_the_api() {
    let parsed = parse(LEDGER).unwrap();
    assert_eq!(parsed.warnings, []);
    let expected = json!({
        "ID": "ledger", "Name": "ledger-data", "Namespace": "", "PluginID": "disks",
        "ExternalID": "", "SnapshotID": "", "CloneID": "", "AccessMode": "", "AttachmentMode": "",
        "RequestedCapacityMin": 10_i64 << 30, "RequestedCapacityMax": 20_000_000_000_i64,
        "RequestedCapabilities": [
            {"AccessMode": "single-node-writer", "AttachmentMode": "file-system"},
            {"AccessMode": "single-node-reader-only", "AttachmentMode": "block-device"},
        ],
        "MountOptions": {"FSType": "ext4", "MountFlags": ["noatime"]},
        "RequestedTopologies": {
            "Required": [{"Segments": {"topology.example/zone": "east"}}, {"Segments": {"rack": "r2"}}],
            "Preferred": null,
        },
        "Secrets": {"adminKey": "sesame"},
        "Parameters": {"csi.example/tier": "fast", "replicas": "3", "thin": "1"},
        "Context": null,
        "Fencing": "manual", "ReleaseAfterFrozen": true,
    });
    assert_eq!(parsed.value, expected);
}

#[test]
fn json_and_hcl_read_alike() {
    let hcl = "type = \"csi\"\nid = \"é😀\"\ncapability { access_mode = \"a\" }\ncontext { c = <<-E\n  x\n  E\n}";
    let json = r#"{"Type": "CSI", "ID": "\u00e9\ud83d\ude00", "name": null,
                   "capability": [{"access_mode": "a"}], "context": {"c": "x\n"}}"#;
    assert_eq!(parse(hcl).unwrap().value, parse(json).unwrap().value);
}

#[test]
fn an_unknown_key_is_a_warning() {
    let parsed = parse("type = \"csi\"\nfenceing = \"manual\"").unwrap();
    assert_eq!(parsed.warnings[0].summary(), "v.hcl:2:1: unknown key `fenceing` is ignored (did you mean `fencing`?)");
    assert_eq!(parsed.value.get("Fencing"), None);
}

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    for (from, to, wanted) in [
        ("\"csi\"", "\"host\"", "the only volume type"),
        ("\"manual\"", "\"manul\"", "did you mean `manual`?"),
        ("20G", "2,5G", "expected a size"),
        ("fs_type ", "fstype ", "did you mean `fs_type`?"),
        ("\"sesame\"", "sesame", "expected a value"),
        ("\"sesame\"", "\"sesame", "never closed"),
        ("\"sesame\"", "[\"sesame\"]", "expected a string"),
        ("adminKey = \"sesame\"", "\"sesame==\"", "expected `=`"),
        ("\"sesame\"", &"[".repeat(10_000), "levels of nesting"),
    ] {
        let report = parse(&LEDGER.replace(from, to)).unwrap_err().to_string();
        assert!(report.contains(wanted) && !report.contains("sesame"), "{report}");
    }
}

#[test]
fn a_truncated_file_gives_a_volume_or_a_located_error() {
    for (cut, _) in LEDGER.char_indices() {
        match parse(&LEDGER[..cut]) {
            Ok(parsed) => assert_eq!(parsed.value["ID"], "ledger"),
            Err(errors) => assert!(errors.to_string().contains("v.hcl:"), "{errors}"),
        }
    }
}
