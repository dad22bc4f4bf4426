//! What a block's JSON needs once its keys are read: shorthands, inheritance, and the few defaults that Nomad applies
//! before it submits a job.

use pannier_model::Span;
use serde_json::{Value as Json, json};

use super::schema;
use crate::eval::Budget;

type Outcome = Result<(), String>;

/// Removes a key that only carries a value to here.
fn remove(object: &mut Json, key: &str) -> Json {
    object.as_object_mut().and_then(|object| object.remove(key)).unwrap_or_default()
}

fn into_list(list: Json) -> Vec<Json> {
    if let Json::Array(items) = list { items } else { Vec::new() }
}

fn each(list: &mut Json) -> impl Iterator<Item = &mut Json> {
    list.as_array_mut().into_iter().flatten()
}

fn list_or_null(items: Vec<Json>) -> Json {
    if items.is_empty() { Json::Null } else { items.into() }
}

fn default(object: &mut Json, key: &str, value: impl Into<Json>) {
    if object[key].is_null() {
        object[key] = value.into();
    }
}

pub(super) fn nothing(_: &mut Json, _: &Budget) -> Outcome {
    Ok(())
}

pub(super) fn job(job: &mut Json, budget: &Budget) -> Outcome {
    let label = remove(job, "label");
    default(job, "ID", label.clone());
    default(job, "Name", label);
    // A task outside any group gets a group of its own, ahead of the others.
    let own_group = |task: Json| {
        let mut group = Json::from(schema::GROUP.zero());
        remove(&mut group, "vault");
        group["Name"] = task["Name"].clone();
        group["Tasks"] = json!([task]);
        group
    };
    let mut groups: Vec<_> = into_list(remove(job, "task")).into_iter().map(own_group).collect();
    groups.extend(into_list(job["TaskGroups"].take()));
    hand_down(remove(job, "vault"), remove(job, "secret"), &mut groups, budget)?;
    job["TaskGroups"] = list_or_null(groups);
    Ok(())
}

/// Moves the `vault` and `secret` blocks of a job or a group to the tasks. A task's own `vault` wins.
fn hand_down(vault: Json, secrets: Json, groups: &mut [Json], budget: &Budget) -> Outcome {
    let size = vault.to_string().len() + secrets.to_string().len();
    let secrets = into_list(secrets);
    for task in groups.iter_mut().flat_map(|group| each(&mut group["Tasks"])) {
        budget.spend(size * 16)?;
        default(task, "Vault", vault.clone());
        if !secrets.is_empty() {
            task["Secrets"] = [into_list(task["Secrets"].take()), secrets.clone()].concat().into();
        }
    }
    Ok(())
}

pub(super) fn group(group: &mut Json, budget: &Budget) -> Outcome {
    hand_down(remove(group, "vault"), remove(group, "secret"), std::slice::from_mut(group), budget)
}

pub(super) fn task(task: &mut Json, _: &Budget) -> Outcome {
    if task["CSIPluginConfig"].is_null() {
        remove(task, "CSIPluginConfig");
    }
    let is_default = |identity: &Json| ["", "default"].contains(&identity["Name"].as_str().unwrap_or_default());
    let (mut default, named): (Vec<_>, Vec<_>) = into_list(task["Identity"].take()).into_iter().partition(is_default);
    task["Identity"] = default.pop().unwrap_or_default();
    if !default.is_empty() {
        return Err("only one `identity` block of a task can be without a `name`".into());
    }
    if !named.is_empty() {
        task["Identities"] = named.into();
    }
    let policies = task["ScalingPolicies"].as_array().map_or(&[][..], Vec::as_slice);
    let repeats = |kind: &&str| policies.iter().filter(|policy| policy["Type"] == *kind).count() > 1;
    if ["vertical_cpu", "vertical_mem"].iter().any(repeats) {
        return Err("a task has one `scaling` block for each resource".into());
    }
    Ok(())
}

