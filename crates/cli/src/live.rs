//! Progress that is redrawn in place. In a pipe it prints nothing, and the plain lines tell the story.

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::terminal::{DRAWN, erase, erasure, harmless, write_raw};

const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 4] = ['|', '/', '-', '\\'];

/// A line that wrapped or scrolled away could not be drawn over. Beyond ASCII, a character may take two columns.
fn fitted(text: &str, (columns, rows): (usize, usize)) -> Vec<String> {
    let fit = |line: &str| {
        let mut used = 0;
        let fits = |each: &char| {
            used += if each.is_ascii() { 1 } else { 2 };
            used < columns
        };
        line.chars().take_while(fits).collect()
    };
    harmless(text).replace('\t', " ").lines().take(rows.saturating_sub(1)).map(fit).collect()
}

fn screen() -> Option<(usize, usize)> {
    let can_move = io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| can_move)?;
    Some(if size.ws_col == 0 || size.ws_row == 0 { (80, 24) } else { (size.ws_col.into(), size.ws_row.into()) })
}

/// `[#####---------------]  25%`
pub fn bar(done: i64, total: i64) -> String {
    const WIDTH: usize = 20;
    let percent = (i128::from(done) * 100 / i128::from(total.max(1))).clamp(0, 100) as usize;
    format!("[{:-<WIDTH$}] {percent:3}%", "#".repeat(percent * WIDTH / 100))
}

/// One wait. What it shows is erased when it ends.
pub struct Live {
    title: String,
    began: Instant,
}

impl Live {
    pub fn new(title: impl ToString) -> Self {
        Self { title: title.to_string(), began: Instant::now() }
    }

    /// Whether details are worth fetching.
    pub fn is_seen() -> bool {
        screen().is_some()
    }

    pub async fn during<T>(&self, details: &str, work: impl Future<Output = T>) -> T {
        let draw = async {
            while let Some(screen) = screen() {
                tokio::time::sleep(FRAME).await;
                let elapsed = self.began.elapsed();
                let mark = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
                let lines = fitted(&format!("{mark} {} ({}s)\n{details}", self.title, elapsed.as_secs()), screen);
                let frame = lines.iter().fold(erasure(), |frame, line| frame + line + "\n");
                DRAWN.store(lines.len(), Ordering::Relaxed);
                let _ = write_raw(io::stdout(), frame.as_bytes());
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            never = draw => never,
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        erase();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_keeps_its_width_whatever_the_figures() {
        assert_eq!(bar(1, 4), "[#####---------------]  25%");
        assert_eq!([bar(i64::MAX, 1), bar(-1, 0)], ["[####################] 100%", "[--------------------]   0%"]);
    }

    #[test]
    fn no_line_wraps_scrolls_or_drives_the_terminal() {
        assert_eq!(fitted("abcdefghij\n数据库数据\n\u{1b}[2J\nbelow", (8, 4)), ["abcdefg", "数据库", "\\u001b["]);
    }
}
