//! Job files to the `Job` of Nomad's API.

mod decode;
mod finish;
mod hcl1;
mod hcl_json;
pub(crate) mod locals;
mod outline;
mod schema;
mod variables;

use std::ops::Range;

use hcl_edit::structure::{Attribute, Block, Body, Structure};
use outline::Outline;
use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::{Diagnostic, Diagnostics, Source};
use pannier_model::Job;
use serde_json::Value as Json;

use crate::eval::syntax::{self, at};
use crate::eval::{Budget, Evaluator, Host, ListDir};

/// What `job init` writes.
pub const EXAMPLE_JOB: &str = include_str!("examples/long.nomad.hcl");
/// What `job init -short` writes.
pub const EXAMPLE_JOB_SHORT: &str = include_str!("examples/short.nomad.hcl");
pub const EXAMPLE_JOB_CONNECT: &str = include_str!("examples/connect.nomad.hcl");

/// What a job file is evaluated with. Of the three sources of variables, each overrides those above it.
#[derive(Clone, Copy, Default)]
pub struct JobInputs<'a> {
    /// The environment. Only `NOMAD_VAR_name`, `PANNIER_VAR_name` and, for `~` in paths, `HOME` are read.
    pub env: &'a [(String, String)],
    /// From `-var-file`, in HCL or JSON.
    pub var_files: &'a [Source],
    /// From `-var`, each `name=value`.
    pub vars: &'a [String],
    /// `-hcl2-strict=false`: a value for a variable that the job does not declare is no error.
    pub allow_undeclared: bool,
    pub host: Host<'a>,
}

/// How to read a job file, beyond the values in it.
#[derive(Clone, Copy, Default)]
pub struct JobOptions<'a> {
    /// `-hcl1`: the older language, which has no variables or functions.
    pub hcl1: bool,
    /// Also checks the rules of `Job::from_wire`, and shows each broken one at its line.
    pub validate: bool,
    /// For `fileset()`.
    pub list_dir: Option<ListDir<'a>>,
}

/// Reads a job file to the JSON that `nomad job run -output` prints under `"Job"`.
///
/// The file is HCL2 in either of its syntaxes, or that JSON already, with or without the wrapper. No defaults are
/// applied and nothing is validated beyond the file's shape: `Job::from_wire` does both.
pub fn parse_job(source: &Source, inputs: &JobInputs) -> Result<Json, Diagnostics> {
    parse_job_with(source, inputs, JobOptions::default())
}

pub fn parse_job_with(source: &Source, inputs: &JobInputs, options: JobOptions) -> Result<Json, Diagnostics> {
    let located = |fault: Fault| fault.within(source);
    if options.hcl1 {
        if !inputs.vars.is_empty() || !inputs.var_files.is_empty() {
            return Err(Diagnostic::unplaced("HCL1 has no variables", Some("leave out -hcl1".to_owned())).into());
        }
        return older(source, options);
    }
    if !source.is_json() {
        return native(source, inputs, options).map_err(|errors| suggest_hcl1(errors, source));
    }
    match api_job(source).map_err(located)? {
        None => native(&hcl_json::to_native(source).map_err(located)?, inputs, options),
        Some(job) => match options.validate.then(|| Job::from_wire(job.clone())) {
            Some(Err(errors)) => {
                let problems = errors.problems().iter().take(Findings::MAX_ERRORS);
                Err(Diagnostics(problems.map(|each| Diagnostic::unplaced(each.to_string(), None)).collect()))
            }
            _ => Ok(job),
        },
    }
}

struct Decoded {
    job: Json,
    outline: Outline,
}

fn older(source: &Source, options: JobOptions) -> Result<Json, Diagnostics> {
    let mut findings = Findings::default();
    let decoded = hcl1::job(source, &mut findings);
    conclude(findings.note(decoded), findings, source, options)
}

fn native(source: &Source, inputs: &JobInputs, options: JobOptions) -> Result<Json, Diagnostics> {
    let body = syntax::parse_body(source).map_err(|fault| fault.within(source))?;
    let mut findings = Findings::default();
    let job = job_block(&body, &mut findings);
    let budget = Budget::default();
    let mut evaluator = with_variables(source, &body, inputs, options.list_dir, &budget, &mut findings)?;
    evaluator.keeps_unbound = true;
    let locals = locals::resolve(&body, &mut evaluator, &mut findings);
    let decoded = findings.note(locals).zip(job).and_then(|(locals, job)| {
        evaluator.bind("local", locals);
        decode::job(job, &mut evaluator, &mut findings)
    });
    conclude(decoded, findings, source, options)
}

/// An evaluator in which `var` has the values of the body's variables.
pub(crate) fn with_variables<'a>(
    source: &'a Source,
    body: &Body,
    inputs: &JobInputs<'a>,
    list_dir: Option<ListDir<'a>>,
    budget: &'a Budget,
    findings: &mut Findings,
) -> Result<Evaluator<'a>, Diagnostics> {
    let mut evaluator = Evaluator::new(source.text(), inputs.host, budget);
    evaluator.list_dir = list_dir;
    evaluator.home_dir = inputs.env.iter().find(|(key, _)| key == "HOME").map(|(_, dir)| dir.as_str());
    let variables = variables::resolve(body, inputs, &mut evaluator, findings)?;
    evaluator.bind("var", variables);
    Ok(evaluator)
}