pub(super) fn constraint(rule: &mut Json, _: &Budget) -> Outcome {
    shorthands(rule, &["version", "semver", "regexp", "set_contains"]);
    // Nomad accepts these and drops them, which leaves a constraint that says something else.
    shorthands(rule, &["set_contains_all", "set_contains_any"]);
    for operator in ["is_set", "is_not_set"] {
        if !remove(rule, operator).is_null() {
            return Err(format!("write `operator = \"{operator}\"`, and name what to test in `attribute`"));
        }
    }
    if let Json::Bool(distinct) = remove(rule, "distinct_hosts") {
        rule["Operand"] = "distinct_hosts".into();
        rule["RTarget"] = distinct.to_string().into();
    }
    let property = remove(rule, "distinct_property");
    if property != "" {
        rule["Operand"] = "distinct_property".into();
        rule["LTarget"] = property;
    }
    Ok(())
}

pub(super) fn affinity(rule: &mut Json, _: &Budget) -> Outcome {
    shorthands(rule, &["version", "semver", "regexp", "set_contains_any", "set_contains_all", "set_contains"]);
    Ok(())
}

/// `version = "1.2"` stands for an operator and a value. The last of `operators` that is set wins.
fn shorthands(rule: &mut Json, operators: &[&str]) {
    if rule["Operand"] == "" {
        rule["Operand"] = "=".into();
    }
    for &operator in operators {
        let value = remove(rule, operator);
        if value != "" {
            rule["Operand"] = operator.into();
            rule["RTarget"] = value;
        }
    }
}

pub(super) fn periodic(periodic: &mut Json, _: &Budget) -> Outcome {
    if !periodic["Spec"].is_null() || !periodic["Specs"].is_null() {
        periodic["SpecType"] = "cron".into();
    }
    Ok(())
}

pub(super) fn network(network: &mut Json, _: &Budget) -> Outcome {
    let ports = into_list(network["DynamicPorts"].take());
    if !ports.is_empty() {
        let (fixed, dynamic) = ports.into_iter().partition(|port| port["Value"].as_i64() > Some(0));
        network["ReservedPorts"] = list_or_null(fixed);
        network["DynamicPorts"] = list_or_null(dynamic);
    }
    Ok(())
}

pub(super) fn vault(vault: &mut Json, _: &Budget) -> Outcome {
    default(vault, "Env", true);
    default(vault, "DisableFile", false);
    default(vault, "ChangeMode", "restart");
    Ok(())
}

pub(super) fn template(template: &mut Json, _: &Budget) -> Outcome {
    default(template, "ChangeMode", "restart");
    default(template, "Perms", "0644");
    default(template, "Splay", Span::secs(5).0);
    default(template, "ErrMissingKey", false);
    Ok(())
}

pub(super) fn change_script(script: &mut Json, _: &Budget) -> Outcome {
    default(script, "Args", json!([]));
    default(script, "Timeout", Span::secs(5).0);
    default(script, "FailOnError", false);
    Ok(())
}

pub(super) fn group_scaling(policy: &mut Json, _: &Budget) -> Outcome {
    if policy["Max"].is_null() {
        return Err("a group's `scaling` block needs `max`".into());
    }
    scaling_type(policy, "horizontal")
}

pub(super) fn task_scaling(policy: &mut Json, _: &Budget) -> Outcome {
    match remove(policy, "label").as_str().unwrap_or_default().to_lowercase().as_str() {
        "cpu" => scaling_type(policy, "vertical_cpu"),
        "mem" => scaling_type(policy, "vertical_mem"),
        _ => Err("a task's `scaling` block is labelled \"cpu\" or \"mem\"".into()),
    }
}

fn scaling_type(policy: &mut Json, wanted: &str) -> Outcome {
    if policy["Type"] != "" && policy["Type"] != wanted {
        return Err(format!("the `type` of this `scaling` block can only be \"{wanted}\""));
    }
    policy["Type"] = wanted.into();
    Ok(())
}

pub(super) fn topology_request(request: &mut Json, _: &Budget) -> Outcome {
    for key in ["Required", "Preferred"] {
        request[key] = remove(&mut request[key], "topologies");
    }
    Ok(())
}
