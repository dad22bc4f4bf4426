//! Go templates with consul-template's functions. No I/O: a rendering names what it needs, and the caller fetches that
//! and renders again.

mod address;
mod bytes;
mod call;
mod env_file;
mod functions;
mod methods;
mod need;
mod rewrite;
mod scope;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gotmpl::parse::{ListNode, Parser};
use gotmpl::{MissingKey, TemplateError};
use pannier_model::{Interface, Timestamp};

pub use self::bytes::{as_bytes, as_text};
use self::call::Function;
pub use self::env_file::parse_env;
pub use self::need::{Need, Query};
use self::scope::Scope;

/// The engine recurses, and this is only address space.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// All that a rendering can see. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Facts {
    /// The reply to each need, as its API gave it. Null stands for "not found".
    pub known: BTreeMap<Need, Arc<serde_json::Value>>,
    pub env: BTreeMap<String, String>,
    pub now: Timestamp,
    pub interfaces: Vec<Interface>,
}

pub struct Rendering {
    pub needs: BTreeSet<Need>,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Text(String),
    /// The first need that is not known yet, or that does not exist and has no default.
    Awaits(Need),
    Failed(Error),
}

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub delimiters: (&'a str, &'a str),
    pub refuses_missing_keys: bool,
    /// Functions that the agent does not allow.
    pub denied: &'a [String],
}

impl Default for Syntax<'_> {
    fn default() -> Self {
        Self { delimiters: ("{{", "}}"), refuses_missing_keys: false, denied: &[] }
    }
}

#[derive(Clone)]
pub struct Template {
    /// The main one, whose name is empty, and those that it defines.
    trees: Vec<(String, ListNode)>,
    used: BTreeMap<&'static str, Function>,
    /// The strings that it spells out. Only these are known not to be secret.
    literals: Arc<BTreeSet<String>>,
    refuses_missing_keys: bool,
}

impl Template {
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self, Error> {
        Self::parse_with(text, syntax, functions::ALL)
    }

    fn parse_with(text: &str, syntax: Syntax, tables: &[&[Function]]) -> Result<Self, Error> {
        let or = |given, usual| if str::is_empty(given) { usual } else { given };
        let left = or(syntax.delimiters.0, "{{");
        let right = or(syntax.delimiters.1, "}}");
        with_deep_stack(|| {
            let parsed = Parser::new(text, left, right).and_then(Parser::parse).map_err(|error| match error {
                TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
                    Error { line, cause: message }
                }
                other => Error { line: 1, cause: other.to_string() },
            });
            let (main, defined) = parsed?;
            let mut trees: Vec<_> = defined.into_iter().map(|each| (each.name.to_string(), each.body)).collect();
            trees.push((String::new(), main));
            let mut rewriter =
                rewrite::Rewriter { tables, denied: syntax.denied, used: BTreeMap::new(), literals: BTreeSet::new() };
            trees.iter_mut().try_for_each(|(_, tree)| rewriter.list(tree))?;
            Ok(Self {
                trees,
                used: rewriter.used,
                literals: rewriter.literals.into(),
                refuses_missing_keys: syntax.refuses_missing_keys,
            })
        })?
    }

    /// Whether it calls a function of this name.
    pub fn calls(&self, name: &str) -> bool {
        self.used.contains_key(name)
    }

    pub fn render(&self, facts: Facts) -> Rendering {
        self.render_on(facts, &gotmpl::Value::Nil)
    }

    fn render_on(&self, facts: Facts, data: &gotmpl::Value) -> Rendering {
        let scope = Arc::new(Scope::new(facts, self.literals.clone(), self.refuses_missing_keys));
        let text = with_deep_stack(|| {
            let missing = if self.refuses_missing_keys { MissingKey::Error } else { MissingKey::Invalid };
            let mut engine = gotmpl::Template::new("main").missing_key(missing);
            for &function in self.used.values().chain(rewrite::HOOKS) {
                let scope = scope.clone();
                engine = engine
                    .func(function.0, move |args| call::call(&scope, function, args).map_err(TemplateError::Exec));
            }
            let add =
                |engine: gotmpl::Template, (name, tree): &(String, ListNode)| engine.add_parse_tree(name, tree.clone());
            let engine = Arc::new(self.trees.iter().fold(engine, add));
            scope.notes().engine = Arc::downgrade(&engine);
            scope.execute("", data).map_err(|cause| Error { line: scope.notes().line, cause })
        });
        let mut notes = scope.notes();
        // An error may only come of what is missing.
        let outcome = match (notes.missing.take(), text.flatten()) {
            (Some(need), _) => Outcome::Awaits(need),
            (None, Ok(text)) => Outcome::Text(text),
            (None, Err(error)) => Outcome::Failed(error),
        };
        Rendering { needs: std::mem::take(&mut notes.needs), outcome }
    }
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work);
        let thread = thread.map_err(|error| Error { line: 1, cause: error.to_string() })?;
        thread.join().map_err(|_| Error { line: 1, cause: "the template engine failed".into() })
    })
}

/// Evaluates an address template of go-sockaddr, such as `{{ GetPrivateIP }}`. Other text stays as it is.
pub fn expand_address(text: &str, interfaces: &[Interface]) -> Result<String, Error> {
    let template = Template::parse_with(text, Syntax::default(), &[address::FUNCTIONS])?;
    let facts = Facts { interfaces: interfaces.into(), ..Facts::default() };
    template.render(facts).outcome.finished().map(|text| text.trim().into())
}

/// Evaluates the template of a command's `-t`, with `data` as its dot.
pub fn format_data(text: &str, data: &serde_json::Value) -> Result<String, Error> {
    let template = Template::parse_with(text, Syntax::default(), functions::SPRIG)?;
    template.render_on(Facts::default(), &values::from_json(data)).outcome.finished()
}

impl Outcome {
    /// For a template that has nothing to wait for.
    fn finished(self) -> Result<String, Error> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Awaits(need) => Err(Error { line: 1, cause: format!("{need} is unknown") }),
            Self::Failed(error) => Err(error),
        }
    }
}
