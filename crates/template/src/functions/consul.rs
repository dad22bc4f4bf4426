//! Consul's keys and catalogue.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use pannier_model::listed;
use serde_json::{Value as Json, json};

use crate::call::{ANY, Call, Function, Result};
use crate::values::{from_json, list};
use crate::{Need, Query, as_text};

pub const FUNCTIONS: &[Function] = &[
    ("key", 1, 1, |call| Ok(decoded(key(call, |found| !found.is_null())?).into())),
    ("keyExists", 1, 1, |call| Ok(Value::Bool(!key(call, |_| true)?.is_null()))),
    ("keyOrDefault", 2, 2, |call| {
        let found = decoded(key(call, |_| true)?);
        Ok(if found.is_empty() { call.text(1)?.into() } else { found.into() })
    }),
    ("ls", 1, 1, |call| pairs(call, false, |_| true)),
    ("safeLs", 1, 1, |call| pairs(call, false, |found| !found.is_null())),
    ("tree", 1, 1, |call| pairs(call, true, |_| true)),
    ("safeTree", 1, 1, |call| pairs(call, true, |found| !found.is_null())),
    ("service", 1, ANY, |call| instances(call, "service")),
    ("connect", 1, ANY, |call| instances(call, "connect")),
    ("services", 0, 1, |call| {
        let found = call.scope.recall(Need::Consul(Address::of(call.text(0)?).query("catalog/services".into())));
        let found = found.as_object().into_iter().flatten();
        Ok(list(found.map(|(name, tags)| from_json(&json!({"Name": name, "Tags": sorted(tags)})))))
    }),
    ("datacenters", 0, 1, |call| {
        Ok(from_json(&sorted(call.scope.recall(Need::Consul(Query::new("catalog/datacenters"))))))
    }),
    ("nodes", 0, 1, |call| {
        Ok(from_json(call.scope.recall(Need::Consul(Address::of(call.text(0)?).query("catalog/nodes".into())))))
    }),
    ("node", 0, 1, node),
    ("caRoots", 0, 0, |call| {
        let roots = &call.scope.recall(Need::Consul(Query::new("agent/connect/ca/roots")))["Roots"];
        Ok(list(listed(roots).iter().map(|root| {
            from_json(&json!({"ID": root["ID"], "Name": root["Name"], "Active": root["Active"], "RootCertPEM": root["RootCert"]}))
        })))
    }),
    ("caLeaf", 1, 1, |call| {
        let query = Query::new(format!("agent/connect/ca/leaf/{}", call.text(0)?));
        Ok(from_json(call.scope.recall_when(Need::Consul(query), |found| !found.is_null())))
    }),
];

/// `NAME?PARAMS@DATACENTER~NEAR|FILTER`
struct Address<'a> {
    name: &'a str,
    params: &'a str,
    datacenter: &'a str,
    near: &'a str,
    filter: &'a str,
}

impl<'a> Address<'a> {
    fn of(text: &'a str) -> Self {
        let cut = |text: &'a str, mark| text.split_once(mark).unwrap_or((text, ""));
        let (rest, filter) = cut(text, '|');
        let (rest, near) = cut(rest, '~');
        Self { near, filter, ..Self::of_key(rest) }
    }

    fn of_key(text: &'a str) -> Self {
        let (rest, datacenter) = text.split_once('@').unwrap_or((text, ""));
        let (name, params) = rest.split_once('?').unwrap_or((rest, ""));
        Self { name: name.trim_start_matches('/'), params, datacenter, near: "", filter: "" }
    }

    fn query(&self, path: String) -> Query {
        let query = Query::new(path).with("dc", self.datacenter).with("near", self.near);
        let params = self.params.split('&').filter_map(|pair| pair.split_once('='));
        params.fold(query, |query, (name, value)| query.with(name, value))
    }
}

pub fn sorted(texts: &Json) -> Json {
    let mut texts: Vec<_> = listed(texts).iter().filter_map(Json::as_str).collect();
    texts.sort_unstable();
    texts.into()
}

fn key<'a>(call: &'a Call, is_enough: fn(&Json) -> bool) -> Result<&'a Json> {
    let address = Address::of_key(call.text(0)?);
    if address.name.is_empty() {
        return Ok(&Json::Null);
    }
    Ok(&call.scope.recall_when(Need::Consul(address.query(format!("kv/{}", address.name))), is_enough)[0])
}

