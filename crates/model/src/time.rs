//! Time as plain numbers. Deciding crates are handed these and never read a clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time in nanoseconds, as Nomad's JSON has it. Arithmetic saturates, since users choose the values.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Span(pub i64);

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: i64) -> Self {
        Self(count.saturating_mul(1_000_000))
    }

    pub const fn secs(count: i64) -> Self {
        Self(count.saturating_mul(1_000_000_000))
    }

    pub const fn minutes(count: i64) -> Self {
        Self::secs(count.saturating_mul(60))
    }

    pub const fn hours(count: i64) -> Self {
        Self::minutes(count.saturating_mul(60))
    }

    /// Multiplies, and saturates.
    pub const fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    /// Divides, and rounds towards zero.
    pub const fn over(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }

    /// A negative span becomes zero.
    pub fn to_std(self) -> Duration {
        Duration::from_nanos(self.0.max(0).unsigned_abs())
    }

    /// Drops the digits that mean nothing to a reader: 1.2 s, not 1.234567 s.
    pub fn rounded(self) -> Self {
        let step = match self.0.saturating_abs() {
            ..1_000_000_000 => Self::millis(1),
            1_000_000_000..10_000_000_000 => Self::millis(100),
            _ => Self::secs(1),
        };
        Self(self.0 / step.0 * step.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Go's spelling, which job files use: `1h2m3.5s`, `250ms`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let nanos = self.0.unsigned_abs();
        let minutes = nanos / 60_000_000_000;
        let seconds = (nanos % 60_000_000_000) as f64 / 1e9;
        f.pad(&match nanos {
            0 => "0s".to_owned(),
            1..1_000 => format!("{sign}{nanos}ns"),
            1_000..1_000_000 => format!("{sign}{}µs", nanos as f64 / 1e3),
            1_000_000..1_000_000_000 => format!("{sign}{}ms", nanos as f64 / 1e6),
            _ if minutes == 0 => format!("{sign}{seconds}s"),
            _ if minutes < 60 => format!("{sign}{minutes}m{seconds}s"),
            _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
        })
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! instants {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        /// A point on one clock, in nanoseconds. Those of different clocks do not mix.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl Add<Span> for $name {
            type Output = Self;

            fn add(self, span: Span) -> Self {
                Self(self.0.saturating_add(span.0))
            }
        }

        impl Sub<Span> for $name {
            type Output = Self;

            fn sub(self, span: Span) -> Self {
                Self(self.0.saturating_sub(span.0))
            }
        }

        impl Sub for $name {
            type Output = Span;

            fn sub(self, earlier: Self) -> Span {
                Span(self.0.saturating_sub(earlier.0))
            }
        }
    )*};
}

instants! {
    /// Wall-clock nanoseconds since 1970. It can jump, so no safety rule depends on it.
    Timestamp,
    /// Nanoseconds on one machine's clock that never jumps and runs during suspend. Leases are counted on it.
    Uptime
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub wall: Timestamp,
    pub up: Uptime,
}

impl Add<Span> for Now {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self { wall: self.wall + span, up: self.up + span }
    }
}

/// The earliest of the moments at which a decision may turn out differently.
#[derive(Clone, Copy, Debug)]
pub struct Alarm {
    now: Timestamp,
    rings_in: Option<Span>,
}

impl Alarm {
    /// One that nothing has set yet.
    pub fn new(now: Timestamp) -> Self {
        Self { now, rings_in: None }
    }

    /// The time of the decision that it belongs to.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether `moment` has come. If it has not, the alarm is set for it.
    pub fn has_reached(&mut self, moment: Timestamp) -> bool {
        self.has_waited(moment - self.now)
    }

    /// Whether nothing is `left` of a wait. If something is, the alarm is set for its end.
    pub fn has_waited(&mut self, left: Span) -> bool {
        if left > Span::ZERO {
            self.rings_in = Some(self.rings_in.map_or(left, |earlier| earlier.min(left)));
        }
        left <= Span::ZERO
    }

    /// How soon that decision must be made again, if it waits for any time.
    pub fn rings_in(&self) -> Option<Span> {
        self.rings_in
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_print_as_job_files_spell_them() {
        for (span, text) in [
            (Span::ZERO, "0s"),
            (Span::millis(250), "250ms"),
            (Span::millis(1500), "1.5s"),
            (Span::secs(90), "1m30s"),
            (Span::hours(25), "25h0m0s"),
            (Span(1_234_567_890).rounded(), "1.2s"),
        ] {
            assert_eq!(span.to_string(), text);
        }
    }
}
