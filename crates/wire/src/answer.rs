//! The shape of an answer, and how it reads.

use pannier_model::{AllocId, Namespace, Proof, Span, TaskName, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A job may have thousands of allocations, which mostly wait for the same thing.
pub const LISTED_MAX: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Job,
    Allocation,
    Volume,
    Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Explanation {
    pub subject: Subject,
    #[serde(rename = "ID")]
    pub id: String,
    /// Only in a list, and not of a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    /// Where it stands, in one sentence.
    pub summary: String,
    /// Of a job that is meant to run, or has failed.
    #[serde(default)]
    pub health: Option<JobHealth>,
    /// The first wait in one line.
    pub reason: Option<String>,
    /// The most telling first.
    pub waits: Vec<Waiting>,
    /// Other sentences worth reading, such as who holds a disk.
    pub facts: Vec<String>,
    /// A volume's latest events, oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// The latest first. Only for a caller who may read logs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crashes: Vec<Crash>,
}

/// A task's latest failure, with the end of its standard error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Crash {
    #[serde(rename = "AllocID")]
    pub alloc: AllocId,
    pub task: TaskName,
    pub time: Timestamp,
    pub message: String,
    pub output: String,
}

impl Explanation {
    pub fn new(
        subject: Subject,
        id: impl ToString,
        summary: String,
        mut waits: Vec<Waiting>,
        mut facts: Vec<String>,
        now: Timestamp,
    ) -> Self {
        if facts.len() > LISTED_MAX {
            let more = facts.drain(LISTED_MAX..).count();
            facts.push(format!("And {more} more."));
        }
        if waits.len() > LISTED_MAX {
            facts.push(format!("{} more waits are not listed.", waits.drain(LISTED_MAX..).count()));
        }
        for wait in &mut waits {
            wait.put_in_words(now);
        }
        let reason = waits.first().map(|wait| wait.line(now));
        let facts = facts.iter().map(|fact| capitalised(fact)).collect();
        Self {
            subject,
            id: id.to_string(),
            namespace: None,
            summary: capitalised(&summary),
            health: None,
            reason,
            waits,
            facts,
            timeline: Vec::new(),
            crashes: Vec::new(),
        }
    }
}

/// What kind of thing is awaited, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// A step that the leader takes as soon as it looks.
    Leader,
    Placement,
    Reschedule,
    AttemptsSpent,
    CrashLoop,
    /// The latest run of a periodic or parameterized job has failed.
    RunFailed,
    Deployment,
    DeploymentFailed,
    Starting,
    Stopping,
    /// The node gave a reason of its own.
    Node,
    NodeDown,
    Drain,
    VolumeGone,
    Holder,
    OlderWaiter,
    StaleMount,
    NoNodePlugin,
    NoController,
    Call,
    Retry,
    TakingTurns,
    Unmount,
    FenceMargin,
    PowerFence,
    /// The storage refuses a node, which has yet to be let in again.
    NetworkFence,
    OperatorFence,
    /// A backup was restored, which may not know who has the disk.
    Restore,
    /// A backup was restored, and the node has not said what it runs.
    Unconfirmed,
    /// A disk is to be expanded once no node has it, or its file system once one does.
    Expansion,
    /// The copies of a replicated disk are being made, filled or chosen between.
    Copies,
    /// The node with the newest copy of a replicated disk is down.
    NewestCopy,
    /// A backup, a restore or a move is under way.
    Transfer,
    /// The latest backup has failed, or the next is overdue.
    Backup,
    /// A service in a group's `wait_for` has no healthy instance.
    Dependency,
    /// The allocations of a group restart in turn for a template.
    RestartTurn,
    Rebalance,
}

/// Whether a wait ends by itself. The gravest is last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outlook {
    /// Pannier is taking the steps.
    #[default]
    Moving,
    /// A step has failed, and is tried again.
    Retrying,
    /// Something else has to change first, such as room on a node.
    Blocked,
    /// Only a person can end it.
    Operator,
}

