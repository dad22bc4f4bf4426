//! Functions of strings.

use regex::RegexBuilder;
use unicode_segmentation::UnicodeSegmentation;

use super::{Args, Function, MANY, Outcome};
use crate::eval::Value;
use crate::eval::value::UNIT;

pub(super) const FUNCTIONS: &[Function] = &[
    ("chomp", 1..=1, |args| Ok(args[0].text()?.trim_end_matches(['\r', '\n']).into())),
    ("indent", 2..=2, indent),
    ("join", 2..=MANY, join),
    ("lower", 1..=1, |args| {
        Ok(args[0].text()?.chars().filter_map(|c| c.to_lowercase().next()).collect::<String>().into())
    }),
    ("regex_replace", 3..=3, regex_replace),
    ("replace", 3..=3, |args| replace(args, &args[0].text()?, &args[1].text()?, &args[2].text()?)),
    ("split", 2..=2, split),
    ("strlen", 1..=1, |args| Ok(args[0].text()?.graphemes(true).count().into())),
    ("strrev", 1..=1, reverse),
    ("substr", 3..=3, substr),
    ("title", 1..=1, title),
    ("trim", 2..=2, |args| {
        let cut: std::collections::BTreeSet<char> = args[1].text()?.chars().collect();
        Ok(args[0].text()?.trim_matches(|c| cut.contains(&c)).into())
    }),
    ("trimprefix", 2..=2, |args| {
        let text = args[0].text()?;
        Ok(text.strip_prefix(&*args[1].text()?).unwrap_or(&text).into())
    }),
    ("trimspace", 1..=1, |args| Ok(args[0].text()?.trim().into())),
    ("trimsuffix", 2..=2, |args| {
        let text = args[0].text()?;
        Ok(text.strip_suffix(&*args[1].text()?).unwrap_or(&text).into())
    }),
    ("upper", 1..=1, |args| Ok(args[0].text()?.chars().map(upper).collect::<String>().into())),
];

pub(super) fn reverse(args: &Args) -> Outcome {
    Ok(args[0].text()?.graphemes(true).rev().collect::<String>().into())
}

fn replace(args: &Args, text: &str, from: &str, to: &str) -> Outcome {
    args.budget.spend(text.matches(from).count().saturating_mul(to.len() + 8))?;
    Ok(text.replace(from, to).into())
}

fn indent(args: &Args) -> Outcome {
    let width = args[0].whole()?;
    args.budget.spend(width)?;
    replace(args, &args[1].text()?, "\n", &format!("\n{}", " ".repeat(width)))
}

fn join(args: &Args) -> Outcome {
    let separator = args[0].text()?;
    let mut parts = Vec::new();
    for list in &args[1..] {
        for item in list.items()? {
            args.budget.spend(separator.len())?;
            parts.push(item.text()?);
        }
    }
    Ok(parts.join(&*separator).into())
}

fn split(args: &Args) -> Outcome {
    let separator = args[0].text()?;
    let text = args[1].text()?;
    let parts = || text.split(&*separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    args.budget.spend(parts().count() * UNIT * 2)?;
    Ok(Value::list(parts().map(Value::from)))
}

fn substr(args: &Args) -> Outcome {
    let text = args[0].text()?;
    let offset = args[1].whole::<isize>()?;
    let length = args[2].whole::<isize>()?;
    let start = usize::try_from(offset).unwrap_or_else(|_| text.graphemes(true).count().saturating_add_signed(offset));
    Ok(text.graphemes(true).skip(start).take(length.try_into().unwrap_or(usize::MAX)).collect::<String>().into())
}

/// Go changes the case of one character to one character, so `ß` stays.
fn upper(c: char) -> char {
    let mut upper = c.to_uppercase();
    upper.next().filter(|_| upper.len() == 0).unwrap_or(c)
}

fn title(args: &Args) -> Outcome {
    let mut out = String::new();
    let mut in_word = false;
    for c in args[0].text()?.chars() {
        out.push(if in_word { c } else { upper(c) });
        in_word = c.is_alphanumeric() || c == '_';
    }
    Ok(out.into())
}

fn regex_replace(args: &Args) -> Outcome {
    let text = args[0].text()?;
    let pattern = args[1].text()?;
    let replacement = args[2].text()?;
    // Compiling is slow, and finding every match is quadratic at worst.
    args.budget.spend((pattern.len() + 8).saturating_mul(4096).saturating_add(text.len().saturating_pow(2) / 256))?;
    // The library's message would quote the pattern.
    let regex = RegexBuilder::new(&pannier_model::regex_from_go(&pattern)).size_limit(1 << 20).build();
    let regex = regex.map_err(|_| "the pattern is not a regular expression, or is too large")?;
    let references = replacement.matches('$').count();
    let mut out = String::new();
    let mut copied = 0;
    for captures in regex.captures_iter(&text) {
        let found = captures.get_match();
        args.budget.spend(references.saturating_mul(found.len()).saturating_add(replacement.len() + UNIT))?;
        out.push_str(&text[copied..found.start()]);
        captures.expand(&replacement, &mut out);
        copied = found.end();
    }
    Ok((out + &text[copied..]).into())
}
