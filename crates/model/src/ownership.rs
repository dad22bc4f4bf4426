//! Who owns a volume's top directory.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is unset is left as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ownership {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<FileMode>,
}

impl Ownership {
    /// At least one of the three is given.
    pub fn is_set(self) -> bool {
        self != Self::default()
    }

    /// Takes from the other whatever this one leaves open.
    pub fn or(self, other: Self) -> Self {
        Self { uid: self.uid.or(other.uid), gid: self.gid.or(other.gid), mode: self.mode.or(other.mode) }
    }

    /// Why the kernel would not do what it says.
    pub fn problem(self) -> Option<&'static str> {
        // To the kernel this number means "leave it".
        [self.uid, self.gid].contains(&Some(u32::MAX)).then_some("uid and gid must be less than 4294967295")
    }
}

/// Permission bits. They are always spelt as octal text, so that 750 cannot be taken for a decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct FileMode(u32);

/// The text is no mode such as `0750`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected three or four octal digits in quotes, such as \"0750\"")]
pub struct NotAFileMode;

impl FileMode {
    /// As `chmod` takes them.
    pub fn bits(self) -> u32 {
        self.0
    }
}

impl FromStr for FileMode {
    type Err = NotAFileMode;

    fn from_str(text: &str) -> Result<Self, NotAFileMode> {
        let is_digits = text.len() >= 3 && text.bytes().all(|byte| byte.is_ascii_digit());
        u32::from_str_radix(text, 8).ok().filter(|bits| is_digits && *bits <= 0o7777).map(Self).ok_or(NotAFileMode)
    }
}

impl TryFrom<String> for FileMode {
    type Error = NotAFileMode;

    fn try_from(text: String) -> Result<Self, NotAFileMode> {
        text.parse()
    }
}

impl From<FileMode> for String {
    fn from(mode: FileMode) -> Self {
        mode.to_string()
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}