fn decoded(pair: &Json) -> String {
    let bytes = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default()).unwrap_or_default();
    as_text(&bytes)
}

fn pairs(call: &Call, is_deep: bool, is_enough: fn(&Json) -> bool) -> Result {
    let address = Address::of_key(call.text(0)?);
    let query = address.query(format!("kv/{}", address.name)).with("recurse", "true");
    Ok(list(listed(call.scope.recall_when(Need::Consul(query), is_enough)).iter().filter_map(|pair| {
        let path = pair["Key"].as_str()?;
        let key = path.strip_prefix(address.name)?.trim_start_matches('/');
        let is_listed = !key.is_empty() && !key.ends_with('/') && (is_deep || !key.contains('/'));
        let mut shown = pair.clone();
        (shown["Path"], shown["Key"], shown["Value"]) = (path.into(), key.into(), decoded(pair).into());
        is_listed.then(|| from_json(&shown))
    })))
}

/// The worst of an instance's checks.
fn status(checks: &Json) -> &'static str {
    let any = |test: &dyn Fn(&Json) -> bool| listed(checks).iter().any(test);
    let is_maintenance = |id: &str| id == "_node_maintenance" || id.starts_with("_service_maintenance:");
    if any(&|check| check["CheckID"].as_str().is_some_and(is_maintenance)) {
        return "maintenance";
    }
    ["critical", "warning"].into_iter().find(|status| any(&|check| check["Status"] == *status)).unwrap_or("passing")
}

fn instances(call: &Call, kind: &str) -> Result {
    let text = (0..call.args.len()).map(|at| call.text(at)).collect::<Result<Vec<_>>>()?.join("|");
    let address = Address::of(&text);
    let (tag, name) = address.name.rsplit_once('.').unwrap_or(("", address.name));
    let filter = if address.filter.is_empty() { "passing" } else { address.filter };
    let wanted: Vec<_> = filter.split([',', '|']).map(str::trim).collect();
    if !wanted.iter().all(|each| ["any", "passing", "warning", "critical", "maintenance"].contains(each)) {
        return Err("a filter is made of any, passing, warning, critical and maintenance".into());
    }
    if name.is_empty() {
        return Ok(list([]));
    }
    let query = address.query(format!("health/{kind}/{name}")).with("tag", tag);
    let mut found: Vec<_> = listed(call.scope.recall(Need::Consul(query))).iter().collect();
    found.retain(|each| wanted.contains(&"any") || wanted.contains(&status(&each["Checks"])));
    if address.near.is_empty() {
        found.sort_by_key(|each| (each["Node"]["Node"].as_str(), each["Service"]["ID"].as_str()));
    }
    Ok(list(found.into_iter().map(|each| {
        let node = &each["Node"];
        let service = &each["Service"];
        from_json(&json!({
            "Node": node["Node"], "NodeID": node["ID"], "NodeAddress": node["Address"],
            "NodeTaggedAddresses": node["TaggedAddresses"], "NodeMeta": node["Meta"],
            "ServiceMeta": service["Meta"], "ServiceTaggedAddresses": service["TaggedAddresses"],
            "Address": if service["Address"] == "" { &node["Address"] } else { &service["Address"] },
            "ID": service["ID"], "Name": service["Service"], "Tags": sorted(&service["Tags"]),
            "Port": service["Port"], "Weights": service["Weights"],
            "Checks": each["Checks"], "Status": status(&each["Checks"]),
        }))
    })))
}

fn node(call: &Call) -> Result {
    let address = Address::of(call.text(0)?);
    let own = || call.scope.facts.env.get("attr.unique.consul.name").map(String::as_str);
    let name =
        Some(address.name).filter(|name| !name.is_empty()).or_else(own).ok_or("this node has no Consul agent")?;
    let found = call.scope.recall(Need::Consul(address.query(format!("catalog/node/{name}"))));
    let services: BTreeMap<_, _> = found["Services"].as_object().into_iter().flatten().collect();
    Ok(from_json(&json!({"Node": found["Node"], "Services": Vec::from_iter(services.into_values())})))
}
