//! Input variables: their declarations, and the values that callers give them.

use std::collections::BTreeMap;
use std::ops::Range;

use hcl_edit::structure::{Block, Body, Structure};
use pannier_hcl::diagnostic::{Fault, Findings, Secrecy, did_you_mean};
use pannier_hcl::{Diagnostic, Diagnostics, Severity, Source};

use super::{JobInputs, only_attributes, parse_json};
use crate::eval::syntax::{self, at};
use crate::eval::{Budget, Evaluator, Host, Locate, Type, Value, undefined};

struct Variable<'a> {
    at: Range<usize>,
    wanted: Option<Type>,
    value: Option<Value>,
    validations: Vec<&'a Block>,
    /// Its declaration has an error, which has been reported.
    is_broken: bool,
}

type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

/// The value of `var`. Errors in the job file go to `findings`, and those in the values given for it are returned.
pub(super) fn resolve(
    body: &Body,
    inputs: &JobInputs,
    evaluator: &mut Evaluator,
    findings: &mut Findings,
) -> Result<Value, Diagnostics> {
    let mut variables = declare(body, evaluator, findings);
    let budget = evaluator.budget;
    for prefix in ["NOMAD_VAR_", "PANNIER_VAR_"] {
        for (key, text) in inputs.env {
            if let Some(variable) = key.strip_prefix(prefix).and_then(|name| variables.get_mut(name)) {
                variable.assign_text(key, text, budget)?;
            }
        }
    }
    for file in inputs.var_files {
        assign_file(&mut variables, file, inputs, budget)
            .map_err(|fault| fault.locate(file, Severity::Error, Secrecy::AllValues))?;
    }
    for assignment in inputs.vars {
        let malformed = || Diagnostic::unplaced("a -var has no `=`", Some("write -var name=value".to_owned()));
        let (name, text) = assignment.split_once('=').ok_or_else(malformed)?;
        match variables.get_mut(name) {
            Some(variable) => variable.assign_text(&format!("-var {name}"), text, budget)?,
            None if inputs.allow_undeclared => {}
            None => {
                let fault = undeclared(&variables, name, 0..0);
                return Err(Diagnostic::unplaced(fault.message, fault.hint).into());
            }
        }
    }
    let mut values = Vec::new();
    for (name, variable) in &variables {
        let is_readable = !variable.is_broken && !budget.is_spent();
        match is_readable.then(|| findings.note(variable.finish(name, evaluator))).flatten() {
            Some(value) => values.push((name.to_string(), value)),
            None => findings.expect_echo(undefined(name)),
        }
    }
    Ok(Value::object(values))
}

fn declare<'a>(body: &'a Body, evaluator: &mut Evaluator, findings: &mut Findings) -> Variables<'a> {
    let mut declared = Vec::new();
    for block in body.blocks() {
        match (block.ident.as_str(), block.labels.as_slice()) {
            _ if evaluator.budget.is_spent() => break,
            ("variable", [label]) => {
                let variable = findings.note(Variable::declare(block, at(label), evaluator));
                declared.push((label.as_str(), variable.unwrap_or_else(|| Variable::plain(at(label), None))));
            }
            ("variables", _) => {
                for attribute in findings.note(only_attributes(block)).into_iter().flatten() {
                    let value = findings.note(evaluator.eval(&attribute.value));
                    declared.push((attribute.key.as_str(), Variable::plain(at(&attribute.key), value)));
                }
            }
            _ => {}
        }
    }
    let mut variables = Variables::new();
    for (name, variable) in declared {
        let at = variable.at.clone();
        if variables.insert(name, variable).is_some() {
            findings.error(Fault::new(at, format!("the variable `{name}` is declared twice")));
        }
    }
    variables
}

fn undeclared(variables: &Variables, name: &str, at: Range<usize>) -> Fault {
    let hint = did_you_mean(name, variables.keys().copied());
    Fault::new(at, format!("a value is given for `{name}`, but the file declares no such variable"))
        .hint(hint.unwrap_or_else(|| format!("add `variable \"{name}\" {{}}` to the file")))
}

fn assign_file(variables: &mut Variables, file: &Source, inputs: &JobInputs, budget: &Budget) -> Result<(), Fault> {
    let mut assign = |name: &str, value: Value, at: Range<usize>| match variables.get_mut(name) {
        Some(variable) => {
            variable.assign(&value).map_err(|hint| Fault::new(at, format!("invalid value for `{name}`")).hint(hint))
        }
        None if inputs.allow_undeclared => Ok(()),
        None => Err(undeclared(variables, name, at)),
    };
    if file.is_json() {
        for (name, json) in parse_json(file)?.as_object().into_iter().flatten() {
            // JSON's parser keeps no places, and a search for each key would be quadratic.
            assign(name, Value::from_json(json), 0..0).map_err(|fault| {
                let start = file.text().find(&format!("\"{name}\"")).unwrap_or(0);
                Fault { at: start..start + name.len() + 2, ..fault }
            })?;
        }
        return Ok(());
    }
    let mut evaluator = Evaluator::new(file.text(), inputs.host, budget);
    for structure in syntax::parse_body(file)?.iter() {
        match structure {
            Structure::Attribute(each) => {
                assign(each.key.as_str(), evaluator.eval_in_full(&each.value)?, at(&each.key))?
            }
            Structure::Block(block) => {
                return Err(
                    Fault::new(at(&block.ident), "a variables file holds no blocks").hint("write `name = value`")
                );
            }
        }
    }
    Ok(())
}

