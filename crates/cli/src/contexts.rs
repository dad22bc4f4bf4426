//! Named ways to reach a cluster, which each user keeps in `~/.config/pannier/contexts`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pannier_host::write_durably;
use pannier_model::{Secret, is_plain_name};
use serde::{Deserialize, Serialize};

/// How to reach one cluster, and who to be there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Context {
    pub address: String,
    pub token: Option<Secret>,
    /// A PEM file.
    pub authority: Option<PathBuf>,
    /// The name to expect in the agent's certificate.
    pub server_name: Option<String>,
}

/// The directory, which only its owner can read.
pub struct Contexts(PathBuf);

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Contexts {
    /// The one that `cluster init` and `cluster join` store for root.
    pub const LOCAL: &str = "local";

    pub fn of_this_user() -> io::Result<Self> {
        let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let base = chosen.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let homeless = || io::Error::other("this user has no home directory to keep contexts in; set HOME");
        Ok(Self(base.ok_or_else(homeless)?.join("pannier/contexts")))
    }

    fn file(&self, name: &str, extension: &str) -> io::Result<PathBuf> {
        if !is_plain_name(name) {
            return Err(io::Error::other(format!("a context's name has letters, digits, - and _, unlike {name:?}")));
        }
        Ok(self.0.join(name).with_extension(extension))
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(at(&self.0))?;
        write_durably(file, content).map_err(at(file))
    }

    pub fn get(&self, name: &str) -> io::Result<Context> {
        let file = self.file(name, "json")?;
        let text = unless_absent(pannier_text::read(&file)).map_err(at(&file))?;
        let unknown = || format!("there is no context {name:?}; `pannier context list` shows those that there are");
        // The parser's own message may quote the token.
        let damaged =
            |error: serde_json::Error| format!("{} is not a context, at line {}", file.display(), error.line());
        let context = text.ok_or_else(unknown).and_then(|text| serde_json::from_str(&text).map_err(damaged));
        context.map_err(io::Error::other)
    }

    pub fn put(&self, name: &str, context: &Context) -> io::Result<()> {
        self.write(&self.file(name, "json")?, &serde_json::to_vec_pretty(context)?)
    }

    /// Stores a context's own copy of an authority, and returns its path.
    pub fn put_authority(&self, name: &str, certificates: &str) -> io::Result<PathBuf> {
        let file = self.file(name, "pem")?;
        self.write(&file, certificates.as_bytes()).map(|()| file)
    }

    /// It is no error if there is none.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        let mut files = vec![self.file(name, "json")?, self.file(name, "pem")?];
        if self.current()?.is_some_and(|current| current == name) {
            files.insert(0, self.choice_file());
        }
        files.iter().try_for_each(|file| unless_absent(fs::remove_file(file)).map(drop).map_err(at(file)))
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let entries = unless_absent(fs::read_dir(&self.0)).map_err(at(&self.0))?.into_iter().flatten().flatten();
        let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned());
        let mut names: Vec<_> = entries.filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    fn choice_file(&self) -> PathBuf {
        self.0.join("current")
    }

    /// The name of the one that commands use when they are given no address.
    pub fn current(&self) -> io::Result<Option<String>> {
        let file = self.choice_file();
        // A user who has kept another's HOME, as under `su`, has no contexts there.
        if !file.exists() {
            return Ok(None);
        }
        Ok(Some(pannier_text::read(&file).map_err(at(&file))?.trim().to_owned()))
    }

    pub fn select(&self, name: &str) -> io::Result<()> {
        self.get(name)?;
        self.write(&self.choice_file(), name.as_bytes())
    }
}
