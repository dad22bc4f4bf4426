//! What operators do to a deployment.

use axum::body::Bytes;
use axum::extract::Path;
use pannier_model::{AllocId, Deployment, EvalId, JobRecord};
use pannier_server::new_id;
use pannier_state::{Command, Steering};
use pannier_wire as wire;
use pannier_wire::SteerRequest;

use crate::body::decode;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::lookup::find_deployment;
use crate::params::uuid;
use crate::reply::Answer;

async fn steer(
    call: Call,
    id: String,
    body: Bytes,
    read: impl FnOnce(SteerRequest) -> Result<Steering>,
) -> Answer<wire::Steered> {
    let request: SteerRequest = decode(&body)?;
    if let Some(other) = request.deployment.as_ref().filter(|other| !other.is_empty() && **other != id) {
        return Err(Error::invalid(format_args!("the path names deployment {id:?}, and the body {other:?}")));
    }
    let steering = read(request)?;
    let eval = EvalId::from_bits(new_id());
    let before = call.server.confirmed_state().await?;
    let Deployment { id: deployment, job, .. } = find_deployment(&before, &id)?;
    let index = call.server.submit(Command::Steer { deployment: *deployment, steering, eval }).await?;
    // Only a revert makes a version in the same command.
    let has_reverted = call.server.state().job(job).is_some_and(|job| job.versions().any(|each| each.index == index));
    let stable = before.job(job).and_then(JobRecord::latest_stable).filter(|_| has_reverted);
    let reverted_job_version = stable.map(|stable| stable.version);
    let body =
        wire::Steered { eval, eval_create_index: index, deployment_modify_index: index, reverted_job_version, index };
    Ok(call.reply(index, body))
}

pub async fn promote(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Steered> {
    steer(call, id, body, |request| match Some(request.groups).filter(|groups| !groups.is_empty()) {
        _ if request.all => Ok(Steering::Promote(None)),
        None => Err(Error::invalid("the request needs \"All\" or some \"Groups\"")),
        groups => Ok(Steering::Promote(groups)),
    })
    .await
}

pub async fn fail(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Steered> {
    steer(call, id, body, |_| Ok(Steering::Fail)).await
}

pub async fn pause(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Steered> {
    steer(call, id, body, |request| Ok(if request.pause { Steering::Pause } else { Steering::Resume })).await
}

pub async fn judge(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Steered> {
    steer(call, id, body, |request| {
        let ids =
            |list: Vec<String>| -> Result<Vec<AllocId>> { list.iter().map(|id| uuid("allocation", id)).collect() };
        let healthy = ids(request.healthy)?;
        let unhealthy = ids(request.unhealthy)?;
        if healthy.is_empty() && unhealthy.is_empty() {
            return Err(Error::invalid("the request needs \"HealthyAllocationIDs\" or \"UnhealthyAllocationIDs\""));
        }
        Ok(Steering::Judge { healthy, unhealthy })
    })
    .await
}

pub async fn unblock() -> Error {
    Error::invalid("only a deployment across regions can be blocked, and that needs federation, which Pannier lacks")
}
