//! Writes the entries of an archive or a repository below one directory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::fchown;
use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobMatcher};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use crate::beneath::{Dir, Owner, escape, split};
use crate::error::{Error, Result};
use crate::limits::Meter;

const CHUNK_BYTES: usize = 1 << 16;
static ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];

pub(crate) enum Content<'a> {
    Dir,
    File(&'a mut dyn Read),
    Symlink(PathBuf),
    /// To an earlier entry.
    HardLink(PathBuf),
    /// A device or a pipe, which is left out.
    Special,
}

#[derive(Clone, Copy)]
pub(crate) struct Attributes {
    pub mode: u32,
    pub owner: Owner,
    /// In seconds since 1970.
    pub modified: Option<i64>,
}

impl Attributes {
    pub const fn with_mode(mode: u32) -> Self {
        Self { mode, owner: (None, None), modified: None }
    }

    fn times(self) -> Option<Timestamps> {
        let time = Timespec { tv_sec: self.modified?, tv_nsec: 0 };
        Some(Timestamps { last_access: time, last_modification: time })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Entries get this owner and no set-ID bits, and directories that exist stay as they are.
    Artifact(Owner),
    /// Entries are as they were.
    Copy,
}

pub(crate) struct Tree {
    root: Dir,
    purpose: Purpose,
    meter: Meter,
    /// One pattern for each level of the part that is wanted.
    subdir: Vec<GlobMatcher>,
    matched: Option<PathBuf>,
    /// The name for the one file, if there must be only one.
    only_file: Option<OsString>,
    written: usize,
    made: BTreeSet<PathBuf>,
    /// Applied last, since writing into a directory needs its permission and changes its time.
    dirs: BTreeMap<PathBuf, Attributes>,
}

impl Tree {
    pub fn new(root: Dir, purpose: Purpose, meter: Meter) -> Self {
        let (subdir, matched, only_file, written, made, dirs) = <_>::default();
        Self { root, purpose, meter, subdir, matched, only_file, written, made, dirs }
    }

    pub fn keeping(self, subdir: &str, only_file: Option<OsString>) -> Result<Self> {
        let pattern = |name: &std::ffi::OsStr| Glob::new(&name.to_string_lossy()).map(|glob| glob.compile_matcher());
        let subdir = plain(Path::new(subdir))?.iter().map(pattern).collect::<Result<_, _>>();
        let subdir =
            subdir.map_err(|error| Error::refused(format!("the part after // is invalid: {}", error.kind())))?;
        Ok(Self { subdir, only_file, ..self })
    }

    pub fn add(&mut self, path: &Path, content: Content, attributes: Attributes) -> Result<()> {
        self.meter.add(1, 0)?;
        self.place(path, content, attributes).map_err(|error| Error::from(error).within(format_args!("{path:.200?}")))
    }

    /// Counts data that has to be read but is not kept.
    pub fn discard(&mut self, data: &mut dyn Read) -> io::Result<()> {
        each_chunk(data, &mut self.meter, |_| Ok(()))
    }

    pub fn finish(self) -> Result<()> {
        if self.written == 0 && matches!(self.purpose, Purpose::Artifact(_)) {
            let why = if self.subdir.is_empty() { "it holds no file" } else { "nothing matches the part after //" };
            return Err(Error::refused(why));
        }
        for (path, attributes) in self.dirs.iter().rev() {
            let dir = self.root.open(path, OFlags::DIRECTORY);
            let applied = dir.and_then(|dir| self.purpose.apply(&dir, *attributes));
            applied.map_err(|error| Error::from(error).within(format_args!("{path:?}")))?;
        }
        Ok(())
    }