impl<'a> Variable<'a> {
    fn plain(at: Range<usize>, value: Option<Value>) -> Self {
        Self {
            at,
            wanted: value.as_ref().and_then(Type::of),
            is_broken: value.is_none(),
            value,
            validations: Vec::new(),
        }
    }

    fn declare(block: &'a Block, label: Range<usize>, evaluator: &mut Evaluator) -> Result<Self, Fault> {
        const KEYS: [&str; 4] = ["type", "default", "description", "validation"];
        for structure in block.body.iter() {
            let (key, known) = match structure {
                Structure::Attribute(attribute) => (&attribute.key, &KEYS[..3]),
                Structure::Block(block) => (&block.ident, &KEYS[3..]),
            };
            if !known.contains(&key.as_str()) {
                return Err(Fault::new(at(key), format!("unexpected `{}` in `variable`", key.as_str()))
                    .hint(
                        "a variable takes `type = ...`, `default = ...`, `description = ...` and `validation { ... }`",
                    )
                    .suggest(key.as_str(), KEYS.into_iter().filter(|known| *known != key.as_str())));
            }
        }
        let wanted = block.body.get_attribute("type").map(|attribute| Type::parse(&attribute.value)).transpose()?;
        let validations = block.body.get_blocks("validation").collect();
        let mut variable = Self { at: label, wanted, value: None, validations, is_broken: false };
        if let Some(default) = block.body.get_attribute("default") {
            let value = evaluator.eval_in_full(&default.value)?;
            variable.wanted = variable.wanted.or_else(|| Type::of(&value));
            variable.assign(&value).at(&default.value)?;
        }
        Ok(variable)
    }

    fn assign(&mut self, value: &Value) -> Result<(), String> {
        self.value = Some(self.wanted.as_ref().unwrap_or(&Type::Any).convert(value)?);
        Ok(())
    }

    /// Text from the command line or the environment is a literal, unless the type needs an expression.
    fn assign_text(&mut self, origin: &str, text: &str, budget: &Budget) -> Result<(), Diagnostics> {
        let invalid = |hint: String| Diagnostic::unplaced(format!("invalid value for {origin}"), Some(hint));
        let value = match self.wanted {
            None | Some(Type::Text | Type::Number | Type::Bool) => text.into(),
            Some(_) => syntax::parse_expression(text)
                .and_then(|expr| Evaluator::new(text, Host::default(), budget).eval_in_full(&expr))
                .map_err(|_| invalid("write it as in a job file, such as [\"a\", \"b\"] or {a = 1}".to_owned()))?,
        };
        Ok(self.assign(&value).map_err(invalid)?)
    }

    fn finish(&self, name: &str, evaluator: &mut Evaluator) -> Result<Value, Fault> {
        let value = self.value.clone().ok_or_else(|| {
            Fault::new(self.at.clone(), format!("the variable `{name}` has no value"))
                .hint(format!("pass -var {name}=VALUE, set NOMAD_VAR_{name}, or give it a default"))
        })?;
        evaluator.bind("var", Value::object([(name.to_owned(), value.clone())]));
        let checked = self.validations.iter().try_for_each(|rule| validate(name, rule, evaluator));
        evaluator.unbind();
        checked.map(|()| value)
    }
}

fn validate(name: &str, rule: &Block, evaluator: &mut Evaluator) -> Result<(), Fault> {
    let part = |key| rule.body.get_attribute(key).map(|attribute| &attribute.value);
    let (Some(condition), Some(message), 2) = (part("condition"), part("error_message"), rule.body.len()) else {
        return Err(Fault::new(at(&rule.ident), "`validation` takes exactly `condition` and `error_message`"));
    };
    if evaluator.eval(condition)?.flag().at(condition)? {
        return Ok(());
    }
    // The message is evaluated where it cannot see the value, which may be a secret.
    evaluator.bind("var", Value::object([(name.to_owned(), "(hidden)".into())]));
    let text = evaluator.eval(message);
    evaluator.unbind();
    let fault = Fault::new(at(condition), format!("the value of the variable `{name}` fails its validation"));
    Err(fault.hint(text?.text().at(message)?.trim()))
}
