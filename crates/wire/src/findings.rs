//! What `doctor` finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::record::records! {
    /// The gravest come first.
    Findings {
        findings: Vec<Finding>,
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A limit to know of. Nothing is wrong.
    Notice,
    Warning,
    Critical,
}

/// What the doctor looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Servers,
    Nodes,
    /// Those of the agents themselves.
    Disks,
    Fencing,
    PowerFence,
    NetworkFence,
    Gate,
    Copies,
    Backups,
    Controllers,
    NodePlugins,
    SharedDisk,
    SharedStage,
    ForeignAttachment,
    Space,
    Condition,
    Stuck,
    Tls,
    Certificates,
    Acls,
}

/// One problem, and what would mend it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Finding {
    pub severity: Severity,
    pub check: Check,
    /// What it is about, such as `volume "db"`.
    pub subjects: Vec<String>,
    pub problem: String,
    pub remedy: String,
}

impl Check {
    /// A finding of this check about one subject.
    pub fn finds(
        self,
        severity: Severity,
        subject: String,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Finding {
        Finding { severity, check: self, subjects: vec![subject], problem: problem.into(), remedy: remedy.into() }
    }
}
