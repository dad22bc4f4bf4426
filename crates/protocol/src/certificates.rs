//! What an agent asks of the leader about its own certificate. The one that it connects with says who it is.

use std::net::SocketAddr;

use pannier_model::{Issued, Reach};
use serde::{Deserialize, Serialize};

/// One is sent on each connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CertificateErrand {
    /// `request` is a signing request in PEM.
    Renew { request: String, reach: Reach },
    /// The agent has stored the certificate that it shows, and needs no earlier one.
    Confirm,
    /// The machine is leaving for good.
    Leave,
}

/// What comes back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CertificateAnswer {
    Renewed(Box<Issued>),
    Done,
    /// With the leader's address, if this server knows it.
    NotLeader(Option<SocketAddr>),
    /// Asking again will not help.
    Refused(String),
    Failed(String),
}
