//! What a certificate says.

use std::io;
use std::net::IpAddr;
use std::path::Path;

use pannier_https::{certificates, unreadable};
use x509_parser::extensions::GeneralName;

pub struct Description {
    pub serial: String,
    pub issuer: String,
    pub subject: String,
    /// In seconds since 1970.
    pub expires_at: i64,
    pub names: Vec<String>,
    pub addresses: Vec<String>,
    pub permitted_domains: Vec<String>,
}

fn dns_name(name: &GeneralName) -> Option<String> {
    if let GeneralName::DNSName(name) = name { Some((*name).into()) } else { None }
}

fn address(name: &GeneralName) -> Option<String> {
    let GeneralName::IPAddress(bytes) = *name else { return None };
    let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(address.ok()?.to_string())
}

/// The first certificate in the file.
pub fn describe(path: &Path) -> io::Result<Description> {
    let chain = certificates(path)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(&chain[0]).map_err(|error| unreadable(path, &error))?;
    let names = parsed.subject_alternative_name().ok().flatten().map_or(&[][..], |it| &it.value.general_names);
    let permitted = parsed.name_constraints().ok().flatten().and_then(|it| it.value.permitted_subtrees.as_ref());
    Ok(Description {
        serial: parsed.serial.to_string(),
        issuer: parsed.issuer().iter_common_name().filter_map(|name| name.as_str().ok()).collect(),
        subject: parsed.subject().to_string(),
        expires_at: parsed.validity().not_after.timestamp(),
        names: names.iter().filter_map(dns_name).collect(),
        addresses: names.iter().filter_map(address).collect(),
        permitted_domains: permitted.into_iter().flatten().filter_map(|each| dns_name(&each.base)).collect(),
    })
}
