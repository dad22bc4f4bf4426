//! Marks in a plan's diff what each change would do to allocations.

use pannier_scheduler::Preview;
use pannier_wire::{BlockDiff, Change, DiffContents, JobDiff};

const CREATES: &str = "forces create";
const DESTROYS: &str = "forces destroy";

pub fn annotate(diff: &mut JobDiff, preview: &Preview) {
    for group in &mut diff.task_groups {
        group.updates = preview.groups.get(group.name.as_str()).map(|counts| {
            let named = [
                ("ignore", counts.untouched),
                ("create", counts.created),
                ("migrate", counts.migrated),
                ("destroy", counts.stopped),
                ("canary", counts.canaries),
                ("in-place update", counts.updated_in_place),
                ("create/destroy update", counts.replaced),
            ];
            named.into_iter().filter(|(_, count)| *count > 0).map(|(name, count)| (name.into(), count)).collect()
        });
        if let Some(count) = group.contents.fields.iter_mut().find(|field| field.name == "Count") {
            let [old, new] = [&count.old, &count.new].map(|text| text.parse::<u32>().unwrap_or(0));
            count.annotations = (old != new).then_some([if old < new { CREATES } else { DESTROYS }.into()]);
        }
        for task in group.tasks.iter_mut().filter(|task| task.contents.change != Change::None) {
            task.annotations = Some([match group.contents.change {
                Change::Added => CREATES,
                Change::Deleted => DESTROYS,
                _ if fits_a_running_task(&task.contents) => "forces in-place update",
                _ => "forces create/destroy update",
            }
            .into()]);
        }
    }
}

fn fits_a_running_task(task: &DiffContents) -> bool {
    let fits = |block: &BlockDiff| match block.name.as_str() {
        "LogConfig" => {
            block.contents.fields.iter().all(|field| field.name != "Disabled" || field.change == Change::None)
        }
        name => matches!(name, "Service" | "Constraint" | "RestartPolicy" | "Scaling"),
    };
    task.fields.iter().all(|field| matches!(field.name.as_str(), "KillTimeout" | "KillSignal" | "ShutdownDelay"))
        && task.objects.iter().all(fits)
}
