//! Making an authority, and the certificates that it signs.

use std::io;
use std::net::IpAddr;
use std::path::Path;

use pannier_https::{certificates, private_key, provider, unreadable};
use pannier_model::Reach;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, NameConstraints, PublicKeyData, SanType, SignatureAlgorithm, SigningKey,
};
use rustls::SignatureScheme;
use rustls::pki_types::DnsName;
use rustls::sign::{CertifiedKey, Signer};
use time::{Duration, OffsetDateTime};

use crate::Role;

/// A machine whose clock is a little behind must still take a new certificate.
pub(crate) const BACKDATING: Duration = Duration::minutes(5);
const DAYS_MAX: u32 = 36_500;

/// A certificate and its key, in PEM.
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct AuthorityOrder {
    /// Attributes of X.520 by their numbers, such as 3 for the common name.
    pub subject: Vec<(u64, String)>,
    pub days: u32,
    /// Empty permits all.
    pub permitted_domains: Vec<String>,
}

pub struct CertificateOrder {
    pub role: Role,
    pub region: String,
    pub domain: String,
    pub days: u32,
    pub more_names: Vec<String>,
    pub more_addresses: Vec<IpAddr>,
}

fn lasting(days: u32) -> io::Result<CertificateParams> {
    if !(1..=DAYS_MAX).contains(&days) {
        return Err(io::Error::other(format!("a certificate lasts from 1 to {DAYS_MAX} days, not {days}")));
    }
    let mut params = CertificateParams::default();
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - BACKDATING, now + Duration::days(days.into()));
    params.distinguished_name = DistinguishedName::new();
    Ok(params)
}

fn checked(name: &str) -> io::Result<&str> {
    let plain = name.strip_prefix("*.").unwrap_or(name);
    DnsName::try_from(plain).map(|_| name).map_err(|_| io::Error::other(format!("{name:?} is not a DNS name")))
}

fn with_new_key(sign: impl FnOnce(&KeyPair) -> Result<rcgen::Certificate, rcgen::Error>) -> io::Result<Pair> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
    Ok(Pair { certificate: sign(&key).map_err(io::Error::other)?.pem(), key: key.serialize_pem() })
}

impl AuthorityOrder {
    pub fn make(self) -> io::Result<Pair> {
        let mut params = lasting(self.days)?;
        for (attribute, value) in self.subject {
            params.distinguished_name.push(DnType::from_oid(&[2, 5, 4, attribute]), value);
        }
        make_authority(&mut params);
        let permitted = self.permitted_domains.iter().map(|name| Ok(GeneralSubtree::DnsName(checked(name)?.into())));
        let permitted_subtrees = permitted.collect::<io::Result<Vec<_>>>()?;
        params.name_constraints = (!permitted_subtrees.is_empty())
            .then(|| NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        with_new_key(|key| params.self_signed(key))
    }
}

impl CertificateOrder {
    pub fn make(self, authority: &Path, key: &Path) -> io::Result<Pair> {
        let mut params = lasting(self.days)?;
        let common_name = format!("{}.{}.{}", self.role.word(), self.region, self.domain);
        let names = self.more_names.into_iter().chain([common_name.clone()]).collect();
        give_role(&mut params, self.role, &self.region, &Reach { addresses: self.more_addresses, names })?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        let issuer = issuer(authority, key)?;
        with_new_key(|key| params.signed_by(key, &issuer))
    }
}

/// Sets what a certificate is for, and all its alternative names.
pub(crate) fn give_role(params: &mut CertificateParams, role: Role, region: &str, reach: &Reach) -> io::Result<()> {
    let own = [role.name_in(region), role.name_in("global"), "localhost".into()];
    let dns_name = |name: &String| Ok(SanType::DnsName(checked(name)?.try_into().map_err(io::Error::other)?));
    let names = reach.names.iter().chain(&own).map(dns_name).collect::<io::Result<Vec<_>>>()?;
    let addresses = reach.addresses.iter().copied().chain((role != Role::Cli).then(|| [127, 0, 0, 1].into()));
    for name in names.into_iter().chain(addresses.map(SanType::IpAddress)) {
        if !params.subject_alt_names.contains(&name) {
            params.subject_alt_names.push(name);
        }
    }
    params.is_ca = IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.extended_key_usages.extend((role != Role::Cli).then_some(ExtendedKeyUsagePurpose::ServerAuth));
    Ok(())
}

pub(crate) fn make_authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
}

/// rcgen reads only PKCS #8, and Nomad writes SEC 1, so the signing is left to rustls.
struct AuthorityKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

fn issuer(path: &Path, key: &Path) -> io::Result<Issuer<'static, AuthorityKey>> {
    let unusable = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("cannot sign with {} and {}: {why}", path.display(), key.display()))
    };
    let pair = CertifiedKey::from_der(certificates(path)?, private_key(key)?, &provider());
    let pair = pair.map_err(|error| unusable(&error))?;
    let (_, parsed) = x509_parser::parse_x509_certificate(&pair.cert[0]).map_err(|error| unreadable(path, &error))?;
    if !parsed.is_ca() {
        return Err(unusable(&"the certificate is no authority"));
    }
    let schemes = [
        (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
        (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
        (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
    ];
    let found =
        schemes.into_iter().find_map(|(scheme, algorithm)| Some((pair.key.choose_scheme(&[scheme])?, algorithm)));
    let (signer, algorithm) = found.ok_or_else(|| unusable(&"this kind of key is not supported"))?;
    let key = AuthorityKey { signer, algorithm, public: parsed.public_key().subject_public_key.data.to_vec() };
    Issuer::from_ca_cert_der(&pair.cert[0], key).map_err(|error| unusable(&error))
}

impl PublicKeyData for AuthorityKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for AuthorityKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
