//! Each kind of file, as people save and mistype it.

use pannier_agent_config::AgentConfig;
use pannier_hcl::Source;
use pannier_jobspec::*;
use pannier_text::as_editors_save;

type Reader = fn(&Source) -> String;

const KINDS: [(&str, Reader); 7] = [
    (EXAMPLE_JOB, |it| parse_job(it, &JobInputs::default()).unwrap().to_string()),
    (EXAMPLE_VOLUME, |it| parse_volume(it).unwrap().value.to_string()),
    ("namespace \"a\" {\n policy = \"read\"\n}\n", |it| format!("{:?}", parse_policy(it).unwrap())),
    ("name = \"a\"\ndescription = \"née\"\n", |it| parse_namespace(it).unwrap().to_string()),
    ("node_pool \"a\" {\n description = \"née\"\n}\n", |it| parse_node_pool(it).unwrap().to_string()),
    ("items {\n a = <<E\nnée\nE\n}\n", |it| format!("{:?}", parse_variable(it).unwrap().items)),
    (include_str!("../../agent-config/tests/fixtures/agent.hcl"), |it| {
        format!("{:?}", AgentConfig::default().load(std::slice::from_ref(it)).unwrap().value)
    }),
];

#[test]
fn a_byte_order_mark_utf_16_and_crlf_change_nothing() {
    for (text, read) in KINDS {
        let expected = read(&Source::new("f.hcl", text));
        for bytes in as_editors_save(text) {
            assert_eq!(read(&Source::from_bytes("f.hcl", &bytes).unwrap()), expected);
        }
    }
}

#[test]
fn a_key_with_two_values_is_named() {
    let volume = |rest: &str| parse_volume(&Source::new("v.hcl", &format!("type = \"csi\"\n{rest}")));
    for (rest, key) in [
        ("external_id = \"one\"\nExternal_ID = \"two\"", "External_ID"),
        ("mount_options {\n mount_flags = [\"ro\"]\n mount_flags = []\n}", "mount_flags"),
        ("context { server = \"a\" }\ncontext { server = \"b\" }", "server"),
    ] {
        assert!(volume(rest).unwrap_err().to_string().contains(&format!("`{key}` is given twice")), "{rest}");
    }
    assert!(volume("id = \"a\"\nid = \"a\"\nparameters {\n a = 1\n A = 2\n}").is_ok());

    let policy = parse_policy(&Source::new("p.hcl", "node {\n policy = \"read\"\n policy = \"write\"\n}"));
    assert!(policy.unwrap_err().to_string().contains("`policy` is given twice"));
    let agent = AgentConfig::default().load(&[Source::new("a.hcl", "name = \"a\"\nname = \"b\"")]).unwrap();
    assert!(agent.warnings[0].summary().contains("`name` is given twice"));
}

#[test]
fn a_duration_without_a_unit_is_refused_unless_it_can_only_be_nanoseconds() {
    let timeout = |value: &str| {
        let text = format!("job \"j\" {{\n task \"t\" {{\n kill_timeout = {value}\n }}\n}}");
        let job = parse_job(&Source::new("j.hcl", &text), &JobInputs::default());
        job.map(|job| job["TaskGroups"][0]["Tasks"][0]["KillTimeout"].clone()).map_err(|errors| errors.to_string())
    };
    for value in ["30", "30000"] {
        assert!(timeout(value).is_err_and(|said| said.contains("`kill_timeout`") && said.contains("needs a unit")));
    }
    assert_eq!([timeout("0"), timeout("5000000000")], [Ok(0.into()), Ok(5_000_000_000_i64.into())]);
}
