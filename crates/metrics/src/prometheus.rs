//! Prometheus's text format, version 0.0.4.

use std::fmt::{self, Write};

use crate::{Labels, Reading, Sheet};

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (name, value)) in self.0.iter().enumerate() {
            let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            write!(f, "{}{name}=\"{value}\"", if at == 0 { '{' } else { ',' })?;
        }
        if self.0.is_empty() { Ok(()) } else { f.write_char('}') }
    }
}

impl Sheet {
    pub fn to_prometheus(&self) -> String {
        fmt::from_fn(|f| self.write_prometheus(f)).to_string()
    }

    fn write_prometheus(&self, text: &mut impl Write) -> fmt::Result {
        for (name, family) in &self.0 {
            let kind = match family.series.first() {
                Some((_, Reading::Counter(_))) => "counter",
                Some((_, Reading::Histogram(_))) => "histogram",
                _ => "gauge",
            };
            let name = name.replace('.', "_");
            writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", family.help)?;
            for (labels, reading) in &family.series {
                match reading {
                    Reading::Gauge(value) | Reading::Counter(value) => writeln!(text, "{name}{labels} {value}")?,
                    Reading::Histogram(it) => {
                        for (bound, count) in it.buckets() {
                            writeln!(text, "{name}_bucket{} {count}", labels.with("le", bound))?;
                        }
                        writeln!(text, "{name}_sum{labels} {}\n{name}_count{labels} {}", it.sum, it.count)?;
                    }
                }
            }
        }
        Ok(())
    }
}
