//! Works around four weak spots of `hcl-edit`, in a copy of the text whose offsets match the original's.
//!
//! It ends a heredoc at any line that starts with the delimiter, as in `EOF is near`; it refuses spaces after a
//! heredoc's opening marker; it reads past the end of an empty heredoc; and its time grows with the square of a map's keys.

use pannier_hcl::Source;
use pannier_hcl::diagnostic::Fault;

/// Allows one map of 5,000 keys, or 25 of 1,000.
const MAX_KEY_COMPARISONS: usize = 12_600_000;

enum Within<'a> {
    Code { keys: usize },
    Quotes,
    Heredoc { delimiter: &'a str },
}

/// The text for the parser. A heredoc's own text must be taken from the original.
pub(super) fn prepare(text: &str) -> Result<String, Fault> {
    let mut copy = text.as_bytes().to_vec();
    let mut stack = vec![Within::Code { keys: 0 }];
    let mut offset = 0;
    let mut comparisons = 0;
    let mut parts = 0;
    // Only ASCII bytes are matched, so `text` is sliced only between characters.
    let line_at = |start: usize| text[start..].split('\n').next().unwrap_or_default();
    while let (Some(within), Some(rest @ [_, ..])) = (stack.last_mut(), text.as_bytes().get(offset..)) {
        let is_part = match within {
            _ if rest[0] == b'\n' => true,
            Within::Code { .. } => rest[0].is_ascii_punctuation() && !b"#_)]".contains(&rest[0]),
            _ => false,
        };
        if is_part {
            Source::count_part(&mut parts, offset)?;
        }
        let mut advance = 1;
        match (within, rest) {
            (Within::Code { .. }, [b'#', ..] | [b'/', b'/', ..]) => advance = line_at(offset).len(),
            (Within::Code { .. }, [b'/', b'*', ..]) => {
                advance = text[offset + 2..].find("*/").map_or(rest.len(), |length| length + 4);
            }
            (Within::Code { .. }, [b'"', ..]) => stack.push(Within::Quotes),
            (Within::Code { .. }, [b'{', ..]) => stack.push(Within::Code { keys: 0 }),
            (Within::Code { .. }, [b'}', ..]) | (Within::Quotes, [b'"', ..]) => drop(stack.pop()),
            (Within::Code { keys }, [b'=' | b':', ..]) => {
                *keys += 1;
                comparisons += *keys;
                if comparisons > MAX_KEY_COMPARISONS {
                    return Err(Fault::new(offset..offset, "the maps of this file have too many keys")
                        .hint("keep large data in a JSON file, and read it with jsondecode(file(...))"));
                }
            }
            (Within::Code { .. }, [b'<', b'<', ..]) => {
                let line = line_at(offset);
                let marker = line.trim_end_matches([' ', '\t']);
                let delimiter = marker.trim_start_matches(['<', '-']);
                advance = line.len();
                match text[offset..].split('\n').nth(1) {
                    Some(next) if next.trim() == delimiter && !delimiter.is_empty() => {
                        advance += 1 + next.len();
                        copy[offset..offset + advance].fill(b' ');
                        copy[offset..offset + 2].fill(b'"');
                    }
                    _ => {
                        copy[offset..offset + line.len()].rotate_left(marker.len());
                        stack.push(Within::Heredoc { delimiter });
                    }
                }
            }
            (Within::Code { .. }, _) => {}
            (_, [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => advance = 3,
            (_, [b'$' | b'%', b'{', ..]) => {
                stack.push(Within::Code { keys: 0 });
                advance = 2;
            }
            (Within::Quotes, [b'\\', ..]) => advance = 2,
            (Within::Heredoc { delimiter }, [b'\n', ..]) => {
                let line = line_at(offset + 1);
                let content = line.trim_start();
                if content.trim_end() == *delimiter {
                    stack.pop();
                } else if content.starts_with(*delimiter) && content.starts_with(|c: char| c.is_ascii_alphabetic()) {
                    copy[offset + 1 + line.len() - content.len()] = b'?';
                }
            }
            _ => {}
        }
        offset += advance;
    }
    Ok(String::from_utf8_lossy(&copy).into_owned())
}