impl Cause {
    fn outlook(self) -> Outlook {
        use Cause::*;
        match self {
            AttemptsSpent | DeploymentFailed | VolumeGone | OperatorFence => Outlook::Operator,
            Placement | NodeDown | OlderWaiter | NoNodePlugin | NoController | Restore | NewestCopy | Dependency => {
                Outlook::Blocked
            }
            Reschedule | Retry | CrashLoop | RunFailed | Backup => Outlook::Retrying,
            Leader | Deployment | Starting | Stopping | Node | Drain | Holder | StaleMount | Call | TakingTurns
            | Unmount | FenceMargin | PowerFence | NetworkFence | Expansion | Unconfirmed | Copies | Transfer
            | RestartTurn | Rebalance => Outlook::Moving,
        }
    }
}

/// One thing awaited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Waiting {
    pub cause: Cause,
    #[serde(default)]
    pub outlook: Outlook,
    pub who: String,
    /// Completes "waiting for …". It holds no duration, so it changes only when the wait does.
    pub what: String,
    pub since: Timestamp,
    /// Completes "the wait ends when …".
    pub ends_when: String,
    pub last_error: Option<String>,
    pub retry_at: Option<Timestamp>,
    /// All of the above in sentences.
    pub text: String,
}

impl Waiting {
    pub fn new(cause: Cause, since: Timestamp, what: impl Into<String>, ends_when: impl Into<String>) -> Self {
        let what = what.into();
        let ends_when = ends_when.into();
        let who = String::new();
        let text = String::new();
        Self { cause, outlook: cause.outlook(), who, what, since, ends_when, last_error: None, retry_at: None, text }
    }

    pub fn by(self, who: impl Into<String>) -> Self {
        Self { who: who.into(), ..self }
    }

    pub fn after(self, last_error: Option<String>) -> Self {
        let outlook = if last_error.is_some() { self.outlook.max(Outlook::Retrying) } else { self.outlook };
        Self { last_error, outlook, ..self }
    }

    /// For a wait that is unlike most of its cause.
    pub fn being(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    pub fn retrying(self, at: Timestamp) -> Self {
        Self { retry_at: Some(at), ..self }
    }

    pub fn put_in_words(&mut self, now: Timestamp) {
        self.text = self.paragraph(now);
    }

    fn opening(&self, now: Timestamp) -> String {
        let waited = (now - self.since).max(Span::ZERO).rounded();
        format!("{} has waited {waited} for {}", self.who, self.what)
    }

    fn next_try(&self, now: Timestamp) -> Option<Span> {
        self.retry_at.filter(|at| *at > now).map(|at| (at - now).rounded())
    }

    fn line(&self, now: Timestamp) -> String {
        let mut line = self.opening(now);
        line.extend(self.last_error.iter().map(|error| format!("; last error: {error}")));
        line.extend(self.next_try(now).map(|left| format!("; next try in {left}")));
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn paragraph(&self, now: Timestamp) -> String {
        let mut text = capitalised(&self.opening(now)) + ".";
        text.extend(self.last_error.iter().map(|error| format!(" Last error: {}.", error.trim_end_matches('.'))));
        text.extend(self.next_try(now).map(|left| format!(" The next try is in {left}.")));
        text + &format!(" The wait ends when {}.", self.ends_when)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct TimelineEntry {
    pub time: Timestamp,
    pub node: String,
    /// `grant`, `release`, `lease-ended`, `fence`, `severed`, `mount-broke`, or the name of a call.
    pub event: String,
    pub took: Option<Span>,
    pub error: Option<String>,
    /// Of a fence, and of a grant that moves the disk.
    #[serde(default)]
    pub proof: Option<Proof>,
    pub text: String,
}

fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// How a job fares, in one word. Nomad's status says only whether it is meant to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobHealth {
    Healthy,
    /// Pannier is taking steps for it.
    Progressing,
    /// Something has failed, and is or will be tried again.
    Failing,
    /// Something else has to change first.
    Blocked,
    /// Only a person can get it going.
    Stuck,
    /// It has ended, and not all of it has succeeded.
    Failed,
    /// Its nodes have not been heard since a restore.
    Unknown,
}
