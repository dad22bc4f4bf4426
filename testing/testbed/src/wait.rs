//! Waiting for what must happen, and watching for what must not.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far longer than anything takes, since tests share a machine and do not judge speed.
static PATIENCE_SECONDS: AtomicU64 = AtomicU64::new(45);
const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn patience() -> u64 {
    PATIENCE_SECONDS.load(Ordering::Relaxed)
}

/// For the rest of this scenario, which has a process of its own.
pub(crate) fn set_patience(seconds: u64) {
    PATIENCE_SECONDS.store(seconds, Ordering::Relaxed);
}

/// What a condition may return.
pub trait Attempt {
    type Found;
    fn found(self) -> Result<Self::Found, String>;
}

impl Attempt for bool {
    type Found = ();
    fn found(self) -> Result<(), String> {
        self.then_some(()).found()
    }
}

impl<T> Attempt for Option<T> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T> Attempt for Result<T, String> {
    type Found = T;
    fn found(self) -> Self {
        self
    }
}

#[track_caller]
pub fn until<A: Attempt>(what: &str, attempt: impl FnMut() -> A) -> A::Found {
    until_within(patience(), what, attempt)
}

#[track_caller]
pub fn until_within<A: Attempt>(seconds: u64, what: &str, mut attempt: impl FnMut() -> A) -> A::Found {
    let began = Instant::now();
    loop {
        match attempt().found() {
            Ok(found) => return found,
            Err(why) if began.elapsed().as_secs() >= seconds => panic!("waited {seconds} s until {what}. {why}"),
            // A long wait is for something slow, which needs the processor more.
            Err(_) => sleep((began.elapsed() / 200).clamp(INTERVAL, INTERVAL * 10)),
        }
    }
}

#[track_caller]
pub fn for_a_while(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while began.elapsed().as_secs() < seconds {
        assert!(holds(), "after {:.1?} it was no longer so that {what}", began.elapsed());
        sleep(INTERVAL);
    }
}

/// A test that has failed still has its report to write.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
