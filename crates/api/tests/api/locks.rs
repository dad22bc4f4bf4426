//! Locks on variables, as Nomad's API documents them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::Cluster;

#[tokio::test]
async fn only_the_holder_changes_a_locked_variable() {
    let cluster = Cluster::with_acls().await;
    let api = &cluster.api;
    let status = async |query: &str, body: Value| api.call(Method::PUT, &format!("/var/crown?{query}"), body).await.0;
    api.put("/var/crown", json!({"Items": {"king": "old"}})).await;
    assert_eq!(status("lock-acquire", json!({"Lock": {"TTL": "9s"}})).await, 400);
    assert_eq!(status("lock-acquire&lock-release", json!({})).await, 400);

    let attempts = (0..8).map(|_| api.call(Method::PUT, "/var/crown?lock-acquire", json!({"Lock": {"TTL": "1h"}})));
    let (won, lost): (Vec<_>, Vec<_>) =
        futures::future::join_all(attempts).await.into_iter().partition(|it| it.0 == 200);
    assert_eq!((won.len(), lost.iter().filter(|(status, _)| *status == 409).count()), (1, 7));
    let lock = serde_json::from_str::<Value>(&won[0].1).unwrap()["Lock"].take();
    assert_eq!((&lock["TTL"], &lock["LockDelay"]), (&json!("1h0m0s"), &json!("15s")));
    let id = lock["ID"].as_str().unwrap();
    let seen = api.get("/var/crown").await;
    assert_eq!(seen["Items"]["king"], "old");
    assert!(!seen.to_string().contains(id) && lost.iter().all(|(_, text)| !text.contains(id)));
    cluster.assert_not_stored(id);

    let items = json!({"king": "new"});
    let other = json!({"ID": "guess"});
    assert_eq!(status("", json!({"Items": items})).await, 409);
    assert_eq!(status("", json!({"Items": items, "Lock": other})).await, 409);
    assert_eq!(status("lock-renew", json!({"Lock": other})).await, 409);
    assert_eq!(status("lock-release", json!({"Lock": other})).await, 409);
    assert_eq!(api.call(Method::DELETE, "/var/crown", Value::Null).await.0, 409);
    let reader = r#"namespace "default" { variables { path "*" { capabilities = ["read"] } } }"#;
    let reader = api.holding("reader", reader).await;
    assert_eq!(reader.call(Method::PUT, "/var/crown?lock-release", json!({"Lock": lock})).await.0, 403);

    assert_eq!(status("", json!({"Items": items, "Lock": {"ID": id, "TTL": "2h"}})).await, 400);
    assert_eq!(status("", json!({"Items": items, "Lock": lock})).await, 200);
    assert_eq!(api.put("/var/crown?lock-renew", json!({"Lock": lock})).await["Lock"], lock);
    assert_eq!(status("lock-release", json!({"Items": items, "Lock": lock})).await, 400);
    assert_eq!(status("lock-release", json!({"Lock": lock})).await, 200);
    assert_eq!(status("", json!({"Items": {"king": "deposed"}, "Lock": lock})).await, 409);
    assert_eq!(api.get("/var/crown").await["Items"], items);
    assert_eq!(status("lock-acquire", json!({})).await, 200);
}
