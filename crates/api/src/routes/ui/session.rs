//! What every page needs: who is asking, what they may do, and when to look again.

use std::sync::Arc;

use axum::extract::State;
use pannier_acl::{Rule, Subject};
use pannier_agent_config::{UiConfig, UiLabel};
use pannier_model::NamespaceRight;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::call::{Call, View};
use crate::reply::{Answer, Reply};
use crate::routes::namespaces;
use crate::rules;

/// Each is named as a policy grants it.
const OF_THE_CLUSTER: [(&str, Rule); 5] = [
    ("node:read", rules::NODE_READ),
    ("node:write", rules::NODE_WRITE),
    ("operator:read", rules::OPERATOR_READ),
    ("operator:write", rules::OPERATOR_WRITE),
    ("plugin:read", rules::PLUGIN_READ),
];

/// It blocks until anything at all has changed.
pub async fn session(State(agent): State<Arc<Agent>>, call: Call) -> Answer<Value> {
    let (state, _) = call.await_news(|state| Ok(View::at(state.index(), Value::Null))).await?;
    let rights_in = |namespace: &str| {
        let is_held = |word: &&&str| word.parse().is_ok_and(|right| call.rights.in_namespace(namespace, right));
        Value::from_iter(NamespaceRight::WORDS.iter().skip(1).filter(is_held).copied())
    };
    let namespaces = namespaces::matching(&call, &state, "").map(|it| (it.name.to_string(), rights_in(&it.name)));
    let rights = OF_THE_CLUSTER.into_iter().filter(|(_, rule)| call.rights.allows(*rule, Subject::default()));
    let token = call.rights.token.and_then(|accessor| state.token(accessor));
    let body = json!({
        "Index": state.index(),
        "Now": pannier_host::wall_clock(),
        "HasACLs": agent.has_acls(),
        "Token": token.map(|token| json!({
            "Name": token.name,
            "Type": token.token_type,
            "Policies": call.rights.policies,
            "Expires": token.lifetime.map(|lifetime| token.created_at + lifetime),
        })),
        "Rights": Value::from_iter(rights.map(|(name, _)| name)),
        "Namespaces": Value::from_iter(namespaces),
    });
    Ok(call.reply(state.index(), body))
}

pub async fn settings(State(agent): State<Arc<Agent>>) -> Reply<Value> {
    let UiConfig { label: UiLabel { text, background_color, text_color }, consul_url, vault_url, .. } = &agent.ui;
    Reply::of_agent(json!({
        "Version": agent.info.version,
        "Label": {"Text": text, "BackgroundColor": background_color, "TextColor": text_color},
        "ConsulURL": consul_url,
        "VaultURL": vault_url,
    }))
}
