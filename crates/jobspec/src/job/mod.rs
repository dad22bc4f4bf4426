//! Job files to the `Job` of Nomad's API.

mod decode;
mod finish;
mod locals;
mod schema;
mod variables;

use hcl_edit::structure::{Block, Body, Structure};
use serde_json::Value as Json;

use crate::diagnostic::{Fault, Findings};
use crate::eval::syntax::{self, at};
use crate::eval::{Budget, Evaluator, Host};
use crate::{Diagnostics, Source};

/// What a job file is evaluated with. Of the three sources of variables, each overrides those above it.
#[derive(Clone, Copy, Default)]
pub struct JobInputs<'a> {
    /// The environment. Only `NOMAD_VAR_name` and `PANNIER_VAR_name` are read.
    pub env: &'a [(String, String)],
    /// From `-var-file`, in HCL or JSON.
    pub var_files: &'a [Source],
    /// From `-var`, each `name=value`.
    pub vars: &'a [String],
    /// `-hcl2-strict=false`: a value for a variable that the job does not declare is no error.
    pub allow_undeclared: bool,
    pub host: Host<'a>,
}

/// Reads a job file to the JSON that `nomad job run -output` prints under `"Job"`.
///
/// A file that starts with `{` is taken to be that JSON already, with or without the wrapper. No defaults are applied
/// and nothing is validated beyond the file's shape: `Job::from_wire` does both.
pub fn parse_job(source: &Source, inputs: &JobInputs) -> Result<Json, Diagnostics> {
    let located = |fault: Fault| fault.within(source);
    if source.is_json() {
        return json_job(source).map_err(located);
    }
    let body = syntax::parse_body(source).map_err(located)?;
    let job = job_block(&body).map_err(located)?;
    let budget = Budget::default();
    let mut evaluator = Evaluator::new(source.text(), inputs.host, &budget);
    let variables = variables::resolve(source, &body, inputs, &mut evaluator)?;
    evaluator.bind("var", variables);
    evaluator.keeps_unbound = true;
    let locals = locals::resolve(&body, &mut evaluator).map_err(located)?;
    evaluator.bind("local", locals);
    let mut findings = Findings::default();
    let job = decode::job(job, &mut evaluator, &mut findings);
    findings.finish(source).map(|_| job)
}

/// Checks the top level of a file, and finds its one job.
fn job_block(body: &Body) -> Result<&Block, Fault> {
    let mut job = None;
    for structure in body.iter() {
        let block = match structure {
            Structure::Block(block) => block,
            Structure::Attribute(attribute) => {
                return Err(Fault::new(
                    at(&attribute.key),
                    format!("`{}` is outside any block", attribute.key.as_str()),
                )
                .hint("a job file holds one `job` block, and any `variable` and `locals` blocks"));
            }
        };
        match block.ident.as_str() {
            "job" | "variable" => check_labels(block, block.ident.as_str(), block.labels.len(), 1)?,
            "locals" | "variables" => check_labels(block, block.ident.as_str(), block.labels.len(), 0)?,
            other => {
                return Err(Fault::new(at(&block.ident), format!("unknown top-level block `{other}`"))
                    .hint("a job file holds one `job` block, and any `variable` and `locals` blocks")
                    .suggest(other, ["job", "variable", "variables", "locals"]));
            }
        }
        if block.has_ident("job") && job.replace(block).is_some() {
            return Err(Fault::new(at(&block.ident), "a file holds only one job").hint("move this one to its own file"));
        }
    }
    job.ok_or_else(|| Fault::new(0..0, "this file has no `job` block").hint("a job starts with `job \"name\" {`"))
}

fn check_labels(block: &Block, name: &str, found: usize, wanted: usize) -> Result<(), Fault> {
    let (takes, example) = match wanted {
        _ if found == wanted => return Ok(()),
        0 => ("no label", ""),
        _ => ("one label", " \"name\""),
    };
    Err(Fault::new(at(&block.ident), format!("`{name}` takes {takes}")).hint(format!("write `{name}{example} {{`")))
}

/// The keys of a block that holds no blocks.
fn only_attributes(block: &Block) -> Result<impl Iterator<Item = &hcl_edit::structure::Attribute>, Fault> {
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

fn json_job(source: &Source) -> Result<Json, Fault> {
    let field = |json: &Json, name: &str| {
        json.as_object()?
            .iter()
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
            .map(|(_, v)| v.clone())
    };
    let json = parse_json(source)?;
    let job = field(&json, "Job").unwrap_or(json);
    if ["ID", "Name", "TaskGroups"].iter().all(|name| field(&job, name).is_none()) {
        return Err(Fault::new(0..0, "this JSON is not a job")
            .hint("expected what `job run -output` prints: {\"Job\": {\"ID\": ..., \"TaskGroups\": [...]}}"));
    }
    Ok(job)
}