    fn place(&mut self, path: &Path, content: Content, attributes: Attributes) -> io::Result<()> {
        let whole = plain(path)?;
        let purpose = self.purpose;
        let Some(mut path) = self.select(&whole)? else { return Ok(()) };
        match (&self.only_file, &content) {
            (_, Content::Special) | (Some(_), Content::Dir) => return Ok(()),
            (Some(name), Content::File(_)) if self.written == 0 => path = name.into(),
            (Some(_), _) => return Err(Error::refused("mode \"file\" needs exactly one plain file").into()),
            (None, Content::Dir) => {}
            (None, _) if path.as_os_str().is_empty() => path = split(&whole)?.1.into(),
            (None, _) => {}
        }
        self.written += 1;
        match content {
            Content::Special => Ok(()),
            Content::Dir => {
                self.make_dirs(&path)?;
                if self.made.contains(&path) || matches!(purpose, Purpose::Copy) && !path.as_os_str().is_empty() {
                    self.dirs.insert(path, attributes);
                }
                Ok(())
            }
            Content::File(data) => {
                let (parent, name) = split(&path)?;
                let dir = self.make_dirs(parent)?;
                dir.put_file(name, |file| {
                    fill(file, data, &mut self.meter).and_then(|()| purpose.apply(file, attributes))
                })
            }
            Content::Symlink(target) => {
                let (parent, name) = split(&path)?;
                let dir = self.make_dirs(parent)?;
                dir.put(name, |draft| {
                    fs::symlinkat(&target, &dir.0, draft)?;
                    purpose.apply_to_link(&dir, draft, attributes)
                })
            }
            Content::HardLink(target) => {
                let target = self.select(&plain(&target)?)?.ok_or_else(escape)?;
                let (parent, name) = split(&path)?;
                let (old_parent, old_name) = split(&target)?;
                let dir = self.make_dirs(parent)?;
                let old_dir = self.root.enter(old_parent)?;
                dir.put(name, |draft| Ok(fs::linkat(&old_dir.0, old_name, &dir.0, draft, AtFlags::empty())?))
            }
        }
    }

    /// What is left of a path below the wanted part, if it lies there.
    fn select(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        let mut names = path.iter();
        if !self.subdir.iter().all(|pattern| names.next().is_some_and(|name| pattern.is_match(name))) {
            return Ok(None);
        }
        let top: PathBuf = path.iter().take(self.subdir.len()).collect();
        let first = self.matched.get_or_insert_with(|| top.clone());
        if *first != top {
            return Err(Error::refused(format!("the part after // matches {first:?} too")));
        }
        Ok(Some(names.collect()))
    }

    fn make_dirs(&mut self, path: &Path) -> io::Result<Dir> {
        let (dir, made) = self.root.make_dirs(path, self.purpose.owner((None, None)))?;
        // The entry itself has been counted.
        self.meter.add(made.len().saturating_sub(1), 0)?;
        self.made.extend(made);
        Ok(dir)
    }
}

impl Purpose {
    fn owner(self, recorded: Owner) -> Owner {
        match self {
            Self::Artifact(owner) => owner,
            Self::Copy => recorded,
        }
    }

    /// An agent that is not the machine's root cannot give files away, and keeps a copy for itself.
    fn tolerate(self, owned: io::Result<()>) -> io::Result<()> {
        match (self, owned.as_ref().err().and_then(Errno::from_io_error)) {
            (Self::Copy, Some(Errno::PERM | Errno::INVAL)) => Ok(()),
            _ => owned,
        }
    }

    fn apply(self, file: &File, attributes: Attributes) -> io::Result<()> {
        let (uid, gid) = self.owner(attributes.owner);
        self.tolerate(fchown(file, uid, gid))?;
        let allowed = if matches!(self, Self::Copy) { 0o7777 } else { 0o1777 };
        fs::fchmod(file, Mode::from_raw_mode(attributes.mode & allowed))?;
        Ok(attributes.times().map_or(Ok(()), |times| fs::futimens(file, &times))?)
    }

    fn apply_to_link(self, dir: &Dir, name: &Path, attributes: Attributes) -> io::Result<()> {
        let (uid, gid) = self.owner(attributes.owner);
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        let uid = uid.map(Uid::from_raw_unchecked);
        let gid = gid.map(Gid::from_raw_unchecked);
        self.tolerate(fs::chownat(&dir.0, name, uid, gid, flags).map_err(Into::into))?;
        Ok(attributes.times().map_or(Ok(()), |times| fs::utimensat(&dir.0, name, &times, flags))?)
    }
}

/// Drops a leading slash, as tar does.
fn plain(path: &Path) -> io::Result<PathBuf> {
    let names = path.components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir));
    names.map(|part| if part == Component::ParentDir { Err(escape()) } else { Ok(part) }).collect()
}

/// Leaves holes, so that a sparse file does not grow on its way.
fn fill(mut file: &File, data: &mut dyn Read, meter: &mut Meter) -> io::Result<()> {
    each_chunk(data, meter, |chunk| {
        if chunk == ZEROS { file.seek_relative(CHUNK_BYTES as i64) } else { file.write_all(chunk) }
    })?;
    let end = file.stream_position()?;
    file.set_len(end)
}

pub(crate) fn each_chunk(
    data: &mut dyn Read,
    meter: &mut Meter,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut chunk = Vec::new();
    while data.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        meter.add(0, chunk.len())?;
        take(&chunk)?;
        chunk.clear();
    }
    Ok(())
}
