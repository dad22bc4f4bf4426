//! ACL policies.

use axum::body::Bytes;
use axum::extract::Path;
use pannier_hcl::Source;
use pannier_jobspec::parse_policy;
use pannier_model::{AclPolicy, JobKey, Workloads};
use pannier_state::{AccessChange, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AclCall, change, check_own};
use crate::admit::label;
use crate::call::{View, decode};
use crate::error::{Error, Result};
use crate::routes::submit::off_thread;
use crate::wire::{merged, stamped};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct JobAcl {
    namespace: String,
    #[serde(rename = "JobID")]
    job: String,
    group: String,
    task: String,
}

pub fn entry(policy: &AclPolicy) -> Value {
    let of_job = policy.workloads.clone().map(|Workloads { job, group, task }| JobAcl {
        namespace: job.namespace.to_string(),
        job: job.id.to_string(),
        group,
        task,
    });
    stamped(policy.stamp, json!({"Name": policy.name, "Description": policy.description, "JobACL": of_job}))
}

pub async fn list(AclCall(call): AclCall) -> Result {
    let is_shown = |it: &&AclPolicy| {
        it.name.starts_with(call.prefix()) && check_own(&call, call.rights.policies.contains(&it.name)).is_ok()
    };
    call.read(|state: &State| Ok(View::list(state.policies().filter(is_shown).map(entry)))).await
}

pub async fn detail(AclCall(call): AclCall, Path(name): Path<String>) -> Result {
    check_own(&call, name == AclPolicy::ANONYMOUS || call.rights.policies.contains(&name))?;
    call.read(|state| {
        let policy = state.policy(&name).ok_or_else(|| Error::not_found(format_args!("ACL policy {name:?}")))?;
        Ok(View::at(policy.stamp.modified, merged(entry(policy), json!({"Rules": policy.text}))))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Request {
    name: Option<String>,
    description: Option<String>,
    rules: String,
    #[serde(rename = "JobACL")]
    of_job: Option<JobAcl>,
}

fn workloads(JobAcl { namespace, job, group, task }: JobAcl) -> Result<Workloads> {
    if namespace.is_empty() || job.is_empty() || (group.is_empty() && !task.is_empty()) {
        return Err(Error::invalid("JobACL needs a Namespace and a JobID, and a Group if it has a Task"));
    }
    Ok(Workloads { job: JobKey::new(namespace, job), group, task })
}

pub async fn put(AclCall(call): AclCall, Path(name): Path<String>, body: Bytes) -> Result {
    let policy = off_thread(move || {
        let request: Request = decode(&body)?;
        let name = label::name("policy", Some(name), request.name)?;
        Ok(AclPolicy {
            rules: parse_policy(&Source::new(&name, &request.rules)).map_err(Error::invalid)?,
            name,
            description: label::text("Description", request.description)?,
            text: request.rules,
            workloads: request.of_job.filter(|it| *it != JobAcl::default()).map(workloads).transpose()?,
            ..AclPolicy::default()
        })
    });
    Ok(call.reply(change(&call, AccessChange::PutPolicy(policy.await?)).await?, Value::Null))
}

pub async fn delete(AclCall(call): AclCall, Path(name): Path<String>) -> Result {
    Ok(call.reply(change(&call, AccessChange::DeletePolicy(name)).await?, Value::Null))
}
