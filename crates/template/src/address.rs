//! The functions of go-sockaddr's address templates. A list holds positions among the machine's addresses.

use std::cmp::{Ordering, Reverse};
use std::net::{IpAddr, Ipv4Addr};

use gotmpl::Value;
use pannier_model::{Cidr, Interface, regex_from_go};
use regex::Regex;

use crate::call::{Call, Function, Result};
use crate::values::list;

pub const FUNCTIONS: &[Function] = &[
    ("GetAllInterfaces", 0, 0, |call| Ok(positions(ranked(call, |_| true)))),
    ("GetDefaultInterfaces", 0, 0, |call| Ok(positions(ranked(call, |each| each.has_default_route)))),
    ("GetPrivateInterfaces", 0, 0, |call| Ok(positions(ranked(call, is_private)))),
    ("GetPublicInterfaces", 0, 0, |call| Ok(positions(ranked(call, is_public)))),
    ("GetPrivateIP", 0, 0, |call| Ok(addresses(ranked(call, is_private), 1))),
    ("GetPrivateIPs", 0, 0, |call| Ok(addresses(ranked(call, is_private), usize::MAX))),
    ("GetPublicIP", 0, 0, |call| Ok(addresses(ranked(call, is_public), 1))),
    ("GetPublicIPs", 0, 0, |call| Ok(addresses(ranked(call, is_public), usize::MAX))),
    ("GetInterfaceIP", 1, 1, |call| Ok(addresses(named(call)?, 1))),
    ("GetInterfaceIPs", 1, 1, |call| Ok(addresses(named(call)?, usize::MAX))),
    ("include", 3, 3, |call| select(call, true)),
    ("exclude", 3, 3, |call| select(call, false)),
    ("sort", 2, 2, sort),
    ("limit", 2, 2, |call| Ok(list(call.list(1)?.iter().take(call.count(0)?).cloned()))),
    ("offset", 2, 2, |call| {
        let all = call.list(1)?;
        let offset = call.int(0)?;
        let skipped = if offset < 0 { all.len() as i64 + offset } else { offset };
        Ok(list(all.iter().skip(skipped.try_into().unwrap_or(0)).cloned()))
    }),
    ("unique", 2, 2, |call| {
        let mut found = given(call, 1)?;
        let name = call.text(0)?;
        found.dedup_by_key(|(_, each)| attribute(each, name));
        Ok(positions(found))
    }),
    ("attr", 2, 2, |call| {
        let found = given(call, 1)?;
        let name = call.text(0)?;
        found.first().map_or(Ok(String::new()), |(_, first)| attribute(first, name)).map(Value::from)
    }),
    ("join", 3, 3, |call| {
        let found = given(call, 2)?;
        let name = call.text(0)?;
        let parts = found.into_iter().map(|(_, each)| attribute(each, name)).collect::<Result<Vec<_>>>()?;
        Ok(parts.join(call.text(1)?).into())
    }),
];

type Found<'a> = Vec<(usize, &'a Interface)>;

fn is_within(address: IpAddr, networks: &str) -> bool {
    networks.split(' ').filter_map(|each| each.parse::<Cidr>().ok()).any(|each| each.contains(address))
}

const RFC_1918: &str = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16";
const RFC_6598: &str = "100.64.0.0/10";
const RFC_4193: &str = "fc00::/7";
const LINK_LOCAL: &str = "169.254.0.0/16 fe80::/10";

fn is_forwardable(each: &Interface) -> bool {
    !each.address.is_loopback() && !is_within(each.address, LINK_LOCAL)
}

fn is_private(each: &Interface) -> bool {
    [RFC_1918, RFC_6598, RFC_4193, "198.18.0.0/15"].iter().any(|networks| is_within(each.address, networks))
}

fn is_public(each: &Interface) -> bool {
    is_forwardable(each) && !is_private(each)
}

/// The default route's first, then IPv4, then the largest network.
fn ranked<'a>(call: &'a Call, is_wanted: impl Fn(&Interface) -> bool) -> Found<'a> {
    let mut found: Found = call.scope.facts.interfaces.iter().enumerate().filter(|(_, each)| is_wanted(each)).collect();
    found.sort_by_key(|(_, each)| (Reverse(each.has_default_route), each.address.is_ipv6(), each.prefix));
    found
}

fn pattern(text: &str) -> Result<Regex> {
    Regex::new(&regex_from_go(text)).map_err(|_| format!("{text:?} is not a regular expression"))
}

