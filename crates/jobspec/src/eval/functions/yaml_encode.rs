//! `yamlencode`, byte for byte as in Nomad, since its text ends up in jobs.

use super::Function;
use crate::eval::Value;

pub(super) const FUNCTIONS: &[Function] = &[("yamlencode", 1..=1, |args| {
    // Any character may be followed by a new line and its indentation.
    args.budget.spend(args[0].size().saturating_mul(args[0].depth() + 1))?;
    let mut writer = Writer::default();
    writer.value(&args[0], 0);
    writer.end_line();
    if args[0].depth() == 0 && !matches!(args[0], Value::Text(_)) {
        writer.put("...\n");
    }
    Ok(writer.out.into())
})];

/// A quoted string is broken at the first space past this column.
const WIDTH: usize = 80;

#[derive(Default)]
struct Writer {
    out: String,
    column: usize,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column = if text.ends_with('\n') { 0 } else { self.column + text.chars().count() };
    }

    fn end_line(&mut self) {
        if self.column > 0 {
            self.put("\n");
        }
    }

    fn new_line(&mut self, indent: usize) {
        self.end_line();
        self.put(&" ".repeat(indent));
    }

    /// The value starts where the line ends, and its later lines at `indent`.
    fn value(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(map) if !map.items.is_empty() => {
                for (index, (key, value)) in map.items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            Value::List(list) | Value::Set(list) if !list.items.is_empty() => {
                for (index, item) in list.items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.value(item, indent + 2);
                }
            }
            Value::Text(text) if suits_block(text) => self.block(text, indent.max(2)),
            Value::Text(text) => self.quoted(text, Some(indent.max(2))),
            Value::Number(number) => self.put(&number.to_string()),
            _ => self.put(&value.to_json().to_string()),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        self.quoted(key, None);
        self.put(":");
        let is_list = value.items().is_ok_and(|items| !items.is_empty());
        let inner = if is_list { indent } else { indent + 2 };
        if is_list || value.fields().is_ok_and(|fields| !fields.is_empty()) {
            self.new_line(inner);
        } else {
            self.put(" ");
        }
        self.value(value, inner);
    }

    fn block(&mut self, text: &str, indent: usize) {
        let indented = if text.starts_with([' ', '\n']) { "2" } else { "" };
        let ending = match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        };
        self.put(&format!("|{indented}{ending}\n"));
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.new_line(indent);
            }
            self.put(line);
        }
    }

    /// Without an `indent` it stays on one line.
    fn quoted(&mut self, text: &str, indent: Option<usize>) {
        self.put("\"");
        for (at, c) in text.char_indices() {
            let before = &text[..at];
            let after = &text[at + c.len_utf8()..];
            let may_break = c == ' ' && self.column > WIDTH && at > 0 && !before.ends_with(' ') && !after.is_empty();
            match indent.filter(|_| may_break) {
                Some(indent) => {
                    self.new_line(indent);
                    self.put(if after.starts_with(' ') { "\\" } else { "" });
                }
                None => self.put(&escaped(c)),
            }
        }
        self.put("\"");
    }
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn suits_block(text: &str) -> bool {
    text.contains('\n') && text.chars().all(is_printable) && !text.contains(" \n") && !text.ends_with(' ')
}

fn escaped(c: char) -> String {
    const SHORT: [(char, char); 14] = [
        ('\0', '0'),
        ('\u{7}', 'a'),
        ('\u{8}', 'b'),
        ('\t', 't'),
        ('\n', 'n'),
        ('\u{b}', 'v'),
        ('\u{c}', 'f'),
        ('\r', 'r'),
        ('\u{1b}', 'e'),
        ('"', '"'),
        ('\\', '\\'),
        ('\u{85}', 'N'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    match (SHORT.iter().find(|(long, _)| *long == c), u32::from(c)) {
        (Some((_, short)), _) => format!("\\{short}"),
        _ if is_printable(c) => c.into(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
