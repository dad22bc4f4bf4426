//! Typed identifiers, so that one kind cannot stand in for another.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Deref, RangeInclusive};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

/// A position in the replicated log.
pub type Index = u64;

// A short name lies in place, so a search of a table that has such keys follows no pointer.
macro_rules! names {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        /// A name that is cheap to clone, and cannot be mistaken for a name of another kind.
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(#[schemars(with = "String")] SmolStr);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

names! {
    Namespace,
    /// A job's ID within its namespace.
    JobId,
    GroupName,
    TaskName,
    /// A volume's ID within its namespace.
    VolumeId,
    PluginId,
    /// What the storage provider calls a disk.
    ExternalId,
    /// What the storage provider calls a node.
    ExternalNodeId,
    /// What the storage provider calls a snapshot.
    SnapshotId,
}

impl Namespace {
    /// The namespace of whatever names none.
    pub fn standard() -> Self {
        "default".into()
    }
}

macro_rules! uuids {
    ($($name:ident),* $(,)?) => {$(
        /// A UUID that cannot be mistaken for the ID of another kind of record.
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        /// Byte order, compared as one integer instead of through `memcmp`.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.bits().cmp(&other.bits())
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl $name {
            /// Sorts before every ID, for ranges.
            pub const MIN: Self = Self(Uuid::nil());
            /// Sorts after every ID, for ranges.
            pub const MAX: Self = Self(Uuid::max());

            /// The caller supplies the randomness, so that decisions can be replayed.
            pub const fn from_bits(bits: u128) -> Self {
                Self(Uuid::from_u128(bits))
            }

            pub const fn bits(self) -> u128 {
                self.0.as_u128()
            }

            /// The first eight digits, which is how people refer to it.
            pub fn short(self) -> String {
                format!("{:08x}", self.bits() >> 96)
            }

            /// Every ID that starts with `prefix`, or `None` if no ID can.
            pub fn with_prefix(prefix: &str) -> Option<RangeInclusive<Self>> {
                prefix_bounds(prefix).map(|(low, high)| Self::from_bits(low)..=Self::from_bits(high))
            }
        }

        impl From<$name> for u128 {
            fn from(id: $name) -> Self {
                id.bits()
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.short())
            }
        }
    )*};
}

uuids!(
    AllocId,
    AttachmentId,
    AuthorityId,
    CallId,
    ClusterId,
    DeploymentId,
    EnrolmentId,
    ErrandId,
    TransferId,
    EvalId,
    HostVolumeId,
    JoinTokenId,
    KeyId,
    NodeId,
    ReplicaSetId,
    RoleId,
    BindingRuleId,
    RunId,
    ScalingPolicyId,
    StickyClaimId,
    TokenId
);

fn prefix_bounds(prefix: &str) -> Option<(u128, u128)> {
    let digits: String = prefix.chars().filter(|&each| each != '-').collect();
    if digits.len() > 32 || !digits.chars().all(|each| each.is_ascii_hexdigit()) {
        return None;
    }
    let low = u128::from_str_radix(&format!("{digits:0<32}"), 16).ok()?;
    let high = u128::from_str_radix(&format!("{digits:f<32}"), 16).ok()?;
    Some((low, high))
}

/// Names a job across namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub namespace: Namespace,
    pub id: JobId,
}

/// Names a volume across namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeKey {
    pub namespace: Namespace,
    pub id: VolumeId,
}

/// Names the storage itself. Exclusion is per disk, however many volumes point at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DiskId {
    pub plugin: PluginId,
    pub external_id: ExternalId,
}

macro_rules! namespaced {
    ($($key:ident of $id:ident),*) => {$(
        impl $key {
            pub fn new(namespace: impl Into<Namespace>, id: impl Into<$id>) -> Self {
                Self { namespace: namespace.into(), id: id.into() }
            }
        }

        impl fmt::Display for $key {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                if self.namespace == Namespace::standard() {
                    write!(f, "{:?}", self.id)
                } else {
                    write!(f, "{:?} in namespace {:?}", self.id, self.namespace)
                }
            }
        }
    )*};
}

namespaced!(JobKey of JobId, VolumeKey of VolumeId);

impl fmt::Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of plugin {:?}", self.external_id, self.plugin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_exactly_the_ids_that_start_with_it() {
        let id: AllocId = "8ba85cef-26cc-40d4-8f0c-0123456789ab".parse().unwrap();
        for prefix in ["", "8", "8ba85cef", "8ba85cef-2", &id.to_string()] {
            assert!(AllocId::with_prefix(prefix).unwrap().contains(&id), "{prefix}");
        }
        assert!(!AllocId::with_prefix("8ba85cee").unwrap().contains(&id));
        assert_eq!(AllocId::with_prefix("db"), AllocId::with_prefix("DB"));
        assert_eq!(AllocId::with_prefix("redis"), None);
        assert_eq!(AllocId::with_prefix("+1"), None);
        assert_eq!(id.short(), "8ba85cef");
    }
}
