//! Text to `hcl-edit`'s tree.

use std::ops::Range;

use hcl_edit::expr::Expression;
use hcl_edit::parser;
use hcl_edit::structure::Body;
use pannier_hcl::Source;
use pannier_hcl::diagnostic::Fault;

use super::prepare::prepare;
use super::repeats;

pub(crate) fn at(node: &impl hcl_edit::Span) -> Range<usize> {
    node.span().unwrap_or_default()
}

pub(crate) fn parse_body(source: &Source) -> Result<Body, Fault> {
    source.check_size()?;
    parse(source.text(), parser::parse_body)
}

pub(crate) fn parse_expression(text: &str) -> Result<Expression, Fault> {
    parse(text, parser::parse_expr)
}

fn parse<T>(text: &str, parser: fn(&str) -> Result<T, parser::Error>) -> Result<T, Fault> {
    /// Each repeated key costs another pass.
    const MAX_BYTES_PARSED: usize = 4 * Source::MAX_BYTES;
    const MAX_REPEATS: usize = 32;
    let mut copy = prepare(text)?;
    let mut attempts = 0..MAX_REPEATS.min(MAX_BYTES_PARSED / text.len().max(1));
    loop {
        let error = match parser(&copy) {
            Ok(tree) => return Ok(tree),
            Err(error) => error,
        };
        let attempt = attempts.next().filter(|_| error.message().contains("redefined object key"));
        if attempt.and_then(|attempt| repeats::rename(&mut copy, error.location().offset(), attempt)).is_none() {
            return Err(explain(text, &error));
        }
    }
}

fn explain(text: &str, error: &parser::Error) -> Fault {
    let offset = text.floor_char_boundary(error.location().offset());
    let (before, after) = text.split_at(offset);
    let line = before.rsplit('\n').next().unwrap_or_default();
    let in_interpolation = line.rsplit_once("${").is_some_and(|(_, inside)| !inside.contains('}'));
    let hint = match after.chars().next() {
        _ if matches!(after.trim(), "" | "{" | "[") => {
            "the file ends early: look for a missing `}`, `]`, `\"` or heredoc marker"
        }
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
