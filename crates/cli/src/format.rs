//! Tables, times and sizes, laid out as scripts written for Nomad expect.

use std::io::IsTerminal;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pannier_model::Span;
pub use pannier_model::size_text as bytes;
use pannier_wire::Time;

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

/// A table with a column that Nomad's lacks. On a terminal it is at `place`. In a pipe it comes last, so that the others
/// stay where scripts expect them. Each row has it last.
pub fn table_with_extra(header: &str, place: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    if !std::io::stdout().is_terminal() {
        return table(header, rows);
    }
    let mut titles: Vec<_> = header.split('|').collect();
    titles[place..].rotate_right(1);
    let moved = |mut row: Vec<String>| {
        row[place..].rotate_right(1);
        row
    };
    table(&titles.join("|"), rows.into_iter().map(moved))
}

pub fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<_> = pairs.into_iter().collect();
    let width = pairs.iter().map(|(key, _)| key.chars().count()).max().unwrap_or_default().min(100);
    pairs.iter().map(|(key, value)| format!("{key:width$} = {}", cell(value))).collect::<Vec<_>>().join("\n")
}

/// A table's row, of values of any type that can be shown.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// [`pairs`] of values of any type that can be shown.
macro_rules! fields {
    ($($name:literal => $value:expr),* $(,)?) => { $crate::format::pairs([$(($name, $value.to_string())),*]) };
}
pub(crate) use fields;

/// With commas between them.
pub fn joined(words: impl IntoIterator<Item: ToString>) -> String {
    words.into_iter().map(|word| word.to_string()).collect::<Vec<_>>().join(",")
}

/// [`pairs`] of a map, such as a node's metadata.
pub fn properties(map: &pannier_model::Properties) -> String {
    pairs(map.iter().map(|(key, value)| (key.as_str(), value.clone())))
}

/// How JSON spells a word of an enum.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

fn local(moment: Timestamp) -> String {
    let text = moment.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
    text.replace("+00:00", "Z")
}

pub fn now() -> String {
    local(Timestamp::now())
}

fn if_set(moment: Time) -> Option<Timestamp> {
    Timestamp::from_nanosecond(moment.0.filter(|moment| moment.0 > 0)?.0.into()).ok()
}

pub fn time(moment: impl Into<Time>) -> String {
    if_set(moment.into()).map_or("N/A".into(), local)
}

/// For a moment in seconds since 1970.
pub fn time_in_seconds(seconds: i64) -> String {
    time(pannier_model::Timestamp(Span::secs(seconds).0))
}

/// A moment and how far off it is, if it is set.
pub fn upcoming(moment: Time) -> Option<String> {
    let moment = if_set(moment)?;
    let left = Span::secs((moment.as_second() - Timestamp::now().as_second()).max(0));
    Some(format!("{} ({left} from now)", local(moment)))
}

pub fn ago(moment: pannier_model::Timestamp) -> String {
    let seconds = (Timestamp::now().as_second() - moment.0 / Span::secs(1).0).max(0);
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60) {
        (0, 0, 0, seconds) => format!("{seconds}s ago"),
        (0, 0, minutes, seconds) => format!("{minutes}m{seconds}s ago"),
        (0, hours, minutes, _) => format!("{hours}h{minutes}m ago"),
        (days, hours, ..) => format!("{days}d{hours}h ago"),
    }
}

/// A size of the unsigned kind.
pub fn size(count: u64) -> String {
    bytes(count.try_into().unwrap_or(i64::MAX))
}

pub fn megabytes(count: u64) -> String {
    size(count.saturating_mul(1 << 20))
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
        assert_eq!([time(Time(None)), time(pannier_model::Timestamp(0))], ["N/A"; 2]);
    }
}
