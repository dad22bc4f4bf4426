//! A job's diff as text, laid out as Nomad does.

use serde_json::Value;

use crate::format::Fields;

fn marker(part: &Value) -> &'static str {
    match part.str("Type") {
        "Added" => "+ ",
        "Deleted" => "- ",
        "Edited" => "+/- ",
        _ => "",
    }
}

/// The room that the markers of a part's children need.
fn gutter(part: &Value) -> usize {
    let children = ["Fields", "Objects", "TaskGroups", "Tasks"].into_iter().flat_map(|key| part[key].items());
    children.map(|child| marker(child).len()).max().unwrap_or(0)
}

fn line(indent: usize, gutter: usize, part: &Value, text: &str) -> String {
    format!("{}{:gutter$}{text}", " ".repeat(indent), marker(part))
}

fn in_brackets(notes: Vec<String>) -> String {
    if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) }
}

fn annotations(part: &Value) -> String {
    in_brackets(part["Annotations"].items().iter().filter_map(Value::as_str).map(String::from).collect())
}

fn contents(part: &Value, indent: usize, lines: &mut Vec<String>) {
    let (fields, gutter) = (part["Fields"].items(), gutter(part));
    let width = |field: &Value| field.str("Name").chars().count();
    let widest = fields.iter().map(width).max().unwrap_or(0);
    for field in fields {
        let value = match field.str("Type") {
            "Edited" => format!("{:?} => {:?}", field.str("Old"), field.str("New")),
            "Deleted" => format!("{:?}", field.str("Old")),
            _ => format!("{:?}", field.str("New")),
        };
        let text = format!("{}: {}{value}{}", field.str("Name"), " ".repeat(widest - width(field)), annotations(field));
        lines.push(line(indent, gutter, field, &text));
    }
    for block in part["Objects"].items() {
        lines.push(line(indent, gutter, block, &format!("{} {{", block.str("Name"))));
        contents(block, indent + gutter - marker(block).len() + 2, lines);
        lines.push(" ".repeat(indent + gutter) + "}");
    }
}

/// Without `verbose`, what is added or deleted as a whole is only named.
pub fn render(job: &Value, verbose: bool) -> String {
    let is_open = |part: &Value| verbose || part["Type"] == "Edited";
    let mut lines = vec![line(0, 0, job, &format!("Job: {:?}", job.str("ID")))];
    if is_open(job) {
        contents(job, 0, &mut lines);
    }
    for group in job["TaskGroups"].items() {
        let updates = in_brackets(group["Updates"].entries().map(|(what, count)| format!("{count} {what}")).collect());
        lines.push(line(0, gutter(job), group, &format!("Task Group: {:?}{updates}", group.str("Name"))));
        let indent = gutter(job) - marker(group).len() + 2;
        if is_open(group) {
            contents(group, indent, &mut lines);
        }
        for task in group["Tasks"].items() {
            lines.push(line(
                indent,
                gutter(group),
                task,
                &format!("Task: {:?}{}", task.str("Name"), annotations(task)),
            ));
            if is_open(task) {
                contents(task, indent + 2, &mut lines);
            }
        }
        lines.push(String::new());
    }
    lines.join("\n").trim_end().into()
}
