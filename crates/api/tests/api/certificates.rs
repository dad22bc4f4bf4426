//! Authorities and certificates, as files in a directory.

use std::path::Path;

use pannier_tls::{AuthorityOrder, CertificateOrder, Credentials, Pair, Role, Settings};

fn save(dir: &Path, stem: &str, Pair { certificate, key }: Pair) {
    std::fs::write(dir.join(format!("{stem}.pem")), certificate).unwrap();
    std::fs::write(dir.join(format!("{stem}.key")), key).unwrap();
}

pub fn make_authority(dir: &Path, name: &str) {
    let order = AuthorityOrder { subject: vec![(3, name.into())], days: 1, permitted_domains: Vec::new() };
    save(dir, name, order.make().unwrap());
}

/// A new certificate from `signer`, which is also left in `holder.pem` and `holder.key`. It trusts the authority `own`.
pub fn issue(dir: &Path, signer: &str, role: Role, region: &str, checks_roles: bool) -> Credentials {
    let (more_names, more_addresses) = Default::default();
    let order =
        CertificateOrder { role, region: region.into(), domain: "nomad".into(), days: 1, more_names, more_addresses };
    save(dir, "holder", order.make(&dir.join(format!("{signer}.pem")), &dir.join(format!("{signer}.key"))).unwrap());
    let settings = Settings {
        authority: Some(dir.join("own.pem")),
        certificate: dir.join("holder.pem"),
        key: dir.join("holder.key"),
        region: "eu".into(),
        checks_roles,
        checks_clients: true,
        needs_tls13: false,
    };
    Credentials::load(settings).unwrap()
}
