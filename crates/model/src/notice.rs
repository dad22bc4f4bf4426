//! What a webhook can be told of.

use crate::job::keywords;

keywords! {
    NoticeKind {
        VolumeMoved = "volume-moved",
        VolumeWaiting = "volume-waiting",
        BackupFailed = "backup-failed",
        DeploymentFailed = "deployment-failed",
        RunFailed = "run-failed",
        NodeLost = "node-lost",
    }
}
