//! Machines joining and leaving, and the authority's rotation.

use pannier_model::{AclToken, Authority, Enrolment, EnrolmentId, Fingerprint, Holder, JoinToken, Span, Trust};

use super::Writer;
use super::access::unknown;
use crate::{EnrolmentChange, EnrolmentRefusal, Refusal, State};

/// For so long a join token's holder is told that it has expired.
const EXPIRED_KEPT: Span = Span::hours(7 * 24);

impl Writer<'_> {
    /// Changes the authority, the join tokens or the list of machines that have joined.
    pub fn change_enrolments(&mut self, change: &EnrolmentChange) -> Result<(), Refusal> {
        match change {
            EnrolmentChange::Found { authority, certificate_lifetime, founder, root_token } => {
                self.found(authority, *certificate_lifetime)?;
                self.state.access.bootstrap_index = self.index;
                self.enrol(Enrolment { holder: founder.clone(), ..Enrolment::default() }, Some(root_token))?;
            }
            EnrolmentChange::Rotate { authority, certificate_lifetime } => {
                self.rotate(authority, *certificate_lifetime)?
            }
            EnrolmentChange::FinishRotation => self.drop_retiring(self.trust()?),
            EnrolmentChange::AddJoinToken(token) => self.add_join_token(token)?,
            EnrolmentChange::RevokeJoinToken(id) => {
                self.state.enrolments.join_tokens.remove(id).ok_or_else(|| unknown("join token", id))?;
            }
            EnrolmentChange::Admit { token, holder, root_token } => self.admit(token, holder, root_token.as_ref())?,
            EnrolmentChange::Confirm(holder) => self.confirm(holder)?,
            EnrolmentChange::Revoke(id) => self.revoke(*id),
        }
        Ok(())
    }

    fn trust(&self) -> Result<Trust, EnrolmentRefusal> {
        self.state.trust().cloned().ok_or(EnrolmentRefusal::Unmanaged)
    }

    /// Every agent then renews its certificate, and so hears whom to trust.
    fn put_trust(&mut self, trust: Trust) {
        self.state.enrolments.trust = Some(Trust { generation: self.index, ..trust }.into());
    }

    fn found(&mut self, authority: &Authority, certificate_lifetime: Span) -> Result<(), Refusal> {
        if self.state.trust().is_some() || self.state.bootstrap_index().is_some() {
            return Err(EnrolmentRefusal::Founded.into());
        }
        let trust =
            Trust { family: authority.id, current: authority.clone(), certificate_lifetime, ..Trust::default() };
        self.state.enrolments.trust = Some(trust.into());
        Ok(())
    }

    fn rotate(&mut self, authority: &Authority, certificate_lifetime: Option<Span>) -> Result<(), Refusal> {
        let old = self.trust()?;
        if self.state.unrotated(self.at).next().is_some() {
            return Err(EnrolmentRefusal::Rotating.into());
        }
        self.state.enrolments.join_tokens.clear();
        self.put_trust(Trust {
            current: authority.clone(),
            retiring: vec![old.current],
            current_since: self.index,
            certificate_lifetime: certificate_lifetime.unwrap_or(old.certificate_lifetime),
            ..old
        });
        Ok(())
    }

    fn drop_retiring(&mut self, trust: Trust) {
        if !trust.retiring.is_empty() {
            self.put_trust(Trust { retiring: Vec::new(), ..trust });
        }
    }

    fn finish_rotation_if_all_are_through(&mut self) {
        let is_rotating = self.state.trust().is_some_and(|trust| !trust.retiring.is_empty());
        if is_rotating
            && self.state.unrotated(self.at).next().is_none()
            && let Ok(trust) = self.trust()
        {
            self.drop_retiring(trust);
        }
    }

    /// What is long over is dropped here, since no machine joins without a token.
    fn add_join_token(&mut self, token: &JoinToken) -> Result<(), Refusal> {
        self.trust()?;
        let now = self.at;
        let known = &mut self.state.enrolments;
        known.join_tokens =
            known.join_tokens.clone().into_iter().filter(|(_, it)| it.expires_at + EXPIRED_KEPT > now).collect();
        known.join_tokens.insert(token.id, token.clone());
        let forgotten: Vec<_> =
            known.machines.values().filter(|it| it.is_forgettable(now)).map(|it| it.holder.id).collect();
        for id in forgotten {
            self.drop_root_token(id);
            self.state.enrolments.machines.remove(&id);
        }
        Ok(())
    }

    fn admit(&mut self, token: &Fingerprint, holder: &Holder, root_token: Option<&AclToken>) -> Result<(), Refusal> {
        let mut token = self.state.admitting_token(token, holder.id, holder.role, self.at)?.clone();
        let joined_with = Some(token.id);
        if self.state.enrolment(holder.id).is_none_or(|known| known.joined_with != joined_with) {
            token.uses = token.uses.saturating_add(1);
            self.state.enrolments.join_tokens.insert(token.id, token);
        }
        self.enrol(Enrolment { holder: holder.clone(), joined_with, ..Enrolment::default() }, root_token)
    }

    fn enrol(&mut self, enrolment: Enrolment, root_token: Option<&AclToken>) -> Result<(), Refusal> {
        let id = enrolment.holder.id;
        self.drop_root_token(id);
        if let Some(token) = root_token {
            self.create_token(token)?;
        }
        let root_token = root_token.map(|token| token.accessor);
        self.state.enrolments.machines.insert(id, Enrolment { root_token, ..enrolment });
        Ok(())
    }

    fn drop_root_token(&mut self, id: EnrolmentId) {
        if let Some(token) = self.state.enrolment(id).and_then(|enrolment| enrolment.root_token) {
            self.state.access.set_token(token, None);
        }
    }

    fn confirm(&mut self, holder: &Holder) -> Result<(), Refusal> {
        if self.state.is_revoked(holder.id) {
            return Err(EnrolmentRefusal::Revoked.into());
        }
        let known = self.state.enrolment(holder.id).cloned().unwrap_or_default();
        // One that was under way for long must not undo a later one.
        if holder.generation >= known.holder.generation {
            self.state.enrolments.machines.insert(holder.id, Enrolment { holder: holder.clone(), ..known });
        }
        self.finish_rotation_if_all_are_through();
        Ok(())
    }

    /// Refuses a machine's certificate from now on, and deletes its root's token.
    pub fn revoke(&mut self, id: EnrolmentId) {
        self.drop_root_token(id);
        let known = self.state.enrolment(id).cloned().unwrap_or_default();
        let holder = Holder { id, ..known.holder };
        let revoked = Enrolment { holder, root_token: None, revoked_at: Some(self.at), ..known };
        self.state.enrolments.machines.insert(id, revoked);
        self.finish_rotation_if_all_are_through();
    }

    /// A node that has joined again has no more use for its earlier certificate.
    pub fn follow_enrolment(&mut self, earlier: Option<EnrolmentId>, new: Option<EnrolmentId>) -> Result<(), Refusal> {
        if new.is_some_and(|id| self.state.is_revoked(id)) {
            return Err(EnrolmentRefusal::Revoked.into());
        }
        if let Some(replaced) = earlier.filter(|id| new != Some(*id) && !self.state.is_revoked(*id)) {
            self.revoke(replaced);
        }
        Ok(())
    }

    /// A restore must not shut out the machines that carry it out, nor undo a rotation or a revocation.
    pub fn keep_enrolments(&mut self, before: &State) {
        let Some(present) = before.trust() else { return };
        let of_backup = std::mem::replace(&mut self.state.enrolments, before.enrolments.clone());
        for backed_up in of_backup.machines.values() {
            let is_kept = before.enrolment(backed_up.holder.id).is_none_or(|it| it.root_token == backed_up.root_token);
            if let Some(withdrawn) = backed_up.root_token.filter(|_| !is_kept) {
                self.state.access.set_token(withdrawn, None);
            }
        }
        for token in before.enrolments().filter_map(|enrolment| before.token(enrolment.root_token?)) {
            self.state.access.set_token(token.accessor, Some(token.clone().into()));
        }
        // They seal the authority's key and those tokens.
        self.state.root_keys.extend(before.root_keys.clone());

        // Another cluster's nodes know only their own authority, so this cluster rotates to that.
        let Some(theirs) = of_backup.trust.filter(|theirs| theirs.family != present.family) else { return };
        self.state.enrolments.machines.extend(of_backup.machines);
        self.state.enrolments.join_tokens.clear();
        let retiring = theirs.retiring.iter().chain(present.authorities()).cloned().collect();
        self.put_trust(Trust { retiring, current_since: self.index, ..Trust::clone(&theirs) });
    }
}
