//! Hides secrets in the line that a diagnostic quotes. It works on text, since the file may not parse.

/// A value is hidden if its key, or a block around it, has one of these in its name.
const SECRET_WORDS: &[&str] = &["secret", "pass", "token", "key", "auth", "credential", "encrypt", "mount_flags"];

/// Blocks that often hold secrets under names that give no sign of it.
const SECRET_BLOCKS: &[&str] = &["env", "header", "headers"];

/// `line`, which follows the text `before`, with each character of a secret replaced by one `*`.
pub(crate) fn line(before: &str, line: &str, all_values: bool) -> String {
    let enclosed = all_values || inside_secret(before);
    let assignment = line.find(['=', ':']);
    let start = match assignment {
        _ if enclosed => assignment.filter(|&at| is_assignment(line, at)).map_or(0, |at| at + 1),
        Some(at) if names_secret(line) || has_url_password(line) => at + 1,
        None if names_secret(line) && !line.trim_end().ends_with('{') => {
            line.len() - line.trim_start().trim_start_matches(is_key_char).len()
        }
        _ => line.len(),
    };
    let hide = |c: char| if c.is_whitespace() || c == '"' { c } else { '*' };
    line[..start].chars().chain(line[start..].chars().map(hide)).collect()
}

fn is_key_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.".contains(c)
}

/// Tells `key = value` from a bare value that has a `=` or `:` in it, such as base64 or `"user:password"`.
fn is_assignment(line: &str, at: usize) -> bool {
    let key = line[..at].trim();
    let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key);
    key.chars().all(is_key_char) && !line[at + 1..].trim_matches(['=', ' ']).is_empty()
}

fn has_url_password(line: &str) -> bool {
    line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}

fn names_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    SECRET_WORDS.iter().any(|word| text.contains(word))
        || text.split(['{', ',']).any(|part| {
            SECRET_BLOCKS
                .iter()
                .any(|block| part.split(|c| !is_key_char(c)).find(|word| !word.is_empty()) == Some(block))
        })
}

/// Whether `text` ends inside a bracket or heredoc that was opened under a secret's name.
fn inside_secret(text: &str) -> bool {
    let mut open: Vec<bool> = Vec::new();
    let mut heredoc: Option<(&str, bool)> = None;
    for line in text.lines() {
        if let Some((end, _)) = heredoc {
            heredoc = heredoc.filter(|_| line.trim() != end);
            continue;
        }
        // A job, group or task that is called "auth" is not a secret for that.
        let first_word = line.split_whitespace().next().unwrap_or_default();
        let secret = !matches!(first_word, "job" | "group" | "task") && names_secret(line);
        let mut quoted = false;
        let mut escaped = false;
        for c in line.chars() {
            match c {
                '"' if !escaped => quoted = !quoted,
                '#' if !quoted => break,
                '{' | '[' if !quoted => open.push(secret),
                '}' | ']' if !quoted => drop(open.pop()),
                _ => {}
            }
            escaped = c == '\\' && !escaped;
        }
        heredoc = heredoc_delimiter(line).map(|end| (end, secret));
    }
    open.contains(&true) || heredoc.is_some_and(|(_, secret)| secret)
}

/// The word that ends the heredoc which this line opens.
fn heredoc_delimiter(line: &str) -> Option<&str> {
    let (_, marker) = line.trim_end().rsplit_once("<<")?;
    let word = marker.strip_prefix('-').unwrap_or(marker);
    (!word.is_empty() && word.chars().all(is_key_char)).then_some(word)
}
