//! Tables, times and sizes, laid out as scripts written for Nomad expect.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pannier_model::Span;
pub use pannier_model::size_text as bytes;
use serde_json::Value;

/// Reads the API's JSON. What is missing is empty, so an older or newer agent's reply still prints.
pub trait Fields {
    fn str(&self, key: &str) -> &str;
    /// Any scalar, as text.
    fn text(&self, key: &str) -> String;
    fn int(&self, key: &str) -> i64;
    fn items(&self) -> &[Value];
    /// The texts of a list, in one line.
    fn words(&self, separator: &str) -> String;
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
}

impl Fields for Value {
    fn str(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn text(&self, key: &str) -> String {
        match &self[key] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    fn int(&self, key: &str) -> i64 {
        self[key].as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn words(&self, separator: &str) -> String {
        self.items().iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }
}

fn cell(text: &str) -> String {
    if text.is_empty() { "<none>".into() } else { text.replace(['\n', '\t'], " ") }
}

/// `header` has its titles between bars.
pub fn table(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles = header.split('|').map(String::from).collect();
    let body = rows.into_iter().map(|row| row.iter().map(|text| cell(text)).collect());
    let rows: Vec<Vec<String>> = [titles].into_iter().chain(body).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|text| text.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded = |(text, width): (&String, &usize)| text.clone() + &" ".repeat(width - text.chars().count() + 2);
        row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<_> = pairs.into_iter().collect();
    let width = pairs.iter().map(|(key, _)| key.chars().count()).max().unwrap_or_default().min(100);
    pairs.iter().map(|(key, value)| format!("{key:width$} = {}", cell(value))).collect::<Vec<_>>().join("\n")
}

/// The named fields of a record, one to a line. A name may have spaces that its key lacks.
pub fn fields(record: &Value, names: &str) -> String {
    pairs(names.split('|').map(|name| (name, record.text(&name.replace(' ', "")))))
}

/// The named fields of a record, as a row.
pub fn row(record: &Value, keys: &str) -> Vec<String> {
    keys.split('|').map(|key| record.text(key)).collect()
}

pub fn joined<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

fn local(moment: Timestamp) -> String {
    let text = moment.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
    text.replace("+00:00", "Z")
}

pub fn now() -> String {
    local(Timestamp::now())
}

/// From nanoseconds since 1970 or RFC 3339, which the API uses in different places.
pub fn time(value: &Value) -> String {
    let moment = match value {
        Value::String(text) => text.parse().ok(),
        _ => value.as_i64().and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok()),
    };
    moment.filter(|moment| *moment > Timestamp::UNIX_EPOCH).map_or("N/A".into(), local)
}

/// A moment in RFC 3339 and how far off it is, if it is set.
pub fn upcoming(value: &Value) -> Option<String> {
    let moment = value.as_str()?.parse::<Timestamp>().ok().filter(|moment| *moment > Timestamp::UNIX_EPOCH)?;
    let left = Span::secs((moment.as_second() - Timestamp::now().as_second()).max(0));
    Some(format!("{} ({left} from now)", local(moment)))
}

pub fn ago(nanos: i64) -> String {
    let seconds = (Timestamp::now().as_second() - nanos / Span::secs(1).0).max(0);
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60) {
        (0, 0, 0, seconds) => format!("{seconds}s ago"),
        (0, 0, minutes, seconds) => format!("{minutes}m{seconds}s ago"),
        (0, hours, minutes, _) => format!("{hours}h{minutes}m ago"),
        (days, hours, ..) => format!("{days}d{hours}h ago"),
    }
}

pub fn megabytes(count: i64) -> String {
    bytes(count.saturating_mul(1 << 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_no_cell_is_blank_or_broken() {
        let rows = [vec!["é".into(), String::new(), "a\nb".into()], vec!["long".into(), "x".into(), "y".into()]];
        assert_eq!(table("ID|Class|Note", rows), "ID    Class   Note\né     <none>  a b\nlong  x       y");
        assert_eq!(pairs([("ID", "db".into()), ("Class", String::new())]), "ID    = db\nClass = <none>");
    }

    #[test]
    fn sizes_and_unset_times_read_well() {
        assert_eq!(
            [bytes(0), megabytes(300), megabytes(1536), bytes(i64::MAX)],
            ["0 B", "300 MiB", "1.5 GiB", "8.0 EiB"]
        );
        assert_eq!([time(&"0001-01-01T00:00:00Z".into()), time(&0.into()), time(&Value::Null)], ["N/A"; 3]);
    }
}
