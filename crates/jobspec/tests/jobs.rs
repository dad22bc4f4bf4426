//! Job files: what they mean, and what is said when they are wrong.

use pannier_hcl::{Diagnostics, Source};
use pannier_jobspec::{JobInputs, parse_job};
use pannier_model::Job;
use serde_json::{Value, json};

const DATABASE: &str = include_str!("fixtures/database.nomad.hcl");

fn parse(text: &str) -> Result<Value, Diagnostics> {
    parse_job(&Source::new("test.hcl", text), &JobInputs::default())
}

fn task(body: &str) -> String {
    format!("job \"j\" {{\n task \"t\" {{\n{body}\n }}\n}}\n")
}

fn with_expression(expr: &str) -> String {
    task(&format!("config {{\n x = {expr}\n}}"))
}

fn eval(expr: &str) -> Value {
    parse(&with_expression(expr)).unwrap()["TaskGroups"][0]["Tasks"][0]["Config"]["x"].take()
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn a_parsed_job_is_one_that_the_model_accepts() {
    let job = parse(DATABASE).unwrap();
    let task = &job["TaskGroups"][0]["Tasks"][0];
    assert_eq!(task["Config"], json!({"image": "postgres:16", "ports": ["sql"]}));
    assert_eq!(task["Templates"][0]["EmbeddedTmpl"], "# Réglages\nport = ${NOMAD_PORT_sql}\n");
    assert_eq!(Job::from_wire(job).err().map(|errors| errors.to_string()), None);
}

#[test]
fn how_a_file_was_saved_does_not_matter() {
    let expected = parse(DATABASE).unwrap();
    let classic = DATABASE.replace('\n', "\r");
    let tabs = DATABASE.replace(" = \"", "\t=\t\"");
    for bytes in [
        classic.as_bytes(),
        tabs.as_bytes(),
        DATABASE.trim_end().as_bytes(),
        DATABASE.replace("EOF\n", "EOF  \n").as_bytes(),
    ] {
        assert_eq!(parse_job(&Source::from_bytes("f", bytes).unwrap(), &JobInputs::default()).unwrap(), expected);
    }
    let latin1 = Source::from_bytes("f", b"a = 1\nb = \"\xe9\"").err().unwrap();
    assert_eq!(latin1.0[0].summary(), "f:2:6: this file is not UTF-8 text (save it as UTF-8)");
}

#[test]
fn json_is_taken_with_or_without_its_wrapper() {
    let job = parse(DATABASE).unwrap();
    assert_eq!(parse(&job.to_string()).unwrap(), job);
    assert_eq!(parse(&json!({ "Job": job }).to_string()).unwrap(), job);
    assert!(error("{\"jobs\": []}").contains("not a job"));
    assert!(error("{\n\"ID\": }").contains("test.hcl:2:7"));
}

#[test]
fn expressions_are_evaluated_and_runtime_references_are_kept() {
    for (expr, value) in [
        (r#""${1 + 1}-${attr.cpu.arch}-$${HOME}""#, json!("2-${attr.cpu.arch}-${HOME}")),
        ("node.unique.name", json!("${node.unique.name}")),
        (r#""{\"port\":${NOMAD_PORT_http}}""#, json!("{\"port\":${NOMAD_PORT_http}}")),
        ("[for n in range(4) : n * n if n % 2 == 1]", json!([1, 9])),
        ("[{ a = 1 }, { a = 2 }][*].a", json!([1, 2])),
        (r#""%{for n in [1, 2]}${n};%{endfor}""#, json!("1;2;")),
        ("<<EOF\nEOF is near\nEOF", json!("EOF is near\n")),
        (r#"try(jsondecode("{"), 100 * 1.1)"#, json!(110)),
    ] {
        assert_eq!(eval(expr), value, "{expr}");
    }
    assert_ne!(eval("uuidv4()"), eval("uuidv4()"));
}

#[test]
fn flags_override_files_which_override_the_environment() {
    let text = r#"
        variables {
          a = "default"
          b = "default"
          c = "default"
          d = "default"
        }
        job "j" { datacenters = [var.a, var.b, var.c, var.d] }"#;
    let env = ["b", "c", "d", "other"].map(|name| (format!("NOMAD_VAR_{name}"), "env".to_owned()));
    let var_files = [Source::new("1.hcl", "c = \"early\""), Source::new("2.json", r#"{"c": "file", "d": "file"}"#)];
    let vars = ["d=x=y".to_owned()];
    let inputs = JobInputs { env: &env, var_files: &var_files, vars: &vars, ..JobInputs::default() };
    let job = parse_job(&Source::new("j", text), &inputs).unwrap();
    assert_eq!(job["Datacenters"], json!(["default", "env", "file", "x=y"]));
}

#[test]
fn an_undeclared_variable_is_refused_unless_allowed() {
    let source = Source::new("j", DATABASE);
    let vars = ["verison=1".to_owned()];
    let inputs = JobInputs { vars: &vars, ..JobInputs::default() };
    assert!(parse_job(&source, &inputs).unwrap_err().to_string().contains("did you mean `version`?"));
    assert_eq!(parse_job(&source, &JobInputs { allow_undeclared: true, ..inputs }), parse(DATABASE));
}

#[test]
fn an_error_shows_its_place_its_line_and_a_hint() {
    let expected = "\
error: unknown key `drivr` in `task`
 --> test.hcl:3:3
  |
3 |   drivr = \"exec\"
  |   ^^^^^
  |
  = help: did you mean `driver`?";
    assert_eq!(error(&task("  drivr = \"exec\"")), expected);
    let long = error(&task(&format!("drivr = \"{}\"", "x".repeat(5000))));
    assert!(long.contains("test.hcl:3:1") && long.len() < 200, "{long}");
    assert_eq!(parse(&task("drivr = 1\nleader = 7")).unwrap_err().0.len(), 2);
}

#[test]
fn mistakes_are_named() {
    for (text, wanted) in [
        (String::new(), "no `job` block"),
        ("job \"a\" {}\njob \"b\" {}".into(), "only one job"),
        ("job \"a\" {".into(), "missing `}`"),
        ("variable \"v\" {}\njob \"a\" {}".into(), "-var v=VALUE"),
        ("locals {\n a = local.b\n b = local.a\n}\njob \"a\" {}".into(), "refer to each other"),
        (task("kill_timeout = \"1d\""), "expected a duration"),
        (task("resources = {}"), "is a block"),
        (task("resources {}\nresources {}"), "given twice"),
        (task("meta {\n \"a.b\" = 1\n}"), "assign a map"),
        (with_expression("uper(\"a\")"), "did you mean `upper`?"),
        (with_expression("var.absent"), "`absent` is not defined"),
        (with_expression("\"${HOME:-/}\""), "write `$${`"),
        (with_expression("file(\"a\")"), "files cannot be reached"),
        (with_expression("1 / 0"), "division by zero"),
        (with_expression("fileset(\".\", \"*\")"), "files cannot be reached"),
        (with_expression("pathexpand(\"~\")"), "home directory is not known"),
        (with_expression("formatdate(\"Q\", \"2030-01-01T00:00:00Z\")"), "unknown run of letters"),
        (with_expression("timeadd(\"2030-01-01\", \"1h\")"), "expected a timestamp"),
        (with_expression("csvdecode(\"a,b\\n1\")"), "differ in length"),
        (with_expression("yamldecode(\"a: [\")"), "not valid YAML"),
        (with_expression("rsadecrypt(\"\", \"key\")"), "not an RSA private key"),
        (task("identity {}\nidentity {}"), "without a `name`"),
    ] {
        assert!(error(&text).contains(wanted), "{text}\n{}", error(&text));
    }
}

#[test]
fn secrets_are_not_shown() {
    for body in [
        "config {\n auth {\n  pw = \"sesame\" oops\n }\n}",
        "config {\n password = sesame\"\n}",
        "config {\n url = \"db://ann:sesame@host\" oops\n}",
        "env { PIN = [\"sesame\"] }",
        "env {\n PIN = <<EOF\nsesame ${\nEOF\n}",
    ] {
        let report = error(&task(body));
        assert!(report.contains("test.hcl:") && !report.contains("sesame"), "{report}");
    }
    let text = r#"
        variable "pin" {
          validation {
            condition     = var.pin == "0000"
            error_message = "Not ${var.pin}."
          }
        }
        variable "size" { default = 1 }
        job "j" {}"#;
    let report = |inputs| parse_job(&Source::new("j", text), &inputs).unwrap_err().to_string();
    let pin = ["pin=sesame".to_owned()];
    let size = ["size=sesame".to_owned()];
    let var_files = [Source::new("vars", "size = \"sesame\"")];
    for (report, wanted) in [
        (report(JobInputs { vars: &pin, ..JobInputs::default() }), "fails its validation"),
        (report(JobInputs { vars: &size, ..JobInputs::default() }), "expected a number"),
        (report(JobInputs { var_files: &var_files, ..JobInputs::default() }), "vars:1:1"),
    ] {
        assert!(report.contains(wanted) && !report.contains("sesame"), "{report}");
    }
}

#[test]
fn runaway_files_are_refused() {
    let doubling: String = (0..60).map(|n| format!("l{} = [local.l{n}, local.l{n}]\n", n + 1)).collect();
    let nesting: String = (0..100).map(|n| format!("l{} = [local.l{n}]\n", n + 1)).collect();
    let keys: String = (0..10_000).map(|n| format!("k{n} = 1,")).collect();
    let aliases: String = (0..40).map(|n| format!("- &a{} [*a{n}, *a{n}]\\n", n + 1)).collect();
    for (text, wanted) in [
        (with_expression(&format!("yamldecode(\"- &a0 x\\n{aliases}\")")), "expands too far"),
        (with_expression(&format!("yamldecode(\"{}\")", "- ".repeat(10_000))), "nested more than"),
        (with_expression(&format!("[{}]", "1,".repeat(200_000))), "more than 200000 lines, values"),
        (with_expression("bcrypt(\"a\", 31)"), "at most 14"),
        (format!("locals {{\nl0 = 1\n{doubling}}}\njob \"j\" {{}}"), "expands too far"),
        (format!("locals {{\nl0 = 1\n{nesting}}}\njob \"j\" {{}}"), "nested more than"),
        (with_expression("try([for a in range(999) : [for b in range(999) : range(999)]], 1)"), "expands too far"),
        (with_expression("indent(99999999999, \"a\")"), "expands too far"),
        (with_expression(&format!("{{{keys}}}")), "too many keys"),
        (with_expression(&"[".repeat(10_000)), "nesting depth"),
        (with_expression(&format!("[1]{}", "[*]".repeat(1000))), "too many splats"),
    ] {
        assert!(error(&text).contains(wanted), "{}", error(&text));
    }
}

#[test]
fn a_damaged_file_gives_a_job_or_a_located_error() {
    for (cut, c) in DATABASE.char_indices() {
        for text in [DATABASE[..cut].to_owned(), [&DATABASE[..cut], &DATABASE[cut + c.len_utf8()..]].concat()] {
            match parse(&text) {
                Ok(job) => assert!(job["ID"].is_string()),
                Err(errors) => assert!(errors.to_string().contains("test.hcl:"), "{errors}"),
            }
        }
    }
}

#[test]
fn the_disk_of_a_task_is_ignored_as_in_nomad() {
    let read = |resources: &str| {
        let text = task(&format!("driver = \"exec\"\nconfig {{ command = \"a\" }}\nresources {{ {resources} }}"));
        Job::from_wire(parse(&text).unwrap()).unwrap()
    };
    assert_eq!(read("disk = 64"), read(""));
}
