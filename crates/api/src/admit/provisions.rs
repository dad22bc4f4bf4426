//! What is wrong with a task's templates, artifacts and signals, as far as a server can tell.

use pannier_driver::Signal;
use pannier_model::{ChangeMode, Task};
use pannier_template::{Syntax, Template};

pub fn errors(task: &Task) -> Vec<String> {
    let of_templates = task.templates.iter().map(|each| (each.change_mode, &each.change_signal));
    let signals = of_templates.chain(task.vault.iter().map(|each| (each.change_mode, &each.change_signal)));
    let unknown = signals.filter(|(mode, name)| *mode == ChangeMode::Signal && name.parse::<Signal>().is_err());
    let sources = task.artifacts.iter().filter_map(|each| pannier_artifact::check_source(&each.getter_source).err());
    unknown
        .map(|(_, name)| format!("change_signal {name:?} is not a signal"))
        .chain(sources.map(|it| it.to_string()))
        .collect()
}

/// Nomad takes such a job, and its task then fails.
pub fn warnings(task: &Task) -> impl Iterator<Item = String> {
    task.templates.iter().filter(|each| each.source_path.is_empty()).filter_map(|each| {
        let syntax = Syntax { delimiters: (&each.left_delim, &each.right_delim), ..Syntax::default() };
        let why = match Template::parse(&each.embedded_tmpl, syntax) {
            Ok(parsed) if task.vault.is_none() && (parsed.calls("secret") || parsed.calls("secrets")) => {
                "it reads a secret, and the task has no `vault` block".into()
            }
            Ok(_) => return None,
            Err(error) => error.to_string(),
        };
        Some(format!("the template for {:?} cannot be rendered: {why}", each.dest_path))
    })
}
