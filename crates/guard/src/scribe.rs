//! Writes the guard's memory on a thread of its own, since the data directory may hang.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Page {
    /// Empty stands for no file.
    wanted: Vec<u8>,
    written: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Scribe {
    page: Mutex<Page>,
    changed: Condvar,
}

impl Scribe {
    /// `present` is what the file holds now.
    pub fn start(path: PathBuf, present: Vec<u8>) -> io::Result<Arc<Self>> {
        let page = Page { wanted: present.clone(), written: Some(present) };
        let scribe = Arc::new(Self { page: page.into(), ..Self::default() });
        let writing = scribe.clone();
        thread::Builder::new().spawn(move || writing.write_forever(&path))?;
        Ok(scribe)
    }

    fn lock(&self) -> MutexGuard<'_, Page> {
        self.page.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the file holds `content` within `patience`. If not, it will later.
    pub fn keep(&self, content: Vec<u8>, patience: Duration) -> bool {
        let mut page = self.lock();
        page.wanted.clone_from(&content);
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(page, patience, |page| page.written.as_ref() != Some(&content));
        waited.is_ok_and(|(_, waited)| !waited.timed_out())
    }

    /// Nothing is synced: the file is of no use after a reboot.
    fn write_forever(&self, path: &Path) {
        let is_current = |page: &mut Page| page.written.as_ref() == Some(&page.wanted);
        while let Ok(mut page) = self.changed.wait_while(self.lock(), is_current) {
            let content = page.wanted.clone();
            let draft = path.with_extension("new");
            page.written = None;
            drop(page);
            let outcome = match content.is_empty() {
                true => fs::remove_file(path),
                false => fs::write(&draft, &content).and_then(|()| fs::rename(draft, path)),
            };
            match outcome {
                Ok(()) => self.lock().written = Some(content),
                Err(error) => {
                    tracing::error!(%error, "the guard cannot write its memory");
                    thread::sleep(RETRY_INTERVAL);
                }
            }
            self.changed.notify_all();
        }
    }
}
