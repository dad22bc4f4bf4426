//! What a webhook is sent.

use serde::Serialize;

use crate::spelling::Time;

/// One thing that has happened.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    /// The same whenever it is sent, and by whichever server.
    pub id: String,
    pub event: pannier_model::NoticeKind,
    pub time: Time,
    /// Empty for what belongs to none.
    pub namespace: String,
    /// The ID of the volume or the job, or the node's name.
    pub subject: String,
    pub message: String,
}
