//! When a periodic job is launched.

use croner::Cron;
use croner::parser::CronParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

const NANOS: i64 = 1_000_000_000;
/// The years that Nomad's expressions cover.
const YEARS: &str = "1970-2099";
const SPEC_BYTES_MAX: usize = 1024;
pub(super) const CRONS_MAX: usize = 100;
const LONG_NAMES: &str = "january february march april june july august september october november december \
                          sunday monday tuesday wednesday thursday friday saturday";

/// A `periodic` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct PeriodicConfig {
    pub enabled: bool,
    pub spec: String,
    pub specs: Vec<String>,
    pub spec_type: String,
    pub prohibit_overlap: bool,
    pub time_zone: String,
}

impl Default for PeriodicConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            spec: String::new(),
            specs: Vec::new(),
            spec_type: "cron".into(),
            prohibit_overlap: false,
            time_zone: "UTC".into(),
        }
    }
}

impl PeriodicConfig {
    /// The first launch strictly after `after`, or `None` if none is left. It does not look at `enabled`.
    ///
    /// The zone's wall clock decides: a time that daylight saving skips has no launch, and one that it repeats has two.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let zone = self.zone()?;
        self.expressions().filter_map(|spec| Schedule::parse(spec).ok()?.next_after(after, &zone)).min()
    }

    /// `cron`, or each of `crons`.
    pub fn expressions(&self) -> impl Iterator<Item = &str> {
        [&self.spec].into_iter().filter(|spec| !spec.is_empty()).chain(&self.specs).map(String::as_str)
    }

    /// What is wrong with the zone and the expressions.
    pub(crate) fn problems(&self) -> Vec<String> {
        let zone = self.zone();
        let of_spec = |spec: &str| match Schedule::parse(spec) {
            Err(error) => Some(format!("cron {spec:?} {error}")),
            Ok(schedule) => schedule
                .next_after(Timestamp(0), zone.as_ref()?)
                .is_none()
                .then(|| format!("cron {spec:?} never fires")),
        };
        let of_zone =
            zone.is_none().then(|| format!("time_zone {:?} is not a zone such as \"Europe/Berlin\"", self.time_zone));
        of_zone.into_iter().chain(self.expressions().take(CRONS_MAX).filter_map(of_spec)).collect()
    }

    /// From the bundled database, so that every server gives the same answer. For that reason "Local" is UTC.
    fn zone(&self) -> Option<TimeZone> {
        match self.time_zone.as_str() {
            "" | "UTC" | "Local" => Some(TimeZone::UTC),
            name => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum ScheduleError {
    #[error("needs five to seven fields, or a name such as \"@daily\"")]
    Shape,
    #[error("is longer than {SPEC_BYTES_MAX} bytes")]
    TooLong,
    #[error("is not valid: {0}")]
    Field(#[from] croner::errors::CronError),
}

struct Schedule(Cron);

impl Schedule {
    /// Five fields start with the minute. A sixth is the year, and a seventh puts the second first.
    pub fn parse(spec: &str) -> Result<Self, ScheduleError> {
        if spec.len() > SPEC_BYTES_MAX {
            return Err(ScheduleError::TooLong);
        }
        let spec = LONG_NAMES.split(' ').fold(spec.to_lowercase(), |spec, name| spec.replace(name, &name[..3]));
        let spec = spec.replace('?', "*");
        let mut fields: Vec<_> = match spec.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        }
        .split_whitespace()
        .collect();
        match fields.len() {
            ..5 => return Err(ScheduleError::Shape),
            5 | 6 => fields.insert(0, "0"),
            _ => {}
        }
        // Nomad ignores fields beyond the seventh.
        let years = fields.get(6).unwrap_or(&"*").replace('*', YEARS);
        let parser = CronParser::builder().sloppy_ranges(true).build();
        Ok(Self(parser.parse(&format!("{} {years}", fields[..6].join(" ")))?))
    }

    /// Searches one stretch of constant offset at a time, since croner has other rules for daylight saving.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut from = jiff::Timestamp::from_second(after.0.div_euclid(NANOS) + 1).ok()?;
        loop {
            let offset = zone.to_offset(from);
            let found = self.0.find_next_occurrence(&offset.to_datetime(from), true).ok();
            let found = found.and_then(|wall| offset.to_timestamp(wall).ok());
            let change = zone.following(from).next().map(|change| change.timestamp());
            match (found, change) {
                (Some(found), Some(change)) if change <= found => from = change,
                // The last launch of all may still be repeated when the clock falls back.
                (None, Some(change)) if change.as_second() - from.as_second() <= 24 * 3600 => from = change,
                _ => return found?.as_second().checked_mul(NANOS).map(Timestamp),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launches(specs: &[&str], zone: &str, after: &str, count: usize) -> Vec<String> {
        let specs = specs.iter().map(ToString::to_string).collect();
        let config = PeriodicConfig { specs, time_zone: zone.into(), ..PeriodicConfig::default() };
        let start = Timestamp(after.parse::<jiff::Timestamp>().unwrap().as_second() * NANOS);
        std::iter::successors(config.next_after(start), |last| config.next_after(*last))
            .take(count)
            .map(|launch| jiff::Timestamp::from_second(launch.0 / NANOS).unwrap().to_string())
            .collect()
    }

    #[test]
    fn fields_are_read_as_nomad_reads_them() {
        for (spec, next) in [
            ("*/15 * * * *", "2027-01-01T00:15:00Z"),
            ("*/15 * * * * *", "2027-01-01T00:15:00Z"),
            ("*/15 * * * * * *", "2027-01-01T00:00:15Z"),
            ("5/20 * * * *", "2027-01-01T00:05:00Z"),
            ("0 0 1 1 * 2031", "2031-01-01T00:00:00Z"),
            ("@weekly", "2027-01-03T00:00:00Z"),
            ("0 9 ? March Monday", "2027-03-01T09:00:00Z"),
            ("0 0 L feb *", "2027-02-28T00:00:00Z"),
            ("0 0 LW 2 *", "2027-02-26T00:00:00Z"),
            ("0 0 16W * *", "2027-01-15T00:00:00Z"),
            ("0 0 * * 5L", "2027-01-29T00:00:00Z"),
            ("0 0 * * 1#2", "2027-01-11T00:00:00Z"),
            ("0 0 * * 7", "2027-01-03T00:00:00Z"),
            ("0 0 20 * 2", "2027-01-05T00:00:00Z"),
            ("0 0 29 2 *", "2028-02-29T00:00:00Z"),
        ] {
            assert_eq!(launches(&[spec], "UTC", "2027-01-01T00:00:00Z", 1), [next], "{spec}");
        }
        assert!(launches(&["0 0 1 1 * 2020"], "Europe/Paris", "2027-01-01T00:00:00Z", 1).is_empty());
    }

    #[test]
    fn the_earliest_of_several_expressions_is_next() {
        assert_eq!(
            launches(&["0 18 * * *", "0 6 * * *"], "Asia/Kolkata", "2027-01-01T00:00:00Z", 2),
            ["2027-01-01T00:30:00Z", "2027-01-01T12:30:00Z"]
        );
    }

    #[test]
    fn daylight_saving_skips_one_launch_and_repeats_another() {
        assert_eq!(
            launches(&["30 2 * * *"], "America/New_York", "2027-03-13T00:00:00Z", 2),
            ["2027-03-13T07:30:00Z", "2027-03-15T06:30:00Z"]
        );
        assert_eq!(
            launches(&["30 1 * * *"], "America/New_York", "2027-11-07T00:00:00Z", 3),
            ["2027-11-07T05:30:00Z", "2027-11-07T06:30:00Z", "2027-11-08T06:30:00Z"]
        );
    }
}
