//! IDs may hold slashes, and Nomad's clients do not always escape them.

use axum::http::{Method, Request, Uri};
use pannier_model::AllocId;

use crate::params::Params;

const JOB_ACTIONS: &[&str] = &[
    "action",
    "actions",
    "allocations",
    "deployment",
    "deployments",
    "dispatch",
    "dispatch/payload",
    "evaluate",
    "evaluations",
    "periodic/force",
    "plan",
    "rebalance",
    "revert",
    "scale",
    "services",
    "stable",
    "submission",
    "summary",
    "versions",
];

/// The path with the slashes inside its ID escaped, if it has any.
fn escaped(method: &Method, path: &str) -> Option<String> {
    let volume_actions: &[&str] = match *method {
        Method::GET => &[],
        Method::DELETE => &["delete", "detach"],
        _ => &["accept-loss", "create"],
    };
    let families = [
        ("/v1/job/", JOB_ACTIONS),
        ("/v1/volume/csi/", volume_actions),
        ("/v1/plugin/csi/", &[]),
        ("/v1/explain/job/", &[]),
        ("/v1/explain/volume/", &[]),
    ];
    let (prefix, rest, actions) =
        families.into_iter().find_map(|(prefix, actions)| Some((prefix, path.strip_prefix(prefix)?, actions)))?;
    let of_tag = rest.strip_suffix("/tag").and_then(|rest| rest.rsplit_once('/')?.0.strip_suffix("/versions"));
    let of_action = actions.iter().find_map(|action| rest.strip_suffix(action)?.strip_suffix('/'));
    let id = of_tag.filter(|_| prefix == "/v1/job/").or(of_action).unwrap_or(rest);
    id.contains('/').then(|| format!("{prefix}{}{}", id.replace('/', "%2F"), &rest[id.len()..]))
}

/// A job's `action` is an `exec` in the allocation that it names, which that one's node has to answer.
fn as_exec(uri: &Uri) -> Option<String> {
    let job = uri.path().strip_prefix("/v1/job/")?.strip_suffix("/action")?;
    let params = Params::of(uri).ok()?;
    let alloc: AllocId = params.text("allocID").or(params.text("alloc_id"))?.parse().ok()?;
    let job = job.replace('&', "%26").replace('+', "%2B");
    Some(format!("/v1/client/allocation/{alloc}/exec?job={job}&{}", uri.query()?))
}

pub fn with_id_in_one_segment<B>(mut request: Request<B>) -> Request<B> {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let escaped = || escaped(request.method(), request.uri().path()).map(|path| path + &query);
    if let Some(Ok(uri)) = as_exec(request.uri()).or_else(escaped).map(|target| target.parse()) {
        *request.uri_mut() = uri;
    }
    request
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slashes_inside_an_id_are_escaped() {
        for (method, path, expected) in [
            (Method::GET, "/v1/job/a/b/summary", Some("/v1/job/a%2Fb/summary")),
            (Method::GET, "/v1/job/a/summary", None),
            (Method::PUT, "/v1/job/a/plan", None),
            (Method::GET, "/v1/volume/csi/a/delete", Some("/v1/volume/csi/a%2Fdelete")),
            (Method::DELETE, "/v1/volume/csi/a/b[0]/delete", Some("/v1/volume/csi/a%2Fb[0]/delete")),
            (Method::PUT, "/v1/job/a/dispatch-1/periodic/force", Some("/v1/job/a%2Fdispatch-1/periodic/force")),
            (Method::GET, "/v1/job/a/rescale", Some("/v1/job/a%2Frescale")),
            (Method::PUT, "/v1/job/a/b/versions/c/tag", Some("/v1/job/a%2Fb/versions/c/tag")),
            (Method::GET, "/v1/node/a/b", None),
        ] {
            assert_eq!(escaped(&method, path).as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn the_end_of_no_route_is_taken_for_a_part_of_its_id() {
        for route in crate::routes() {
            assert_eq!(escaped(&route.method, route.path), None, "{} {}", route.method, route.path);
        }
    }
}
