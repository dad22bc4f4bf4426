//! Volume files in HCL2, evaluated to the tree that a literal one gives.

use std::ops::Range;

use hcl_edit::structure::{Body, Structure};
use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::literal::{Data, Item, Node};
use pannier_hcl::{Diagnostic, Diagnostics, Source};

use crate::JobInputs;
use crate::eval::syntax::{self, at};
use crate::eval::{Budget, Evaluator, Locate, Value};
use crate::job::{check_labels, locals, with_variables};

/// Each with its number of labels.
const DECLARATIONS: [(&str, usize); 3] = [("variable", 1), ("variables", 0), ("locals", 0)];

/// Whether the file declares, uses or is given variables.
pub(super) fn is_needed(source: &Source, inputs: &JobInputs) -> bool {
    let has_variables = |line: &str| {
        let (word, rest) = line.split_at(line.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len()));
        let declares = DECLARATIONS.iter().any(|(name, _)| *name == word) && !rest.trim_start().starts_with('=');
        declares || line.contains("${var.") || rest.trim_start_matches([' ', '\t', '=']).starts_with("var.")
    };
    let mut code = source.text().lines().map(str::trim_start).filter(|line| !line.starts_with(['#', '/']));
    !inputs.vars.is_empty() || !inputs.var_files.is_empty() || (!source.is_json() && code.any(has_variables))
}

pub(super) fn items(source: &Source, inputs: &JobInputs, findings: &mut Findings) -> Result<Vec<Item>, Diagnostics> {
    if source.is_json() {
        return Err(
            Diagnostic::unplaced("a volume file in JSON has no variables", Some("write it in HCL".into())).into()
        );
    }
    let body = syntax::parse_body(source).map_err(|fault| fault.within(source))?;
    let budget = Budget::default();
    let mut evaluator = with_variables(source, &body, inputs, None, &budget, findings)?;
    let locals = locals::resolve(&body, &mut evaluator, findings).map_err(|fault| fault.within(source))?;
    evaluator.bind("local", locals);
    let mut items = Vec::new();
    for structure in body.iter().take_while(|_| !budget.is_spent()) {
        let block = structure.as_block();
        match block.and_then(|block| Some((block, DECLARATIONS.iter().find(|(name, _)| block.has_ident(name))?))) {
            Some((block, &(name, labels))) => _ = findings.note(check_labels(block, name, block.labels.len(), labels)),
            None => items.extend(findings.note(item(structure, &mut evaluator))),
        }
    }
    Ok(items)
}

fn item(structure: &Structure, evaluator: &mut Evaluator) -> Result<Item, Fault> {
    match structure {
        Structure::Attribute(attribute) => {
            let value = node(&evaluator.eval_in_full(&attribute.value)?, &at(&attribute.value)).at(&attribute.value)?;
            Ok(Item { key: attribute.key.as_str().into(), at: at(&attribute.key), value })
        }
        Structure::Block(block) => {
            let key = block.ident.as_str();
            check_labels(block, key, block.labels.len(), 0)?;
            let value = Node { at: at(&block.ident), data: Data::Object(body(&block.body, evaluator)?) };
            Ok(Item { key: key.into(), at: at(&block.ident), value })
        }
    }
}

fn body(body: &Body, evaluator: &mut Evaluator) -> Result<Vec<Item>, Fault> {
    body.iter().map(|structure| item(structure, evaluator)).collect()
}

fn node(value: &Value, at: &Range<usize>) -> Result<Node, String> {
    let data = match value {
        Value::Null => Data::Null,
        Value::Bool(flag) => Data::Bool(*flag),
        Value::Number(_) => Data::Number(value.text()?.to_string()),
        Value::Text(text) => Data::Text(text.to_string()),
        Value::List(_) | Value::Set(_) => {
            Data::List(value.items()?.iter().map(|each| node(each, at)).collect::<Result<_, _>>()?)
        }
        Value::Object(_) => {
            let item =
                |(key, each): (&String, _)| Ok(Item { key: key.clone(), at: at.clone(), value: node(each, at)? });
            Data::Object(value.fields()?.iter().map(item).collect::<Result<_, String>>()?)
        }
    };
    Ok(Node { at: at.clone(), data })
}
