//! A `power_fence` block: one of ClusterLabs' fence agents, and what it is told about a node.

use crate::{NodeFacts, PowerScope, Properties};

/// With these an agent does something else than turn the machine off, or reports success without having seen it off.
const REFUSED_KEYS: [&str; 4] = ["action", "option", "method", "missing_as_off"];
const PASSWORD_KEYS: [&str; 2] = ["password", "passwd"];
const SECRET_PREFIX: &str = "secret.";

/// A `power_fence` block: how to turn some nodes' machines off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PowerFence {
    pub scope: PowerScope,
    /// The program, such as `fence_ipmilan`.
    pub agent: String,
    /// Their values may refer to the node and to secrets, as in `${meta.bmc}` and `${secret.password}`.
    pub parameters: Properties,
    /// The path of a variable in the default namespace.
    pub secrets_variable: Option<String>,
    /// Turn the machine on again once it is fenced.
    pub restart: bool,
}

/// What is wrong with one parameter of a power fence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParameterProblem {
    #[error("a parameter's name has only letters, digits, dashes and underscores")]
    MalformedName,
    #[error("Pannier chooses the action, and needs the agent to see the machine off")]
    ChangesAction,
    #[error("keep it in the variable that `secrets_variable` names, and write \"${{secret.password}}\"")]
    PasswordInTheClear,
    #[error("${{{0}}} needs a `secrets_variable`")]
    NoSecretsVariable(String),
    #[error("${{{0}}} is none of a node's names, `attr.KEY`, `meta.KEY` and `secret.ITEM`")]
    UnknownReference(String),
    #[error("a \"${{\" is not closed")]
    UnclosedReference,
    #[error("its variable has no item {0:?}")]
    MissingSecret(String),
    #[error("the node has no {0}")]
    MissingFact(String),
    #[error("the value has a line break or another control character")]
    ControlCharacter,
}

/// Why a fence agent cannot be told about a node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("parameter {key:?}: {problem}")]
pub struct ParameterError {
    pub key: String,
    pub problem: ParameterProblem,
}

impl PowerFence {
    /// Checks what can be known of one of the block's parameters without a node.
    pub fn check_parameter(&self, key: &str, value: &str) -> Result<(), ParameterProblem> {
        let plain_key = key.to_ascii_lowercase().replace('-', "_");
        if key.is_empty() || !plain_key.chars().all(|each| each.is_ascii_alphanumeric() || each == '_') {
            return Err(ParameterProblem::MalformedName);
        }
        if REFUSED_KEYS.contains(&plain_key.as_str()) {
            return Err(ParameterProblem::ChangesAction);
        }
        let mut has_secret = false;
        expand(value, |name| match name.strip_prefix(SECRET_PREFIX) {
            Some(_) if self.secrets_variable.is_none() => Err(ParameterProblem::NoSecretsVariable(name.into())),
            Some(_) => {
                has_secret = true;
                Ok(String::new())
            }
            None if NodeFacts::default().lookup(name).is_some() => Ok(String::new()),
            None if name.starts_with("meta.") || name.starts_with("attr.") => Ok(String::new()),
            None => Err(ParameterProblem::UnknownReference(name.into())),
        })?;
        if PASSWORD_KEYS.contains(&plain_key.as_str()) && !has_secret {
            return Err(ParameterProblem::PasswordInTheClear);
        }
        Ok(())
    }

    /// The lines that tell the agent about this node. The action is still to be added.
    pub fn input(&self, node: &NodeFacts, secrets: &Properties) -> Result<String, ParameterError> {
        let lookup = |name: &str| match name.strip_prefix(SECRET_PREFIX) {
            Some(item) => secrets.get(item).cloned().ok_or_else(|| ParameterProblem::MissingSecret(item.into())),
            None => {
                let found = node.lookup(name).filter(|value| !value.is_empty());
                found.map(String::from).ok_or_else(|| ParameterProblem::MissingFact(name.into()))
            }
        };
        let line = |(key, value): (&String, &String)| {
            let value = expand(value, lookup).map_err(|problem| ParameterError { key: key.clone(), problem })?;
            Ok(format!("{key}={value}\n"))
        };
        self.parameters.iter().map(line).collect()
    }
}

fn expand(
    mut text: &str,
    mut lookup: impl FnMut(&str) -> Result<String, ParameterProblem>,
) -> Result<String, ParameterProblem> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let (name, rest) = after.split_once('}').ok_or(ParameterProblem::UnclosedReference)?;
        expanded += before;
        expanded += &lookup(name.trim())?;
        text = rest;
    }
    expanded += text;
    // A second line would be a parameter of its own.
    if expanded.contains(char::is_control) {
        return Err(ParameterProblem::ControlCharacter);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_told_of_the_node_and_of_nothing_that_the_block_does_not_name() {
        let pairs = |pairs: &[(&str, &str)]| -> Properties {
            pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
        };
        let parameters = [("ip", "${meta.bmc}"), ("password", "${secret.pw}"), ("plug", "vm-${node.unique.name}")];
        let fence = PowerFence { parameters: pairs(&parameters), ..PowerFence::default() };
        let node =
            |bmc| NodeFacts { name: "n1".into(), meta: crate::node_properties([("bmc", bmc)]), ..NodeFacts::default() };
        let secrets = pairs(&[("pw", "${meta.bmc}"), ("password_script", "/bin/true")]);
        assert_eq!(fence.input(&node("bmc1"), &secrets).unwrap(), "ip=bmc1\npassword=${meta.bmc}\nplug=vm-n1\n");
        for (bmc, secrets, words) in [
            ("", &secrets, "the node has no meta.bmc"),
            ("bmc1\nplug=other", &secrets, "line break"),
            ("bmc1", &Properties::new(), "no item \"pw\""),
        ] {
            let error = fence.input(&node(bmc), secrets).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
