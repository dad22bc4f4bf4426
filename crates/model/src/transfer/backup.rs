//! Where backups go, when they are made, and how that has gone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Namespace, PeriodicConfig, Properties, Span, Timestamp, VolumeKey, is_default};

/// After a scheduled backup has failed.
const RETRY_AFTER: Span = Span::minutes(15);
/// A backup is overdue once the next one is due, but within these bounds.
const GRACE_MIN: Span = Span::minutes(1);
const GRACE_MAX: Span = Span::hours(12);
const KEEP_MAX: u32 = 1000;
const PASSWORD_CHARS_MIN: usize = 12;

/// A volume's `backup` block. The servers have one too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct BackupPolicy {
    /// Empty if backups are made only when someone asks.
    pub cron: String,
    pub time_zone: String,
    pub keep: u32,
    pub keep_daily: u32,
    pub keep_weekly: u32,
    pub keep_monthly: u32,
    /// The names of actions, which run in the holder's task around the moment that is backed up.
    pub before: String,
    pub after: String,
    /// Without a snapshot, files count as backed up although they changed while they were read.
    pub allow_live: bool,
}

/// Which scheduled backups stay: the latest few, and the last one of each of the latest days, weeks and months.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupRetention {
    pub last: u32,
    pub daily: u32,
    pub weekly: u32,
    pub monthly: u32,
}

/// How the backups of a volume, or of the servers, have gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackupHistory {
    /// When the schedule was set.
    pub scheduled_at: Timestamp,
    /// When the schedule last began one.
    pub tried_at: Timestamp,
    /// When the latest that has succeeded began.
    pub succeeded_at: Option<Timestamp>,
    /// Set if the latest has failed.
    pub failure: Option<(Timestamp, String)>,
    /// Why old ones were not removed after the latest.
    #[serde(skip_serializing_if = "is_default")]
    pub pruning_error: Option<String>,
}

/// The place that has a restic repository for each volume, and one for the servers.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackupStore {
    /// A directory, or `s3:` and the address of a bucket.
    pub url: String,
    /// restic's environment: the password and any keys. Once stored, each value is sealed.
    pub secrets: Properties,
}

/// The cluster's store, and its own backups there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackupSettings {
    pub store: BackupStore,
    pub policy: BackupPolicy,
    pub history: BackupHistory,
    /// When the state last changed so that an earlier backup of it would mislead, as when a volume gets another disk.
    pub outdated_at: Timestamp,
}

impl std::fmt::Debug for BackupStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BackupStore").field("url", &self.url).finish_non_exhaustive()
    }
}

impl BackupPolicy {
    fn periodic(&self) -> PeriodicConfig {
        PeriodicConfig { spec: self.cron.clone(), time_zone: self.time_zone.clone(), ..PeriodicConfig::default() }
    }

    fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        if self.cron.is_empty() { None } else { self.periodic().next_after(after) }
    }

    /// When the schedule begins its next backup. However many were missed, one is due.
    pub fn next_due(&self, history: &BackupHistory) -> Option<Timestamp> {
        let regular = self.next_after(history.tried_at.max(history.scheduled_at))?;
        let retry = history.failure.as_ref().map(|(at, _)| history.tried_at.max(*at) + RETRY_AFTER);
        Some(retry.map_or(regular, |retry| retry.min(regular)))
    }

    /// From when on the lack of a newer backup is a fault.
    pub fn overdue_at(&self, history: &BackupHistory) -> Option<Timestamp> {
        let due = self.next_after(history.succeeded_at.unwrap_or_default().max(history.scheduled_at))?;
        let period = self.next_after(due).map_or(GRACE_MAX, |next| next - due);
        Some(due + period.clamp(GRACE_MIN, GRACE_MAX))
    }

    /// `None` without a schedule.
    pub fn retention(&self) -> Option<BackupRetention> {
        let retention = BackupRetention {
            last: self.keep,
            daily: self.keep_daily,
            weekly: self.keep_weekly,
            monthly: self.keep_monthly,
        };
        (!self.cron.is_empty()).then_some(retention)
    }

    /// Whether it runs a command in a task.
    pub fn has_actions(&self) -> bool {
        !self.before.is_empty() || !self.after.is_empty()
    }

    /// Why it cannot be followed.
    pub fn problem(&self) -> Option<String> {
        let most = self.keep.max(self.keep_daily).max(self.keep_weekly).max(self.keep_monthly);
        match (self.cron.is_empty(), most) {
            (true, 0) if self.time_zone.is_empty() => None,
            (true, _) => Some("time_zone and what to keep are for a schedule, so they need cron".into()),
            (false, 1..=KEEP_MAX) => self.periodic().problems().into_iter().next(),
            (false, _) => Some(format!("keep, keep_daily, keep_weekly or keep_monthly must be from 1 to {KEEP_MAX}")),
        }
    }
}

impl BackupSettings {
    /// When the servers' state is next backed up.
    pub fn next_due(&self) -> Option<Timestamp> {
        let is_outdated = self.outdated_at > self.history.tried_at;
        if is_outdated { Some(self.outdated_at) } else { self.policy.next_due(&self.history) }
    }
}

/// Why backups cannot go to a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreProblem {
    #[error("the store must be an absolute path, or look like s3:https://HOST/BUCKET")]
    Address,
    #[error("the store's address must not hold a user or a password; give the keys apart from it")]
    Login,
    #[error("the password must have at least {PASSWORD_CHARS_MIN} characters, on one line")]
    Password,
    #[error("an S3 store needs an access key and a secret key")]
    NoKeys,
    #[error("a directory takes no keys and no region")]
    NeedlessKeys,
}

