//! Copying one volume to another: most of it while it is in use, and the rest once it is not.

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use pannier_linux::mounts;
use pannier_model::{CopyProgram, Span, Timestamp};

use crate::program::Run;
use crate::{Control, Data, Error, Result, device, tree};

/// A file's times come from its storage's clock, which may be behind.
const CLOCK_MARGIN: Span = Span::minutes(10);
/// rsync's, when some files could not be read or were deleted meanwhile.
const PARTIAL: [Option<i32>; 2] = [Some(23), Some(24)];

fn unlike() -> Error {
    Error::Refused("one volume is mounted as a block device, and the other is not".into())
}

fn rsync<'a>(from: &Path, into: &Path, control: &'a Control, options: &[&str]) -> Run<'a> {
    let mut run = Run::of(CopyProgram::Rsync, control);
    run.command.args(["--archive", "--hard-links", "--acls", "--xattrs", "--sparse", "--numeric-ids", "--inplace"]);
    // Times are compared to the nanosecond.
    run.command.args(["--modify-window=-1", "--info=progress2", "--no-human-readable"]);
    run.command.args(options).arg(from.join("")).arg(into);
    run
}

fn mirror(from: &Path, into: &Path, control: &Control) -> Result<crate::program::Ended> {
    let protect = format!("--filter=protect /{}", tree::LOST_AND_FOUND);
    let take = |line: &str| {
        let mut figures = line.split_whitespace().map(|word| word.trim_end_matches('%').parse::<i64>());
        if let (Some(Ok(bytes)), Some(Ok(percent))) = (figures.next(), figures.next()) {
            control.set_progress(bytes, bytes.saturating_mul(100).checked_div(percent).unwrap_or(0));
        }
    };
    rsync(from, into, control, &["--delete", &protect]).follow(take, |_| false)
}

/// What it leaves may be torn in any way. The last copy mends that.
pub fn copy_first(from: &Data, into: &Data, control: &Control) -> Result {
    match (from, into) {
        (Data::Device(from), Data::Device(into)) => device::copy(from, into, control),
        (Data::Files(from), Data::Files(into)) => {
            // From then on a write through a mapping changes its file's time too.
            mounts::sync(from)?;
            let ended = mirror(from, into, control)?;
            if !PARTIAL.contains(&ended.code) {
                ended.success()?;
            }
            Ok(mounts::sync(into)?)
        }
        _ => Err(unlike()),
    }
}

/// Returns once the target is like the source, and on its disk. The contents of each file that has changed since
/// `doubted_from` are compared, since one that was written as it was copied may have the right size and time.
pub fn copy_last(from: &Data, into: &Data, doubted_from: Option<Timestamp>, control: &Control) -> Result {
    match (from, into) {
        (Data::Device(from), Data::Device(into)) => device::copy(from, into, control),
        (Data::Files(from), Data::Files(into)) => {
            mirror(from, into, control)?.success()?;
            if let Some(since) = doubted_from {
                compare_recent(from, into, since, control)?;
            }
            Ok(mounts::sync(into)?)
        }
        _ => Err(unlike()),
    }
}

fn compare_recent(from: &Path, into: &Path, since: Timestamp, control: &Control) -> Result {
    let earliest = (since.0 - CLOCK_MARGIN.0) / Span::secs(1).0;
    let (reader, writer) = io::pipe()?;
    let mut run = rsync(from, into, control, &["--checksum", "--from0", "--files-from=-"]);
    run.command.stdin(reader);
    let list = move || {
        let mut names = BufWriter::new(writer);
        tree::walk(from, control, |path, file| {
            // rsync takes a name that begins with `#` or `;` for a comment.
            let name = [b"./", path.as_os_str().as_bytes(), b"\0"].concat();
            if file.is_file() && file.ctime() >= earliest { names.write_all(&name) } else { Ok(()) }
        })?;
        Ok(names.flush()?)
    };
    thread::scope(|scope| {
        let listing = scope.spawn(list);
        run.follow(|_| (), |_| false)?.success()?;
        listing.join().unwrap_or(Err(Error::Stopped))
    })
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn the_last_copy_mends_a_file_that_changed_without_a_new_size_or_time() {
        if !crate::is_installed(CopyProgram::Rsync) {
            assert!(std::env::var_os("CI").is_none(), "needs rsync");
            return println!("SKIPPED: needs rsync");
        }
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [source, target] = dirs.each_ref().map(|dir| dir.path());
        let [from, into] = [source, target].map(|dir| Data::Files(dir.into()));
        let control = Control::default();
        let names = ["table", "#odd\nname"];
        for name in names.into_iter().chain(["dropped"]) {
            fs::write(source.join(name), "old").unwrap();
        }
        copy_first(&from, &into, &control).unwrap();

        for path in names.map(|name| source.join(name)) {
            let time = fs::metadata(&path).unwrap().modified().unwrap();
            fs::write(&path, "new").unwrap();
            File::open(&path).unwrap().set_modified(time).unwrap();
        }
        fs::remove_file(source.join("dropped")).unwrap();
        copy_last(&from, &into, Some(Timestamp::default()), &control).unwrap();
        assert_eq!(names.map(|name| fs::read_to_string(target.join(name)).unwrap()), ["new"; 2]);
        assert!(!target.join("dropped").exists());
    }
}