fn named<'a>(call: &'a Call) -> Result<Found<'a>> {
    let name = pattern(call.text(0)?)?;
    Ok(ranked(call, |each| name.is_match(&each.name) && !is_within(each.address, LINK_LOCAL)))
}

fn positions(found: Found) -> Value {
    list(found.into_iter().map(|(position, _)| Value::Int(position as i64)))
}

fn addresses(found: Found, most: usize) -> Value {
    found.iter().take(most).map(|(_, each)| each.address.to_string()).collect::<Vec<_>>().join(" ").into()
}

fn given<'a>(call: &'a Call, at: usize) -> Result<Found<'a>> {
    let positions = call.list(at)?.iter().filter_map(|each| usize::try_from(each.as_int()?).ok());
    Ok(positions.filter_map(|position| Some((position, call.scope.facts.interfaces.get(position)?))).collect())
}

fn attribute(each: &Interface, name: &str) -> Result<String> {
    let mask = u32::MAX.checked_shl(32_u32.saturating_sub(each.prefix.into())).unwrap_or(0);
    Ok(match (name, each.address) {
        ("address" | "host", address) => address.to_string(),
        ("name", _) => each.name.clone(),
        ("mask_bits", _) => each.prefix.to_string(),
        ("string", address) => format!("{address}/{}", each.prefix),
        ("type", address) => if address.is_ipv4() { "IPv4" } else { "IPv6" }.into(),
        ("netmask", IpAddr::V4(_)) => Ipv4Addr::from_bits(mask).to_string(),
        ("network", IpAddr::V4(address)) => Ipv4Addr::from_bits(address.to_bits() & mask).to_string(),
        _ => return Err(format!("the attribute {name:?} is not supported")),
    })
}

fn matches(each: &Interface, selector: &str, text: &str) -> Result<bool> {
    let has = |word: &str| {
        Ok(match (selector, &*word.trim().to_lowercase()) {
            ("network", network) => network.parse::<Cidr>()?.contains(each.address),
            ("size", size) => size == each.prefix.to_string(),
            ("type", "ip") | ("flag" | "flags", "up") => true,
            ("type", "ipv4") => each.address.is_ipv4(),
            ("type", "ipv6") => each.address.is_ipv6(),
            ("flag" | "flags", "loopback") => each.address.is_loopback(),
            ("flag" | "flags", "forwardable" | "global unicast") => is_forwardable(each),
            ("flag" | "flags", "link-local unicast") => is_within(each.address, LINK_LOCAL),
            ("rfc", "1918") => is_within(each.address, RFC_1918),
            ("rfc", "6598") => is_within(each.address, RFC_6598),
            ("rfc", "4193") => is_within(each.address, RFC_4193),
            ("rfc", "6890") => !is_public(each),
            _ => return Err(format!("the selector {selector:?} with {word:?} is not supported")),
        })
    };
    let words = || text.split('|').map(has).collect::<Result<Vec<_>>>();
    match selector {
        "name" | "address" => Ok(pattern(text)?.is_match(&attribute(each, selector)?)),
        "flag" | "flags" => Ok(!words()?.contains(&false)),
        _ => Ok(words()?.contains(&true)),
    }
}

fn select(call: &Call, keeps_matches: bool) -> Result {
    let selector = call.text(0)?.to_lowercase();
    let mut kept = Found::new();
    for (position, each) in given(call, 2)? {
        if matches(each, &selector, call.text(1)?)? == keeps_matches {
            kept.push((position, each));
        }
    }
    Ok(positions(kept))
}

fn sort(call: &Call) -> Result {
    let mut found = given(call, 1)?;
    for key in call.text(0)?.rsplit(',').map(str::trim) {
        let order: fn(&Interface, &Interface) -> Ordering = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.address.cmp(&b.address),
            "default" => |a, b| b.has_default_route.cmp(&a.has_default_route),
            "name" => |a, b| a.name.cmp(&b.name),
            "private" => |a, b| is_private(b).cmp(&is_private(a)),
            "size" => |a, b| a.prefix.cmp(&b.prefix),
            "type" => |a, b| a.address.is_ipv6().cmp(&b.address.is_ipv6()),
            other => return Err(format!("sorting by {other:?} is not supported")),
        };
        found.sort_by(|(_, a), (_, b)| if key.starts_with('-') { order(b, a) } else { order(a, b) });
    }
    Ok(positions(found))
}
