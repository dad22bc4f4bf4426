//! `locals` blocks, whose values may refer to each other in any order.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::expr::{Traversal, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{Visit, visit_traversal};
use pannier_hcl::diagnostic::{Fault, Findings};

use super::only_attributes;
use crate::eval::syntax::at;
use crate::eval::{Evaluator, Locate, STEP, Value, undefined};

/// The value of `local`, without those that fail.
pub(crate) fn resolve(body: &Body, evaluator: &mut Evaluator, findings: &mut Findings) -> Result<Value, Fault> {
    let mut waiting = BTreeMap::new();
    for block in body.get_blocks("locals") {
        for attribute in only_attributes(block)? {
            let name = attribute.key.as_str();
            let mut needs = Needs::default();
            needs.visit_expr(&attribute.value);
            if waiting.insert(name, (attribute, needs.0)).is_some() {
                findings.error(Fault::new(at(&attribute.key), format!("the local `{name}` is defined twice")));
            }
        }
    }
    let mut done = BTreeMap::new();
    while let Some((first, _)) = waiting.values().next() {
        let is_ready = |needs: &BTreeSet<String>| !needs.iter().any(|name| waiting.contains_key(name.as_str()));
        let ready: Vec<_> = waiting.values().filter(|(_, needs)| is_ready(needs)).map(|(local, _)| *local).collect();
        if ready.is_empty() {
            let message = format!("the local `{}` depends on locals that refer to each other", first.key.as_str());
            return Err(Fault::new(at(&first.key), message));
        }
        let known = Value::object(done.clone());
        let searched: usize = waiting.values().map(|(_, needs)| needs.len() + 1).sum();
        evaluator.budget.spend((searched + done.len()) * STEP).at(&first.key)?;
        evaluator.bind("local", known);
        for local in ready {
            match evaluator.eval(&local.value) {
                Ok(value) => drop(done.insert(local.key.as_str().to_owned(), value)),
                Err(fault) if evaluator.budget.is_spent() => return Err(fault),
                Err(fault) => {
                    findings.error(fault);
                    findings.expect_echo(undefined(local.key.as_str()));
                }
            }
            waiting.remove(local.key.as_str());
        }
        evaluator.unbind();
    }
    Ok(Value::object(done))
}

/// The locals that an expression names.
#[derive(Default)]
struct Needs(BTreeSet<String>);

impl Visit for Needs {
    fn visit_traversal(&mut self, node: &Traversal) {
        if node.expr.as_variable().is_some_and(|root| root.as_str() == "local") {
            let name = match node.operators.first().map(|step| &**step) {
                Some(TraversalOperator::GetAttr(name)) => Some(name.as_str()),
                Some(TraversalOperator::Index(key)) => key.as_str(),
                _ => None,
            };
            self.0.extend(name.map(str::to_owned));
        }
        visit_traversal(self, node);
    }
}
