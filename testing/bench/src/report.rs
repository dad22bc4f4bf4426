//! Prints each figure as it is measured, and holds it to its target.

use std::process::ExitCode;
use std::time::Duration;

#[derive(Default)]
pub struct Report {
    missed: Vec<String>,
}

impl Report {
    pub fn heading(&self, text: &str) {
        println!("\n{text}");
    }

    pub fn note(&self, name: &str, value: f64, unit: &str) {
        println!("  {name:<62} {:>9} {unit}", rounded(value));
    }

    pub fn at_most(&mut self, name: &str, value: f64, limit: f64, unit: &str) {
        let is_met = value <= limit;
        self.note(name, value, &format!("{unit:<6} {} {limit}", if is_met { "within" } else { "MISSES" }));
        self.missed.extend((!is_met).then(|| name.to_owned()));
    }

    pub fn verdict(&self) -> ExitCode {
        if self.missed.is_empty() {
            println!("\nEvery target is met.");
            return ExitCode::SUCCESS;
        }
        println!("\nMissed: {}", self.missed.join("; "));
        ExitCode::FAILURE
    }
}

fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 || value >= 100.0 { 0 } else { 2 };
    format!("{value:.decimals$}")
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The least of the times that this share of them does not exceed.
pub fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort_unstable();
    times.get(((times.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(Duration::MAX)
}
