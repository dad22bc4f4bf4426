//! The grammar of go-bexpr.

use regex::RegexBuilder;

use super::{Filter, Test};

const BYTES_MAX: usize = 8 << 10;
const NESTING_MAX: usize = 64;
const REGEX_BYTES_MAX: usize = 256 << 10;

type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Parsed<Filter> {
    if text.len() > BYTES_MAX {
        return Err(format!("it is longer than {} KiB", BYTES_MAX >> 10));
    }
    let mut parser = Parser { text, rest: text };
    let filter = parser.disjunction(0)?;
    if parser.rest.trim().is_empty() { Ok(filter) } else { parser.expected("`and`, `or` or the end") }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

/// Which side of an operator is the selector shows only once the operator is read.
enum Operand {
    Quoted(String),
    Bare(Vec<String>),
}

impl Operand {
    fn into_value(self) -> String {
        match self {
            Self::Quoted(text) => text,
            Self::Bare(parts) => parts.join("."),
        }
    }

    fn into_selector(self) -> Parsed<Vec<String>> {
        match self {
            Self::Bare(parts) => Ok(parts),
            Self::Quoted(text) => match text.strip_prefix('/') {
                Some(pointer) => {
                    Ok(pointer.split('/').map(|part| part.replace("~1", "/").replace("~0", "~")).collect())
                }
                None => Err(format!("{text:?} is a value, where the name of a field should be")),
            },
        }
    }
}

fn is_in_word(each: char) -> bool {
    each.is_alphanumeric() || matches!(each, '_' | '-' | '/')
}

impl<'a> Parser<'a> {
    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let column = self.text[..self.text.len() - self.rest.trim_start().len()].chars().count() + 1;
        Err(format!("expected {what} at column {column}"))
    }

    fn take(&mut self, token: &str) -> bool {
        let is_whole =
            |rest: &&str| !(token.ends_with(is_in_word) && rest.starts_with(|it| is_in_word(it) || it == '.'));
        self.rest.trim_start().strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn disjunction(&mut self, depth: usize) -> Parsed<Filter> {
        let mut any = Vec::new();
        let mut all = vec![self.term(depth)?];
        loop {
            if self.take("or") {
                any.push(Filter::All(std::mem::take(&mut all)));
            } else if !self.take("and") {
                any.push(Filter::All(all));
                return Ok(Filter::Any(any));
            }
            all.push(self.term(depth)?);
        }
    }

    fn term(&mut self, depth: usize) -> Parsed<Filter> {
        if depth > NESTING_MAX {
            return Err(format!("it is nested more than {NESTING_MAX} deep"));
        }
        if self.take("not") {
            return Ok(Filter::Not(self.term(depth + 1)?.into()));
        }
        if !self.take("(") {
            return self.comparison();
        }
        let inner = self.disjunction(depth + 1)?;
        if self.take(")") { Ok(inner) } else { self.expected("`)`") }
    }

    fn comparison(&mut self) -> Parsed<Filter> {
        let mut left = self.operand()?;
        let mut is_negated = self.take("!=");
        let test = if is_negated || self.take("==") {
            Test::Equals(self.operand()?.into_value())
        } else if self.take("is") {
            is_negated = self.take("not");
            if self.take("empty") { Test::IsEmpty } else { return self.expected("`empty`") }
        } else {
            is_negated = self.take("not");
            if self.take("in") {
                Test::Contains(std::mem::replace(&mut left, self.operand()?).into_value())
            } else if self.take("contains") {
                Test::Contains(self.operand()?.into_value())
            } else if self.take("matches") {
                let built = RegexBuilder::new(&self.operand()?.into_value()).size_limit(REGEX_BYTES_MAX).build();
                Test::Matches(built.map_err(|error| error.to_string())?)
            } else {
                return self.expected("==, !=, `in`, `contains`, `matches` or `is empty`");
            }
        };
        let test = Filter::Field(left.into_selector()?, test);
        Ok(if is_negated { Filter::Not(test.into()) } else { test })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Quoted(text));
        }
        let mut parts = vec![self.word()?.to_owned()];
        loop {
            if self.rest.starts_with('.') && self.take(".") {
                parts.push(self.word()?.into());
            } else if self.rest.starts_with('[') && self.take("[") {
                parts.push(self.quoted()?.map_or_else(|| self.expected("a quoted key"), Ok)?);
                if !self.take("]") {
                    return self.expected("`]`");
                }
            } else {
                return Ok(Operand::Bare(parts));
            }
        }
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let rest = self.rest.trim_start();
        let (word, after) = rest.split_at(rest.find(|each| !is_in_word(each)).unwrap_or(rest.len()));
        if word.is_empty() {
            return self.expected("a field or a value");
        }
        self.rest = after;
        Ok(word)
    }

    fn quoted(&mut self) -> Parsed<Option<String>> {
        if self.take("`") {
            let Some((text, rest)) = self.rest.split_once('`') else { return self.expected("a closing backtick") };
            self.rest = rest;
            return Ok(Some(text.into()));
        }
        let rest = self.rest.trim_start();
        if !rest.starts_with('"') {
            return Ok(None);
        }
        // Go's escapes are JSON's, but for some that are rare.
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            return self.expected("a string that is closed and has valid escapes");
        };
        self.rest = &rest[strings.byte_offset()..];
        Ok(Some(text))
    }
}
