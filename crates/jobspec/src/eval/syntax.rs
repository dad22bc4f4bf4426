//! Text to `hcl-edit`'s tree.

use std::ops::Range;

use hcl_edit::expr::Expression;
use hcl_edit::parser;
use hcl_edit::structure::Body;

use crate::Source;
use crate::diagnostic::Fault;
use crate::redact::heredoc_delimiter;

pub(crate) fn at(node: &impl hcl_edit::Span) -> Range<usize> {
    node.span().unwrap_or_default()
}

pub(crate) fn parse_body(source: &Source) -> Result<Body, Fault> {
    source.check_size()?;
    parser::parse_body(&disarm_false_heredoc_ends(source.text())).map_err(|error| explain(source.text(), &error))
}

pub(crate) fn parse_expression(text: &str) -> Result<Expression, Fault> {
    parser::parse_expr(text).map_err(|error| explain(text, &error))
}

/// `hcl-edit` ends a heredoc at any line that starts with its delimiter, as in `EOF is near`. This changes the first
/// byte of such lines for the parser alone: a heredoc's text is later taken from the original.
fn disarm_false_heredoc_ends(text: &str) -> String {
    let mut disarmed = String::with_capacity(text.len());
    let mut open: Option<&str> = None;
    for line in text.split_inclusive('\n') {
        let content = line.trim_start();
        match open {
            None => open = heredoc_delimiter(line),
            Some(delimiter) if content.trim_end() == delimiter => open = None,
            Some(delimiter) if content.starts_with(delimiter) && delimiter.is_ascii() => {
                disarmed.extend([&line[..line.len() - content.len()], "?", &content[1..]]);
                continue;
            }
            Some(_) => {}
        }
        disarmed.push_str(line);
    }
    // With no true end in sight, the marker was in a comment or the parser has an error to report.
    if open.is_some() { text.to_owned() } else { disarmed }
}

fn explain(text: &str, error: &parser::Error) -> Fault {
    let offset = text.floor_char_boundary(error.location().offset());
    let (before, after) = text.split_at(offset);
    let line = before.rsplit('\n').next().unwrap_or_default();
    let in_interpolation = line.rsplit_once("${").is_some_and(|(_, inside)| !inside.contains('}'));
    let hint = match after.chars().next() {
        _ if after.trim().is_empty() => "the file ends early: look for a missing `}`, `]`, `\"` or heredoc marker",
        _ if in_interpolation => "write `$${` for a `${` that is meant for a shell",
        Some('\'' | '“' | '”' | '‘' | '’') => "text goes between straight double quotes",
        Some('\r') => "save the file with LF or CRLF line ends",
        Some(c) if c.is_whitespace() && !c.is_ascii() => "this is a special space: replace it with a plain one",
        Some('"' | '.') if line.trim().chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
            "a block's keys take no quotes or dots; assign a map instead, as in `meta = { \"a.b\" = 1 }`"
        }
        Some(',' | ';') => "put each key of a block on a line of its own, with nothing after the value",
        _ => return Fault::new(offset..offset, error.message()),
    };
    Fault::new(offset..offset, error.message()).hint(hint)
}
