//! The file of `operator snapshot save`. It has the layout of Nomad's, so that Nomad's command line can check it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Of what is in `state.bin`.
pub const FORMAT: u32 = 1;
/// Of what a file unpacks to. A server with such a state would need several times as much memory.
const BYTES_MAX: u64 = 256 << 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Meta {
    #[serde(rename = "ID")]
    pub id: String,
    pub index: u64,
    pub size: usize,
    /// Zero in a snapshot of Nomad's.
    pub pannier_format: u32,
    /// In nanoseconds since 1970.
    pub taken_at: i64,
    pub region: String,
    /// How many records there are of each kind.
    pub counts: BTreeMap<String, usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is not a whole snapshot: {0}")]
    Damaged(#[from] io::Error),
    #[error("the snapshot is Nomad's, whose state Pannier cannot read; use `pannier import`")]
    Nomad,
    #[error("the snapshot has format {0}, which needs a later Pannier")]
    Later(u32),
}

fn sum_line(name: &str, content: &[u8]) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "  " + name + "\n"
}

pub fn pack(meta: Meta, state: &[u8]) -> io::Result<Vec<u8>> {
    let meta = serde_json::to_vec(&Meta { size: state.len(), pannier_format: FORMAT, ..meta })?;
    let sums = sum_line("meta.json", &meta) + &sum_line("state.bin", state);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in [("meta.json", &meta[..]), ("state.bin", state), ("SHA256SUMS", sums.as_bytes())] {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, name, content)?;
    }
    archive.into_inner()?.finish()
}

pub fn unpack(file: &[u8]) -> Result<(Meta, Vec<u8>), Error> {
    let mut archive = tar::Archive::new(GzDecoder::new(file).take(BYTES_MAX));
    let mut parts = BTreeMap::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        parts.insert(entry.path_bytes().into_owned(), content);
    }
    // Its own checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    let sums = parts.remove(&b"SHA256SUMS"[..]).unwrap_or_default();
    let mut checked = |name: &str| {
        let content =
            parts.remove(name.as_bytes()).filter(|it| String::from_utf8_lossy(&sums).contains(&sum_line(name, it)));
        content.ok_or_else(|| io::Error::other(format!("its {name} is missing or has the wrong checksum")))
    };
    let meta: Meta = serde_json::from_slice(&checked("meta.json")?).map_err(io::Error::from)?;
    match meta.pannier_format {
        0 => Err(Error::Nomad),
        FORMAT => Ok((meta, checked("state.bin")?)),
        later => Err(Error::Later(later)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_or_truncation_goes_unnoticed() {
        let file = pack(Meta { index: 7, ..Meta::default() }, b"state").unwrap();
        let whole = unpack(&file).unwrap();
        assert_eq!((whole.0.index, &whole.1[..]), (7, &b"state"[..]));
        for at in 0..file.len() {
            assert!(unpack(&file[..at]).is_err(), "cut at {at}");
            let mut damaged = file.clone();
            damaged[at] ^= 0x10;
            assert!(unpack(&damaged).ok().is_none_or(|read| read == whole), "damage at {at}");
        }
    }
}
