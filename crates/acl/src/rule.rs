//! What a route asks of its caller.

use std::fmt;

use pannier_model::{Area, Level, NamespaceRight, OperatorRight, PoolRight, Rules, VariableRight};

use crate::{Denial, Rights};

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// No token is looked at.
    Public,
    /// Anyone with a token, an identity or the anonymous policy. The handler shows only what the caller may see.
    Filtered,
    Management,
    Area(Area, Level),
    /// A capability that a policy names. `operator:write` alone does not give it.
    Operator(OperatorRight),
    /// Any one of these rights, in the request's namespace.
    In(Place, &'static [NamespaceRight]),
    /// On the variable that the path names.
    Variable(Place, VariableRight),
    /// On the pool that the path names, or else on some pool. The handler then checks the one in the body.
    Pool(PoolRight),
    /// Any task's identity.
    Workload,
    /// The identity of a task whose allocation replaces the one in the path.
    Successor,
    AnyOf(&'static [Rule]),
    AllOf(&'static [Rule]),
}

/// Where a request's namespace is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// With `*`, any will do, and the list is filtered.
    Query,
    /// Any will do, until the handler has read the body and checks again.
    Body,
    /// That of the record in the path.
    Alloc,
    Eval,
    Deployment,
    ScalingPolicy,
}

/// What a request is about.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject<'a> {
    /// `None` while it could be any.
    pub namespace: Option<&'a str>,
    /// The ID, name or variable in the path.
    pub name: Option<&'a str>,
}

impl Rule {
    /// Where the request names the thing that the rule is about.
    pub fn place(self) -> Option<Place> {
        match self {
            Self::In(place, _) | Self::Variable(place, _) => Some(place),
            Self::AnyOf(rules) | Self::AllOf(rules) => rules.iter().find_map(|rule| rule.place()),
            _ => None,
        }
    }
}

impl Rights {
    /// Whether the caller may make a request with this rule about this subject.
    pub fn allows(&self, rule: Rule, subject: Subject) -> bool {
        let Subject { namespace, name } = subject;
        match rule {
            _ if self.is_management => true,
            Rule::Public => true,
            Rule::Filtered => self.token.is_some() || self.is_workload || !self.policies.is_empty(),
            Rule::Management => false,
            Rule::Area(area, level) => self.in_area(area, level),
            Rule::Operator(right) => {
                self.rules.operator.contains(&right) && self.rules.areas.get(&Area::Operator) != Some(&Level::Deny)
            }
            Rule::In(_, rights) => rights.iter().any(|right| self.has(&self.rules.namespaces, namespace, *right)),
            Rule::Variable(_, right) => {
                let key = namespace.zip(name).map(|(namespace, path)| Rules::variable_key(namespace, path));
                self.has(&self.rules.variables, key.as_deref(), right)
            }
            Rule::Pool(right) => self.has(&self.rules.pools, name, right),
            Rule::Workload => self.is_workload,
            Rule::Successor => self.predecessor.is_some() && self.predecessor == name.and_then(|id| id.parse().ok()),
            Rule::AnyOf(rules) => rules.iter().any(|rule| self.allows(*rule, subject)),
            Rule::AllOf(rules) => rules.iter().all(|rule| self.allows(*rule, subject)),
        }
    }

    /// The same, with a denial that names what is lacking.
    pub fn check(&self, rule: Rule, subject: Subject) -> Result<(), Denial> {
        if self.allows(rule, subject) { Ok(()) } else { Err(Denial::Lacks(rule.to_string())) }
    }
}

/// It names nothing of the cluster's, since it is shown to those who are refused.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn joined(all: &[impl ToString], word: &str) -> String {
            all.iter().map(ToString::to_string).collect::<Vec<_>>().join(word)
        }
        match self {
            Self::Public => f.write_str("nothing"),
            Self::Filtered => f.write_str("a token"),
            Self::Management => f.write_str("a management token"),
            Self::Area(area, level) => write!(f, "{area}:{level}"),
            Self::Operator(right) => write!(f, "a management token, or {right} in `operator`"),
            Self::In(_, rights) => write!(f, "{} in the namespace", joined(rights, " or ")),
            Self::Variable(_, right) => write!(f, "{right} on the variable"),
            Self::Pool(right) => write!(f, "{right} on the node pool"),
            Self::Workload => f.write_str("a workload identity"),
            Self::Successor => f.write_str("the identity of its replacement"),
            Self::AnyOf(rules) => f.write_str(&joined(rules, ", or ")),
            Self::AllOf(rules) => f.write_str(&joined(rules, ", and ")),
        }
    }
}
