//! Variables are sealed before they reach the log, and opened only for a reader.

use pannier_host::random_seed;
use pannier_model::{Index, Items, KeyUse, Namespace, Sealed, Variable, VariableKey};
use pannier_protocol::{decode, encode};
use pannier_state::Command;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use crate::{Error, Server};

fn cipher(key: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, key).ok().map(LessSafeKey::new)
}

/// Sealed with the items, so that they cannot be moved to a path that more may read.
pub(crate) fn place(key: &VariableKey) -> String {
    format!("variable\0{}\0{}", key.namespace, key.path)
}

impl Server {
    /// What is sealed for one `place` opens for no other.
    pub(crate) async fn seal(&self, place: &str, items: &Items) -> Result<Sealed, Error> {
        self.seal_with(place, items, |_, _| random_seed().to_le_bytes().into()).await
    }

    /// Under one key, equal items give equal results, so the state can compare them. It learns nothing else.
    pub(crate) async fn seal_comparably(&self, place: &str, items: &Items) -> Result<Sealed, Error> {
        let digest = |key: &[u8], data: &[u8]| {
            let own_key = hkdf::Salt::new(hkdf::HKDF_SHA256, b"pannier nonce").extract(key);
            let own_key = own_key.expand(&[place.as_bytes()], hmac::HMAC_SHA256).map(hmac::Key::from);
            own_key.map(|key| hmac::sign(&key, data).as_ref().into()).unwrap_or_default()
        };
        self.seal_with(place, items, digest).await
    }

    /// `nonce` is given the key and the clear data.
    async fn seal_with(
        &self,
        place: &str,
        items: &Items,
        nonce: impl Fn(&[u8], &[u8]) -> Vec<u8>,
    ) -> Result<Sealed, Error> {
        let (id, key) = self.active_key(KeyUse::Sealing).await?;
        let sealed = || {
            let mut data = encode(items).ok()?;
            let nonce = *nonce(&key, &data).first_chunk::<NONCE_LEN>()?;
            let unique = Nonce::assume_unique_for_key(nonce);
            cipher(&key)?.seal_in_place_append_tag(unique, Aad::from(place), &mut data).ok()?;
            Some(Sealed { key: id, data: [&nonce[..], &data].concat() })
        };
        sealed().ok_or_else(|| Error::Failed(format!("key {id} cannot encrypt")))
    }

    pub(crate) async fn unseal(&self, place: &str, sealed: &Sealed) -> Result<Items, Error> {
        let key = self.key(sealed.key).await?;
        let opened = || {
            let (nonce, data) = sealed.data.split_first_chunk::<NONCE_LEN>()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let mut data = data.to_vec();
            decode(cipher(&key)?.open_in_place(nonce, Aad::from(place), &mut data).ok()?).ok()
        };
        opened().ok_or_else(|| Error::Failed(format!("key {} does not decrypt what is stored", sealed.key)))
    }

    pub async fn open_variable(&self, variable: &Variable) -> Result<Items, Error> {
        self.unseal(&place(&variable.key), &variable.items).await
    }

    /// As this server has it now.
    pub async fn read_variable(&self, namespace: &Namespace, path: &str) -> Result<Option<Items>, Error> {
        match self.state().variable(&VariableKey { namespace: namespace.clone(), path: path.into() }) {
            Some(variable) => self.open_variable(variable).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn put_variable(
        &self,
        key: VariableKey,
        items: &Items,
        check_index: Option<Index>,
    ) -> Result<Index, Error> {
        key.check(items).map_err(|error| Error::Invalid(error.to_string()))?;
        let items = Some(self.seal(&place(&key), items).await?);
        self.submit(Command::SetVariable { key, items, check_index }).await
    }
}
