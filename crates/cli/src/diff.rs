//! A job's diff as text, laid out as Nomad does.

use pannier_wire::{Change, DiffContents, FieldDiff, GroupDiff, JobDiff};

fn marker(change: Change) -> &'static str {
    match change {
        Change::Added => "+ ",
        Change::Deleted => "- ",
        Change::Edited => "+/- ",
        Change::None => "",
    }
}

/// The room that the markers of a part's children need. `more` are its groups or its tasks.
fn gutter(part: &DiffContents, more: impl IntoIterator<Item = Change>) -> usize {
    let of_fields = part.fields.iter().map(|field| field.change);
    let of_blocks = part.objects.iter().map(|block| block.contents.change);
    of_fields.chain(of_blocks).chain(more).map(|change| marker(change).len()).max().unwrap_or(0)
}

fn line(indent: usize, gutter: usize, change: Change, text: &str) -> String {
    format!("{}{:gutter$}{text}", " ".repeat(indent), marker(change))
}

fn in_brackets(notes: impl IntoIterator<Item = String>) -> String {
    let notes = Vec::from_iter(notes);
    if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) }
}

fn contents(part: &DiffContents, indent: usize, room: usize, lines: &mut Vec<String>) {
    let width = |field: &FieldDiff| field.name.chars().count();
    let widest = part.fields.iter().map(width).max().unwrap_or(0);
    for field in &part.fields {
        let value = match field.change {
            Change::Edited => format!("{:?} => {:?}", field.old, field.new),
            Change::Deleted => format!("{:?}", field.old),
            _ => format!("{:?}", field.new),
        };
        let notes = in_brackets(field.annotations.clone().into_iter().flatten());
        let text = format!("{}: {}{value}{notes}", field.name, " ".repeat(widest - width(field)));
        lines.push(line(indent, room, field.change, &text));
    }
    for block in &part.objects {
        let change = block.contents.change;
        lines.push(line(indent, room, change, &format!("{} {{", block.name)));
        contents(&block.contents, indent + room - marker(change).len() + 2, gutter(&block.contents, []), lines);
        lines.push(" ".repeat(indent + room) + "}");
    }
}

/// Without `verbose`, what is added or deleted as a whole is only named.
fn is_open(part: &DiffContents, verbose: bool) -> bool {
    verbose || part.change == Change::Edited
}

fn group(group: &GroupDiff, room_in_job: usize, verbose: bool, lines: &mut Vec<String>) {
    let change = group.contents.change;
    let updates = in_brackets(group.updates.iter().flatten().map(|(what, count)| format!("{count} {what}")));
    lines.push(line(0, room_in_job, change, &format!("Task Group: {:?}{updates}", group.name)));
    let indent = room_in_job - marker(change).len() + 2;
    let room = gutter(&group.contents, group.tasks.iter().map(|task| task.contents.change));
    if is_open(&group.contents, verbose) {
        contents(&group.contents, indent, room, lines);
    }
    for task in &group.tasks {
        let notes = in_brackets(task.annotations.clone().into_iter().flatten());
        lines.push(line(indent, room, task.contents.change, &format!("Task: {:?}{notes}", task.name)));
        if is_open(&task.contents, verbose) {
            contents(&task.contents, indent + 2, gutter(&task.contents, []), lines);
        }
    }
    lines.push(String::new());
}

pub fn render(job: &JobDiff, verbose: bool) -> String {
    let room = gutter(&job.contents, job.task_groups.iter().map(|group| group.contents.change));
    let mut lines = vec![line(0, 0, job.contents.change, &format!("Job: {:?}", job.id))];
    if is_open(&job.contents, verbose) {
        contents(&job.contents, 0, room, &mut lines);
    }
    for each in &job.task_groups {
        group(each, room, verbose, &mut lines);
    }
    lines.join("\n").trim_end().into()
}
