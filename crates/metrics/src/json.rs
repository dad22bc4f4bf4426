//! Nomad's summary. Its counters and samples are those of ten seconds, and these are since the agent started.

use serde_json::{Value, json};

use crate::{Reading, Sheet};

impl Sheet {
    pub fn to_json(&self, timestamp: &str) -> String {
        // A tree of all the entries would take many times the room of their text.
        let [mut gauges, mut counters, mut samples] = [const { String::new() }; 3];
        for (name, family) in &self.0 {
            for (labels, reading) in &family.series {
                let (list, mut entry) = match reading {
                    Reading::Gauge(value) => (&mut gauges, json!({"Value": value})),
                    Reading::Counter(value) => (&mut counters, json!({"Count": *value as u64, "Sum": value})),
                    Reading::Histogram(it) => (
                        &mut samples,
                        json!({
                            "Count": it.count, "Sum": it.sum, "Min": it.least, "Max": it.most, "Mean": it.mean(),
                            "Stddev": it.deviation(),
                        }),
                    ),
                };
                (entry["Name"], entry["Labels"]) = (json!(name), Value::from_iter(labels.0.iter().cloned()));
                list.extend([if list.is_empty() { "" } else { "," }, &entry.to_string()]);
            }
        }
        let at = json!(timestamp);
        format!(r#"{{"Timestamp":{at},"Gauges":[{gauges}],"Points":[],"Counters":[{counters}],"Samples":[{samples}]}}"#)
    }
}
