//! When the holders of variables' locks were last heard from. A new leader knows nothing of earlier renewals, so it
//! counts every lock as just renewed.

use std::collections::BTreeMap;

use pannier_model::{Fingerprint, Lock, LockTerms, Uptime, VariableKey};
use pannier_state::{Command, LockChange, State};

/// The clocks of one term's locks.
#[derive(Debug)]
pub struct LockClocks(BTreeMap<(VariableKey, Fingerprint), (LockTerms, Uptime)>);

impl LockClocks {
    /// For a term that begins now.
    pub fn new(state: &State, now: Uptime) -> Self {
        let mut clocks = Self(BTreeMap::new());
        for variable in state.variables() {
            variable.lock.iter().for_each(|lock| clocks.start(&variable.key, lock, now));
        }
        clocks
    }

    /// Call it before the lock is committed, so that one whose outcome nobody hears still ends.
    pub fn start(&mut self, key: &VariableKey, lock: &Lock, now: Uptime) {
        self.0.insert((key.clone(), lock.holder.clone()), (lock.terms, now));
    }

    /// For a lock that was refused or released.
    pub fn forget(&mut self, key: &VariableKey, holder: &Fingerprint) {
        self.0.remove(&(key.clone(), holder.clone()));
    }

    /// False if the lock is not known, or its TTL is over.
    pub fn is_running(&self, key: &VariableKey, holder: &Fingerprint, now: Uptime) -> bool {
        self.0.get(&(key.clone(), holder.clone())).is_some_and(|(terms, heard_at)| now < *heard_at + terms.ttl)
    }

    /// Returns whether the renewal came in time.
    pub fn renew(&mut self, key: &VariableKey, lock: &Lock, now: Uptime) -> bool {
        let is_in_time = self.is_running(key, &lock.holder, now);
        if is_in_time {
            self.start(key, lock, now);
        }
        is_in_time
    }

    /// The commands that end the locks whose TTL and delay are both over.
    pub fn take_expired(&mut self, now: Uptime) -> Vec<Command> {
        let expired = self.0.extract_if(.., |_, (terms, heard_at)| *heard_at + terms.ttl + terms.delay <= now);
        let release =
            |((key, holder), _)| Command::UseLock { key, holder, change: LockChange::Release, check_index: None };
        expired.map(release).collect()
    }
}

#[cfg(test)]
mod tests {
    use pannier_model::Span;

    use super::*;

    #[test]
    fn a_lock_is_renewed_within_its_ttl_and_ends_only_after_the_delay() {
        let at = |seconds| Uptime::default() + Span::secs(seconds);
        let key = VariableKey::default();
        let terms = LockTerms { ttl: Span::secs(10), delay: Span::secs(20) };
        let lock = Lock { holder: Fingerprint::default(), terms };
        let mut clocks = LockClocks::new(&State::default(), at(0));
        assert!(!clocks.renew(&key, &lock, at(0)), "it was never taken");
        clocks.start(&key, &lock, at(0));
        assert!(clocks.renew(&key, &lock, at(9)));
        assert!(!clocks.renew(&key, &lock, at(19)));
        assert_eq!([38, 39, 40].map(|seconds| clocks.take_expired(at(seconds)).len()), [0, 1, 0]);
    }
}
