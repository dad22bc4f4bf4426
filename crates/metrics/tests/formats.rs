use std::time::Duration;

use pannier_metrics::{Histogram, Labels, Sheet};
use serde_json::{Value, json};

const ODD: &str = "a\"} 1\nforged\\";

fn sheet() -> Sheet {
    let mut sheet = Sheet::default();
    let mut took = Histogram::default();
    let none = Labels::default();
    [1, 3, 500].into_iter().for_each(|seconds| took.observe(Duration::from_secs(seconds)));
    sheet.gauge("a.b", "B.", &none.with("job", ODD).with("task", "t"), 1.5);
    sheet.counter("c_total", "C.", &none, 2_u64);
    sheet.histogram("d", "D.", &none, &took);
    sheet
}

#[test]
fn a_label_stays_text_and_buckets_add_up() {
    let text = sheet().to_prometheus();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[..3], ["# HELP a_b B.", "# TYPE a_b gauge", r#"a_b{job="a\"} 1\nforged\\",task="t"} 1.5"#]);
    let buckets = [("0.5", 0), ("1", 1), ("5", 2), ("300", 2), ("+Inf", 3)];
    let buckets = buckets.map(|(bound, count)| format!("d_bucket{{le=\"{bound}\"}} {count}"));
    for line in buckets.iter().map(String::as_str).chain(["c_total 2", "d_sum 504", "d_count 3"]) {
        assert!(lines.contains(&line), "{line} is not in {text}");
    }
}

#[test]
fn the_json_has_each_kind_in_its_list() {
    let summary: Value = serde_json::from_str(&sheet().to_json("now")).unwrap();
    assert_eq!(summary["Gauges"], json!([{"Name": "a.b", "Value": 1.5, "Labels": {"job": ODD, "task": "t"}}]));
    assert_eq!(summary["Counters"], json!([{"Name": "c_total", "Count": 2, "Sum": 2.0, "Labels": {}}]));
    let sample = |key| summary["Samples"][0][key].as_f64().unwrap().round();
    assert_eq!(["Count", "Min", "Max", "Mean", "Stddev"].map(sample), [3.0, 1.0, 500.0, 168.0, 288.0]);
}
