//! Lays a file out as `nomad fmt` does. Only spaces change: no line is joined, split or moved.

mod tokens;

use pannier_hcl::diagnostic::Fault;
use pannier_hcl::{Diagnostics, Source};
use tokens::{Kind, Token};
use unicode_segmentation::UnicodeSegmentation;

use crate::eval::syntax;

/// One long key can pad every line around it.
const MAX_BYTES: usize = 16 << 20;

/// The text of any HCL2 file in the standard layout, with LF line ends. A syntax error is refused.
pub fn format(source: &Source) -> Result<String, Diagnostics> {
    syntax::parse_body(source).map_err(|fault| fault.within(source))?;
    let tokens: Vec<_> = tokens::tokens(source.text()).collect();
    let mut levels = Vec::new();
    let mut lines: Vec<_> =
        tokens.split(|token| token.kind == Kind::Newline).map(|line| Line::new(line, &mut levels)).collect();
    let mut room = MAX_BYTES;
    (align(&mut lines, |line| &mut line.value, &mut room))
        .and_then(|()| align(&mut lines, |line| &mut line.comment, &mut room))
        .ok_or_else(|| Fault::new(0..0, "aligning this file would make it too large").within(source))?;
    Ok(lines.into_iter().map(|line| line.text).collect::<Vec<_>>().join("\n"))
}

/// The value and the comment are held apart until their columns are known.
struct Line {
    text: String,
    /// From the `=`, if the value ends on this line.
    value: Option<String>,
    comment: Option<String>,
}

impl Line {
    fn new(tokens: &[Token], levels: &mut Vec<isize>) -> Self {
        let (code, comment) = match tokens {
            [code @ .., last] if last.kind == Kind::Comment && !code.is_empty() && !last.text.starts_with("/*") => {
                (code, Some(last.text.to_owned()))
            }
            _ => (tokens, None),
        };
        let equals = code.iter().position(|token| token.is("=")).filter(|&at| at > 0 && balance(&code[at..]) == 0);
        let (key, value) = code.split_at(equals.unwrap_or(code.len()));
        // As in Nomad, nothing from a heredoc on counts towards the indentation.
        let counted = key.split(|token| token.kind == Kind::Begin && token.text != "\"").next().unwrap_or(key);
        let indent = if code.is_empty() { 0 } else { indent(balance(counted), levels) };
        Self { text: "  ".repeat(indent) + &spaced(key), value: equals.map(|_| spaced(value)), comment }
    }
}

fn balance(tokens: &[Token]) -> isize {
    tokens.iter().map(Token::opens).sum()
}

/// A line indents those after it by one level, however many brackets it leaves open. `levels` has those counts.
fn indent(balance: isize, levels: &mut Vec<isize>) -> usize {
    if balance > 0 {
        levels.push(balance);
        return levels.len() - 1;
    }
    let mut to_close = -balance;
    while let Some(open) = levels.pop() {
        if open > to_close {
            levels.push(open - to_close);
            break;
        }
        to_close -= open;
    }
    levels.len()
}

/// Appends a column to each run of lines that have it, one space after the widest. Padding comes out of `room`.
fn align(lines: &mut [Line], column: fn(&mut Line) -> &mut Option<String>, room: &mut usize) -> Option<()> {
    let width = |line: &Line| line.text.graphemes(true).count();
    let mut cells: Vec<_> = lines.iter_mut().map(|line| (column(line).take(), line)).collect();
    for run in cells.split_mut(|(cell, _)| cell.is_none()) {
        let widest = run.iter().map(|(_, line)| width(line)).max().unwrap_or(0);
        for (cell, line) in run {
            let padding = widest - width(line) + 1;
            *room = room.checked_sub(padding)?;
            line.text.extend([" ".repeat(padding), cell.take()?]);
        }
    }
    Some(())
}

fn spaced(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        let mut earlier = tokens[..index].iter().rev();
        if earlier.next().is_some_and(|left| are_apart(earlier.next(), left, token)) {
            text.push(' ');
        }
        text.push_str(token.text);
    }
    text
}

/// Whether a space goes between two tokens. The one before them tells a sign from a subtraction.
fn are_apart(before: Option<&Token>, left: &Token, right: &Token) -> bool {
    use Kind::*;
    let ends_value = |token: &Token| !matches!(token.kind, Mark) || token.opens() < 0 || token.is("=>");
    match (left.kind, right.kind) {
        (Begin | Text, _) | (_, End | Text) | (Leave, Enter) => false,
        _ if left.is(".") || [".", ",", "..."].iter().any(|mark| right.is(mark)) => false,
        _ if left.is(",") => true,
        (Word, _) if right.is("(") => false,
        (Word, _) if left.text == "in" && before.is_some_and(|token| token.kind == Word) => true,
        _ if right.is("[") && (matches!(left.kind, Word | Number) || left.opens() < 0) => false,
        _ if left.is("!") => false,
        _ if left.is("-") => before.is_some_and(ends_value),
        _ if left.is("{") || right.is("}") => !(left.is("{") && right.is("}")),
        (Enter, _) if right.is("{") => true,
        (_, Leave) if left.is("}") => true,
        _ => left.opens() <= 0 && right.opens() >= 0,
    }
}
