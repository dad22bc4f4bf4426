//! Secrets that can be exchanged once for an ACL token, so that a browser's address never has the token itself.

use std::collections::BTreeMap;
use std::sync::Mutex;

use pannier_host::{random_seed, wall_clock};
use pannier_model::{Fingerprint, Secret, Span, Timestamp, TokenId};

use crate::tokens::fingerprint;
use crate::{Server, lock};

const LIFETIME: Span = Span::minutes(10);

/// The latest of each ACL token, with its expiry. They are only in the leader's memory.
#[derive(Default)]
pub(crate) struct OneTimeTokens(Mutex<BTreeMap<TokenId, (Fingerprint, Timestamp)>>);

impl Server {
    /// Returns the secret, and when it expires.
    pub fn create_one_time_token(&self, token: TokenId) -> (Secret, Timestamp) {
        let secret = Secret(TokenId::from_bits(random_seed()).to_string());
        let now = wall_clock();
        let mut all = lock(&self.0.one_time_tokens.0);
        all.retain(|_, (_, expires_at)| now < *expires_at);
        all.insert(token, (fingerprint(&secret), now + LIFETIME));
        (secret, now + LIFETIME)
    }

    /// The ACL token that the secret stood for.
    pub fn spend_one_time_token(&self, secret: &Secret) -> Option<TokenId> {
        let wanted = fingerprint(secret);
        let mut all = lock(&self.0.one_time_tokens.0);
        let (token, (_, expires_at)) = all.extract_if(.., |_, (fingerprint, _)| *fingerprint == wanted).next()?;
        (wall_clock() < expires_at).then_some(token)
    }
}
