//! The names under `pannier.`, and what each stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub const DOMAIN: &str = "pannier";

#[derive(Debug, PartialEq)]
pub struct Wanted {
    pub name: String,
    pub namespace: String,
    /// Empty for any.
    pub tag: String,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    Service(Wanted),
    /// The target of an SRV record.
    Address(IpAddr),
    /// It has no records, but names below it do.
    Branch,
    Unknown,
    /// Outside the domain.
    Foreign,
}

/// An SRV record needs a name for its target.
pub fn of_address(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => format!("{:08x}.addr.{DOMAIN}", address.to_bits()),
        IpAddr::V6(address) => format!("{:032x}.addr.{DOMAIN}", address.to_bits()),
    }
}

/// The labels are in lower case.
pub fn subject_of(labels: &[&str]) -> Subject {
    let [within @ .., DOMAIN] = labels else { return Subject::Foreign };
    let is_plain = |label: &&str| label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let (own, namespace) = match within {
        _ if !within.iter().all(is_plain) => return Subject::Unknown,
        [hex, "addr"] if hex.len() == 8 || hex.len() == 32 => {
            return match u128::from_str_radix(hex, 16) {
                Ok(bits) if hex.len() == 8 => Subject::Address(Ipv4Addr::from_bits(bits as u32).into()),
                Ok(bits) => Subject::Address(Ipv6Addr::from_bits(bits).into()),
                Err(_) => Subject::Unknown,
            };
        }
        [] | [_] => return Subject::Branch,
        [own @ .., "service"] => (own, "default"),
        [own @ .., "service", namespace] => (own, *namespace),
        _ => return Subject::Unknown,
    };
    let (tag, name) = match own {
        [] | ["_tcp" | "_udp"] => return Subject::Branch,
        [name] => ("", *name),
        // RFC 2782's form.
        [name, "_tcp" | "_udp"] => ("", name.trim_start_matches('_')),
        [tag, name] => (*tag, *name),
        _ => return Subject::Unknown,
    };
    if name.is_empty() {
        return Subject::Unknown;
    }
    Subject::Service(Wanted { name: name.into(), namespace: namespace.into(), tag: tag.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_meaning_and_none_reaches_into_a_url() {
        let subject = |name: &str| subject_of(&Vec::from_iter(name.split('.')));
        let service = |tag: &str, name: &str, namespace: &str| {
            Subject::Service(Wanted { name: name.into(), namespace: namespace.into(), tag: tag.into() })
        };
        assert_eq!(subject("db.service.pannier"), service("", "db", "default"));
        assert_eq!(subject("main.db.service.shop.pannier"), service("main", "db", "shop"));
        assert_eq!(subject("_db._tcp.service.pannier"), service("", "db", "default"));
        assert_eq!(subject("service.shop.pannier"), Subject::Branch);
        assert_eq!(subject("a/b?c.service.pannier"), Subject::Unknown);
        assert_eq!(subject("example.com"), Subject::Foreign);
        for address in ["10.0.0.7", "fd00::7"].map(|text| text.parse().unwrap()) {
            assert_eq!(subject(&of_address(address)), Subject::Address(address));
        }
    }
}
