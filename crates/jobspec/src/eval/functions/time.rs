//! Functions of timestamps, which are RFC 3339 strings.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use pannier_hcl::units::parse_duration;

use super::{Args, Function, Outcome};

pub(super) const FUNCTIONS: &[Function] = &[
    ("formatdate", 2..=2, |args| Moment::parse(&args[1].text()?)?.format(&args[0].text()?).map(Into::into)),
    ("timeadd", 2..=2, add),
];

fn add(args: &Args) -> Outcome {
    let mut moment = Moment::parse(&args[0].text()?)?;
    let span = parse_duration(&args[1].text()?).map_err(|error| error.to_string())?;
    moment.wall =
        moment.wall.checked_add(SignedDuration::from_nanos(span.0)).map_err(|_| "the year is out of range")?;
    moment.format("YYYY-MM-DD'T'hh:mm:ssZ").map(Into::into)
}

struct Moment {
    wall: DateTime,
    minutes_east: i32,
}

impl Moment {
    fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let (wall, offset) = text.split_at(text.rfind(['Z', '+', '-'])?);
            let minutes = |hours: &str, minutes: &str| {
                let hours: u8 = hours.parse().ok()?;
                let minutes: u8 = minutes.parse().ok()?;
                (hours < 24 && minutes < 60).then(|| i32::from(hours) * 60 + i32::from(minutes))
            };
            let minutes_east = match offset.as_bytes() {
                b"Z" => 0,
                [b'+', _, _, b':', _, _] => minutes(&offset[1..3], &offset[4..])?,
                [b'-', _, _, b':', _, _] => -minutes(&offset[1..3], &offset[4..])?,
                _ => return None,
            };
            Some(Self { wall: DateTime::strptime("%Y-%m-%dT%H:%M:%S%.f", wall).ok()?, minutes_east })
        };
        parse().ok_or_else(|| "expected a timestamp such as \"2030-01-31T12:00:00Z\"".to_owned())
    }

    fn format(&self, spec: &str) -> Result<String, String> {
        let mut out = String::new();
        let mut rest = spec;
        let mut is_quoted = false;
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            match first {
                '\'' if rest.starts_with("''") => {
                    out.push('\'');
                    length = 2;
                }
                '\'' => is_quoted = !is_quoted,
                _ if first.is_ascii_alphabetic() && !is_quoted => {
                    length = rest.len() - rest.trim_start_matches(first).len();
                    out += &self
                        .field(&rest[..length])
                        .ok_or("the format has an unknown run of letters; put text in '")?;
                }
                _ => out.push(first),
            }
            rest = &rest[length..];
        }
        if is_quoted { Err("a ' in the format is never closed".to_owned()) } else { Ok(out) }
    }

    fn field(&self, letters: &str) -> Option<String> {
        let offset = |separator| {
            let sign = if self.minutes_east < 0 { '-' } else { '+' };
            let minutes = self.minutes_east.abs();
            format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
        };
        let directive = match letters {
            "Z" if self.minutes_east == 0 => "Z",
            "ZZZ" if self.minutes_east == 0 => "UTC",
            "Z" | "ZZZZZ" => return Some(offset(":")),
            "ZZZ" | "ZZZZ" => return Some(offset("")),
            "YY" => return Some(format!("{:02}", self.wall.year() % 100)),
            "YYYY" => "%Y",
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "DD" => "%d",
            "D" => "%-d",
            "EEEE" => "%A",
            "EEE" => "%a",
            "hh" => "%H",
            "h" => "%-H",
            "HH" => "%I",
            "H" => "%-I",
            "AA" => "%p",
            "aa" => "%P",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            _ => return None,
        };
        jiff::fmt::strtime::format(directive, self.wall).ok()
    }
}
