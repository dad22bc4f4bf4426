//! A signed JSON web token, and whether it holds.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use pannier_model::{AuthConfig, Span, Timestamp};
use serde_json::Value;

use crate::keys::{Algorithm, Key};
use crate::{Error, Result};

const BYTES_MAX: usize = 64 << 10;
/// These two are Nomad's.
const USUAL_SKEW: Span = Span::secs(60);
const USUAL_LEEWAY: Span = Span::secs(150);

pub(crate) struct Token<'a> {
    header: Value,
    claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

pub(crate) struct Expected<'a> {
    /// Empty stands for any.
    pub issuers: &'a [String],
    /// The client that it was asked for, if this cluster has asked.
    pub client: Option<&'a str>,
    pub now: Timestamp,
}

pub(crate) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Refused(otherwise.into())) }
}

pub(crate) fn is_for(claims: &Value, audience: &str) -> bool {
    claims["aud"] == audience || claims["aud"].as_array().is_some_and(|all| all.iter().any(|each| each == audience))
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        require(text.len() <= BYTES_MAX, "the token is longer than 64 KiB")?;
        let object = |part: &str| serde_json::from_slice(&BASE64.decode(part).ok()?).ok().filter(Value::is_object);
        let parsed = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            let signature = BASE64.decode(signature).ok()?;
            Some(Self { header: object(header)?, claims: object(claims)?, signed, signature })
        };
        parsed().ok_or_else(|| Error::Refused("the token is not a signed JSON web token".into()))
    }

    /// Returns its claims.
    pub fn verified(self, config: &AuthConfig, keys: &[Key], expected: Expected) -> Result<Value> {
        self.check_signature(config, keys)?;
        let claims = self.claims;
        let is_from = |issuer: &String| claims["iss"] == **issuer;
        let has_issuer = expected.issuers.is_empty() || expected.issuers.iter().any(is_from);
        require(has_issuer, "the token is from another issuer")?;
        let audiences = &config.bound_audiences;
        let has_audience = audiences.is_empty() || audiences.iter().any(|audience| is_for(&claims, audience));
        require(has_audience, "the token is for none of the BoundAudiences")?;
        let is_ours = claims["aud"].is_null() || expected.client.is_some_and(|client| is_for(&claims, client));
        require(is_ours || !audiences.is_empty(), "the token names an audience, and there are no BoundAudiences")?;
        check_times(config, &claims, expected.now)?;
        Ok(claims)
    }

    fn check_signature(&self, config: &AuthConfig, keys: &[Key]) -> Result<()> {
        let name = self.header["alg"].as_str().unwrap_or_default();
        let is_allowed = match &config.signing_algs[..] {
            [] => name == "RS256",
            allowed => allowed.iter().any(|each| each == name),
        };
        let refusal = || Error::Refused("the token's algorithm is not among the SigningAlgs".into());
        let algorithm = Algorithm::named(name).filter(|_| is_allowed).ok_or_else(refusal)?;
        require(self.header["crit"].is_null(), "the token has critical extensions")?;

        let named = self.header["kid"].as_str();
        let mut meant = keys.iter().filter(|key| key.id.as_deref().zip(named).is_none_or(|(id, named)| id == named));
        let is_signed = meant.any(|key| key.has_signed(algorithm, self.signed.as_bytes(), &self.signature));
        require(is_signed, "none of the provider's keys has signed the token")
    }
}

/// As in Nomad, a token without an end or a start gets one from its other times and a leeway.
fn check_times(config: &AuthConfig, claims: &Value, now: Timestamp) -> Result<()> {
    let seconds = |span: Span| span.0 as f64 / 1e9;
    let leeway = |set: Span, usual: Span| seconds(if set == Span::ZERO { usual } else { set.max(Span::ZERO) });
    let skew = leeway(config.clock_skew_leeway, USUAL_SKEW);
    let now = seconds(now - Timestamp::default());

    let times = ["iat", "nbf", "exp"].map(|name| &claims[name]);
    require(times.iter().all(|time| time.is_null() || time.is_number()), "a time in the token is not a number")?;
    let [issued, start, end] = times.map(Value::as_f64);
    let latest = issued.into_iter().chain(start).reduce(f64::max);
    let end = end.or(latest.map(|latest| latest + leeway(config.expiration_leeway, USUAL_LEEWAY)));
    let end = end.ok_or_else(|| Error::Refused("the token has none of exp, iat and nbf".into()))?;
    let start = latest.unwrap_or(end - leeway(config.not_before_leeway, USUAL_LEEWAY));

    require(now - skew <= end, "the token has expired")?;
    require(now + skew >= start, "the token is not valid yet")
}

#[cfg(test)]
mod tests {
    use ring::rand::SystemRandom;
    use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    fn new_pair() -> EcdsaKeyPair {
        let random = SystemRandom::new();
        EcdsaKeyPair::from_pkcs8(&P256, EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap().as_ref(), &random)
            .unwrap()
    }

    fn signed(pair: &EcdsaKeyPair, algorithm: &str, claims: &Value) -> String {
        let text = [&json!({"alg": algorithm}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{text}.{}", BASE64.encode(pair.sign(&SystemRandom::new(), text.as_bytes()).unwrap()))
    }

    #[test]
    fn a_token_holds_only_if_its_key_issuer_audience_and_times_do() {
        let pair = new_pair();
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let keys =
            crate::keys::from_set(&json!({"keys": [{"kty": "EC", "x": BASE64.encode(x), "y": BASE64.encode(y)}]}));
        let config = AuthConfig {
            signing_algs: vec!["ES256".into()],
            bound_audiences: vec!["us".into()],
            ..AuthConfig::default()
        };
        let verdict_by = |config: &AuthConfig, text: &str| {
            let now = Timestamp::default() + Span::secs(1000);
            let expected = Expected { issuers: &["them".into()], client: None, now };
            let claims = Token::parse(text).and_then(|token| token.verified(config, &keys, expected));
            claims.map_or_else(|error| error.to_string(), |_| "holds".into())
        };
        let verdict = |text: &str| verdict_by(&config, text);

        let good = json!({"iss": "them", "aud": ["other", "us"], "iat": 900, "exp": 950});
        for (change, words) in [
            (json!({}), "holds"),
            (json!({"aud": "us", "exp": null}), "holds"),
            (json!({"exp": 930}), "expired"),
            (json!({"exp": null, "iat": 700}), "expired"),
            (json!({"exp": "never"}), "not a number"),
            (json!({"exp": null, "iat": null}), "none of exp"),
            (json!({"exp": 9000, "nbf": 1100}), "not valid yet"),
            (json!({"iss": "others"}), "another issuer"),
            (json!({"aud": null}), "BoundAudiences"),
        ] {
            let mut claims = good.clone();
            claims.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            let said = verdict(&signed(&pair, "ES256", &claims));
            assert!(said.contains(words), "{change}: {said}");
        }
        assert!(verdict(&signed(&new_pair(), "ES256", &good)).contains("has signed"));
        for algorithm in ["none", "HS256", "RS256"] {
            assert!(verdict(&signed(&pair, algorithm, &good)).contains("SigningAlgs"));
        }
        let whole = signed(&pair, "ES256", &good);
        let unbound = AuthConfig { bound_audiences: Vec::new(), ..config.clone() };
        assert!(verdict_by(&unbound, &whole).contains("no BoundAudiences"));
        assert_eq!(verdict_by(&unbound, &signed(&pair, "ES256", &json!({"iss": "them", "exp": 990}))), "holds");
        assert!((0..whole.len()).all(|length| verdict(&whole[..length]) != "holds"));
    }
}
