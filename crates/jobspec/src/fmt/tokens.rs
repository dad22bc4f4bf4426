//! Cuts a valid HCL2 file into tokens. Only the spaces between them are lost.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// An operator, a bracket or a separator.
    Mark,
    /// A quote or a heredoc's marker that starts a template.
    Begin,
    End,
    /// The fixed text of a template.
    Text,
    /// `${` or `%{`, and its closing brace.
    Enter,
    Leave,
    Comment,
    Newline,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is(&self, mark: &str) -> bool {
        self.kind == Kind::Mark && self.text == mark
    }

    /// How many brackets it opens: 1, 0 or -1.
    pub fn opens(&self) -> isize {
        match (self.kind, self.text) {
            (Kind::Enter, _) | (Kind::Mark, "{" | "[" | "(") => 1,
            (Kind::Leave, _) | (Kind::Mark, "}" | "]" | ")") => -1,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy)]
enum Within<'a> {
    Braces,
    Interpolation,
    Quotes,
    Heredoc { delimiter: &'a str },
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = text;
    let mut stack = Vec::new();
    std::iter::from_fn(move || {
        let (kind, length) = match stack.last().copied() {
            Some(Within::Quotes) => in_template(rest, true, &mut stack),
            Some(Within::Heredoc { delimiter }) => {
                if text[..text.len() - rest.len()].ends_with('\n') && first_line(rest).trim() == delimiter {
                    stack.pop();
                    (Kind::End, first_line(rest).len())
                } else {
                    in_template(rest, false, &mut stack)
                }
            }
            _ => {
                rest = rest.trim_start_matches([' ', '\t']);
                in_code(rest, &mut stack)?
            }
        };
        let (text, after) = rest.split_at(rest.ceil_char_boundary(length));
        rest = after;
        (!text.is_empty()).then_some(Token { kind, text })
    })
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn in_code<'a>(rest: &'a str, stack: &mut Vec<Within<'a>>) -> Option<(Kind, usize)> {
    let first = rest.chars().next()?;
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c) || !c.is_ascii();
    Some(match rest.as_bytes() {
        [b'\n', ..] => (Kind::Newline, 1),
        [b'#', ..] | [b'/', b'/', ..] => (Kind::Comment, first_line(rest).len()),
        [b'/', b'*', ..] => (Kind::Comment, rest[2..].find("*/").map_or(rest.len(), |length| length + 4)),
        [b'"', ..] => {
            stack.push(Within::Quotes);
            (Kind::Begin, 1)
        }
        [b'<', b'<', ..] => {
            let line = first_line(rest);
            stack.push(Within::Heredoc { delimiter: line.trim_start_matches(['<', '-']).trim_end() });
            (Kind::Begin, line.len() + 1)
        }
        [b'{', ..] => {
            stack.push(Within::Braces);
            (Kind::Mark, 1)
        }
        [b'}', ..] | [b'~', b'}', ..] => match stack.pop() {
            Some(Within::Interpolation) => (Kind::Leave, 1 + usize::from(first == '~')),
            _ => (Kind::Mark, 1),
        },
        [b'0'..=b'9', ..] => (Kind::Number, number(rest.as_bytes())),
        [b'.', b'.', b'.', ..] => (Kind::Mark, 3),
        [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'=', b'>', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => {
            (Kind::Mark, 2)
        }
        _ if first != '-' && in_word(first) => (Kind::Word, rest.find(|c| !in_word(c)).unwrap_or(rest.len())),
        _ => (Kind::Mark, 1),
    })
}

fn number(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += match bytes[length..] {
            [b'0'..=b'9', ..] => 1,
            [b'.' | b'e' | b'E', b'0'..=b'9', ..] => 2,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
            _ => return length,
        }
    }
}

fn in_template(rest: &str, is_quoted: bool, stack: &mut Vec<Within>) -> (Kind, usize) {
    let bytes = rest.as_bytes();
    let mut length = 0;
    while length < bytes.len() {
        length += match bytes[length..] {
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
            [b'$' | b'%', b'{', ..] if length == 0 => {
                stack.push(Within::Interpolation);
                return (Kind::Enter, 2 + usize::from(bytes.get(2) == Some(&b'~')));
            }
            [b'"', ..] if is_quoted && length == 0 => {
                stack.pop();
                return (Kind::End, 1);
            }
            [b'$' | b'%', b'{', ..] => break,
            [b'"', ..] if is_quoted => break,
            [b'\\', _, ..] if is_quoted => 2,
            [b'\n', ..] => return (Kind::Text, length + 1),
            _ => 1,
        }
    }
    (Kind::Text, length)
}
