//! Why a job was refused.

use std::fmt;

/// One thing wrong with a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobProblem {
    /// Such as `group "db", task "postgres"`, or a path into the JSON. Empty for the job itself.
    pub place: String,
    pub message: String,
}

impl fmt::Display for JobProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.place.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.place, self.message) }
    }
}

/// Everything wrong with a job. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobErrors(pub(super) Vec<JobProblem>);

impl JobErrors {
    /// Each with its place in the job.
    pub fn problems(&self) -> &[JobProblem] {
        &self.0
    }
}

impl fmt::Display for JobErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_MAX: usize = 100;
        if let [only] = self.problems() {
            return only.fmt(f);
        }
        write!(f, "the job has {} problems:", self.0.len())?;
        for problem in self.0.iter().take(SHOWN_MAX) {
            write!(f, "\n  * {problem}")?;
        }
        if self.0.len() > SHOWN_MAX {
            write!(f, "\n  and {} more", self.0.len() - SHOWN_MAX)?;
        }
        Ok(())
    }
}

impl std::error::Error for JobErrors {}

/// Collects problems under the name of the part being checked.
pub(super) struct Report<'a> {
    place: String,
    problems: &'a mut Vec<JobProblem>,
}

impl<'a> Report<'a> {
    /// A report on the job as a whole, which adds to this list.
    pub fn new(problems: &'a mut Vec<JobProblem>) -> Self {
        Self { place: String::new(), problems }
    }

    /// A report on one part, whose problems name that part.
    pub fn within(&mut self, part: impl fmt::Display) -> Report<'_> {
        let place = if self.place.is_empty() { part.to_string() } else { format!("{}, {part}", self.place) };
        Report { place, problems: self.problems }
    }

    /// The same, for a part that has a name, such as `group "web"`.
    pub fn named(&mut self, kind: &str, name: &str) -> Report<'_> {
        // The place is copied into each problem below it.
        let name = &name[..name.floor_char_boundary(256)];
        self.within(format_args!("{kind} {name:?}"))
    }

    /// For blocks without a name. People count from one.
    pub fn numbered(&mut self, kind: &str, index: usize) -> Report<'_> {
        self.within(format_args!("{kind} {}", index + 1))
    }

    /// Notes a problem at this place. Past a thousand, the rest are dropped.
    pub fn add(&mut self, message: impl fmt::Display) {
        const KEPT_MAX: usize = 1_000;
        if self.problems.len() < KEPT_MAX {
            self.problems.push(JobProblem { place: self.place.clone(), message: message.to_string() });
        }
    }
}

/// Reports a problem unless the condition holds.
macro_rules! require {
    ($report:expr, $condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $report.add(format_args!($($message)+));
        }
    }};
}

pub(super) use require;
