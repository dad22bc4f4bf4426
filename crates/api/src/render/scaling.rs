//! Scaling policies. Each is a group's `scaling` block, and has no record of its own.

use pannier_model::{GroupName, JobVersion, ScalingPolicy, ScalingPolicyId, TaskGroup};
use pannier_wire as wire;
use sha2::{Digest, Sha256};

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

    pub fn entry(&self) -> wire::ScalingEntry {
        let spec = &self.job.spec;
        wire::ScalingEntry {
            id: self.id,
            enabled: self.block.enabled,
            policy_type: self.block.policy_type.clone(),
            target: wire::ScalingTarget {
                namespace: spec.namespace.to_string(),
                job: spec.id.to_string(),
                group: self.group.to_string(),
            },
            indexes: wire::Indexes::new(self.job.create_index, self.job.index),
        }
    }

    pub fn detail(&self) -> wire::ScalingPolicy {
        let ScalingPolicy { min, max, policy, .. } = self.block.clone();
        wire::ScalingPolicy { entry: self.entry(), min, max, policy }
    }
}
