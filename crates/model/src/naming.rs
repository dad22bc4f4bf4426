//! What a plugin is asked to call a new disk or snapshot.
//!
//! A plugin answers a create with the disk that has that name already. So a name must be the same each time that it is
//! worked out, in every release, and must differ from all others on a storage system that several clusters share.

use serde::{Deserialize, Serialize};

use crate::{Namespace, Span, Timestamp, Volume, VolumeKey};

/// CSI's limit on a string.
pub const CSI_NAME_BYTES_MAX: usize = 128;
/// Linode's limit, which is the strictest that is known.
const MADE_NAME_BYTES_MAX: usize = 32;

/// Chosen at random, once for a cluster. Backups carry it, so a restored cluster finds the disks that were made since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NameSeed(pub u64);

impl NameSeed {
    /// Such as `p5f0c2a91d7e3-ledger-0`, for `ledger[0]`.
    pub fn disk_name(self, volume: &VolumeKey) -> String {
        self.name(volume, &[])
    }

    /// The volume's `create_index` tells it from an earlier one of the same ID.
    pub fn snapshot_name(self, volume: &Volume, due: Timestamp) -> String {
        let stem = self.name(&volume.key, &volume.create_index.to_be_bytes());
        format!("{stem}-{}", due.0 / Span::secs(1).0)
    }

    /// A letter, and then lower-case letters, digits and single dashes. The part that makes it unique comes first,
    /// since some drivers add a prefix and then cut the end off.
    fn name(self, volume: &VolumeKey, more: &[u8]) -> String {
        let seed = self.0.to_be_bytes();
        let parts = [&seed, volume.namespace.as_bytes(), volume.id.as_bytes(), more];
        let mut name = format!("p{:012x}", hash(&parts.join(&0)) >> 16);
        for word in volume.id.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            name.push('-');
            name.push_str(&word.to_ascii_lowercase());
        }
        name.truncate(MADE_NAME_BYTES_MAX);
        name.trim_end_matches('-').into()
    }
}

/// FNV-1a, whose upper bits hardly depend on the last byte until they are stirred.
fn hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl VolumeKey {
    /// What a disk was called before volumes recorded that.
    fn former_disk_name(&self) -> String {
        if self.namespace == Namespace::standard() {
            return self.id.to_string();
        }
        let bytes = self.namespace.bytes().chain([0]).chain(self.id.bytes());
        let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        format!("{}-{}-{hash:08x}", self.namespace, self.id)
    }
}

impl Volume {
    /// What the plugin was asked to call the disk. Of one that was registered, it is a guess.
    pub fn disk_name(&self) -> String {
        self.genesis.name.clone().unwrap_or_else(|| self.key.former_disk_name())
    }

    /// Each name under which a create could return this volume's disk. They are in lower case, since some storage
    /// systems ignore case.
    pub fn taken_names(&self) -> impl Iterator<Item = String> + use<> {
        // Nomad makes a disk under its volume's `name`, and some plugins use a disk's name as its ID.
        let by_nomad = self.genesis.name.is_none().then(|| self.name.clone());
        let names = [self.disk_name(), self.disk.external_id.to_string()];
        names.into_iter().chain(by_nomad).map(|name| name.to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const IDS: [&str; 9] = [
        "ledger[0]",
        "ledger[1]",
        "ledger-0",
        "Ledger_0",
        "0",
        "数据",
        "--",
        "a-long-name-of-a-volume-1",
        "seventeen-letters[1]",
    ];

    #[test]
    fn a_made_name_never_changes() {
        assert_eq!(NameSeed(1).disk_name(&VolumeKey::new("default", "ledger[0]")), "p56e8623f4dac-ledger-0");
    }

    #[test]
    fn a_made_name_suits_the_strictest_driver() {
        for id in IDS {
            let name = NameSeed(7).disk_name(&VolumeKey::new("default", id));
            let is_word = |word: &str| {
                !word.is_empty() && word.chars().all(|each| each.is_ascii_lowercase() || each.is_ascii_digit())
            };
            assert!(name.len() <= 32 && name.starts_with('p') && name.split('-').all(is_word), "{name}");
        }
    }

    #[test]
    fn names_differ_by_cluster_namespace_and_volume_even_if_a_driver_cuts_them_short() {
        let mut seen = BTreeSet::new();
        for seed in [NameSeed(1), NameSeed(2)] {
            for key in ["default", "dev"].into_iter().flat_map(|namespace| IDS.map(|id| VolumeKey::new(namespace, id)))
            {
                let snapshot = |create_index| {
                    seed.snapshot_name(&Volume { key: key.clone(), create_index, ..Volume::default() }, Timestamp(0))
                };
                for name in [seed.disk_name(&key), snapshot(1), snapshot(2)] {
                    assert!(seen.insert(name[..13].to_owned()), "{name}");
                }
            }
        }
    }
}
