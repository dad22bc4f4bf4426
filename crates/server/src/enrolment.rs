//! Machines founding a cluster, joining it by a token, and leaving it.

use pannier_host::{new_id, random_seed, wall_clock};
use pannier_model::{
    AclToken, AgentRole, AuthorityId, EnrolmentId, Holder, Index, Issued, JoinToken, JoinTokenId, NodeId, Reach,
    Secret, Span, TokenType, Trust,
};
use pannier_state::{Command, EnrolmentChange, Refusal, State};
use pannier_tls::{Applicant, Invitation, Pin};

use crate::certificates::{check_lifetime, trust_of};
use crate::tokens::fingerprint;
use crate::{Error, Server};

/// More would only make the token longer.
const SERVERS_IN_A_TOKEN: usize = 3;

/// What a machine asks for when it joins.
pub struct Application {
    pub applicant: Applicant,
    pub name: String,
    pub role: AgentRole,
    pub reach: Reach,
    /// The cluster that its data directory is of, if it has joined before.
    pub family: Option<AuthorityId>,
}

/// What it gets.
pub struct Admitted {
    pub issued: Issued,
    /// Root on a server can read every key, so it may as well have a management token.
    pub root_token: Option<Secret>,
}

impl Server {
    async fn prepare_admission(
        &self,
        trust: &Trust,
        application: Application,
    ) -> Result<(Holder, Option<AclToken>, Admitted), Error> {
        let Application { applicant, name, role, reach, .. } = application;
        let who = Holder { id: applicant.enrolment(), name, role, ..Holder::default() };
        let (holder, issued) = self.issue(trust, who, &applicant, reach).await?;
        if role == AgentRole::Node {
            return Ok((holder, None, Admitted { issued, root_token: None }));
        }
        let token = AclToken {
            name: format!("root on {}", holder.name),
            token_type: TokenType::Management,
            is_global: true,
            created_at: wall_clock(),
            ..AclToken::default()
        };
        let token = self.mint(token, None).await?;
        let root_token = Some(self.secret_of(&token).await?);
        Ok((holder, Some(token), Admitted { issued, root_token }))
    }

    /// Gives a new cluster its authority, and lets its first server in.
    pub async fn found(&self, founder: Application, certificate_lifetime: Span) -> Result<Admitted, Error> {
        let certificate_lifetime = check_lifetime(certificate_lifetime)?;
        let authority = self.new_authority(None).await?;
        let trust =
            Trust { family: authority.id, current: authority.clone(), certificate_lifetime, ..Trust::default() };
        let (founder, root_token, admitted) = self.prepare_admission(&trust, founder).await?;
        let root_token = root_token.ok_or_else(|| Error::Invalid("only a server can found a cluster".into()))?;
        self.change_enrolments(EnrolmentChange::Found { authority, certificate_lifetime, founder, root_token }).await?;
        Ok(admitted)
    }

    /// Returns its record, and its text, which is not kept.
    pub async fn create_join_token(
        &self,
        role: AgentRole,
        lifetime: Span,
        uses_max: Option<u32>,
    ) -> Result<(JoinToken, Secret), Error> {
        let state = self.confirmed_state().await?;
        let mut members = self.members().await;
        members.sort_by_key(|each| (!each.is_leader, !each.is_alive));
        let invitation = Invitation {
            servers: members.iter().map(|each| each.member.http).take(SERVERS_IN_A_TOKEN).collect(),
            pin: Pin::of(&trust_of(&state)?.current.certificate),
            secret: random_seed(),
        };
        let token = JoinToken {
            id: JoinTokenId::from_bits(new_id()),
            fingerprint: fingerprint(&invitation.secret()),
            role,
            expires_at: wall_clock() + lifetime,
            uses: 0,
            uses_max,
        };
        self.change_enrolments(EnrolmentChange::AddJoinToken(token.clone())).await?;
        Ok((token, invitation.text()))
    }

    /// Lets a machine in, if the secret is that of a join token which allows it.
    pub async fn enrol(&self, secret: &Secret, application: Application) -> Result<Admitted, Error> {
        let state = self.confirmed_state().await?;
        let trust = trust_of(&state)?;
        let token = fingerprint(secret);
        // Anyone may ask, so a refusal must cost no write.
        let id = application.applicant.enrolment();
        state.admitting_token(&token, id, application.role, wall_clock()).map_err(Refusal::from)?;
        if application.family.is_some_and(|family| family != trust.family) {
            let why = "this machine belongs to another cluster; run `pannier cluster leave` on it first";
            return Err(Error::Invalid(why.into()));
        }
        if application.role == AgentRole::Server {
            self.check_server_name(&application.name).await?;
        }
        let (holder, root_token, admitted) = self.prepare_admission(trust, application).await?;
        self.change_enrolments(EnrolmentChange::Admit { token, holder, root_token }).await?;
        Ok(admitted)
    }

    /// One that does not answer may be this very machine, whose certificate has expired.
    async fn check_server_name(&self, name: &str) -> Result<(), Error> {
        if self.members().await.iter().any(|each| each.is_alive && each.member.name == name) {
            return Err(Error::Invalid(format!("the cluster has a server named {name:?}; choose another with -name")));
        }
        Ok(())
    }

    /// Drops a node's record, and revokes its machine's certificate if that is a managed one.
    pub async fn purge_node(&self, node: NodeId) -> Result<Index, Error> {
        let state = self.confirmed_state().await?;
        let enrolment = state.node(node).and_then(|node| node.facts.enrolment);
        enrolment.map_or(Ok(()), |id| self.check_not_a_server(&state, id))?;
        self.submit(Command::PurgeNode(node)).await
    }

    /// Without its certificate it could not vote, and the quorum might go with it.
    fn check_not_a_server(&self, state: &State, id: EnrolmentId) -> Result<(), Error> {
        let Some(Holder { name, role, .. }) = state.enrolment(id).map(|it| &it.holder) else { return Ok(()) };
        let is_member = self.0.store.watch_group().borrow().members.values().any(|member| member.name == *name);
        if *role == AgentRole::Server && is_member {
            return Err(Error::Invalid(format!(
                "{name} is a server too; run `pannier cluster leave` on it, or first `pannier server force-leave {name}`"
            )));
        }
        Ok(())
    }

    pub(crate) async fn let_go(&self, state: &State, id: EnrolmentId) -> Result<(), Error> {
        self.check_not_a_server(state, id)?;
        let node = state.nodes(..).find(|node| !node.purged && node.facts.enrolment == Some(id));
        match node {
            Some(node) => self.submit(Command::PurgeNode(node.id())).await.map(drop),
            None => self.change_enrolments(EnrolmentChange::Revoke(id)).await.map(drop),
        }
    }
}
