//! Reads archives.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::EntryType;
use tokio_util::sync::CancellationToken;

use crate::Limits;
use crate::beneath::Dir;
use crate::compression::Compression;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::tree::{Attributes, Content, Purpose, Tree};

/// The library holds an entry's long names and attributes in memory.
const TAR_HEADER_BYTES_MAX: u64 = 1 << 20;
const LINK_BYTES_MAX: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Tar(Compression),
    Zip,
    Single(Compression),
}

/// An extension comes before those that it ends with.
const FORMATS: [(&str, Format); 14] = [
    ("tar.gz", Format::Tar(Compression::Gzip)),
    ("tgz", Format::Tar(Compression::Gzip)),
    ("tar.bz2", Format::Tar(Compression::Bzip2)),
    ("tbz2", Format::Tar(Compression::Bzip2)),
    ("tar.xz", Format::Tar(Compression::Xz)),
    ("txz", Format::Tar(Compression::Xz)),
    ("tar.zst", Format::Tar(Compression::Zstd)),
    ("tzst", Format::Tar(Compression::Zstd)),
    ("tar", Format::Tar(Compression::None)),
    ("zip", Format::Zip),
    ("gz", Format::Single(Compression::Gzip)),
    ("bz2", Format::Single(Compression::Bzip2)),
    ("xz", Format::Single(Compression::Xz)),
    ("zst", Format::Single(Compression::Zstd)),
];

impl Format {
    /// Goes by the `archive` option, or else by the name. Also gives the name without that format's extension.
    pub fn choose<'a>(option: Option<&str>, name: &'a str) -> Result<(Option<Self>, &'a str)> {
        let stem = |extension: &str| name.strip_suffix(extension)?.strip_suffix('.');
        let found = match option.unwrap_or_default().to_lowercase().as_str() {
            "false" | "f" | "0" | "-" => None,
            "" | "true" | "t" | "1" => FORMATS.iter().find(|(extension, _)| stem(extension).is_some()),
            named => Some(FORMATS.iter().find(|(extension, _)| *extension == named).ok_or_else(|| {
                let known = FORMATS.map(|(extension, _)| extension).join(", ");
                Error::refused(format!("the option `archive` must be false or one of {known}"))
            })?),
        };
        Ok(found.map_or((None, name), |(extension, format)| (Some(*format), stem(extension).unwrap_or(name))))
    }

    /// `name` is for a format that holds one file and no name.
    pub fn unpack(self, file: File, name: &str, tree: &mut Tree) -> Result<()> {
        let input = BufReader::new(file);
        match self {
            Self::Zip => read_zip(input, tree),
            Self::Single(compression) => {
                tree.add(name.as_ref(), Content::File(&mut compression.decode(input)), Attributes::with_mode(0o644))
            }
            Self::Tar(compression) => {
                let mut stream = compression.decode(input);
                read_tar(&mut stream, tree)?;
                // The stream's own checksum comes last.
                Ok(tree.discard(&mut stream)?)
            }
        }
    }
}

/// Keeps modes, owners, times and links, and has synced them when it returns. Devices and pipes are left out.
///
/// An archive without its end marker is an error, since its sender may have died between two files.
pub fn unpack_tar(reader: impl Read, root: &Path, limits: &Limits) -> Result<(), Error> {
    let open = || Dir::trusted(root).map_err(|error| Error::from(error).within(root.display()));
    let mut tree = Tree::new(open()?, Purpose::Copy, Meter::new(limits.clone(), CancellationToken::new()));
    if !read_tar(reader, &mut tree)? {
        return Err(cut_short().into());
    }
    tree.finish()?;
    rustix::fs::syncfs(open()?.0).map_err(Error::failed)
}

fn cut_short() -> io::Error {
    io::Error::other("the archive is cut short")
}

/// What may be read from now on, and whether the input has ended.
struct Ration<'a, R> {
    input: R,
    left: &'a Cell<u64>,
    has_ended: &'a Cell<bool>,
}

impl<R: Read> Read for Ration<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.has_ended.set(self.has_ended.get() || count == 0 && !buffer.is_empty());
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(|| Error::refused("an entry's header is too large"))?);
        Ok(count)
    }
}

/// Fails in place of ending early, so that half a file is never put in place.
struct Whole<R>(io::Take<R>);

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(cut_short()),
            count => Ok(count),
        }
    }
}

/// Says whether the end marker was there.
fn read_tar(input: impl Read, tree: &mut Tree) -> Result<bool> {
    let left = Cell::new(TAR_HEADER_BYTES_MAX);
    let has_ended = Cell::new(false);
    let mut archive = tar::Archive::new(Ration { input, left: &left, has_ended: &has_ended });
    // The library's text can quote what it read, which may be anything.
    let unreadable = |error: io::Error| match error.downcast::<Error>() {
        Ok(refusal) => refusal,
        Err(error) => {
            Error::failed(format!("it cannot be read as tar: {:.80}", error.to_string().escape_debug().to_string()))
        }
    };
    for entry in archive.entries()? {
        let entry = entry.map_err(unreadable)?;
        left.set(u64::MAX);
        let header = entry.header();
        let path = entry.path()?.into_owned();
        let size = entry.size();
        let kind = header.entry_type();
        let link = entry.link_name()?.unwrap_or_default().into_owned();
        let id = |id: io::Result<u64>| id.ok()?.try_into().ok();
        let attributes = Attributes {
            mode: header.mode().unwrap_or(0o644),
            owner: (id(header.uid()), id(header.gid())),
            modified: header.mtime().ok().and_then(|seconds| seconds.try_into().ok()),
        };
        let is_named_as_dir = entry.path_bytes().ends_with(b"/");
        let mut data = Whole(entry.take(size));
        let content = match kind {
            EntryType::Directory => Content::Dir,
            EntryType::Regular if is_named_as_dir => Content::Dir,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Content::File(&mut data),
            EntryType::Symlink => Content::Symlink(link),
            EntryType::Link => Content::HardLink(link),
            _ => Content::Special,
        };
        // `git archive` begins with a comment, which is no part of the tree.
        if kind != EntryType::XGlobalHeader {
            tree.add(&path, content, attributes)?;
        }
        tree.discard(&mut data)?;
        left.set(TAR_HEADER_BYTES_MAX);
    }
    Ok(!has_ended.get())
}

fn read_zip(input: BufReader<File>, tree: &mut Tree) -> Result<()> {
    let unreadable = |error| Error::failed(format!("it cannot be read as zip: {error}"));
    let mut archive = zip::ZipArchive::new(input).map_err(unreadable)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(unreadable)?;
        // Many programs write UTF-8 without saying so, and some on Windows write backslashes.
        let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name()).replace('\\', "/");
        let is_dir = name.ends_with('/');
        let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).unwrap_or(0o644);
        let attributes = Attributes::with_mode(if is_dir { mode | (mode & 0o444) >> 2 } else { mode });
        let content = if is_dir {
            Content::Dir
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.by_ref().take(LINK_BYTES_MAX).read_to_end(&mut target)?;
            Content::Symlink(PathBuf::from(OsStr::from_bytes(&target)))
        } else {
            Content::File(&mut entry)
        };
        tree.add(name.as_ref(), content, attributes)?;
    }
    Ok(())
}
