//! The feature level that each command needs. The leader commits none above the cluster's.

use pannier_model::{Errand, FeatureLevel, Observation, Work};

use crate::access::AccessChange;
use crate::command::{Command, Step};
use crate::tables::State;

impl State {
    /// Every server knows this level.
    pub fn level(&self) -> FeatureLevel {
        self.level
    }
}

impl Command {
    /// Whether it may hold a user's values, which can be nested to any depth. Most of a busy log does not.
    pub fn may_nest(&self) -> bool {
        !matches!(self, Self::Plan(_) | Self::Observe { .. })
    }

    /// The lowest level at which every server would apply it alike. A new variant has to be named here.
    pub fn level(&self) -> FeatureLevel {
        match self {
            Self::ConfigureFences(_)
            | Self::SeedNames(_)
            | Self::Enrolment(_)
            | Self::HostVolume(_)
            | Self::SignIn(_)
            | Self::Transfer(_)
            | Self::Rebalance { .. }
            | Self::TagVersion { .. }
            | Self::UntagVersion { .. }
            | Self::UseLock { .. }
            | Self::LocateDisk { .. }
            | Self::StepReplicas { .. }
            | Self::NoteSilence { .. }
            | Self::StepErrand { step: crate::ErrandStep::Fail(_), .. }
            | Self::NotePowerFenceError { .. }
            // Its offers carry proofs, and it may let a reader join a writer.
            | Self::Grant { .. } => FeatureLevel::PROOFS,
            Self::FenceNode { evidence, .. } => evidence.level(),
            Self::Step { step, .. } => step.level(),
            Self::Observe { seen, .. } => seen.iter().map(Observation::level).max().unwrap_or_default(),
            Self::Plan(plan) => plan.errands.iter().map(level_of_errand).max().unwrap_or_default(),
            Self::BeginErrand(errand) => level_of_errand(errand),
            Self::Restore(restore) => restore.snapshot.level(),
            Self::RaiseLevel { level, .. } => *level,
            Self::Access(change) if let AccessChange::PutPolicy(policy) = &**change => policy.level(),
            Self::Tenancy(change) if let crate::TenancyChange::PutNamespace(record) = &**change => record.level(),
            Self::PutVolume(volume) if volume.backup.is_some() => FeatureLevel::PROOFS,
            Self::RegisterJob { spec, .. } => spec.level(),
            Self::StopJob { .. }
            | Self::Evaluate { .. }
            | Self::Evict { .. }
            | Self::SkipShutdownDelay(_)
            | Self::KeepSource { .. }
            | Self::EndHold(_)
            | Self::ReleaseFromDoubt(_)
            | Self::Launch { .. }
            | Self::SkipLaunch(_)
            | Self::SetStable { .. }
            | Self::NoteScaling { .. }
            | Self::Steer { .. }
            | Self::ConfigureScheduler(_)
            | Self::PutVolume(_)
            | Self::DeregisterVolume { .. }
            | Self::StepErrand { .. }
            | Self::ForgetSnapshot { .. }
            | Self::NoteDrift { .. }
            | Self::RegisterNode { .. }
            | Self::SetLease { .. }
            | Self::ConfirmLease { .. }
            | Self::LoseNode(_)
            | Self::PurgeNode(_)
            | Self::SetEligible { .. }
            | Self::StartDrain { .. }
            | Self::CancelDrain { .. }
            | Self::FinishDrain(_)
            | Self::SetVariable { .. }
            | Self::AddRootKey { .. }
            | Self::NoteVaultGrant(_)
            | Self::DropVaultGrants(_)
            | Self::DeleteRegistration { .. }
            | Self::Access(_)
            | Self::Tenancy(_)
            | Self::Collect(_) => FeatureLevel::FIRST,
        }
    }
}

impl Step {
    fn level(self) -> FeatureLevel {
        match self {
            Self::SetProofs(_) | Self::Reserve | Self::Resume => FeatureLevel::PROOFS,
            Self::Fence(evidence) => evidence.level(),
            Self::Call { kind, .. } => kind.level(),
            Self::Release | Self::Forget | Self::SetFencing { .. } | Self::RequireCalls => FeatureLevel::FIRST,
        }
    }
}

/// The name of a new disk or snapshot is made from the cluster's seed.
fn level_of_errand(errand: &Errand) -> FeatureLevel {
    if matches!(errand.work, Work::Create { .. } | Work::Snapshot { .. }) {
        FeatureLevel::PROOFS
    } else {
        FeatureLevel::FIRST
    }
}
