//! The children of periodic and parameterized jobs.

use pannier_model::{
    Dispatch, EvalId, Job, JobId, JobKey, JobRecord, Origin, ParameterizedConfig, PayloadRule, Timestamp, Trigger,
};

use super::Writer;
use crate::{Occasion, Refusal};

impl Writer<'_> {
    /// Makes a child of a periodic or parameterized job.
    pub fn launch(&mut self, key: &JobKey, child: &JobId, occasion: &Occasion, eval: EvalId) -> Result<(), Refusal> {
        let parent = self.state.job(key).ok_or_else(|| Refusal::UnknownJob(key.clone()))?.current.clone();
        let refuse = |why: &str| Refusal::BadLaunch { job: key.clone(), why: why.into() };
        if parent.stopped {
            return Err(refuse("it is stopped"));
        }
        let mut spec = Job { id: child.clone(), name: child.to_string(), ..(*parent.spec).clone() };
        let mut origin = Origin { parent: key.id.clone(), dispatch: None };
        let trigger = if let Occasion::Dispatch(dispatch) = occasion {
            let rules = spec.parameterized.take().ok_or_else(|| refuse("it is not parameterized"))?;
            check_dispatch(&rules, dispatch).map_err(|why| refuse(&why.to_string()))?;
            self.check_token(key, &dispatch.idempotency_token)?;
            for optional in rules.meta_optional {
                spec.meta.entry(optional).or_default();
            }
            spec.meta.extend(dispatch.meta.clone());
            origin.dispatch = Some(dispatch.clone());
            Trigger::JobRegister
        } else {
            if spec.parameterized.is_some() {
                return Err(refuse("it is parameterized, so only the jobs dispatched from it are launched"));
            }
            spec.periodic.take().ok_or_else(|| refuse("it is not periodic"))?;
            // A dispatched job that is periodic hands its payload on.
            origin.dispatch = parent.origin.as_ref().and_then(|origin| origin.dispatch.clone());
            Trigger::Periodic
        };
        if let Occasion::Schedule(due) = occasion {
            self.pass_launches(key, self.at.max(*due))?;
        }
        let child = spec.key();
        if self.state.job(&child).is_some() {
            return Err(Refusal::Launched(child));
        }
        self.add_version(spec.into(), false, Some(origin.into()));
        self.touch_job(key);
        self.evaluate(&child, trigger, eval)
    }

    /// Of the launches that were missed while there was no leader, only one is made up for.
    pub fn pass_launches(&mut self, key: &JobKey, until: Timestamp) -> Result<(), Refusal> {
        let job = self.edit_job(key)?;
        job.launched_until = job.launched_until.max(until);
        Ok(())
    }

    fn check_token(&self, parent: &JobKey, token: &str) -> Result<(), Refusal> {
        let has_token = |job: &&JobRecord| {
            let dispatch = job.current.origin.as_ref().and_then(|origin| origin.dispatch.as_ref());
            dispatch.is_some_and(|dispatch| dispatch.idempotency_token == token)
        };
        let earlier = (!token.is_empty()).then(|| self.state.children_of(parent).find(has_token)).flatten();
        earlier.map_or(Ok(()), |earlier| Err(Refusal::Launched(earlier.current.spec.key())))
    }
}

/// How a dispatch breaks its job's `parameterized` block.
#[derive(Debug, thiserror::Error)]
enum BadDispatch {
    #[error("it requires a payload")]
    MissingPayload,
    #[error("it forbids a payload")]
    ForbiddenPayload,
    #[error("the payload has {0} bytes, and the limit is {limit}", limit = Dispatch::PAYLOAD_BYTES_MAX)]
    LargePayload(usize),
    #[error("the meta keys {0:?} are not in its meta_required or meta_optional")]
    StrangeMeta(Vec<String>),
    #[error("it requires the meta keys {0:?}")]
    MissingMeta(Vec<String>),
}

fn check_dispatch(rules: &ParameterizedConfig, Dispatch { meta, payload, .. }: &Dispatch) -> Result<(), BadDispatch> {
    let is_allowed = |key: &&String| rules.meta_required.contains(key) || rules.meta_optional.contains(key);
    let strange: Vec<_> = meta.keys().filter(|key| !is_allowed(key)).cloned().collect();
    let missing: Vec<_> = rules.meta_required.iter().filter(|key| !meta.contains_key(*key)).cloned().collect();
    match rules.payload {
        PayloadRule::Required if payload.is_empty() => Err(BadDispatch::MissingPayload),
        PayloadRule::Forbidden if !payload.is_empty() => Err(BadDispatch::ForbiddenPayload),
        _ if payload.len() > Dispatch::PAYLOAD_BYTES_MAX => Err(BadDispatch::LargePayload(payload.len())),
        _ if !strange.is_empty() => Err(BadDispatch::StrangeMeta(strange)),
        _ if !missing.is_empty() => Err(BadDispatch::MissingMeta(missing)),
        _ => Ok(()),
    }
}
