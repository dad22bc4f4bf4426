//! A server's `default_fencing` and its `power_fence` blocks.

use std::collections::BTreeMap;

use pannier_hcl::diagnostic::Fault;
use pannier_hcl::literal::Item;
use pannier_model::{Namespace, PowerFence, VariableKey};

use crate::read::Outcome;

const KEYS: [&str; 6] = ["agent", "nodes", "pools", "parameters", "secrets_variable", "restart"];

pub(crate) fn trusts_leases(item: &Item) -> Result<bool, Fault> {
    match item.text()?.as_str() {
        "lease" => Ok(true),
        "auto" => Ok(false),
        _ => Err(item.invalid("expected \"auto\", or \"lease\" if no machine is ever paused")),
    }
}

/// It takes the place of an earlier block of the same name.
pub(crate) fn add_power_fence(fences: &mut BTreeMap<String, PowerFence>, named: &Item) -> Outcome {
    let fence = power_fence(named)?;
    for other in fences.values().map(|other| &other.scope).filter(|other| other.name != named.key) {
        let nodes = fence.scope.nodes.intersection(&other.nodes);
        if let Some(both) = nodes.chain(fence.scope.pools.intersection(&other.pools)).next() {
            let message = format!("power fences `{}` and `{}` both name {both:?}", other.name, named.key);
            return Err(Fault::new(named.at.clone(), message));
        }
    }
    fences.insert(named.key.clone(), fence);
    Ok(())
}

fn power_fence(named: &Item) -> Result<PowerFence, Fault> {
    let unnamed = |_| Fault::new(named.at.clone(), "a power fence needs a name").hint("power_fence \"name\" { ... }");
    let mut fence = PowerFence::default();
    let mut parameters = Vec::new();
    fence.scope.name.clone_from(&named.key);
    for item in named.items().map_err(unnamed)? {
        match item.name().as_str() {
            "agent" => fence.agent = item.text()?,
            "nodes" => fence.scope.nodes.extend(item.texts()?),
            "pools" => fence.scope.pools.extend(item.texts()?),
            "parameters" => parameters.extend(item.items()?),
            "secrets_variable" => {
                let key = VariableKey { namespace: Namespace::standard(), path: item.text()? };
                key.check_path().map_err(|problem| item.invalid(problem))?;
                fence.secrets_variable = Some(key.path);
            }
            "restart" => fence.restart = item.flag()?,
            _ => return Err(item.unknown(KEYS)),
        }
    }
    for item in parameters {
        let value = item.text()?;
        fence.check_parameter(&item.key, &value).map_err(|problem| item.invalid(problem))?;
        fence.parameters.insert(item.key.clone(), value);
    }
    let lacks = |what| Err(Fault::new(named.at.clone(), format!("power fence `{}` has no {what}", named.key)));
    if fence.agent.is_empty() {
        return lacks("`agent`");
    }
    if fence.scope.nodes.is_empty() && fence.scope.pools.is_empty() {
        return lacks("`nodes` or `pools`");
    }
    Ok(fence)
}
