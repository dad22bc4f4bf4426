//! The keys and certificates of a cluster that manages its own.

use std::io;

use pannier_model::{AuthorityId, EnrolmentId, Holder, Reach, Secret, Signer, Validity};
use rcgen::{
    CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType, Issuer, KeyPair, PublicKey,
    PublicKeyData, SanType,
};
use ring::digest::{SHA256, digest};
use time::OffsetDateTime;

use crate::authority::{BACKDATING, give_role, make_authority};
use crate::holder::uri_of;

/// Verifiers follow only so many certificates.
const BRIDGES_MAX: usize = 4;

/// A machine's private key, which never leaves it.
pub struct Key(KeyPair);

impl Key {
    pub fn generate() -> io::Result<Self> {
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map(Self).map_err(io::Error::other)
    }

    pub(crate) fn from_pem(text: &str) -> Option<Self> {
        KeyPair::from_pem(text).ok().map(Self)
    }

    pub(crate) fn pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// A signing request in PEM. It shows only that its sender has the key.
    pub fn request(&self) -> io::Result<String> {
        let request = CertificateParams::default().serialize_request(&self.0);
        request.and_then(|request| request.pem()).map_err(io::Error::other)
    }
}

/// The public half of a key whose owner has asked for a certificate.
pub struct Applicant(PublicKey);

impl Applicant {
    /// All else that the request asks for is ignored.
    pub fn from_request(request: &str) -> io::Result<Self> {
        let parsed = CertificateSigningRequestParams::from_pem(request);
        parsed.map(|it| Self(it.public_key)).map_err(|error| io::Error::other(format!("bad signing request: {error}")))
    }

    /// The ID of a machine that joins with this key. So one that tries again is known, and none can take another's.
    pub fn enrolment(&self) -> EnrolmentId {
        let sum = digest(&SHA256, self.0.der_bytes());
        EnrolmentId::from_bits(u128::from_be_bytes(*sum.as_ref().first_chunk().expect("a digest has 32 bytes")))
    }
}

fn named(name: &str, validity: Validity) -> io::Result<CertificateParams> {
    let date =
        |nanoseconds: i64| OffsetDateTime::from_unix_timestamp_nanos(nanoseconds.into()).map_err(io::Error::other);
    let mut params = CertificateParams::default();
    params.not_before = date(validity.issued_at.0)? - BACKDATING;
    params.not_after = date(validity.expires_at.0)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

fn issuer(signer: &Signer) -> io::Result<Issuer<'static, KeyPair>> {
    let Key(key) = Key::from_pem(&signer.key.0).ok_or_else(|| io::Error::other("the authority's key is damaged"))?;
    Issuer::from_ca_cert_pem(&signer.certificate, key).map_err(io::Error::other)
}

/// A new authority, for which its predecessor vouches.
pub fn new_signer(id: AuthorityId, validity: Validity, predecessor: Option<&Signer>) -> io::Result<Signer> {
    let Key(key) = Key::generate()?;
    let mut params = named(&format!("Pannier authority {id}"), validity)?;
    make_authority(&mut params);
    let certificate = params.self_signed(&key).map_err(io::Error::other)?.pem();
    let mut bridges = Vec::new();
    if let Some(predecessor) = predecessor {
        params.use_authority_key_identifier_extension = true;
        bridges.push(params.signed_by(&key, &issuer(predecessor)?).map_err(io::Error::other)?.pem());
        bridges.extend(predecessor.bridges.iter().take(BRIDGES_MAX - 1).cloned());
    }
    Ok(Signer { certificate, key: Secret(key.serialize_pem()), bridges })
}

/// The applicant's certificate and then the bridges, in PEM.
pub fn sign(
    signer: &Signer,
    applicant: &Applicant,
    holder: &Holder,
    region: &str,
    reach: &Reach,
) -> io::Result<String> {
    let mut params = named(&holder.name, holder.validity)?;
    give_role(&mut params, holder.role.into(), region, reach)?;
    params.subject_alt_names.push(SanType::URI(uri_of(holder).try_into().map_err(io::Error::other)?));
    let certificate = params.signed_by(&applicant.0, &issuer(signer)?).map_err(io::Error::other)?;
    Ok(certificate.pem() + &signer.bridges.concat())
}
