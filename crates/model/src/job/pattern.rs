//! Go's regular expressions, respelt where the `regex` crate reads them otherwise.

/// In Go the short classes hold only ASCII, and more characters stand for themselves.
pub fn regex_from_go(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    // Where the members of the open class start, as a length of `rest`.
    let mut class: Option<usize> = None;
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, respelt): (usize, Option<String>) = match (rest.as_bytes(), class) {
            ([b'\\', b'Q', ..], _) => {
                let quoted = &rest[2..through("\\E")];
                (2 + quoted.len(), Some(regex_syntax::escape(quoted.strip_suffix("\\E").unwrap_or(quoted))))
            }
            ([b'\\', b'p' | b'P' | b'x', b'{', ..], _) => (through("}"), None),
            ([b'\\', letter, ..], _) => (rest.ceil_char_boundary(2), escape(*letter).map(str::to_owned)),
            ([b'[', after @ ..], None) => {
                let length = 1 + usize::from(after.first() == Some(&b'^'));
                class = Some(rest.len() - length);
                (length, None)
            }
            ([b'[', b':', after @ ..], Some(_)) if is_class_name(after) => (through(":]"), None),
            ([b']', ..], Some(start)) if start != rest.len() => {
                class = None;
                (1, None)
            }
            ([b'[' | b']' | b'&' | b'~', ..], Some(_)) => (1, Some(format!("\\{first}"))),
            ([b'{', after @ ..], None) if !is_count(after) => (1, Some("\\{".to_owned())),
            _ => (first.len_utf8(), None),
        };
        out.push_str(respelt.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    out
}

fn escape(letter: u8) -> Option<&'static str> {
    Some(match letter {
        b'd' => "[0-9]",
        b'D' => "[^0-9]",
        b'w' => "[[:word:]]",
        b'W' => "[[:^word:]]",
        b's' => r"[\t\n\f\r ]",
        b'S' => r"[^\t\n\f\r ]",
        b'b' => r"(?-u:\b)",
        b'<' => "<",
        b'>' => ">",
        _ => return None,
    })
}

/// As in `alpha:]`.
fn is_class_name(text: &[u8]) -> bool {
    text[text.iter().take_while(|byte| byte.is_ascii_lowercase() || **byte == b'^').count()..].starts_with(b":]")
}

/// As in `2,5}`.
fn is_count(text: &[u8]) -> bool {
    let after = text.iter().find(|byte| !byte.is_ascii_digit() && **byte != b',');
    text.first().is_some_and(u8::is_ascii_digit) && after == Some(&b'}')
}
