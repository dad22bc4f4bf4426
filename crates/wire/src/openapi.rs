//! The OpenAPI description of the endpoints.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::endpoint::{Description, Method, Stream, describe_all};

const OF_EVERY_CALL: [&str; 1] = ["namespace"];
/// A read can wait for a change.
const OF_READS: [&str; 3] = ["index", "wait", "stale"];
const OF_LISTS: [&str; 5] = ["prefix", "filter", "per_page", "next_token", "reverse"];

/// An OpenAPI 3.1 document.
pub fn openapi() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let stream = schemas.subschema_for::<Stream>();
    let nothing = schemas.subschema_for::<()>();
    let mut paths = json!({});
    for endpoint in describe_all(&mut schemas) {
        let method = format!("{:?}", endpoint.method).to_lowercase();
        let content = |schema: &Schema| match *schema == stream {
            true => json!({"*/*": {}}),
            false => json!({"application/json": {"schema": schema}}),
        };
        let mut operation = json!({
            "operationId": endpoint.name.to_lowercase(),
            "summary": endpoint.summary.trim(),
            "parameters": parameters(&endpoint),
            "responses": {
                "200": {"description": "It is done.", "content": content(&endpoint.reply)},
                "default": {"$ref": "#/components/responses/Failure"},
            },
        });
        if endpoint.body != nothing {
            operation["requestBody"] = json!({"content": content(&endpoint.body)});
        }
        paths[endpoint.path.replace("{*", "{")][method] = operation;
    }
    let shared = OF_EVERY_CALL.iter().chain(&OF_READS).chain(&OF_LISTS).map(|name| (*name, parameter(name, "query")));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Pannier", "version": env!("CARGO_PKG_VERSION"), "description": "POST works wherever PUT does."},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "parameters": Value::from_iter(shared),
            "responses": {"Failure": {"description": "Why not, in one text.", "content": {"text/plain": {}}}},
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": "X-Nomad-Token"}},
        },
    })
}

fn parameter(name: &str, place: &str) -> Value {
    json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}})
}

fn parameters(endpoint: &Description) -> Vec<Value> {
    let in_path = endpoint.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut shared = OF_EVERY_CALL.to_vec();
    // Only the leader's own records have an index to wait for.
    let is_of_an_agent = ["/v1/agent/", "/v1/client/", "/v1/metrics"].iter().any(|top| endpoint.path.starts_with(top));
    if endpoint.method == Method::Get && !is_of_an_agent {
        shared.extend(OF_READS);
        if endpoint.reply.pointer("/items/$ref").is_some() {
            shared.extend(OF_LISTS);
        }
    }
    let in_path = in_path.map(|name| parameter(name.trim_start_matches('*'), "path"));
    let own = endpoint.query.iter().map(|name| parameter(name, "query"));
    let shared = shared.into_iter().map(|name| json!({"$ref": format!("#/components/parameters/{name}")}));
    in_path.chain(own).chain(shared).collect()
}
