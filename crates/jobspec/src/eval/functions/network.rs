//! Arithmetic on address prefixes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Args, Function, MANY, Outcome};
use crate::eval::Value;

const NO_ROOM: &str = "the prefix has no room for that";

pub(super) const FUNCTIONS: &[Function] = &[
    ("cidrhost", 2..=2, host),
    ("cidrnetmask", 1..=1, |args| {
        let prefix = Prefix::parse(&args[0])?;
        Ok(prefix.address(!ones(prefix.host_bits)).to_string().into())
    }),
    ("cidrsubnet", 3..=3, subnet),
    ("cidrsubnets", 1..=MANY, subnets),
];

struct Prefix {
    first: u128,
    host_bits: u32,
    /// 32 or 128.
    width: u32,
}

fn ones(count: u32) -> u128 {
    u128::MAX.checked_shr(128 - count).unwrap_or(0)
}

impl Prefix {
    fn parse(value: &Value) -> Result<Self, String> {
        let text = value.text()?;
        let parsed = text.split_once('/').and_then(|(address, length)| {
            let (bits, width) = match address.parse().ok()? {
                IpAddr::V4(address) => (address.to_bits().into(), 32u32),
                IpAddr::V6(address) => (address.to_bits(), 128),
            };
            let host_bits = width.checked_sub(length.parse().ok()?)?;
            Some(Self { first: bits & !ones(host_bits), host_bits, width })
        });
        parsed.ok_or_else(|| "expected a prefix such as \"10.0.0.0/16\"".to_owned())
    }

    fn address(&self, bits: u128) -> IpAddr {
        if self.width == 32 { Ipv4Addr::from_bits(bits as u32).into() } else { Ipv6Addr::from_bits(bits).into() }
    }

    /// The host bits that are left once the prefix is longer by `extra`.
    fn narrowed(&self, extra: &Value) -> Result<u32, String> {
        Ok(self.host_bits.checked_sub(extra.whole()?).ok_or(NO_ROOM)?)
    }

    fn part(&self, offset: u128, host_bits: u32) -> Outcome {
        if offset > ones(self.host_bits) {
            return Err(NO_ROOM.into());
        }
        Ok(format!("{}/{}", self.address(self.first | offset), self.width - host_bits).into())
    }
}

fn host(args: &Args) -> Outcome {
    let prefix = Prefix::parse(&args[0])?;
    let number = args[1].whole::<i128>()?;
    let last = ones(prefix.host_bits);
    // A negative number counts from the end.
    let offset = if number < 0 { last.checked_sub(number.unsigned_abs() - 1) } else { Some(number.unsigned_abs()) };
    Ok(prefix.address(prefix.first | offset.filter(|offset| *offset <= last).ok_or(NO_ROOM)?).to_string().into())
}

fn subnet(args: &Args) -> Outcome {
    let prefix = Prefix::parse(&args[0])?;
    let host_bits = prefix.narrowed(&args[1])?;
    prefix.part(args[2].whole::<u128>()?.checked_mul(ones(host_bits).saturating_add(1)).ok_or(NO_ROOM)?, host_bits)
}

fn subnets(args: &Args) -> Outcome {
    let prefix = Prefix::parse(&args[0])?;
    let mut parts = Vec::new();
    let mut free = Some(0u128);
    for extra in &args[1..] {
        let host_bits = prefix.narrowed(extra)?;
        let offset = free.and_then(|free| free.checked_add(ones(host_bits))).ok_or(NO_ROOM)? & !ones(host_bits);
        parts.push(prefix.part(offset, host_bits)?);
        free = (offset | ones(host_bits)).checked_add(1);
    }
    Ok(Value::list(parts))
}
