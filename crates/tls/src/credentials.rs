//! An agent's certificate and authority, read from their files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pannier_https::{Tls, certificates, private_key, provider, unreadable};
use pannier_model::{Holder, Validity};
use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::Role;
use crate::holder::{holder_of, validity_of};

const ONLY_TLS13: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];

#[derive(Clone, Debug)]
pub struct Settings {
    /// Needed wherever a peer's certificate is checked.
    pub authority: Option<PathBuf>,
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub region: String,
    /// Without it, any certificate from the authority has every role.
    pub checks_roles: bool,
    /// Whether whoever connects needs a certificate.
    pub checks_clients: bool,
    pub needs_tls13: bool,
}

pub struct Credentials {
    settings: Settings,
    own: CertificateDer<'static>,
    validity: Option<Validity>,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

fn server_name(role: Role, region: &str) -> io::Result<ServerName<'static>> {
    let invalid = |_| io::Error::other(format!("region {region:?} cannot be part of a certificate's name"));
    role.name_in(region).try_into().map_err(invalid)
}

impl Credentials {
    pub fn load(settings: Settings) -> io::Result<Self> {
        let Settings { authority, certificate, key, .. } = &settings;
        let versions = if settings.needs_tls13 { ONLY_TLS13 } else { rustls::DEFAULT_VERSIONS };
        let config = ServerConfig::builder_with_provider(provider()).with_protocol_versions(versions);
        let config = config.map_err(io::Error::other)?;
        let config = if settings.checks_clients {
            let path = authority.as_ref().ok_or(io::ErrorKind::NotFound)?;
            let mut roots = RootCertStore::empty();
            certificates(path)?.into_iter().try_for_each(|it| roots.add(it)).map_err(|it| unreadable(path, &it))?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
            config.with_client_cert_verifier(verifier.map_err(io::Error::other)?)
        } else {
            config.with_no_client_auth()
        };
        let chain = certificates(certificate)?;
        let own = chain[0].clone();
        let config = config.with_single_cert(chain, private_key(key)?).map_err(|error| {
            io::Error::other(format!("cannot use {} with {}: {error}", certificate.display(), key.display()))
        })?;
        let as_client = Tls {
            authorities: Vec::from_iter(authority.clone()),
            identity: Some((certificate.clone(), key.clone())),
            accepts_any_name: !settings.checks_roles,
            ..Tls::default()
        };
        let connector = Arc::new(as_client.client_config(versions)?).into();
        let authorities = authority.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let of_authority = authorities.iter().filter_map(|it| validity_of(it)).max_by_key(|it| it.expires_at);
        let validity = validity_of(&own).into_iter().chain(of_authority).min_by_key(|it| it.expires_at);
        Ok(Self { settings, own, validity, acceptor: Arc::new(config).into(), connector })
    }

    /// Of the certificate, or of its authority if that ends sooner.
    pub fn validity(&self) -> Option<Validity> {
        self.validity
    }

    /// Who the peer is, if its certificate is a managed one.
    pub fn holder_at(stream: &server::TlsStream<TcpStream>) -> io::Result<Option<Holder>> {
        let holder = stream.get_ref().1.peer_certificates().and_then(|chain| holder_of(chain.first()?));
        // A session that is resumed is not judged again.
        if holder.as_ref().is_some_and(|holder| holder.validity.expires_at < pannier_host::wall_clock()) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the certificate has expired"));
        }
        Ok(holder)
    }

    /// Whether peers will take this agent for one of `roles`.
    pub fn check_own_role(&self, roles: &[Role]) -> io::Result<()> {
        self.check_role(Some(&self.own), roles).map_err(|error| unreadable(&self.settings.certificate, &error))
    }

    pub fn check_peer_role(
        &self,
        stream: &server::TlsStream<TcpStream>,
    ) -> impl Fn(&[Role]) -> io::Result<()> + use<'_> {
        let shown = stream.get_ref().1.peer_certificates().and_then(|chain| chain.first()).cloned();
        move |roles| self.check_role(shown.as_ref(), roles)
    }

    fn check_role(&self, certificate: Option<&CertificateDer>, roles: &[Role]) -> io::Result<()> {
        let region = &self.settings.region;
        let parsed = certificate.and_then(|it| ParsedCertificate::try_from(it).ok());
        let has = |role: &Role| {
            let name = server_name(*role, region).ok();
            parsed.as_ref().zip(name).is_some_and(|(parsed, name)| verify_server_name(parsed, &name).is_ok())
        };
        if !self.settings.checks_roles || roles.iter().any(has) {
            return Ok(());
        }
        let names = Vec::from_iter(roles.iter().map(|role| role.name_in(region))).join(" or ");
        Err(io::Error::new(io::ErrorKind::InvalidData, format!("the certificate is not for {names}")))
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        self.acceptor.accept(stream).await
    }

    /// Only servers are ever dialled.
    pub async fn connect(&self, stream: TcpStream) -> io::Result<client::TlsStream<TcpStream>> {
        self.connector.connect(server_name(Role::Server, &self.settings.region)?, stream).await
    }
}
