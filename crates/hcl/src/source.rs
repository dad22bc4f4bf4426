//! The text of one file, with the marks of the editor that saved it removed.

use std::ops::Range;

use pannier_text::decode_lossy;

use crate::diagnostic::{Diagnostics, Fault};

/// A file's name and text. It has no `Debug`, since the text may hold secrets.
#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
    origin: Option<Box<Origin>>,
}

/// The file that a text was made from.
#[derive(Clone)]
struct Origin {
    source: Source,
    /// Ascending offsets in the text, each with what it stands for in the file.
    marks: Vec<(usize, Range<usize>)>,
}

impl Source {
    pub const MAX_BYTES: usize = 4 << 20;
    /// Lines, values, brackets and operators. Each takes a hundred times more memory parsed than written.
    const MAX_PARTS: usize = 200_000;

    /// Drops a byte order mark and turns CRLF into LF, so that a file means the same whichever system saved it.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        // A lone CR ends lines only in a file that has nothing else.
        let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
        let text = decode_lossy(text.as_bytes()).0.replace(line_end, "\n");
        Self { name: name.into(), text, origin: None }
    }

    pub fn from_bytes(name: impl Into<String>, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let (text, is_damaged) = decode_lossy(bytes);
        let source = Self::new(name, &text);
        if !is_damaged {
            return Ok(source);
        }
        let at = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        Err(Fault::new(at..at, "this file is not UTF-8 text").hint("save it as UTF-8").within(&source))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn rewritten(&self, text: String, marks: Vec<(usize, Range<usize>)>) -> Self {
        Self { name: self.name.clone(), text, origin: Some(Box::new(Origin { source: self.clone(), marks })) }
    }

    /// The file that the user wrote, and where `at` is in it.
    pub fn as_written(&self, at: Range<usize>) -> (&Self, Range<usize>) {
        let Some(Origin { source, marks }) = self.origin.as_deref() else { return (self, at) };
        let passed = &marks[..marks.partition_point(|(offset, _)| *offset <= at.start)];
        (source, passed.last().map_or(0..0, |(_, from)| from.clone()))
    }

    pub fn is_json(&self) -> bool {
        self.text.trim_start().starts_with('{')
    }

    /// Counts one more part of a file, which starts at `offset`.
    pub fn count_part(parts: &mut usize, offset: usize) -> Result<(), Fault> {
        *parts += 1;
        if *parts > Self::MAX_PARTS {
            let message = format!("this file has more than {} lines, values and brackets", Self::MAX_PARTS);
            return Err(Fault::new(offset..offset, message).hint("split it into several"));
        }
        Ok(())
    }

    pub fn check_size(&self) -> Result<(), Fault> {
        if self.text.len() > Self::MAX_BYTES {
            return Err(Fault::new(0..0, format!("this file is larger than {} MiB", Self::MAX_BYTES >> 20)));
        }
        Ok(())
    }
}
