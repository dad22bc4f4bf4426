//! Scaling policies. Each is a group's `scaling` block, and has no record of its own.

use pannier_model::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::merged;

pub struct Policy<'a> {
    /// It lasts through the job's versions.
    pub id: ScalingPolicyId,
    pub job: &'a JobVersion,
    group: &'a GroupName,
    pub block: &'a ScalingPolicy,
}

impl<'a> Policy<'a> {
    pub fn of(job: &'a JobVersion, group: &'a TaskGroup) -> Option<Self> {
        let block = group.scaling.as_ref()?;
        let digest =
            Sha256::digest(format!("{}\0{}\0{}\0{}", job.create_index, job.spec.namespace, job.spec.id, group.name));
        let id = ScalingPolicyId::from_bits(u128::from_be_bytes(*digest.first_chunk()?));
        Some(Self { id, job, group: &group.name, block })
    }

    pub fn entry(&self) -> Value {
        json!({
            "ID": self.id,
            "Enabled": self.block.enabled,
            "Type": self.block.policy_type,
            "Target": {"Namespace": self.job.spec.namespace, "Job": self.job.spec.id, "Group": self.group},
            "CreateIndex": self.job.create_index,
            "ModifyIndex": self.job.index,
        })
    }

    pub fn detail(&self) -> Value {
        merged(json!(self.block), self.entry())
    }
}
