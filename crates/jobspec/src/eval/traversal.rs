//! Names, attributes, indexes and splats.

use hcl_edit::Decorated;
use hcl_edit::expr::{Expression, TraversalOperator};
use pannier_hcl::diagnostic::Fault;

use super::syntax::at;
use super::{Evaluator, Locate, MAX_DEPTH, STEP, Value};

type Step = Decorated<TraversalOperator>;

impl Evaluator<'_> {
    pub(super) fn traverse(&mut self, root: &Expression, steps: &[Step]) -> Result<Value, Fault> {
        let Expression::Variable(name) = root else {
            let value = self.eval(root)?;
            return self.follow(value, steps);
        };
        self.budget.spend(name.len()).at(root)?;
        if let Some((_, value)) = self.bindings.iter().rfind(|(bound, _)| bound == name.as_str()) {
            return self.follow(value.clone(), steps);
        }
        if !self.keeps_unbound {
            return Err(Fault::new(at(root), "nothing can be referred to here")
                .hint("text goes between double quotes; to compute a value from others, use `locals`"));
        }
        let (fixed, rest) = steps.split_at(steps.iter().take_while(|step| is_fixed(step)).count());
        let end = fixed.last().map_or(at(root).end, |step| at(step).end);
        let reference = format!("${{{}}}", self.text.get(at(root).start..end).unwrap_or_default());
        self.budget.spend(reference.len()).at(root)?;
        self.follow(reference.into(), rest)
    }

    /// Whether `expr` is a reference that is left for the node to fill in.
    pub(super) fn is_runtime_reference(&self, expr: &Expression) -> bool {
        let root = match expr {
            Expression::Traversal(traversal) if traversal.operators.iter().all(is_fixed) => &traversal.expr,
            _ => expr,
        };
        let is_bound = |name: &str| self.bindings.iter().any(|(bound, _)| bound == name);
        self.keeps_unbound && root.as_variable().is_some_and(|name| !is_bound(name.as_str()))
    }

    fn follow(&mut self, mut value: Value, mut steps: &[Step]) -> Result<Value, Fault> {
        while let [step, rest @ ..] = steps {
            self.budget.spend(STEP).at(step)?;
            steps = rest;
            value = match &**step {
                TraversalOperator::GetAttr(name) => self.attribute(&value, name.as_str(), step)?,
                TraversalOperator::Index(key) => value.index(&self.eval_in_full(key)?).at(step)?,
                TraversalOperator::LegacyIndex(index) => value.index(&(**index as usize).into()).at(step)?,
                TraversalOperator::FullSplat(_) => return self.splat(&value, rest, step),
                // The older `.*` takes only the dotted steps after it.
                TraversalOperator::AttrSplat(_) => {
                    let is_dotted = |step: &&Step| {
                        matches!(***step, TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_))
                    };
                    let (each, after) = rest.split_at(rest.iter().take_while(is_dotted).count());
                    steps = after;
                    self.splat(&value, each, step)?
                }
            };
        }
        Ok(value)
    }

    fn attribute(&self, value: &Value, name: &str, step: &Step) -> Result<Value, Fault> {
        let fields = value.fields().at(step)?;
        if let Some(found) = fields.get(name) {
            return Ok(found.clone());
        }
        // Looking for a near match is slow, and `try()` can ask for it in a loop.
        self.budget.spend(fields.len().min(200) * STEP).at(step)?;
        Err(Fault::new(at(step), super::undefined(name)).suggest(name, fields.keys().map(String::as_str)))
    }

    fn splat(&mut self, value: &Value, each: &[Step], step: &Step) -> Result<Value, Fault> {
        let items = if value.is_null() { &[] } else { value.items().unwrap_or(std::slice::from_ref(value)) };
        self.budget.spend(items.len() * STEP).at(step)?;
        if self.depth >= MAX_DEPTH {
            return Err(Fault::new(at(step), "too many splats in a row"));
        }
        self.depth += 1;
        let results: Result<Vec<_>, _> = items.iter().map(|item| self.follow(item.clone(), each)).collect();
        self.depth -= 1;
        results.map(Value::list)
    }
}

/// Whether a step needs no evaluation, and so is part of a runtime reference's name.
fn is_fixed(step: &Step) -> bool {
    matches!(
        **step,
        TraversalOperator::GetAttr(_)
            | TraversalOperator::LegacyIndex(_)
            | TraversalOperator::Index(Expression::String(_) | Expression::Number(_))
    )
}
