//! Variables are sealed before they reach the log, and opened only for a reader.

use pannier_host::random_seed;
use pannier_model::*;
use pannier_protocol::{decode, encode};
use pannier_state::Command;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::{Error, Server};

fn cipher(key: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, key).ok().map(LessSafeKey::new)
}

/// Sealed with the items, so that they cannot be moved to a path that more may read.
fn place(key: &VariableKey) -> String {
    format!("variable\0{}\0{}", key.namespace, key.path)
}

impl Server {
    /// What is sealed for one `place` opens for no other.
    pub(crate) async fn seal(&self, place: &str, items: &Items) -> Result<Sealed, Error> {
        let (id, key) = self.active_key(KeyUse::Sealing).await?;
        let sealed = || {
            let (nonce, mut data) = (*random_seed().to_le_bytes().first_chunk::<NONCE_LEN>()?, encode(items).ok()?);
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
            let (nonce, mut data) = (Nonce::assume_unique_for_key(*nonce), data.to_vec());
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
        key.check(items).map_err(Error::Invalid)?;
        let items = Some(self.seal(&place(&key), items).await?);
        self.submit(Command::SetVariable { key, items, check_index }).await
    }
}
