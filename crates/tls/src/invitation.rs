//! A join token as it is typed. It names the servers, pins their authority, and has the secret that they ask for.

use std::net::SocketAddr;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pannier_model::Secret;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

const PREFIX: &str = "PJ1-";

/// The digest of an authority's certificate, in the PEM that its cluster gives out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin([u8; SHA256_OUTPUT_LEN]);

impl Pin {
    pub fn of(certificate: &str) -> Self {
        Self(digest(&SHA256, certificate.as_bytes()).as_ref().try_into().expect("that is the digest's length"))
    }
}

/// It has no `Debug` or `Display`, so that it reaches no log.
pub struct Invitation {
    /// Their API's addresses.
    pub servers: Vec<SocketAddr>,
    pub pin: Pin,
    pub secret: u128,
}

/// No message quotes the text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadInvitation {
    #[error("that is not a join token, which begins with {PREFIX}; `pannier cluster token create` makes one")]
    OtherKind,
    #[error("the join token is mistyped or cut short; copy all of it again")]
    Garbled,
}

impl Invitation {
    /// What is sent to the servers.
    pub fn secret(&self) -> Secret {
        Secret(format!("{:032x}", self.secret))
    }

    pub fn text(&self) -> Secret {
        let servers = Vec::from_iter(self.servers.iter().map(ToString::to_string)).join(",");
        let mut bytes = [&self.secret.to_be_bytes()[..], &self.pin.0, servers.as_bytes()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        Secret(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
    }

    fn decode(encoded: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (content, sum) = bytes.split_last_chunk()?;
        if crc32fast::hash(content) != u32::from_be_bytes(*sum) {
            return None;
        }
        let (secret, rest) = content.split_first_chunk()?;
        let (pin, servers) = rest.split_first_chunk()?;
        let servers = str::from_utf8(servers).ok()?.split(',').map(str::parse).collect::<Result<_, _>>().ok()?;
        Some(Self { servers, pin: Pin(*pin), secret: u128::from_be_bytes(*secret) })
    }
}

impl FromStr for Invitation {
    type Err = BadInvitation;

    /// A terminal or a mail may have broken it into lines.
    fn from_str(text: &str) -> Result<Self, BadInvitation> {
        let joined: String = text.split_whitespace().collect();
        let encoded = joined.strip_prefix(PREFIX).ok_or(BadInvitation::OtherKind)?;
        Self::decode(encoded).ok_or(BadInvitation::Garbled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Invitation {
        let servers = ["192.0.2.1:4646", "[2001:db8::1]:4646"].map(|address| address.parse().unwrap()).into();
        Invitation { servers, pin: Pin::of("authority"), secret: 7 }
    }

    #[test]
    fn a_token_reads_back_however_it_was_wrapped() {
        let Secret(text) = example().text();
        let read: Invitation = format!(" {}\r\n  {}\n", &text[..60], &text[60..]).parse().unwrap();
        assert_eq!((read.servers, read.pin, read.secret), (example().servers, example().pin, 7));
    }

    #[test]
    fn any_wrong_or_missing_character_is_noticed() {
        let Secret(text) = example().text();
        for at in PREFIX.len()..text.len() {
            let other = if &text[at..=at] == "A" { "B" } else { "A" };
            for typed in [format!("{}{other}{}", &text[..at], &text[at + 1..]), text[..at].into()] {
                assert_eq!(typed.parse::<Invitation>().err(), Some(BadInvitation::Garbled), "at {at}");
            }
        }
        assert_eq!("7e57bed0-0000".parse::<Invitation>().err(), Some(BadInvitation::OtherKind));
    }
}
