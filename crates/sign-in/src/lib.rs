//! What an identity provider says of someone: by OpenID Connect, or in a JSON web token that they bring.

mod assertion;
mod identity;
mod keys;
mod oidc;
mod provider;
mod settings;
mod token;

use pannier_model::{AuthConfig, Secret, Timestamp};

pub use self::assertion::ClusterKey;
pub use self::identity::{Identity, expand};
pub use self::oidc::{Attempt, Grant, authorization_url, redeem};
use self::provider::Provider;
pub use self::settings::check;
use self::token::{Expected, Token};

/// None quotes a token or a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Of the auth method, or of the request.
    #[error("{0}")]
    Setting(String),
    #[error("the identity provider {0}")]
    Provider(String),
    #[error("the sign-in is refused: {0}")]
    Refused(String),
}

type Result<T> = std::result::Result<T, Error>;

/// Checks a token that the caller has brought.
pub async fn verify(config: &AuthConfig, token: &Secret, now: Timestamp) -> Result<Identity> {
    let token = Token::parse(token.0.trim())?;
    let mut issuers = config.bound_issuer.clone();
    let keys = if !config.public_keys.is_empty() {
        keys::from_pem(&config.public_keys)?
    } else if !config.keys_url.is_empty() {
        let authorities = Vec::from_iter(Some(config.keys_ca_pem.clone()).filter(|pem| !pem.is_empty()));
        keys::from_set(&provider::published(&config.keys_url, &authorities).await?)
    } else {
        let provider = Provider::discover(config).await?;
        // Some providers sign for all their tenants with the same keys.
        if issuers.is_empty() {
            issuers.push(provider.issuer().into());
        }
        provider.keys().await?
    };
    let claims = token.verified(config, &keys, Expected { issuers: &issuers, client: None, now })?;
    Ok(Identity::of(config, &claims))
}
