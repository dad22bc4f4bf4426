//! The process's log, and those who follow it. It holds only Pannier's own lines: libraries' may show requests, and so
//! secrets.

mod line;

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::broadcast::{self, error::RecvError};
use tracing::callsite::rebuild_interest_cache;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

pub use self::line::{Format, Line};

/// Set for a child whose lines go into the same log, if that is JSON.
pub const JSON_VARIABLE: &str = "PANNIER_LOG_JSON";
/// How far a follower may fall behind before it misses lines.
const LINES_KEPT: usize = 512;

struct Levels {
    written: LevelFilter,
    followed: Vec<LevelFilter>,
}

static LEVELS: Mutex<Levels> = Mutex::new(Levels { written: LevelFilter::OFF, followed: Vec::new() });
static FORMAT: OnceLock<Format> = OnceLock::new();
static FOLLOWERS: LazyLock<broadcast::Sender<Arc<Line>>> = LazyLock::new(|| broadcast::Sender::new(LINES_KEPT));

fn levels() -> MutexGuard<'static, Levels> {
    LEVELS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn most_wanted() -> LevelFilter {
    let levels = levels();
    levels.followed.iter().copied().fold(levels.written, Ord::max)
}

/// A line that nobody wants then costs one comparison.
fn change_levels(change: impl FnOnce(&mut Levels)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    change(&mut levels());
    rebuild_interest_cache();
}

/// `write` takes whole lines. Call it once.
pub fn install(level: LevelFilter, format: Format, write: impl Fn(&str) + Send + Sync + 'static) {
    FORMAT.get_or_init(|| format);
    set_level(level);
    tracing_subscriber::registry().with(Sink(write)).init();
}

pub fn set_level(level: LevelFilter) {
    change_levels(|levels| levels.written = level);
}

pub fn format() -> Format {
    FORMAT.get().copied().unwrap_or_default()
}

struct Sink<W>(W);

impl<S: Subscriber, W: Fn(&str) + 'static> Layer<S> for Sink<W> {
    fn enabled(&self, source: &Metadata, _: Context<S>) -> bool {
        source.is_event() && source.target().starts_with("pannier") && *source.level() <= most_wanted()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(most_wanted())
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let line = Line::of(event);
        let (is_written, is_followed) = {
            let levels = levels();
            (line.level <= levels.written, !levels.followed.is_empty())
        };
        if is_written {
            self.0(&line.render(format()));
        }
        if is_followed {
            let _just_left = FOLLOWERS.send(line.into());
        }
    }
}

/// Gets each line from now on, at a level of its own. The log never waits for it.
pub struct Follower {
    level: LevelFilter,
    lines: broadcast::Receiver<Arc<Line>>,
}

impl Follower {
    pub fn new(level: LevelFilter) -> Self {
        let lines = FOLLOWERS.subscribe();
        change_levels(|levels| levels.followed.push(level));
        Self { level, lines }
    }

    /// It can be cancelled without loss.
    pub async fn next(&mut self) -> Arc<Line> {
        loop {
            match self.lines.recv().await {
                Ok(line) if line.level <= self.level => return line,
                Ok(_) => {}
                Err(RecvError::Lagged(count)) => {
                    let message = format!("{count} lines are missing here, because they were read too slowly");
                    return Line::new(Level::WARN, message).into();
                }
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        change_levels(|Levels { followed, .. }| {
            if let Some(at) = followed.iter().position(|level| *level == self.level) {
                followed.swap_remove(at);
            }
        });
    }
}
