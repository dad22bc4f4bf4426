//! IDs may hold slashes, and Nomad's clients do not always escape them.

use axum::http::{Method, Request};

const JOB_ACTIONS: &[&str] = &[
    "allocations",
    "deployment",
    "deployments",
    "dispatch",
    "evaluate",
    "evaluations",
    "periodic/force",
    "plan",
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
        _ => &["create"],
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
    let id = actions.iter().find_map(|action| rest.strip_suffix(action)?.strip_suffix('/')).unwrap_or(rest);
    id.contains('/').then(|| format!("{prefix}{}{}", id.replace('/', "%2F"), &rest[id.len()..]))
}

pub fn with_id_in_one_segment<B>(mut request: Request<B>) -> Request<B> {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    if let Some(Ok(uri)) = escaped(request.method(), request.uri().path()).map(|path| (path + &query).parse()) {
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
            (Method::GET, "/v1/node/a/b", None),
        ] {
            assert_eq!(escaped(&method, path).as_deref(), expected, "{path}");
        }
    }
}
