//! `format` and `formatlist`, with Go's verbs.

use unicode_segmentation::UnicodeSegmentation;

use super::{Args, Function, MANY, Outcome, encoding};
use crate::eval::{Budget, STEP, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("format", 1..=MANY, |args| format(&args[0].text()?, &args[1..], args.budget)),
    ("formatlist", 1..=MANY, format_list),
];

fn format_list(args: &Args) -> Outcome {
    let mut lengths = args[1..].iter().filter_map(|arg| arg.items().ok()).map(<[Value]>::len);
    let length = lengths.next().unwrap_or(1);
    if lengths.any(|other| other != length) {
        return Err("the lists differ in length".into());
    }
    let spec = args[0].text()?;
    let rows = (0..length).map(|row| {
        args.budget.spend(args.len() * STEP)?;
        let values: Vec<_> = args[1..].iter().map(|arg| arg.items().map_or(arg, |items| &items[row]).clone()).collect();
        format(&spec, &values, args.budget)
    });
    rows.collect::<Result<Vec<_>, _>>().map(Value::list)
}

fn format(spec: &str, values: &[Value], budget: &Budget) -> Outcome {
    budget.spend(spec.len())?;
    let mut out = String::new();
    let mut rest = spec;
    let mut next = 0;
    let mut used = 0;
    while let Some((text, after)) = rest.split_once('%') {
        out.push_str(text);
        rest = after;
        let verb = Verb::parse(&mut rest).ok_or("a `%` is not followed by a verb")?;
        if verb.letter == '%' {
            out.push('%');
            continue;
        }
        next = verb.argument.unwrap_or(next);
        let value = values.get(next).ok_or("there are more verbs than values")?;
        next += 1;
        used = used.max(next);
        budget.spend(STEP + value.size() + usize::from(verb.width) + verb.precision.map_or(0, usize::from))?;
        out.push_str(&verb.apply(value)?);
    }
    if used < values.len() {
        return Err("there are more values than verbs".into());
    }
    Ok((out + rest).into())
}

/// What follows a `%`.
struct Verb<'a> {
    flags: &'a str,
    width: u16,
    precision: Option<u8>,
    /// From zero.
    argument: Option<usize>,
    letter: char,
}

fn take<'a>(rest: &mut &'a str, set: &str) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !set.contains(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn take_number<T: std::str::FromStr + Default>(rest: &mut &str) -> Option<T> {
    match take(rest, "0123456789") {
        "" => Some(T::default()),
        digits => digits.parse().ok(),
    }
}

impl<'a> Verb<'a> {
    fn parse(rest: &mut &'a str) -> Option<Self> {
        let flags = take(rest, "+-# 0");
        let width = take_number(rest)?;
        let precision = if take(rest, ".").is_empty() { None } else { Some(take_number(rest)?) };
        let mut argument = None;
        if !take(rest, "[").is_empty() {
            argument = Some(take_number::<usize>(rest)?.checked_sub(1)?);
            *rest = rest.strip_prefix(']')?;
        }
        let letter = rest.chars().next()?;
        *rest = &rest[letter.len_utf8()..];
        Some(Self { flags, width, precision, argument, letter })
    }

    fn apply(&self, value: &Value) -> Result<String, String> {
        let precision = self.precision.map(usize::from);
        let text =
            || value.text().map(|text| text.graphemes(true).take(precision.unwrap_or(usize::MAX)).collect::<String>());
        let magnitude = || value.whole::<i128>().map(i128::unsigned_abs);
        let fraction = || value.number().map(|number| number.to_f64().abs());
        let least = precision.unwrap_or(0);
        let prefix = |prefix| if self.flags.contains('#') { prefix } else { "" };
        let digits = match self.letter {
            'v' if self.flags.contains('#') || value.text().is_err() => return Ok(self.pad("", &encoding::json(value))),
            'v' if matches!(value, Value::Number(_)) => general(fraction()?, None, 'e'),
            'v' | 's' => return Ok(self.pad("", &text()?)),
            'q' => return Ok(self.pad("", &encoding::json(&text()?.into()))),
            't' => return Ok(value.flag()?.to_string()),
            'd' => format!("{:0least$}", magnitude()?),
            'b' => format!("{}{:0least$b}", prefix("0b"), magnitude()?),
            'o' => format!("{}{:0least$o}", prefix("0"), magnitude()?),
            'x' => format!("{}{:0least$x}", prefix("0x"), magnitude()?),
            'X' => format!("{}{:0least$X}", prefix("0X"), magnitude()?),
            'f' => format!("{:.1$}", fraction()?, precision.unwrap_or(6)),
            'e' | 'E' => scientific(&format!("{:.1$e}", fraction()?, precision.unwrap_or(6)), self.letter),
            'g' => general(fraction()?, precision, 'e'),
            'G' => general(fraction()?, precision, 'E'),
            _ => return Err("the verbs are %v %s %q %t %d %b %o %x %X %f %e %E %g and %G".into()),
        };
        let sign = match value.number()?.to_f64() < 0.0 {
            true => "-",
            false => ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or_default(),
        };
        Ok(self.pad(sign, &digits))
    }

    fn pad(&self, sign: &str, body: &str) -> String {
        let missing = usize::from(self.width).saturating_sub(sign.len() + body.graphemes(true).count());
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => [sign, body, &" ".repeat(missing)].concat(),
            (false, true) => [sign, &"0".repeat(missing), body].concat(),
            (false, false) => [&" ".repeat(missing), sign, body].concat(),
        }
    }
}

/// Go's spelling of an exponent, from Rust's.
fn scientific(number: &str, letter: char) -> String {
    let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
    format!("{mantissa}{letter}{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// `%g`: at most `digits` digits, with an exponent only if the number is very large or very small.
fn general(number: f64, digits: Option<usize>, letter: char) -> String {
    let digits = digits.map(|digits| digits.max(1));
    let rounded = digits.and_then(|digits| format!("{number:.0$e}", digits - 1).parse().ok()).unwrap_or(number);
    let shortest = format!("{rounded:e}");
    let exponent: isize = shortest.rsplit('e').next().and_then(|exponent| exponent.parse().ok()).unwrap_or(0);
    let plain = -4..digits.unwrap_or(6).cast_signed();
    if plain.contains(&exponent) { rounded.to_string() } else { scientific(&shortest, letter) }
}
