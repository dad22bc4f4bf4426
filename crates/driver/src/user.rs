//! Who a task runs as.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{DriverError, Result};

const NOBODY: u32 = 65534;

/// A user of the host, with the groups that it is in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub home: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The user's and the group's ID of a task's `user`, as the host has them.
pub fn host_ids(user: &str) -> Result<(u32, u32)> {
    User::find(user, Path::new("/etc")).map(|user| user.ids())
}

impl User {
    /// Finds `NAME` or `UID`, with an optional `:GROUP`, in the `passwd` and `group` files of a directory.
    pub fn find(wanted: &str, etc: &Path) -> Result<Self> {
        let (user, group) = wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
        let [passwd, groups] = ["passwd", "group"].map(|file| fs::read_to_string(etc.join(file)).unwrap_or_default());
        let rows =
            |text: &str| -> Vec<Vec<String>> { text.lines().map(|l| l.split(':').map(Into::into).collect()).collect() };
        let passwd = rows(&passwd);
        let groups = rows(&groups);
        let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
        let missing =
            |name: &str, file| DriverError::invalid(format!("{name:?} is not in {}", etc.join(file).display()));

        let listed = passwd.iter().find_map(|row| match &row[..] {
            [name, _, uid, gid, _, home, ..] if name == user || uid == user => {
                Some((name.as_str(), number(uid)?, number(gid)?, home.as_str()))
            }
            _ => None,
        });
        let unlisted = number(user).or((user == "nobody").then_some(NOBODY)).map(|id| (user, id, id, "/"));
        let (name, uid, mut gid, home) = listed.or(unlisted).ok_or_else(|| missing(user, "passwd"))?;
        if let Some(group) = group {
            let listed = groups.iter().find(|row| row[0] == group).and_then(|row| number(row.get(2)?));
            gid = listed.or(number(group)).ok_or_else(|| missing(group, "group"))?;
        }
        let joined =
            groups.iter().filter(|row| row.get(3).is_some_and(|members| members.split(',').any(|m| m == name)));
        let groups = [gid].into_iter().chain(joined.filter_map(|row| number(row.get(2)?))).collect();
        Ok(Self { name: name.into(), home: home.into(), uid, gid, groups })
    }

    pub fn ids(&self) -> (u32, u32) {
        (self.uid, self.gid)
    }
}
