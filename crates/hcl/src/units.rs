//! Durations and sizes as people write them.

use pannier_model::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("expected a duration such as \"30s\", \"5m\" or \"1h30m\"; the units are ns, us, ms, s, m and h")]
    NotADuration,
    #[error("expected a size such as \"10GiB\", \"1.5GB\" or \"500M\"")]
    NotASize,
    #[error("the amount is too large")]
    TooLarge,
}

/// Reads a duration in Go's syntax: `300ms`, `1.5h`, `-2h45m`, `0`.
pub fn parse_duration(text: &str) -> Result<Span, UnitError> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(Span::ZERO);
    }
    let mut total: i64 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_decimal(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_decimal).unwrap_or(tail.len()));
        let nanos = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return Err(UnitError::NotADuration),
        };
        total = total.checked_add(scale(number, nanos, UnitError::NotADuration)?).ok_or(UnitError::TooLarge)?;
        rest = tail;
        if rest.is_empty() {
            return Ok(Span(if text.starts_with('-') { -total } else { total }));
        }
    }
}

/// Reads a size in bytes. `G` and `GB` are powers of 1000, and `Gi` and `GiB` of 1024, in either case.
pub fn parse_capacity(text: &str) -> Result<i64, UnitError> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c| !is_decimal(c) && c != ',').unwrap_or(text.len()));
    // A comma only groups thousands: "1,5G" must not become 15 GB.
    if number.split(',').skip(1).any(|group| group.find('.').unwrap_or(group.len()) != 3) {
        return Err(UnitError::NotASize);
    }
    let unit = unit.trim().to_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').filter(|prefix| !prefix.is_empty()).map_or((unit, 1000), |p| (p, 1024));
    let power = (0..).zip(["", "k", "m", "g", "t", "p", "e"]).find(|(_, known)| *known == prefix);
    let (power, _) = power.ok_or(UnitError::NotASize)?;
    scale(&number.replace(',', ""), u128::pow(base, power), UnitError::NotASize)
}

fn is_decimal(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// A decimal number times `unit`, rounded down.
fn scale(number: &str, unit: u128, malformed: UnitError) -> Result<i64, UnitError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return Err(malformed);
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let part = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    let whole = whole.bytes().fold(0u128, |sum, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    whole.saturating_mul(unit).saturating_add(part).try_into().map_err(|_| UnitError::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_go() {
        for (text, span) in [
            ("0", Span::ZERO),
            ("1h30m", Span::minutes(90)),
            ("1.5s", Span::millis(1500)),
            (".5m", Span::secs(30)),
            ("-2µs", Span(-2000)),
        ] {
            assert_eq!(parse_duration(text), Ok(span), "{text}");
        }
        for text in ["", "5", "1d", "s", "1..5s", "1h 30m", "-"] {
            assert_eq!(parse_duration(text), Err(UnitError::NotADuration), "{text}");
        }
        assert_eq!(parse_duration("9999999h"), Err(UnitError::TooLarge));
    }

    #[test]
    fn sizes_are_decimal_or_binary() {
        for (text, bytes) in
            [("10GiB", 10 << 30), ("1G", 1_000_000_000), ("1.5 kb", 1500), ("2Mi", 2 << 20), ("1,024", 1024)]
        {
            assert_eq!(parse_capacity(text), Ok(bytes), "{text}");
        }
        for text in ["", "GiB", "1,5G", "-1G", "10 gigs", "1iB"] {
            assert_eq!(parse_capacity(text), Err(UnitError::NotASize), "{text}");
        }
        assert_eq!(parse_capacity("9EiB"), Err(UnitError::TooLarge));
    }
}