/// How to reach an S3 store.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct BucketKeys {
    pub access_key: String,
    pub secret_key: String,
    pub region: String,
}

impl BackupStore {
    /// Keys are required, since without them restic would ask a cloud's metadata service for some.
    pub fn new(url: &str, password: String, keys: BucketKeys) -> Result<Self, StoreProblem> {
        let url = url.trim_end_matches('/');
        let bucket = url.strip_prefix("s3:").map(|rest| rest.split_once("://").map_or(rest, |(_, rest)| rest));
        let host = bucket.and_then(|bucket| bucket.split_once('/')).map(|(host, _)| host);
        let is_one_line = |text: &str| !text.contains(char::is_control);
        let has_keys = [&keys.access_key, &keys.secret_key].iter().all(|key| !key.is_empty() && is_one_line(key));
        match host {
            _ if !is_one_line(url) || !is_one_line(&keys.region) => return Err(StoreProblem::Address),
            Some("") => return Err(StoreProblem::Address),
            Some(host) if host.contains('@') => return Err(StoreProblem::Login),
            Some(_) if !has_keys => return Err(StoreProblem::NoKeys),
            None if !url.starts_with('/') => return Err(StoreProblem::Address),
            None if keys != BucketKeys::default() => return Err(StoreProblem::NeedlessKeys),
            _ => {}
        }
        if password.chars().count() < PASSWORD_CHARS_MIN || !is_one_line(&password) {
            return Err(StoreProblem::Password);
        }
        let variables = [
            ("RESTIC_PASSWORD", password),
            ("AWS_ACCESS_KEY_ID", keys.access_key),
            ("AWS_SECRET_ACCESS_KEY", keys.secret_key),
            ("AWS_DEFAULT_REGION", keys.region),
        ];
        let given = variables.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Self { url: url.into(), secrets: given.map(|(name, value)| (name.into(), value)).collect() })
    }

    /// What its secrets are sealed for. No volume can have this namespace, so none can pass them to a plugin.
    pub fn namespace() -> Namespace {
        "*".into()
    }

    pub fn is_directory(&self) -> bool {
        self.url.starts_with('/')
    }

    /// The repository of the servers' own snapshots.
    pub fn of_servers(&self) -> String {
        format!("{}/servers", self.url)
    }

    /// The repository of a volume. An ID may hold anything, so all but plain characters are spelt as `.` and hex.
    pub fn of_volume(&self, volume: &VolumeKey) -> String {
        let spelt = |byte: u8| match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
            _ => format!(".{byte:02x}"),
        };
        format!("{}/volumes/{}/{}", self.url, volume.namespace, volume.id.bytes().map(spelt).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(hours: i64) -> Timestamp {
        Timestamp::default() + Span::hours(hours)
    }

    #[test]
    fn a_nightly_backup_is_tried_again_soon_and_is_overdue_half_a_day_later() {
        let policy = BackupPolicy { cron: "0 3 * * *".into(), ..BackupPolicy::default() };
        let mut history = BackupHistory { scheduled_at: at(1), ..BackupHistory::default() };
        assert_eq!((policy.next_due(&history), policy.overdue_at(&history)), (Some(at(3)), Some(at(15))));
        (history.tried_at, history.failure) = (at(3), Some((at(4), "refused".into())));
        assert_eq!(policy.next_due(&history), Some(at(4) + RETRY_AFTER));
        (history.succeeded_at, history.failure) = (Some(at(5)), None);
        assert_eq!((policy.next_due(&history), policy.overdue_at(&history)), (Some(at(27)), Some(at(39))));
    }

    #[test]
    fn a_store_that_restic_would_misread_is_refused() {
        let keys = BucketKeys { access_key: "a".into(), secret_key: "s".into(), region: String::new() };
        let store = |url, keys: &BucketKeys| BackupStore::new(url, "long enough for it".into(), keys.clone());
        assert_eq!(store("s3:http://host:8333/bucket/", &keys).unwrap().url, "s3:http://host:8333/bucket");
        for (url, keys, problem) in [
            ("backups", &BucketKeys::default(), StoreProblem::Address),
            ("/", &BucketKeys::default(), StoreProblem::Address),
            ("rclone:remote:x", &keys, StoreProblem::Address),
            ("s3:https://host", &keys, StoreProblem::Address),
            ("s3:https://me:secret@host/bucket", &keys, StoreProblem::Login),
            ("s3:host/bucket", &BucketKeys::default(), StoreProblem::NoKeys),
            ("/srv", &keys, StoreProblem::NeedlessKeys),
        ] {
            assert_eq!(store(url, keys), Err(problem), "{url}");
        }
    }

    #[test]
    fn no_volumes_repository_lies_outside_its_namespace_or_is_anothers() {
        let store = BackupStore { url: "/srv".into(), ..BackupStore::default() };
        let repository = |id: &str| store.of_volume(&VolumeKey::new("shop", id));
        assert_eq!(repository("my_db-1"), "/srv/volumes/shop/my_db-1");
        assert_eq!(repository("../x[0]"), "/srv/volumes/shop/.2e.2e.2fx.5b0.5d");
        assert_ne!(repository("a.2e"), repository("a."));
    }
}
