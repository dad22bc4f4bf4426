//! Posts what happens in the cluster to a webhook, while this server leads.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use pannier_agent_config::Webhook;
use pannier_explain::Explainer;
use pannier_host::wall_clock;
use pannier_model::{NoticeKind, Span};
use pannier_server::Server;
use pannier_wire::Notice;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// In a large cluster the search rests this many times as long as it took.
const REST_FACTOR: u32 = 50;
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A notice that the receiver has not taken by this age is dropped.
const PATIENCE: Span = Span::minutes(30);
/// A new leader sends what is this recent, since the last one may not have.
const OVERLAP: Span = Span::minutes(1);

pub struct Poster {
    name: String,
    client: Client,
    url: Url,
    events: BTreeSet<NoticeKind>,
}

impl Poster {
    /// No error quotes the URL or a header's value.
    pub fn new(name: &str, webhook: &Webhook) -> anyhow::Result<Self> {
        let url = Url::parse(&webhook.url.0).with_context(|| format!("the url of webhook {name:?} is invalid"))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (key, value) in &webhook.headers {
            let invalid = || format!("header {key:?} of webhook {name:?} is invalid");
            let key = HeaderName::try_from(key).with_context(invalid)?;
            headers.insert(key, HeaderValue::try_from(&value.0).with_context(invalid)?);
        }
        // A redirect would take the headers elsewhere.
        let builder = pannier_https::builder().default_headers(headers).redirect(redirect::Policy::none());
        let builder = if pannier_https::is_loopback(&url) { builder.no_proxy() } else { builder };
        Ok(Self { name: name.into(), client: builder.timeout(TIMEOUT).build()?, url, events: webhook.events.clone() })
    }

    pub async fn run(self, server: Server) {
        let mut sent = BTreeSet::new();
        let mut earliest = wall_clock() - OVERLAP;
        loop {
            sleep(LOOK_INTERVAL).await;
            let now = wall_clock();
            if !server.is_leader() {
                earliest = now - OVERLAP;
                continue;
            }
            earliest = earliest.max(now - PATIENCE);
            let began = Instant::now();
            let state = server.state();
            let search = spawn_blocking(move || Explainer::new(&state, now).notices(earliest));
            let Ok(notices) = search.await else { continue };
            let rest = began.elapsed() * REST_FACTOR;
            let recent = BTreeSet::from_iter(notices.iter().map(|notice| &notice.id));
            sent.retain(|id| recent.contains(id));
            for notice in notices.iter().filter(|it| self.events.is_empty() || self.events.contains(&it.event)) {
                if sent.contains(&notice.id) {
                    continue;
                }
                if let Err(why) = self.post(notice).await {
                    tracing::warn!(webhook = self.name, %why, "cannot send a notice, and will try again");
                    sleep(RETRY_INTERVAL).await;
                    break;
                }
                sent.insert(notice.id.clone());
            }
            sleep(rest).await;
        }
    }

    async fn post(&self, notice: &Notice) -> anyhow::Result<()> {
        let mut body = json!(notice);
        // Slack and its like show this field, and read these three characters as markup.
        body["text"] = notice.message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
        let sent = self.client.post(self.url.clone()).body(body.to_string()).send().await;
        let status = sent.map_err(|error| anyhow::anyhow!(pannier_https::cause(&error)))?.status();
        anyhow::ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}
