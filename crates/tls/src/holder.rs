//! How a managed certificate says who holds it: by an alternative name `pannier://FAMILY/ROLE/ID/GENERATION`.

use pannier_model::{Holder, Span, Timestamp, Validity};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::authority::BACKDATING;

const SCHEME: &str = "pannier://";

pub(crate) fn uri_of(holder: &Holder) -> String {
    let Holder { family, role, id, generation, .. } = holder;
    format!("{SCHEME}{family}/{role}/{id}/{generation}")
}

fn validity(certificate: &X509Certificate) -> Validity {
    let moment = |seconds: i64| Timestamp(Span::secs(seconds).0);
    let dates = certificate.validity();
    let expires_at = moment(dates.not_after.timestamp());
    let issued_at = moment(dates.not_before.timestamp() + BACKDATING.whole_seconds());
    Validity { issued_at: issued_at.min(expires_at), expires_at }
}

/// Of any certificate, in DER.
pub(crate) fn validity_of(certificate: &[u8]) -> Option<Validity> {
    parse_x509_certificate(certificate).ok().map(|(_, parsed)| validity(&parsed))
}

/// `None` for a certificate that an operator has supplied.
pub(crate) fn holder_of(certificate: &[u8]) -> Option<Holder> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    let names = &parsed.subject_alternative_name().ok()??.value.general_names;
    let uri = names.iter().find_map(|name| match name {
        GeneralName::URI(uri) => uri.strip_prefix(SCHEME),
        _ => None,
    })?;
    let [family, role, id, generation] = uri.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(Holder {
        id: id.parse().ok()?,
        name: parsed.subject().iter_common_name().filter_map(|name| name.as_str().ok()).collect(),
        role: role.parse().ok()?,
        family: family.parse().ok()?,
        generation: generation.parse().ok()?,
        validity: validity(&parsed),
    })
}
