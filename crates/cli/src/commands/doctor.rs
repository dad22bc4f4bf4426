//! `doctor`.

use clap::Args;
use pannier_wire::{Check, Finding, Findings, Severity, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::word;
use crate::terminal::{say, say_json};

/// As monitoring plugins have it, after 1 for a warning and 2 for a critical finding.
pub const UNKNOWN: u8 = 3;
const SUBJECTS_SHOWN: usize = 8;

#[derive(Args)]
pub struct Doctor {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Leave out these checks, such as tls,acls
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check)]
    ignore: Vec<Check>,
}

fn check(name: &str) -> Result<Check, serde_json::Error> {
    serde_json::from_value(name.into())
}

impl Doctor {
    pub async fn run(self, client: &Client) -> Result {
        let mut findings = client.call(endpoint::DOCTOR, []).read().await?.findings;
        findings.retain(|finding| !self.ignore.contains(&finding.check));
        if self.json {
            say_json(&Findings { findings: findings.clone() })?;
        } else {
            findings.iter().try_for_each(|finding| say(paragraph(finding, client.verbose)))?;
            let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
            let [critical, warnings, notices] = [Severity::Critical, Severity::Warning, Severity::Notice].map(count);
            say(format_args!("Critical: {critical}, warnings: {warnings}, notices: {notices}"))?;
        }
        match findings.iter().map(|finding| finding.severity).max() {
            Some(Severity::Critical) => Err(Error::Reported(2)),
            Some(Severity::Warning) => Err(Error::Reported(1)),
            Some(Severity::Notice) | None => Ok(()),
        }
    }
}

fn paragraph(finding: &Finding, is_verbose: bool) -> String {
    let mut subjects = finding.subjects.clone();
    if subjects.len() > SUBJECTS_SHOWN && !is_verbose {
        let more = subjects.drain(SUBJECTS_SHOWN..).count();
        subjects.push(format!("and {more} more"));
    }
    let severity = word(finding.severity).to_uppercase();
    let check = word(finding.check);
    let subjects = subjects.join(", ");
    format!("{severity} [{check}] {subjects}\n  {}\n  Remedy: {}\n", finding.problem, finding.remedy)
}
