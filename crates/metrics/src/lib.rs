//! The numbers of one scrape, and how they are written for Nomad's clients and for Prometheus. No I/O.
//!
//! It keeps no registry: nearly every number is worked out when it is asked for, and Nomad's names fit no library's rules.

mod histogram;
mod json;
mod prometheus;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::histogram::Histogram;

/// Shared by the series that have the same.
#[derive(Clone, Debug, Default)]
pub struct Labels(Arc<[(&'static str, String)]>);

impl Labels {
    pub fn with(&self, name: &'static str, value: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([(name, value.to_string())]).collect())
    }
}

#[derive(Clone, Debug)]
enum Reading {
    Gauge(f64),
    Counter(f64),
    Histogram(Box<Histogram>),
}

#[derive(Debug)]
struct Family {
    help: &'static str,
    series: Vec<(Labels, Reading)>,
}

/// Names are spelt with dots, as in Nomad's JSON.
#[derive(Debug, Default)]
pub struct Sheet(BTreeMap<&'static str, Family>);

impl Sheet {
    pub fn gauge(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: impl Number) {
        self.add(name, help, labels, Reading::Gauge(value.float()));
    }

    pub fn counter(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: impl Number) {
        self.add(name, help, labels, Reading::Counter(value.float()));
    }

    pub fn histogram(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: &Histogram) {
        self.add(name, help, labels, Reading::Histogram(value.clone().into()));
    }

    fn add(&mut self, name: &'static str, help: &'static str, labels: &Labels, reading: Reading) {
        self.0.entry(name).or_insert(Family { help, series: Vec::new() }).series.push((labels.clone(), reading));
    }

    /// The series that have none of the `private` labels, and those without the label `dropped`.
    pub fn without(&self, private: &[&str], dropped: &str) -> Self {
        let mut rest = Self::default();
        for (name, family) in &self.0 {
            for (Labels(labels), reading) in &family.series {
                if labels.iter().all(|(label, _)| !private.contains(label)) {
                    let kept = Labels(labels.iter().filter(|(label, _)| *label != dropped).cloned().collect());
                    rest.add(name, family.help, &kept, reading.clone());
                }
            }
        }
        rest
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| is_wanted(name));
    }
}

pub trait Number {
    fn float(self) -> f64;
}

macro_rules! numbers {
    ($($kind:ty)*) => {$(
        impl Number for $kind {
            fn float(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(f64 i64 u32 u64 usize);

impl Number for bool {
    fn float(self) -> f64 {
        self.into()
    }
}
