//! One entry of the log, as text or in the JSON that Nomad writes.

use std::fmt::{self, Write};

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format {
    pub is_json: bool,
    /// Adds the file and line of the source.
    pub has_location: bool,
}

#[derive(Debug)]
pub struct Line {
    at: Timestamp,
    pub(crate) level: Level,
    module: &'static str,
    location: Option<(&'static str, u32)>,
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Line {
    /// For what has to be said outside the log, in its format.
    pub fn new(level: Level, message: String) -> Self {
        Self { at: Timestamp::now(), level, module: "pannier", location: None, message, fields: Vec::new() }
    }

    pub(crate) fn of(event: &Event) -> Self {
        let source = event.metadata();
        let location = source.file().zip(source.line());
        let mut line = Self { module: source.target(), location, ..Self::new(*source.level(), String::new()) };
        event.record(&mut line);
        line
    }

    /// It is one line whatever is in it, and ends with a newline.
    pub fn render(&self, format: Format) -> String {
        let location = self.location.filter(|_| format.has_location).map(|(file, line)| format!("{file}:{line}"));
        let text = if format.is_json { self.json(location) } else { self.text(location) };
        // Names and errors come from users and plugins, who must not forge a line or drive a terminal.
        let mut line = String::with_capacity(text.len() + 1);
        for each in text.chars() {
            match each.is_control() {
                true => _ = write!(line, "\\u{:04x}", u32::from(each)),
                false => line.push(each),
            }
        }
        line + "\n"
    }

    fn json(&self, location: Option<String>) -> String {
        let own = [
            ("@level", self.level.as_str().to_lowercase()),
            ("@message", self.message.clone()),
            ("@module", self.module.into()),
            ("@timestamp", format!("{:.6}", self.at)),
        ];
        let own = own.into_iter().chain(location.map(|it| ("@caller", it))).map(|(name, text)| (name, text.into()));
        let all: Map<_, _> = own.chain(self.fields.clone()).map(|(name, value)| (name.to_owned(), value)).collect();
        Value::from(all).to_string()
    }

    fn text(&self, location: Option<String>) -> String {
        let location = location.map(|it| format!(" {it}:")).unwrap_or_default();
        let mut text = format!("{:.6} {:>5} {}:{location} {}", self.at, self.level, self.module, self.message);
        text.extend(self.fields.iter().map(|(name, value)| format!(" {name}={value}")));
        text
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(message)) => self.message = message,
            named => self.fields.push(named),
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}
