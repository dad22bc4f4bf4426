//! The grammar of HCL1, widened to take JSON. An HCL2 parser refuses quoted keys and commas in blocks.

use super::{Data, Item, Node};
use crate::Source;
use crate::diagnostic::Fault;

const MAX_DEPTH: usize = 64;

pub fn parse(source: &Source) -> Result<Vec<Item>, Fault> {
    source.check_size()?;
    let mut parser = Parser { text: source.text(), offset: 0, parts: 0, json: source.is_json() };
    let braced = parser.eat("{")?;
    let items = parser.items(braced.then(|| parser.offset - 1), 0)?;
    parser.skip_blanks()?;
    if parser.rest().is_empty() { Ok(items) } else { Err(parser.expected("the end of the file")) }
}

struct Parser<'a> {
    text: &'a str,
    offset: usize,
    parts: usize,
    json: bool,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn expected(&self, what: &str) -> Fault {
        Fault::new(self.offset..self.offset, format!("expected {what}"))
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !keep(c)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.offset += c.len_utf8())
    }

    fn skip_blanks(&mut self) -> Result<(), Fault> {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest().starts_with('#') || self.rest().starts_with("//") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if let Some(comment) = self.rest().strip_prefix("/*") {
                self.offset += comment.find("*/").ok_or_else(|| self.expected("`*/` to end this comment"))? + 4;
            } else {
                return Ok(());
            }
        }
    }

    fn eat(&mut self, token: &str) -> Result<bool, Fault> {
        self.skip_blanks()?;
        let found = self.rest().starts_with(token);
        if found {
            self.offset += token.len();
        }
        Ok(found)
    }

    /// Reads up to the brace that closes the one at `open`, or else to the end of the file.
    fn items(&mut self, open: Option<usize>, depth: usize) -> Result<Vec<Item>, Fault> {
        let mut items = Vec::new();
        loop {
            self.skip_blanks()?;
            match open {
                Some(open) if self.rest().is_empty() => {
                    return Err(Fault::new(open..open, "this `{` is never closed").hint("add the missing `}`"));
                }
                Some(_) if self.eat("}")? => return Ok(items),
                None if self.rest().is_empty() => return Ok(items),
                _ => items.push(self.item(depth)?),
            }
            self.eat(",")?;
        }
    }

    fn item(&mut self, depth: usize) -> Result<Item, Fault> {
        self.check_limits(depth)?;
        let start = self.offset;
        let key = match self.rest().chars().next() {
            Some('"') => self.string()?,
            Some(c) if c.is_alphabetic() || c == '_' => self.word().to_owned(),
            _ => return Err(self.expected("a key")),
        };
        let at = start..self.offset;
        let value = if self.eat("=")? || self.eat(":")? || self.rest().starts_with('{') {
            self.value(depth + 1)?
        } else if self.text[at.end..self.offset].contains('\n') || self.rest().is_empty() {
            return Err(Fault::new(at, "expected `=` or `{` after this"));
        } else {
            let label = self.item(depth + 1)?;
            if !matches!(label.value.data, Data::Object(_)) {
                return Err(Fault::new(at, "expected `=` or `{` after this"));
            }
            Node { at: label.at.clone(), data: Data::Object(vec![label]) }
        };
        Ok(Item { key, at, value })
    }

    fn check_limits(&mut self, depth: usize) -> Result<(), Fault> {
        Source::count_part(&mut self.parts, self.offset)?;
        if depth > MAX_DEPTH { Err(self.expected(&format!("at most {MAX_DEPTH} levels of nesting"))) } else { Ok(()) }
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_alphanumeric() || "_-.+".contains(c))
    }

    fn value(&mut self, depth: usize) -> Result<Node, Fault> {
        self.skip_blanks()?;
        self.check_limits(depth)?;
        let start = self.offset;
        let data = if self.eat("{")? {
            Data::Object(self.items(Some(start), depth)?)
        } else if self.eat("[")? {
            Data::List(self.list(depth)?)
        } else if self.eat("<<")? {
            Data::Text(self.heredoc()?)
        } else if self.rest().starts_with('"') {
            Data::Text(self.string()?)
        } else {
            match self.word() {
                "true" => Data::Bool(true),
                "false" => Data::Bool(false),
                "null" => Data::Null,
                word => Data::Number(decimal(word).ok_or_else(|| {
                    Fault::new(start..self.offset, "expected a value").hint("text goes between straight double quotes")
                })?),
            }
        };
        Ok(Node { at: start..self.offset, data })
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Node>, Fault> {
        let mut nodes = Vec::new();
        while !self.eat("]")? {
            nodes.push(self.value(depth + 1)?);
            if !self.eat(",")? && !self.rest().starts_with(']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        Ok(nodes)
    }

    fn string(&mut self) -> Result<String, Fault> {
        let start = self.offset;
        self.offset += 1;
        let mut text = String::new();
        // HCL1 does not evaluate `${...}`, but leaves the quotes and backslashes inside it alone.
        let mut braces = 0usize;
        loop {
            match self.next_char() {
                None | Some('\n') => {
                    return Err(Fault::new(start..start, "this string is never closed").hint("add the missing `\"`"));
                }
                Some('"') if braces == 0 => return Ok(text),
                Some('\\') if braces == 0 => {
                    let at = self.offset - 1..self.offset + 1;
                    let fault = || Fault::new(at, "unknown escape").hint("write a backslash as `\\\\`");
                    text.push(self.escape().ok_or_else(fault)?);
                }
                Some(c) => {
                    match c {
                        '{' if braces > 0 || (!self.json && text.ends_with('$')) => braces += 1,
                        '}' => braces = braces.saturating_sub(1),
                        _ => {}
                    }
                    text.push(c);
                }
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        Some(match self.next_char()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'a' => '\u{7}',
            'v' => '\u{b}',
            first @ '0'..='3' => char::from_u32(first.to_digit(8)? << 6 | self.code(2, 8)?)?,
            'b' => '\u{8}',
            'f' => '\u{c}',
            c @ ('"' | '\\' | '/') => c,
            'x' => char::from_u32(self.code(2, 16)?)?,
            'U' => char::from_u32(self.code(8, 16)?)?,
            'u' => match self.code(4, 16)? {
                high @ 0xd800..0xdc00 if self.rest().starts_with("\\u") => {
                    self.offset += 2;
                    char::decode_utf16([high as u16, self.code(4, 16)? as u16]).next()?.ok()?
                }
                code => char::from_u32(code)?,
            },
            _ => return None,
        })
    }

    fn code(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let code = u32::from_str_radix(self.rest().get(..digits)?, radix).ok()?;
        self.offset += digits;
        Some(code)
    }

    fn heredoc(&mut self) -> Result<String, Fault> {
        let start = self.offset - 2;
        let marker = self.take_while(|c| c != '\n').trim_end();
        let delimiter = marker.trim_start_matches('-');
        let at = start..self.offset;
        let mut lines = Vec::new();
        while self.next_char().is_some() {
            let line = self.take_while(|c| c != '\n');
            if line.trim() == delimiter {
                // `<<-` removes the indentation of the closing line, if every line has it.
                let indent = &line[..line.len() - line.trim_start().len()];
                let flush = marker.starts_with('-') && lines.iter().all(|line: &&str| line.starts_with(indent));
                let text = lines.iter().flat_map(|line| [&line[if flush { indent.len() } else { 0 }..], "\n"]);
                // After a plain `<<`, it is part of the text.
                return Ok(text.chain((!marker.starts_with('-')).then_some(indent)).collect());
            }
            lines.push(line);
        }
        Err(Fault::new(at, "this heredoc is never closed").hint("end it with its marker, on a line of its own"))
    }
}

fn decimal(word: &str) -> Option<String> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let sign = &word[..word.len() - digits.len()];
    if !digits.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let whole = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u128::from_str_radix(&digits[2..], 16),
        [b'0', b'0'..=b'9', ..] => return u128::from_str_radix(digits, 8).ok().map(|whole| format!("{sign}{whole}")),
        _ => digits.parse(),
    };
    match whole {
        Ok(whole) => Some(format!("{sign}{whole}")),
        Err(_) => word.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number.to_string()),
    }
}
