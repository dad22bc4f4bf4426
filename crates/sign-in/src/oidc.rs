//! OpenID Connect's flow with an authorization code.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use pannier_https::is_loopback;
use pannier_model::{AuthConfig, Secret, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::assertion::{self, ClusterKey};
use crate::provider::{Provider, ask, client};
use crate::token::{Expected, Token, is_for, require};
use crate::{Error, Identity, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// What stays the same from the start of a sign-in to its end.
pub struct Attempt<'a> {
    pub redirect_uri: &'a str,
    pub nonce: &'a str,
    /// For PKCE.
    pub verifier: &'a Secret,
}

/// What the browser brings back.
pub struct Grant<'a> {
    pub code: &'a Secret,
    /// Empty unless the provider names itself there.
    pub issuer: &'a str,
}

/// A command line listens on whichever port is free, so on loopback the port does not count.
fn check_redirect(config: &AuthConfig, wanted: &str) -> Result<()> {
    let without_port = |text: &str| {
        let mut url = Url::parse(text).ok().filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    let fits = |allowed: &String| {
        allowed == wanted || without_port(wanted).is_some_and(|it| Some(it) == without_port(allowed))
    };
    if config.redirect_uris.iter().any(fits) {
        return Ok(());
    }
    Err(Error::Setting(format!("{wanted:?} is not among the auth method's AllowedRedirectURIs")))
}

/// Where the browser is to go.
pub async fn authorization_url(config: &AuthConfig, attempt: &Attempt<'_>, state: &str) -> Result<String> {
    check_redirect(config, attempt.redirect_uri)?;
    let mut url = Provider::discover(config).await?.endpoint("authorization_endpoint")?;
    let others = config.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
    let scope = Vec::from_iter(["openid"].into_iter().chain(others)).join(" ");
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &config.client_id),
        ("redirect_uri", attempt.redirect_uri),
        ("scope", &scope),
        ("nonce", attempt.nonce),
        ("state", state),
    ]);
    if config.uses_pkce {
        let challenge = BASE64.encode(digest(&SHA256, attempt.verifier.0.as_bytes()));
        url.query_pairs_mut().extend_pairs([("code_challenge_method", "S256"), ("code_challenge", &challenge)]);
    }
    Ok(url.into())
}

/// Trades the code for the user's claims.
pub async fn redeem(
    config: &AuthConfig,
    attempt: &Attempt<'_>,
    grant: Grant<'_>,
    cluster_key: Option<&ClusterKey>,
    now: Timestamp,
) -> Result<Identity> {
    check_redirect(config, attempt.redirect_uri)?;
    let provider = Provider::discover(config).await?;
    require(["", provider.issuer()].contains(&grant.issuer), "the code is from another issuer")?;
    let assertion = assertion::sign(config, cluster_key, now)?;
    let tokens = exchange(config, &provider, attempt, grant.code, assertion).await?;

    let id_token = tokens["id_token"].as_str().ok_or_else(|| Error::Provider("sent no ID token".into()))?;
    let issuers = [provider.issuer().to_owned()];
    let keys = provider.keys().await?;
    let expected = Expected { issuers: &issuers, client: Some(&config.client_id), now };
    let mut claims = Token::parse(id_token)?.verified(config, &keys, expected)?;
    let is_ours = is_for(&claims, &config.client_id) && claims["azp"].as_str().is_none_or(|it| it == config.client_id);
    require(is_ours, "the ID token is for another client")?;
    require(claims["nonce"] == attempt.nonce, "the ID token is of another sign-in")?;
    require(config.bound_issuer.is_empty() || config.bound_issuer.contains(&issuers[0]), "its issuer is not bound")?;

    let endpoint = provider.endpoint("userinfo_endpoint").ok().filter(|_| !config.skips_user_info);
    if let Some((url, access_token)) = endpoint.zip(tokens["access_token"].as_str()) {
        let request = client(&url, &config.discovery_ca_pem)?.get(url).bearer_auth(access_token);
        let more = ask("the user's information", request).await?;
        require(more["sub"] == claims["sub"], "the user's information is of someone else")?;
        for (name, value) in more.as_object().into_iter().flatten() {
            if claims[name].is_null() {
                claims[name] = value.clone();
            }
        }
    }
    Ok(Identity::of(config, &claims))
}

async fn exchange(
    config: &AuthConfig,
    provider: &Provider<'_>,
    attempt: &Attempt<'_>,
    code: &Secret,
    assertion: Option<Secret>,
) -> Result<Value> {
    let escaped = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let url = provider.endpoint("token_endpoint")?;
    let mut request = client(&url, &config.discovery_ca_pem)?.post(url);
    let mut form =
        vec![("grant_type", "authorization_code"), ("code", &code.0), ("redirect_uri", attempt.redirect_uri)];
    form.extend(config.uses_pkce.then_some(("code_verifier", &*attempt.verifier.0)));

    let ways = provider.document["token_endpoint_auth_methods_supported"].as_array();
    let takes_basic = ways.is_none_or(|ways| ways.iter().any(|way| way == "client_secret_basic"));
    let client_id = ("client_id", &*config.client_id);
    match (&assertion, &*config.client_secret.0) {
        (Some(Secret(assertion)), _) => {
            form.extend([client_id, ("client_assertion_type", assertion::TYPE), ("client_assertion", assertion)]);
        }
        (None, "") => form.push(client_id),
        (None, secret) if takes_basic => {
            request = request.basic_auth(escaped(&config.client_id), Some(escaped(secret)))
        }
        (None, secret) => form.extend([client_id, ("client_secret", secret)]),
    }
    let body = Vec::from_iter(form.iter().map(|(name, value)| format!("{name}={}", escaped(value)))).join("&");
    ask("the tokens", request.header("content-type", "application/x-www-form-urlencoded").body(body)).await
}
