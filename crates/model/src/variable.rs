//! Variables, and the keys and tokens that keep secrets.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AllocId, Fingerprint, Index, KeyId, Namespace, Span, Timestamp};

/// A variable's keys and values.
pub type Items = BTreeMap<String, String>;

/// A token or a password. It never prints.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// What names a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VariableKey {
    pub namespace: Namespace,
    pub path: String,
}

/// Why a variable cannot be stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VariableError {
    #[error("invalid path {0:?}: a path has 1 to 128 letters, digits and any of - _ ~ /")]
    MalformedPath(String),
    #[error("invalid path {0:?}: under \"nomad\" there are only jobs and job-templates/NAME")]
    ReservedPath(String),
    #[error("a variable needs at least one item")]
    Empty,
    #[error("a variable holds at most 64 KiB, not {0} bytes")]
    TooLarge(usize),
    #[error("a lock's {0} must be from 10s to 24h, not {1}")]
    LockSpan(&'static str, Span),
}

impl VariableKey {
    /// The most that a variable's names and values may add up to.
    pub const ITEM_BYTES_MAX: usize = 64 << 10;

    /// Whether a variable may be stored here.
    pub fn check_path(&self) -> Result<(), VariableError> {
        let path = &self.path;
        let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_~/".contains(&byte));
        if !is_plain || !(1..=128).contains(&path.len()) {
            return Err(VariableError::MalformedPath(path.clone()));
        }
        match path.split('/').collect::<Vec<_>>()[..] {
            ["nomad", "jobs", ..] | ["nomad", "job-templates", _] => Ok(()),
            ["nomad", ..] => Err(VariableError::ReservedPath(path.clone())),
            _ => Ok(()),
        }
    }

    /// Whether a variable may be stored here, with these items.
    pub fn check(&self, items: &Items) -> Result<(), VariableError> {
        self.check_locked(items)?;
        if items.is_empty() { Err(VariableError::Empty) } else { Ok(()) }
    }

    /// The same for one that is locked, which needs no items.
    pub fn check_locked(&self, items: &Items) -> Result<(), VariableError> {
        self.check_path()?;
        let size = items.iter().map(|(name, value)| name.len() + value.len()).sum();
        if size > Self::ITEM_BYTES_MAX {
            return Err(VariableError::TooLarge(size));
        }
        Ok(())
    }
}

/// A variable as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub key: VariableKey,
    pub items: Sealed,
    pub create_index: Index,
    pub modify_index: Index,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

/// While a variable has one, only its holder may change it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    /// Of the lock's ID, which only the holder knows.
    pub holder: Fingerprint,
    pub terms: LockTerms,
}

/// How long a lock outlasts a holder that has fallen silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockTerms {
    /// The holder must renew within this time.
    pub ttl: Span,
    /// After that, nobody gets the lock for this long, in which the holder must stop.
    pub delay: Span,
}

impl LockTerms {
    /// What each of the two is, unless it is given.
    pub const USUAL: Span = Span::secs(15);

    /// Both have Nomad's bounds.
    pub fn check(self) -> Result<(), VariableError> {
        for (name, span) in [("TTL", self.ttl), ("LockDelay", self.delay)] {
            if !(Span::secs(10)..=Span::hours(24)).contains(&span) {
                return Err(VariableError::LockSpan(name, span));
            }
        }
        Ok(())
    }
}

/// Bytes that only a holder of the key can read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub key: KeyId,
    pub data: Vec<u8>,
}

/// One of a volume's secrets. It is stored as text, in the place of its value, so that whatever carries or compares
/// secrets need not know of keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedSecret {
    /// It opens for no other.
    pub namespace: Namespace,
    pub sealed: Sealed,
}

impl SealedSecret {
    const MARK: &str = "pannier-sealed";

    /// `None` for text that is not in the sealed form.
    pub fn read(text: &str) -> Option<Self> {
        let [Self::MARK, namespace, key, digits] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        let data = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
        Some(Self {
            namespace: namespace.into(),
            sealed: Sealed { key: key.parse().ok()?, data: data.collect::<Option<_>>()? },
        })
    }
}

impl fmt::Display for SealedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}:", Self::MARK, self.namespace, self.sealed.key)?;
        self.sealed.data.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// What one of the cluster's keys is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyUse {
    #[default]
    Sealing,
    Signing,
}

/// The state knows that a key exists. The key itself is in files beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RootKey {
    pub id: KeyId,
    pub purpose: KeyUse,
    pub create_index: Index,
    pub created_at: Timestamp,
}

/// A token that the servers had Vault make, and will revoke when its allocation ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VaultGrant {
    pub accessor: String,
    pub alloc: AllocId,
    pub namespace: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_sizes_follow_nomad() {
        let check = |path: &str, size| {
            let key = VariableKey { namespace: Namespace::standard(), path: path.into() };
            key.check(&[("k".into(), "v".repeat(size))].into()).is_ok()
        };
        assert!(["a/b-c_d~", "nomad/jobs", "nomad/jobs/a/b", "nomad/job-templates/x"].iter().all(|it| check(it, 1)));
        assert!(!["", "a.b", "a@b", "nomad", "nomad/x", "nomad/job-templates"].iter().any(|it| check(it, 1)));
        assert!(check("a", 65535) && !check("a", 65536));
    }
}
