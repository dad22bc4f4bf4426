//! Errors and warnings that point into a file.
//!
//! A message names keys and types but never a value, which may be a secret. The quoted line goes through `redact`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::{Source, redact};

/// What a file said, and what in it will have no effect.
#[derive(Clone, Debug)]
pub struct Parsed<T> {
    pub value: T,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A position in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The line, if it is worth showing.
    excerpt: Option<String>,
    /// How many characters to underline.
    width: usize,
}

impl Place {
    fn new(source: &Source, at: &Range<usize>, secrecy: Secrecy) -> Self {
        let text = source.text();
        // The end of the file is shown as the end of its last line.
        let start = text.floor_char_boundary(at.start.min(text.trim_end().len()));
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let end = text.floor_char_boundary(at.end.clamp(start, line_end));
        let before = &text[..line_start];
        let line = &text[line_start..line_end];
        // Finding secrets reads all that comes before the line, for each error.
        let is_shown = line.len() <= 2 << 10 && before.len() <= 256 << 10;
        Self {
            file: source.name().to_owned(),
            line: before.matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            excerpt: is_shown.then(|| redact::line(before, line, secrecy == Secrecy::AllValues)),
            width: text[start..end].chars().count().max(1),
        }
    }

    fn underline(&self, excerpt: &str) -> Range<usize> {
        let offset = |chars| excerpt.char_indices().nth(chars).map_or(excerpt.len(), |(offset, _)| offset);
        offset(self.column - 1)..offset(self.column - 1 + self.width)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// One error or warning. `Display` gives the report with the source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
    /// `None` when the cause is in no file, as with `-var`.
    pub place: Option<Place>,
}

impl Diagnostic {
    pub fn unplaced(message: impl Into<String>, hint: Option<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), hint, place: None }
    }

    fn render(&self) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let snippet = self.place.as_ref().and_then(|place| {
            let excerpt = place.excerpt.as_ref()?;
            let underline = AnnotationKind::Primary.span(place.underline(excerpt));
            Some(Snippet::source(excerpt).path(&place.file).line_start(place.line).annotation(underline))
        });
        let origin = (self.place.as_ref().filter(|_| snippet.is_none()))
            .map(|place| Origin::path(&place.file).line(place.line).char_column(place.column));
        let group = Group::with_title(level.primary_title(&self.message))
            .elements(snippet)
            .elements(origin)
            .elements(self.hint.as_ref().map(|hint| Level::HELP.message(hint)));
        Renderer::plain().render(&[group])
    }

    /// The report on one line, for a log.
    pub fn summary(&self) -> String {
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let hint = self.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{place}{}{hint}", self.message)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render())
    }
}

/// Why a file was refused: at least one error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.0.iter().map(Diagnostic::render).collect::<Vec<_>>().join("\n\n"))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

/// Which values of a file may be secrets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    ByName,
    AllValues,
}

/// A problem at a byte range. It is cheap to make and drop, as `try()` does; only a `Diagnostic` reads the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub at: Range<usize>,
    pub message: String,
    pub hint: Option<String>,
}

impl Fault {
    pub fn new(at: Range<usize>, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the known word that `found` is closest to, if any is close.
    pub fn suggest<'a>(self, found: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self { hint: did_you_mean(found, known).or(self.hint), ..self }
    }

    pub fn locate(self, source: &Source, severity: Severity, secrecy: Secrecy) -> Diagnostic {
        let (source, at) = source.as_written(self.at);
        let place = Some(Place::new(source, &at, secrecy));
        Diagnostic { severity, message: self.message, hint: self.hint, place }
    }

    pub fn within(self, source: &Source) -> Diagnostics {
        self.locate(source, Severity::Error, Secrecy::ByName).into()
    }
}

/// The problems of one file, so that one run shows them all.
#[derive(Default)]
pub struct Findings {
    errors: Vec<Fault>,
    warnings: Vec<Fault>,
    /// Messages that would only repeat an earlier error.
    echoes: BTreeSet<String>,
    has_echoed: bool,
}

impl Findings {
    /// More errors than this are seldom independent.
    pub const MAX_ERRORS: usize = 100;

    /// Leaves out errors with this message from now on.
    pub fn expect_echo(&mut self, message: String) {
        self.echoes.insert(message);
    }

    /// Whether an error was left out, so that `places` does not show all the damage.
    pub fn has_echoed(&self) -> bool {
        self.has_echoed
    }

    pub fn places(&self) -> impl Iterator<Item = &Range<usize>> {
        self.errors.iter().map(|fault| &fault.at)
    }

    pub fn error(&mut self, fault: Fault) {
        if !self.errors.is_empty() && self.echoes.contains(&fault.message) {
            self.has_echoed = true;
            return;
        }
        // A dynamic block repeats its mistakes.
        if !self.is_full() && !self.errors.contains(&fault) {
            self.errors.push(fault);
        }
    }

    pub fn warn(&mut self, fault: Fault) {
        if self.warnings.len() < 200 {
            self.warnings.push(fault);
        }
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() >= Self::MAX_ERRORS
    }

    pub fn note<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.error(fault)).ok()
    }

    /// The warnings, or the errors if there are any.
    pub fn finish(mut self, source: &Source) -> Result<Vec<Diagnostic>, Diagnostics> {
        self.errors.sort_by_key(|fault| fault.at.start);
        let locate = |faults: Vec<Fault>, severity| {
            faults.into_iter().map(|fault| fault.locate(source, severity, Secrecy::ByName)).collect()
        };
        if self.errors.is_empty() {
            Ok(locate(self.warnings, Severity::Warning))
        } else {
            Err(Diagnostics(locate(self.errors, Severity::Error)))
        }
    }
}

pub fn did_you_mean<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    if found.len() > 64 {
        return None;
    }
    let found = found.to_lowercase();
    let allowed = found.len().div_ceil(3).min(3);
    let (_, word) = (known.into_iter().take(200))
        .filter(|word| word.len().abs_diff(found.len()) <= allowed)
        .map(|word| (edit_distance(found.as_bytes(), word.to_lowercase().as_bytes()), word))
        .filter(|(distance, _)| *distance <= allowed)
        .min()?;
    Some(format!("did you mean `{word}`?"))
}

fn edit_distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (i, a) in from.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, b) in to.iter().enumerate() {
            let best = (diagonal + usize::from(a != b)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[to.len()]
}
