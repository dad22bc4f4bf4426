//! How long things took, in seconds.

use std::time::Duration;

/// From a mount on a local disk to the slowest of clouds.
const BOUNDS: [f64; 13] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// How many were at most each bound.
    within: [u64; BOUNDS.len()],
    pub(crate) count: u64,
    pub(crate) sum: f64,
    sum_of_squares: f64,
    pub(crate) least: f64,
    pub(crate) most: f64,
}

impl Histogram {
    pub fn observe(&mut self, took: Duration) {
        let seconds = took.as_secs_f64();
        self.within.iter_mut().zip(BOUNDS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        self.least = if self.count == 0 { seconds } else { self.least.min(seconds) };
        self.most = self.most.max(seconds);
        self.count += 1;
        self.sum += seconds;
        self.sum_of_squares += seconds * seconds;
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = (String, u64)> {
        BOUNDS.iter().map(f64::to_string).zip(self.within).chain([("+Inf".into(), self.count)])
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    /// That of a sample, as Nomad gives it.
    pub(crate) fn deviation(&self) -> f64 {
        ((self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count.max(2) - 1) as f64).sqrt()
    }
}
