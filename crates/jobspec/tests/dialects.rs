//! The other ways to write a job: HCL1, HCL's JSON syntax, and the blocks of later versions.

use pannier_hcl::Source;
use pannier_jobspec::{EXAMPLE_JOB, EXAMPLE_JOB_SHORT, JobInputs, JobOptions, format, parse_job_with};
use pannier_model::{Disconnect, Job, Reconcile, Span};

const OLDER: &str = include_str!("fixtures/older.nomad");
const JSON: &str = include_str!("fixtures/syntax.nomad.json");

/// The job, or each error on one line.
fn read(text: &str, hcl1: bool) -> Result<Job, Vec<String>> {
    let options = JobOptions { hcl1, validate: true, ..JobOptions::default() };
    match parse_job_with(&Source::new("f", text), &JobInputs::default(), options) {
        Ok(wire) => Ok(Job::from_wire(wire).unwrap()),
        Err(errors) => Err(errors.0.iter().map(|error| error.summary()).collect()),
    }
}

#[track_caller]
fn assert_errors(text: &str, hcl1: bool, wanted: &[(usize, &str)]) {
    let errors = read(text, hcl1).unwrap_err();
    let fits = |(error, (line, words)): (&String, &(usize, &str))| {
        error.starts_with(&format!("f:{line}:")) && error.contains(words)
    };
    assert!(errors.len() == wanted.len() && errors.iter().zip(wanted).all(fits), "{errors:#?}");
}

#[test]
fn the_examples_are_valid_and_tidy() {
    let with_volume = EXAMPLE_JOB.lines().map(|line| match line.trim_start().strip_prefix("# ") {
        Some(code) if code.starts_with(['}', ' ']) || code.ends_with('{') => code,
        _ => line,
    });
    let job = read(&with_volume.collect::<Vec<_>>().join("\n"), false).unwrap();
    assert_eq!(job.task_groups[0].tasks[0].volume_mounts.len(), 1);
    for text in [EXAMPLE_JOB, EXAMPLE_JOB_SHORT] {
        assert_eq!(read(text, false).unwrap().id.as_str(), "example");
        assert_eq!(format(&Source::new("f", text)).unwrap(), text);
    }
}

#[test]
fn newer_blocks_are_stored() {
    let job = read(include_str!("fixtures/newer.nomad.hcl"), false).unwrap();
    assert_eq!(Job::from_wire(serde_json::to_value(&job).unwrap()).unwrap(), job);
    let group = &job.task_groups[0];
    let task = &job.task_groups[0].tasks[0];
    assert_eq!(job.ui.as_ref().unwrap().links[0].url, "https://docs.example/shop");
    assert_eq!(group.disconnect, Some(Disconnect { replace: false, reconcile: Reconcile::LongestRunning }));
    assert_eq!(group.max_client_disconnect, Some(Span::hours(1)));
    assert_eq!(group.networks[0].cni.as_ref().unwrap().args["shop.region"], "${node.region}");
    assert_eq!((&*task.actions[0].name, &*task.vault.as_ref().unwrap().role), ("flush", "shop"));
    assert!(task.identity.as_ref().unwrap().env && task.consul.is_some());
    assert_eq!((&*task.identities[0].name, task.identities[0].ttl), ("vault_default", Span::hours(1)));
    assert_eq!(task.secrets.iter().map(|secret| &secret.name).collect::<Vec<_>>(), ["own", "shared"]);
}

#[test]
fn all_errors_come_at_once_and_none_twice() {
    let text = r#"
        variable "unset" {}
        variable "odd" { defualt = 1 }
        local {}
        locals { name = uper("a") }
        job "j" {
          group "a" {
            task "t" {
              drivr = "exec"
              env {
                A = var.unset
                B = [1]
                C = "${local.name}${var.odd}"
                D = var.unsat
              }
            }
          }
        }"#;
    let wanted = [
        (2, "no value"),
        (3, "`default`?"),
        (4, "`locals`?"),
        (5, "`upper`?"),
        (9, "`driver`?"),
        (12, "`B`"),
        (14, "`unsat`"),
    ];
    assert_errors(text, false, &wanted);
}

#[test]
fn a_broken_rule_is_shown_at_its_line() {
    let text = r#"job "j" {
          type = "servce"
          group "a" {
            count = 2
            network {
              port "p" { to = 70000 }
            }
            volume "data" {
              type            = "csi"
              source          = "disk"
              access_mode     = "single-node-writer"
              attachment_mode = "file-system"
            }
            task "t" {
              driver = "exec"
              constraint { distinct_property = "${meta.rack}" }
              constraint {
                attribute = "${meta.rack}"
                regexp    = "("
              }
              resources {
                cpu    = 50
                memory = 1
              }
              restart { mode = "never" }
            }
          }
          group "b" {
            task "t" { drivr = "exec" }
          }
        }"#;
    let wanted = [
        (2, "\"service\""),
        (6, "port number"),
        (11, "set count = 1, or set per_alloc = true"),
        (16, "belongs in the group"),
        (17, "regular expression"),
        (23, "at least 10 MB"),
        (25, "\"never\" is not one of"),
        (29, "`driver`?"),
    ];
    assert_errors(text, false, &wanted);
    assert_errors(text, true, &wanted);
}

#[test]
fn an_hcl1_file_is_recognised_but_not_read_unasked() {
    assert_errors(OLDER, false, &[(8, "pass -hcl1")]);
    assert_errors(
        "variable \"a\" {}\njob \"j\" { task { driver = 1 } }",
        true,
        &[(1, "no variables"), (2, "one label")],
    );
}

#[test]
fn errors_in_json_are_shown_in_the_json() {
    assert_eq!(read(JSON, false).unwrap().meta["a.b"], "say \"H\"I\"\\\n${kept}");
    assert_errors(&JSON.replace("\"driver\"", "\"drivr\""), false, &[(27, "`driver`?")]);
    assert_errors(&JSON.replace("size * 2", "size / 64"), false, &[(30, "at least 10 MB")]);
    assert_errors(&JSON.replace("size * 2", "size *"), false, &[(30, "")]);
}

#[test]
fn a_damaged_file_gives_a_job_or_a_located_error() {
    for (whole, hcl1) in [(OLDER, true), (JSON, false)] {
        for (cut, c) in whole.char_indices().filter(|(_, c)| c.is_ascii_punctuation()) {
            let text = [&whole[..cut], &whole[cut + c.len_utf8()..]].concat();
            let errors = read(&text, hcl1).err().unwrap_or_default();
            assert!(errors.iter().all(|error| error.starts_with("f:")), "{errors:?}");
        }
    }
}

#[test]
fn formatting_changes_only_spaces() {
    let whole = include_str!("fixtures/untidy.hcl");
    let squeezed = |text: &str| text.replace([' ', '\t'], "");
    for (cut, c) in whole.char_indices() {
        let text = [&whole[..cut], &whole[cut + c.len_utf8()..]].concat();
        if let Ok(tidy) = format(&Source::new("f", &text)) {
            assert_eq!(squeezed(&tidy), squeezed(&text));
            assert_eq!(format(&Source::new("f", &tidy)).unwrap(), tidy);
        }
    }
    assert!(format(&Source::new("f", "a = [")).unwrap_err().to_string().contains("f:1:"));
}
