//! What is wrong with a task's templates, secrets, artifacts and signals, as far as a server can tell.

use pannier_driver::Signal;
use pannier_model::{ChangeMode, SecretProvider, Task, TaskSecret};
use pannier_template::{Syntax, Template};
use serde_json::json;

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
    let of_secrets =
        task.secrets.iter().filter_map(|block| Some(format!("secret {:?}: {}", block.name, flaw(task, block)?)));
    of_templates(task).chain(of_secrets).chain(stray_references(task))
}

fn flaw(task: &Task, block: &TaskSecret) -> Option<String> {
    let known_key = match block.provider.parse() {
        Ok(SecretProvider::Vault) if task.vault.is_none() => return Some("the task needs a `vault` block".into()),
        Ok(SecretProvider::Vault) => "engine",
        Ok(SecretProvider::Nomad) => "namespace",
        Err(_) => return Some(format!("the providers are nomad and vault, so {:?} gives nothing", block.provider)),
    };
    if let Some(engine) = block.setting("engine").filter(|engine| !["kv", "kv_v1", "kv_v2"].contains(engine)) {
        return Some(format!("engine {engine:?} is neither \"kv\" nor \"kv_v2\""));
    }
    let strange = block.config.keys().map(String::as_str).find(|key| *key != known_key);
    strange.or((!block.env.is_empty()).then_some("env")).map(|key| format!("`{key}` has no effect"))
}

/// References to secrets that will stay as they are written.
fn stray_references(task: &Task) -> impl Iterator<Item = String> {
    const START: &str = "${secret.";
    let settings = json!([task.env, task.config, task.artifacts]).to_string();
    let mut names = settings.split(START).skip(1).filter_map(|rest| rest.split(['.', '}', '"']).next());
    let undeclared = names.find(|name| task.secrets.iter().all(|block| block.name != *name));
    let undeclared =
        undeclared.map(|name| format!("there is no secret block {name:?}, so references to it stay as text"));
    let is_in_service = !task.secrets.is_empty() && json!(task.services).to_string().contains(START);
    undeclared.into_iter().chain(is_in_service.then(|| "a reference to a secret stays as text in a service".into()))
}

fn of_templates(task: &Task) -> impl Iterator<Item = String> {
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
