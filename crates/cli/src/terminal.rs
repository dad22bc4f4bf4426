//! All output and input. Text from users and plugins passes through here, so it cannot drive the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;

use crate::colour::painted;
use crate::error::{Error, Result};

/// How many lines of progress above the cursor are to be drawn over.
pub static DRAWN: AtomicUsize = AtomicUsize::new(0);

pub fn erasure() -> String {
    match DRAWN.swap(0, Ordering::Relaxed) {
        0 => String::new(),
        lines => format!("\r\x1b[{lines}A\x1b[J"),
    }
}

/// Makes room for a line that is to stay.
pub fn erase() {
    // If the terminal has gone, that line says so.
    let _ = write_raw(io::stdout(), erasure().as_bytes());
}

/// Spells control characters as JSON does, so JSON stays JSON.
pub fn harmless(text: &str) -> String {
    let mut clean = String::with_capacity(text.len() + 1);
    for each in text.chars() {
        let reorders = matches!(each, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (each.is_control() && !matches!(each, '\n' | '\t')) {
            clean += &format!("\\u{:04x}", u32::from(each));
        } else {
            clean.push(each);
        }
    }
    clean
}

pub fn write_raw(mut sink: impl Write, bytes: &[u8]) -> Result {
    sink.write_all(bytes).and_then(|()| sink.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::Closed,
        _ => Error::Output(error),
    })
}

pub fn say(text: impl Display) -> Result {
    erase();
    write_raw(io::stdout(), painted(harmless(&format!("{text}\n"))).as_bytes())
}

pub fn warn(text: impl Display) {
    erase();
    // There is nowhere left to report a failure of this.
    let _ = write_raw(io::stderr(), harmless(&format!("{text}\n")).as_bytes());
}

pub fn section(title: &str, body: impl Display) -> Result {
    say(format_args!("\n{title}\n{body}"))
}

pub fn pretty(value: &impl Serialize) -> Result<String> {
    let mut text = Vec::new();
    let indent = serde_json::ser::PrettyFormatter::with_indent(b"    ");
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, indent));
    written.map_err(Error::garbled)?;
    Ok(String::from_utf8_lossy(&text).into())
}

pub fn say_json(value: &impl Serialize) -> Result {
    say(pretty(value)?)
}

/// The answer is empty if none can be read.
pub fn ask(question: impl Display) -> Result<String> {
    write_raw(io::stdout(), harmless(&format!("{question} ")).as_bytes())?;
    let mut answer = String::new();
    Ok(io::stdin().read_line(&mut answer).map(|_| answer.trim().to_owned()).unwrap_or_default())
}

/// Only an exact `y` or `yes` agrees.
pub fn confirm(question: impl Display) -> Result {
    match ask(format_args!("{question} [y/N]"))?.as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::input("Not confirmed, so nothing was changed. -yes skips the question.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(harmless("a\u{1b}[2J\r\u{9b}\u{202e}é\n\t"), "a\\u001b[2J\\u000d\\u009b\\u202eé\n\t");
        let json = serde_json::to_string("\u{7f}\u{1b}").unwrap();
        assert_eq!(serde_json::from_str::<String>(&harmless(&json)).unwrap(), "\u{7f}\u{1b}");
    }

    #[test]
    fn a_closed_pipe_ends_the_command_quietly() {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        assert!(matches!(write_raw(writer, b"x"), Err(Error::Closed)));
    }
}
