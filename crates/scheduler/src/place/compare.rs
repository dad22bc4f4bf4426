//! The operators of constraints and affinities.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{NodeFacts, regex_from_go};
use regex::Regex;

/// A literal stands for itself, and `${…}` for what the node has under that name.
pub(super) fn resolve<'a>(target: &'a str, node: &'a NodeFacts) -> Option<Cow<'a, str>> {
    match target.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => node.lookup(name),
        None => Some(target.into()),
    }
}

#[derive(Default)]
pub(super) struct Comparer {
    /// `None` for one that does not compile, which matches nothing.
    patterns: BTreeMap<String, Option<Regex>>,
}

impl Comparer {
    /// Whether a constraint or an affinity is true of this node.
    pub fn holds(&mut self, left: &str, operator: &str, right: &str, node: &NodeFacts) -> bool {
        self.compare(resolve(left, node), operator, resolve(right, node))
    }

    /// `None` stands for a value that is not set.
    pub fn compare(&mut self, left: Option<Cow<str>>, operator: &str, right: Option<Cow<str>>) -> bool {
        let (left, right) = match (operator, left, right) {
            ("is_set", left, _) => return left.is_some(),
            ("is_not_set", left, _) => return left.is_none(),
            ("!=" | "not", left, right) => return left != right,
            (_, Some(left), Some(right)) => (left, right),
            _ => return false,
        };
        match operator {
            "=" | "==" | "is" => left == right,
            "<" | "<=" | ">" | ">=" => satisfies(order(&left, &right), operator),
            "regexp" => {
                let pattern = self
                    .patterns
                    .entry(right.into())
                    .or_insert_with_key(|pattern| Regex::new(&regex_from_go(pattern)).ok());
                pattern.as_ref().is_some_and(|pattern| pattern.is_match(&left))
            }
            "set_contains" | "set_contains_all" => members(&left).is_superset(&members(&right)),
            "set_contains_any" => !members(&left).is_disjoint(&members(&right)),
            "version" | "semver" => {
                right.split(',').all(|bound| is_within(&left, bound.trim(), operator) == Some(true))
            }
            _ => false,
        }
    }
}

fn members(list: &str) -> BTreeSet<&str> {
    list.split(',').map(str::trim).collect()
}

/// As numbers if both are, and otherwise as text.
fn order(left: &str, right: &str) -> Ordering {
    match (left.parse::<i64>(), right.parse::<i64>(), left.parse::<f64>(), right.parse::<f64>()) {
        (Ok(left), Ok(right), ..) => left.cmp(&right),
        (.., Ok(left), Ok(right)) => left.total_cmp(&right),
        _ => left.cmp(right),
    }
}

fn satisfies(order: Ordering, operator: &str) -> bool {
    match operator {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        "!=" => order.is_ne(),
        _ => order.is_eq(),
    }
}

struct Version<'a> {
    numbers: Vec<u64>,
    prerelease: Option<&'a str>,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (numbers, rest) =
            text.split_at(text.find(|each: char| !each.is_ascii_digit() && each != '.').unwrap_or(text.len()));
        let numbers = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Self { numbers, prerelease: Some(rest.trim_start_matches('-')).filter(|rest| !rest.is_empty()) })
    }

    fn order_of_first(&self, other: &Self, count: usize) -> Ordering {
        let padded = |version: &Self| {
            version.numbers.iter().copied().chain(std::iter::repeat(0)).take(count).collect::<Vec<_>>()
        };
        padded(self).cmp(&padded(other))
    }

    fn order_of_numbers(&self, other: &Self) -> Ordering {
        self.order_of_first(other, self.numbers.len().max(other.numbers.len()))
    }

    fn order(&self, other: &Self) -> Ordering {
        let parts = |text: &'a str| text.split('.').map(|part| part.parse::<u64>().map_err(|_| part));
        self.order_of_numbers(other).then_with(|| match (self.prerelease, other.prerelease) {
            (Some(ours), Some(theirs)) => parts(ours).cmp(parts(theirs)),
            (ours, theirs) => ours.is_none().cmp(&theirs.is_none()),
        })
    }
}

fn is_within(version: &str, bound: &str, rules: &str) -> Option<bool> {
    let sign = [">=", "<=", "!=", "~>", ">", "<", "="].into_iter().find(|sign| bound.starts_with(sign)).unwrap_or("");
    let version = Version::parse(version)?;
    let bound = Version::parse(&bound[sign.len()..])?;
    // Under `version`, a range admits a prerelease only if it names a prerelease of the same numbers.
    let is_range = rules == "version" && !matches!(sign, "" | "=" | "!=");
    if is_range
        && version.prerelease.is_some()
        && (bound.prerelease.is_none() || version.order_of_numbers(&bound).is_ne())
    {
        return Some(false);
    }
    Some(match sign {
        "~>" => version.order(&bound).is_ge() && version.order_of_first(&bound, bound.numbers.len() - 1).is_eq(),
        _ => satisfies(version.order(&bound), sign),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_compare_as_job_files_expect() {
        let node = NodeFacts { meta: [("rack".into(), "r1,r2".into())].into(), ..NodeFacts::default() };
        for (left, operator, right, holds) in [
            ("${meta.rack}", "set_contains", "r2, r1", true),
            ("${meta.rack}", "set_contains_any", "r3", false),
            ("${meta.none}", "!=", "x", true),
            ("${meta.none}", "=", "", false),
            ("${meta.none}", "is_not_set", "", true),
            ("10", ">", "9", true),
            ("b10", ">", "b9", false),
            ("linux", "regexp", "^l.*x$", true),
            ("linux", "regexp", "(", false),
            ("a{", "regexp", "^a{$", true),
            ("1.2.9", "version", "~> 1.2.3", true),
            ("1.3.0", "version", "~> 1.2.3", false),
            ("1.10", "version", ">= 1.9, < 2", true),
            ("1.3.0-beta1", "version", ">= 0.6.1", false),
            ("1.3.0-beta1", "semver", ">= 0.6.1", true),
            ("1.3.0-beta1", "semver", ">= 1.3.0", false),
        ] {
            assert_eq!(Comparer::default().holds(left, operator, right, &node), holds, "{left} {operator} {right}");
        }
    }
}
