//! The cluster's authority: it signs agents' certificates, and is rotated.

use std::io;
use std::time::Duration;

use pannier_host::{new_id, wall_clock};
use pannier_model::{
    AgentRole, Authority, AuthorityId, CERTIFICATE_LIFETIMES, Holder, Index, Issued, Reach, Secret, Signer, Span,
    Trust, Validity,
};
use pannier_protocol::{CertificateAnswer, CertificateErrand};
use pannier_rpc::{Stream, channel};
use pannier_state::{Command, EnrolmentChange, EnrolmentRefusal, Refusal, State};
use pannier_tls::{Applicant, new_signer, sign};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Error, ErrorKind, Server};

const AUTHORITY_LIFETIME: Span = Span::hours(10 * 365 * 24);
const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);
/// Of the addresses and the names in one certificate.
const REACH_MAX: usize = 16;

fn place(authority: AuthorityId) -> String {
    format!("authority\0{authority}")
}

pub(crate) fn trust_of(state: &State) -> Result<&Trust, Refusal> {
    Ok(state.trust().ok_or(EnrolmentRefusal::Unmanaged)?)
}

pub(crate) fn check_lifetime(lifetime: Span) -> Result<Span, Error> {
    if CERTIFICATE_LIFETIMES.contains(&lifetime) {
        return Ok(lifetime);
    }
    let (least, most) = CERTIFICATE_LIFETIMES.into_inner();
    Err(Error::Invalid(format!("a certificate lasts from {least} to {most}, not {lifetime}")))
}

impl Server {
    /// It changes when every agent is to renew its certificate.
    pub fn watch_generation(&self) -> watch::Receiver<Index> {
        self.0.generation.subscribe()
    }

    pub(crate) async fn follow_generation(self) {
        let mut states = self.watch();
        loop {
            let latest = states.borrow_and_update().trust().map_or(0, |trust| trust.generation);
            self.0.generation.send_if_modified(|known| std::mem::replace(known, latest) != latest);
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    pub(crate) async fn change_enrolments(&self, change: EnrolmentChange) -> Result<Index, Error> {
        self.submit(Command::Enrolment(change.into())).await
    }

    async fn signer_of(&self, authority: &Authority) -> Result<Signer, Error> {
        let key = Secret(self.unseal(&place(authority.id), &authority.key).await?.into_values().collect());
        Ok(Signer { certificate: authority.certificate.clone(), key, bridges: authority.bridges.clone() })
    }

    pub(crate) async fn new_authority(&self, predecessor: Option<&Signer>) -> Result<Authority, Error> {
        let id = AuthorityId::from_bits(new_id());
        let validity = Validity::starting(wall_clock(), AUTHORITY_LIFETIME);
        let made = new_signer(id, validity, predecessor).map_err(|error| Error::Failed(error.to_string()))?;
        let key = self.seal(&place(id), &[(String::new(), made.key.0)].into()).await?;
        Ok(Authority { id, certificate: made.certificate, key, bridges: made.bridges, validity })
    }

    /// Has a new authority sign. The old one is trusted until every agent has renewed its certificate.
    pub async fn rotate_authority(&self, certificate_lifetime: Option<Span>) -> Result<Index, Error> {
        let certificate_lifetime = certificate_lifetime.map(check_lifetime).transpose()?;
        let state = self.confirmed_state().await?;
        let predecessor = self.signer_of(&trust_of(&state)?.current).await?;
        let authority = self.new_authority(Some(&predecessor)).await?;
        self.change_enrolments(EnrolmentChange::Rotate { authority, certificate_lifetime }).await
    }

    /// A certificate for `who`, of whom only the ID, the name and the role count. Returns what it says, too.
    pub(crate) async fn issue(
        &self,
        trust: &Trust,
        who: Holder,
        applicant: &Applicant,
        mut reach: Reach,
    ) -> Result<(Holder, Issued), Error> {
        if reach.addresses.len() + reach.names.len() > REACH_MAX {
            return Err(Error::Invalid(format!("a certificate has at most {REACH_MAX} addresses and names")));
        }
        // With any of these, a node could pass for a server.
        if who.role == AgentRole::Node {
            let servers = self.0.store.watch_group().borrow().members.clone();
            reach.addresses.retain(|address| servers.values().all(|server| server.http.ip() != *address));
            reach.names.clear();
        }
        let validity = Validity::starting(wall_clock(), trust.certificate_lifetime);
        let holder = Holder { family: trust.family, generation: trust.generation, validity, ..who };
        let signer = self.signer_of(&trust.current).await?;
        let chain = sign(&signer, applicant, &holder, &self.0.config.region, &reach);
        let issued = Issued {
            chain: chain.map_err(|error| Error::Invalid(error.to_string()))?,
            trusted: trust.authorities().map(|authority| authority.certificate.as_str()).collect(),
            signer: (holder.role == AgentRole::Server).then_some(signer),
        };
        Ok((holder, issued))
    }

    pub(crate) async fn serve_certificates(&self, stream: Stream, holder: Option<Holder>) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let errand = timeout(ERRAND_TIMEOUT, inbox.receive()).await??;
        let answer = self.run_certificate_errand(errand, holder).await.unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotLeader => CertificateAnswer::NotLeader(self.leader()),
            ErrorKind::Invalid => CertificateAnswer::Refused(error.to_string()),
            _ => CertificateAnswer::Failed(error.to_string()),
        });
        outbox.send(&answer).await
    }

    async fn run_certificate_errand(
        &self,
        errand: CertificateErrand,
        holder: Option<Holder>,
    ) -> Result<CertificateAnswer, Error> {
        let state = self.confirmed_state().await?;
        let trust = trust_of(&state)?;
        let holder = holder.ok_or(Refusal::from(EnrolmentRefusal::Unmanaged))?;
        if state.is_revoked(holder.id) {
            return Err(Refusal::from(EnrolmentRefusal::Revoked).into());
        }
        match errand {
            CertificateErrand::Renew { request, reach } => {
                let applicant = Applicant::from_request(&request).map_err(|error| Error::Invalid(error.to_string()))?;
                let (_, issued) = self.issue(trust, holder, &applicant, reach).await?;
                return Ok(CertificateAnswer::Renewed(issued.into()));
            }
            CertificateErrand::Confirm if state.enrolment(holder.id).is_some_and(|known| known.holder == holder) => {}
            CertificateErrand::Confirm => _ = self.change_enrolments(EnrolmentChange::Confirm(holder)).await?,
            CertificateErrand::Leave => self.let_go(&state, holder.id).await?,
        }
        Ok(CertificateAnswer::Done)
    }
}
