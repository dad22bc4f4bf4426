//! The `checksum` option.

use std::io::Read;

use sha2::digest::DynDigest;

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::tree::each_chunk;

type Hasher = fn() -> Box<dyn DynDigest>;

const ALGORITHMS: [(&str, Hasher); 4] = [
    ("md5", || Box::new(md5::Md5::default())),
    ("sha1", || Box::new(sha1::Sha1::default())),
    ("sha256", || Box::new(sha2::Sha256::default())),
    ("sha512", || Box::new(sha2::Sha512::default())),
];

pub(crate) struct Checksum {
    algorithm: &'static str,
    hasher: Hasher,
    digits: String,
}

impl Checksum {
    /// `ALGORITHM:HEX`, or only the digits, whose number then tells the algorithm.
    pub fn parse(text: &str) -> Result<Self> {
        let (named, digits) = text.trim().split_once(':').unwrap_or(("", text.trim()));
        let fits = |(name, hasher): &(&str, Hasher)| {
            (named.is_empty() || named.eq_ignore_ascii_case(name))
                && hasher().output_size() * 2 == digits.len()
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        let invalid = || Error::refused("checksum must be md5, sha1, sha256 or sha512, a colon, and the digest in hex");
        let (algorithm, hasher) = ALGORITHMS.into_iter().find(fits).ok_or_else(invalid)?;
        Ok(Self { algorithm, hasher, digits: digits.to_lowercase() })
    }

    /// Looks in a list as `sha256sum` or BSD's `sha256` writes it. The line that has most of `path` wins.
    pub fn find(list: &str, path: &str) -> Result<Self> {
        let lines = list.lines().map(str::trim).filter_map(|line| {
            let bsd = line.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") = "));
            let (digits, name) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let (name, digits) = bsd.unwrap_or((name.trim_start().trim_start_matches('*'), digits));
            Some((name.trim_start_matches("./"), Self::parse(digits).ok()?))
        });
        let is_ours = |name: &str| ["", "-"].contains(&name) || path.ends_with(&format!("/{name}"));
        let found = lines.filter(|(name, _)| is_ours(name)).max_by_key(|(name, _)| name.len());
        let name = path.rsplit('/').next().unwrap_or(path);
        found.map(|(_, checksum)| checksum).ok_or_else(|| Error::failed(format!("it has no line for {name:?}")))
    }

    pub fn verify(&self, data: &mut dyn Read, meter: &mut Meter) -> Result<()> {
        let mut hasher = (self.hasher)();
        each_chunk(data, meter, |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        let found: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        let Self { algorithm, digits, .. } = self;
        if found == *digits {
            return Ok(());
        }
        Err(Error::failed(format!("its checksum is {algorithm}:{found}, but the job expects {algorithm}:{digits}")))
    }
}
