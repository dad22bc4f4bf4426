//! The cluster's own services and variables.

use gotmpl::Value;
use pannier_model::listed;
use serde_json::{Value as Json, json};

use super::consul::sorted;
use crate::call::{Call, Function, Result};
use crate::values::{from_json, list, map};
use crate::{Need, Query};

pub const FUNCTIONS: &[Function] = &[
    ("nomadService", 1, 3, |call| instances(call, "")),
    ("healthyService", 1, 3, |call| instances(call, "true")),
    ("nomadServices", 0, 1, |call| {
        let found = listed(&call.scope.recall(Need::Cluster(Query::new("services")))[0]["Services"]);
        Ok(list(
            found.iter().map(|each| from_json(&json!({"Name": each["ServiceName"], "Tags": sorted(&each["Tags"])}))),
        ))
    }),
    ("nomadVar", 1, 1, |call| {
        let found = variable(call, |found| !found.is_null())?;
        let items = from_json(&found["Items"]);
        let metadata = metadata(call, found);
        let mut parent = Call { scope: call.scope, args: std::slice::from_ref(&metadata) }.map(0)?;
        parent.insert("Items".into(), items.clone());
        Ok(call.scope.with_extras(items, map([("Metadata", metadata), ("Parent", parent.into())])))
    }),
    ("nomadVarExists", 1, 1, |call| Ok(Value::Bool(!variable(call, |_| true)?.is_null()))),
    ("nomadVarList", 0, 1, |call| variables(call, |_| true)),
    ("nomadVarListSafe", 0, 1, |call| variables(call, |found| !listed(found).is_empty())),
];

/// `PATH@NAMESPACE`
fn path_and_namespace<'a>(call: &'a Call) -> Result<(&'a str, &'a str)> {
    let text = call.text(0)?;
    let (path, namespace) = text.split_once('@').unwrap_or((text, ""));
    Ok((path.trim_matches('/'), namespace))
}

fn variable<'a>(call: &'a Call, is_enough: fn(&Json) -> bool) -> Result<&'a Json> {
    let (path, namespace) = path_and_namespace(call)?;
    if path.is_empty() {
        return Ok(&Json::Null);
    }
    let query = Query::new(format!("var/{path}")).with("namespace", namespace);
    Ok(call.scope.recall_when(Need::Cluster(query), is_enough))
}

/// It prints as its path.
fn metadata(call: &Call, variable: &Json) -> Value {
    let names = ["Namespace", "Path", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime"];
    let fields = map(names.map(|name| (name, from_json(&variable[name]))));
    call.scope.with_extras(fields, map([("String", from_json(&variable["Path"]))]))
}

fn variables(call: &Call, is_enough: fn(&Json) -> bool) -> Result {
    let (prefix, namespace) = path_and_namespace(call)?;
    let query = Query::new("vars").with("prefix", prefix).with("namespace", namespace);
    Ok(list(listed(call.scope.recall_when(Need::Cluster(query), is_enough)).iter().map(|each| metadata(call, each))))
}

/// `"TAG.NAME"`, or `COUNT KEY "TAG.NAME"` for a stable choice.
fn instances(call: &Call, passing: &str) -> Result {
    let (choice, text) = match call.args.len() {
        1 => (String::new(), call.text(0)?),
        3 => (format!("{}|{}", call.count(0)?, call.text(1)?), call.text(2)?),
        _ => return Err("it takes a name, or a count, a key and a name".into()),
    };
    let (text, region) = text.split_once('@').unwrap_or((text, ""));
    let (tag, name) = text.rsplit_once('.').unwrap_or(("", text));
    if name.is_empty() {
        return Ok(list([]));
    }
    let query = Query::new(format!("service/{name}"))
        .with("tag", tag)
        .with("choose", &choice)
        .with("region", region)
        .with("passing", passing);
    let mut found: Vec<_> = listed(call.scope.recall(Need::Cluster(query))).iter().collect();
    found.sort_by_key(|each| each["ID"].as_str());
    Ok(list(found.into_iter().map(|each| {
        from_json(&json!({
            "ID": each["ID"], "Name": each["ServiceName"], "Node": each["NodeID"], "Address": each["Address"],
            "Port": each["Port"], "Datacenter": each["Datacenter"], "Tags": sorted(&each["Tags"]),
            "JobID": each["JobID"], "AllocID": each["AllocID"],
        }))
    })))
}