/// `decoded` is missing only if `findings` has an error.
fn conclude(
    decoded: Option<Decoded>,
    mut findings: Findings,
    source: &Source,
    options: JobOptions,
) -> Result<Json, Diagnostics> {
    if let Some(Decoded { job, outline }) = decoded.as_ref().filter(|_| options.validate && !findings.has_echoed())
        && let Err(errors) = Job::from_wire(job.clone())
    {
        outline.report(errors.problems(), &mut findings);
    }
    findings.finish(source).map(|_| decoded.map(|decoded| decoded.job).unwrap_or_default())
}

/// The file is not read as HCL1 unasked, since that would turn a misspelt function into plain text.
fn suggest_hcl1(mut errors: Diagnostics, source: &Source) -> Diagnostics {
    if syntax::parse_body(source).is_err() && older(source, JobOptions::default()).is_ok() {
        for error in &mut errors.0 {
            let first = error.hint.take().map(|hint| hint + "; or, ").unwrap_or_default();
            error.hint = Some(first + "since the file is valid in the older HCL1, pass -hcl1");
        }
    }
    errors
}

/// Checks the top level of a file, and finds its one job.
fn job_block<'a>(body: &'a Body, findings: &mut Findings) -> Option<&'a Block> {
    const CONTENTS: &str = "a job file holds one `job` block, and any `variable` and `locals` blocks";
    let mut job = None;
    for structure in body.iter() {
        let result = match structure {
            _ if findings.is_full() => break,
            Structure::Attribute(Attribute { key, .. }) => {
                Err(Fault::new(at(key), format!("`{}` is outside any block", key.as_str())).hint(CONTENTS))
            }
            Structure::Block(block) => match block.ident.as_str() {
                "job" if job.is_some() => Err(second_job(at(&block.ident))),
                "job" => {
                    job = Some(block);
                    Ok(())
                }
                name @ "variable" => check_labels(block, name, block.labels.len(), 1),
                name @ ("locals" | "variables") => check_labels(block, name, block.labels.len(), 0),
                other => Err(Fault::new(at(&block.ident), format!("unknown top-level block `{other}`"))
                    .hint(CONTENTS)
                    .suggest(other, ["job", "variable", "variables", "locals"])),
            },
        };
        findings.note(result);
    }
    if job.is_none() && findings.places().next().is_none() {
        findings.error(no_job());
    }
    job
}

fn no_job() -> Fault {
    Fault::new(0..0, "this file has no `job` block").hint("a job starts with `job \"name\" {`")
}

fn second_job(at: Range<usize>) -> Fault {
    Fault::new(at, "a file holds only one job").hint("move this one to its own file")
}

pub(crate) fn check_labels(block: &Block, name: &str, found: usize, wanted: usize) -> Result<(), Fault> {
    if found == wanted { Ok(()) } else { Err(wrong_labels(at(&block.ident), name, wanted)) }
}

fn wrong_labels(at: Range<usize>, name: &str, wanted: usize) -> Fault {
    let (takes, example) = if wanted == 0 { ("no label", "") } else { ("one label", " \"name\"") };
    Fault::new(at, format!("`{name}` takes {takes}")).hint(format!("write `{name}{example} {{`"))
}

/// The keys of a block that holds no blocks.
fn only_attributes(block: &Block) -> Result<impl Iterator<Item = &Attribute>, Fault> {
    match block.body.blocks().next() {
        Some(inner) => Err(Fault::new(at(&inner.ident), format!("`{}` holds no blocks", block.ident.as_str()))
            .hint(format!("assign a map instead: `{} = {{ ... }}`", inner.ident.as_str()))),
        None => Ok(block.body.attributes()),
    }
}

fn parse_json(source: &Source) -> Result<Json, Fault> {
    source.check_size()?;
    serde_json::from_str(source.text()).map_err(|error| {
        let lines = source.text().split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        Fault::new(offset..offset, format!("invalid JSON: {}", message.split(" at line ").next().unwrap_or_default()))
    })
}

/// The job, if the file is the API's JSON, or `None` if it is HCL's.
fn api_job(source: &Source) -> Result<Option<Json>, Fault> {
    let field = |json: &Json, name: &str| {
        json.as_object()?
            .iter()
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
            .map(|(_, v)| v.clone())
    };
    let json = parse_json(source)?;
    let has_job_block = json.get("job").is_some();
    let job = field(&json, "Job").unwrap_or(json);
    // In HCL's syntax these would be the job's label, and so hold its body.
    let is_body = |value: Json| value.is_object() || value[0].is_object();
    if has_job_block
        && ["ID", "Name"].iter().all(|name| field(&job, name).is_none_or(is_body))
        && field(&job, "TaskGroups").is_none()
    {
        return Ok(None);
    }
    if ["ID", "Name", "TaskGroups"].iter().all(|name| field(&job, name).is_none()) {
        return Err(Fault::new(0..0, "this JSON is not a job")
            .hint("expected what `job run -output` prints: {\"Job\": {\"ID\": ..., \"TaskGroups\": [...]}}"));
    }
    Ok(Some(job))
}
