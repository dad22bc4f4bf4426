//! A job's `artifact` block, from its source to its destination.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::{Component, Path, PathBuf};

use pannier_model::ArtifactMode;
use reqwest::Url;
use tokio_util::sync::CancellationToken;

use crate::archive::Format;
use crate::beneath::{Dir, Owner, split};
use crate::checksum::Checksum;
use crate::compression::Compression;
use crate::error::{Error, Result, blocking};
use crate::limits::Meter;
use crate::source::{Place, Remote, Source, decoded, shown};
use crate::tree::{Purpose, Tree};
use crate::{Limits, git, http};

const CHECKSUM_LIST_BYTES_MAX: u64 = 16 << 20;

/// Already interpolated. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Request {
    pub source: String,
    /// Relative to the task's directory, even with a leading slash, unless it is a path in the allocation's.
    pub destination: String,
    pub mode: ArtifactMode,
    pub options: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub is_insecure: bool,
    /// A user and a group for all that is made.
    pub owner: Option<(u32, u32)>,
}

/// Writes only below directories that exist in `alloc_dir`, such as `task_dir`. No task may write to `alloc_dir` itself.
///
/// Nothing is put in place before its checksum is verified. After an error or a cancellation, some whole files of an
/// archive may be there, and the next call replaces them.
pub async fn fetch(request: &Request, alloc_dir: &Path, task_dir: &Path, limits: &Limits) -> Result<(), Error> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let fetched = async {
        let mut source = Source::parse(&request.source, &request.options)?;
        let is_file = request.mode == ArtifactMode::File;
        // In go-getter's notation, a file of a repository follows its address after a single slash.
        if let Place::Git(remote) = &mut source.place
            && let Some((address, name)) = remote.address.rsplit_once('/')
            && is_file
            && source.subdir.is_empty()
        {
            (remote.address, source.subdir) = (address.into(), decoded(name));
        }
        let (top, path) = locate(&request.destination, alloc_dir, task_dir)?;
        let target = Target {
            top,
            path,
            alloc_dir: alloc_dir.into(),
            subdir: source.subdir.clone(),
            owner: request.owner.unzip(),
            is_file,
            abandoned,
        };
        match &source.place {
            Place::Http(url) => from_http(url, &source, request, target, limits).await,
            Place::Git(remote) => from_git(remote, &source, request, target, limits).await,
        }
    };
    fetched.await.map_err(|error| error.within(shown(&request.source)))
}

async fn from_http(url: &Url, source: &Source, request: &Request, target: Target, limits: &Limits) -> Result<()> {
    let last = decoded(url.path().rsplit('/').next().unwrap_or_default());
    let (format, stem) = Format::choose(source.option("archive"), &last)?;
    let name = source.option("filename").unwrap_or(stem);
    let name = if target.is_file { "file" } else { name }.to_owned();
    if !matches!(format, Some(Format::Tar(_) | Format::Zip)) {
        if request.mode == ArtifactMode::Dir || !source.subdir.is_empty() {
            return Err(Error::refused("mode \"dir\" and a part after // need a repository, or a tar or zip archive"));
        }
        if name.is_empty() {
            return Err(Error::refused("the URL names no file; set the option `filename`, or mode \"file\""));
        }
    }
    let checksum = match source.option("checksum").map(|text| (text, text.strip_prefix("file:"))) {
        Some((_, Some(list))) => {
            let found = listed_checksum(list, url, request, &target.alloc_dir, limits).await;
            Some(found.map_err(|error| error.within(format_args!("the checksum file {}", shown(list))))?)
        }
        Some((text, None)) => Some(Checksum::parse(text)?),
        None => None,
    };
    let mut file = http::download(url, &request.headers, request.is_insecure, &target.alloc_dir, limits).await?;
    let limits = if format.is_some() { limits.clone() } else { Limits::NONE };
    blocking(move || {
        if let Some(checksum) = checksum {
            checksum.verify(&mut file, &mut Meter::new(Limits::NONE, target.abandoned.clone()))?;
            file.rewind()?;
        }
        target.write(limits, |tree| format.unwrap_or(Format::Single(Compression::None)).unpack(file, &name, tree))
    })
    .await
}

async fn listed_checksum(list: &str, of: &Url, request: &Request, dir: &Path, limits: &Limits) -> Result<Checksum> {
    let Place::Http(url) = Source::parse(list, &BTreeMap::new())?.place else {
        return Err(Error::refused("expected an http or https URL"));
    };
    // The headers may hold a secret that is meant for the artifact's server only.
    let headers = if url.origin() == of.origin() { request.headers.clone() } else { BTreeMap::new() };
    let file = http::download(&url, &headers, request.is_insecure, dir, limits).await?;
    let path = decoded(of.path());
    blocking(move || {
        let mut text = Vec::new();
        file.take(CHECKSUM_LIST_BYTES_MAX).read_to_end(&mut text)?;
        Checksum::find(&pannier_text::decode_lossy(&text).0, &path)
    })
    .await
}

async fn from_git(remote: &Remote, source: &Source, request: &Request, target: Target, limits: &Limits) -> Result<()> {
    let clone = git::clone(remote, source, request.is_insecure, &target.alloc_dir, limits).await?;
    let keeps_history = target.subdir.is_empty();
    blocking(move || target.write(Limits::NONE, |tree| git::copy(clone.path(), keeps_history, tree))).await
}

/// The destination, as one of the directories at the top of the allocation's and a path below that.
///
/// The top itself is the agent's, which trusts what it finds there.
fn locate(destination: &str, alloc_dir: &Path, task_dir: &Path) -> Result<(PathBuf, PathBuf)> {
    let outside =
        || Error::refused(format!("the destination {destination:?} is outside alloc/ and the tasks' directories"));
    let is_complete = Path::new(destination).starts_with(alloc_dir);
    let whole = if is_complete { destination.into() } else { task_dir.join(destination.trim_start_matches('/')) };
    let mut path = PathBuf::new();
    for part in whole.strip_prefix(alloc_dir).map_err(|_| outside())?.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if !path.pop() => return Err(outside()),
            _ => {}
        }
    }
    let mut names = path.iter();
    let name = names.next().ok_or_else(outside)?;
    let top = alloc_dir.join(name);
    let is_hidden = name.as_encoded_bytes().starts_with(b".");
    let is_open = top == task_dir || !is_hidden && top.symlink_metadata().is_ok_and(|found| found.is_dir());
    if is_open { Ok((top, names.collect())) } else { Err(outside()) }
}

struct Target {
    alloc_dir: PathBuf,
    top: PathBuf,
    path: PathBuf,
    is_file: bool,
    subdir: String,
    owner: Owner,
    abandoned: CancellationToken,
}

impl Target {
    fn write(self, limits: Limits, fill: impl FnOnce(&mut Tree) -> Result<()>) -> Result<()> {
        let open = || -> Result<_> {
            let file = self.is_file.then(|| split(&self.path)).transpose()?;
            let dir = file.map_or(&*self.path, |(parent, _)| parent);
            let (dir, _) = Dir::trusted(&self.top)?.make_dirs(dir, self.owner)?;
            Ok((dir, file.map(|(_, name)| name.to_owned())))
        };
        let (dir, only_file) = open().map_err(|error| error.within(format_args!("the destination {:?}", self.path)))?;
        let tree = Tree::new(dir, Purpose::Artifact(self.owner), Meter::new(limits, self.abandoned));
        let mut tree = tree.keeping(&self.subdir, only_file)?;
        fill(&mut tree)?;
        tree.finish()
    }
}
