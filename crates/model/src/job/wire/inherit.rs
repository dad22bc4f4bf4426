//! Defaults and merges that depend on whether a field was given at all, which only the JSON can tell.
//!
//! Values of the wrong type are left where they are, for the reader to report.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reader::is_unset;
use crate::job::errors::{Report, require};
use crate::{JobType, MigrateStrategy, ReschedulePolicy, RestartPolicy, UpdateStrategy};

type Object = Map<String, Value>;

/// Hands a job's blocks down to the groups and tasks that inherit them, before the JSON is read.
pub fn resolve(wire: &mut Value, report: &mut Report) {
    let Some(job) = wire.as_object_mut() else { return };
    let job_type = text(job, "Type").parse().unwrap_or_default();
    let is_service = job_type == JobType::Service;

    let update = policy(job, "Update").map(|own| overlay(object(UpdateStrategy::default()), &own));
    let update = update.or_else(|| is_service.then(|| object(UpdateStrategy::default())));
    let default_reschedule = object(ReschedulePolicy::default_for(job_type));
    let inherited = Inherited {
        job_type,
        // A job that came from a server spells "no update block" as zeros.
        update: update.clone().filter(|update| ["Stagger", "MaxParallel"].iter().any(|key| update[*key] != 0)),
        reschedule: match policy(job, "Reschedule") {
            Some(own) => Some(overlay(default_reschedule, &own)),
            None => (job_type != JobType::System).then_some(default_reschedule),
        },
        migrate: match policy(job, "Migrate") {
            Some(own) => Some(overlay(object(MigrateStrategy::default()), &own)),
            None => is_service.then(Object::new),
        },
    };
    if let Some(update) = update {
        set(job, "Update", if update["MaxParallel"] == 0 { Value::Null } else { update.into() });
    }
    for group in children(job, "TaskGroups") {
        let mut report = report.named("group", text(group, "Name"));
        resolve_group(group, &inherited, &mut report);
    }
}

/// What a job hands down to its groups.
struct Inherited {
    job_type: JobType,
    update: Option<Object>,
    reschedule: Option<Object>,
    migrate: Option<Object>,
}

fn resolve_group(group: &mut Object, job: &Inherited, report: &mut Report) {
    inherit(group, "Update", job.update.as_ref());
    inherit(group, "ReschedulePolicy", job.reschedule.as_ref());
    inherit(group, "Migrate", job.migrate.as_ref());
    inherit(group, "RestartPolicy", Some(&object(RestartPolicy::default_for(job.job_type))));

    if let Some(min) = policy(group, "Scaling").and_then(|scaling| get(&scaling, "Min").cloned()) {
        set_default(group, "Count", min);
    }
    let count = get(group, "Count").cloned().unwrap_or(json!(1));
    if let Some(scaling) = child(group, "Scaling") {
        set_default(scaling, "Min", count);
        require!(report, get(scaling, "Max").is_some(), "scaling needs a max");
    }

    for (name, volume) in child(group, "Volumes").into_iter().flatten() {
        let has_type = volume.as_object().is_none_or(|volume| get(volume, "Type").is_some());
        require!(report.named("volume", name), has_type, "type is required: \"csi\" or \"host\"");
    }
    resolve_disconnect(group, report);
    resolve_services(group, report);
    let restart = policy(group, "RestartPolicy");
    for task in children(group, "Tasks") {
        inherit(task, "RestartPolicy", restart.as_ref());
        let mut report = report.named("task", text(task, "Name"));
        resolve_task(task, &mut report);
    }
}

/// Folds the spellings of Nomad's several versions into one.
fn resolve_disconnect(group: &mut Object, report: &mut Report) {
    let block = policy(group, "Disconnect").unwrap_or_default();
    for (newer, older, names) in [
        ("LostAfter", "MaxClientDisconnect", "disconnect.lost_after and max_client_disconnect"),
        (
            "StopOnClientAfter",
            "StopAfterClientDisconnect",
            "disconnect.stop_on_client_after and stop_after_client_disconnect",
        ),
    ] {
        if let Some(span) = get(&block, newer).filter(|span| **span != 0) {
            require!(report, get(group, older).is_none_or(|own| own == span || *own == 0), "set only one of {names}");
            set(group, older, span.clone());
        }
    }
    if get(group, "PreventRescheduleOnLost").is_some_and(|prevent| *prevent == true) {
        set_default(group, "Disconnect", json!({}));
        if let Some(block) = child(group, "Disconnect") {
            set_default(block, "Replace", false.into());
        }
    }
}

fn resolve_task(task: &mut Object, report: &mut Report) {
    let has_limits = text(task, "Driver") != "raw_exec";
    if let Some(resources) = child(task, "Resources")
        && get(resources, "MemoryMaxMB").is_some_and(|most| *most == -1)
    {
        require!(report, !has_limits, "memory_max = -1 is only for raw_exec, whose tasks have no limit");
        set(resources, "MemoryMaxMB", Value::Null);
    }
    if let Some(resources) = child(task, "Resources")
        && get(resources, "Cores").is_some()
    {
        set_default(resources, "CPU", json!(0));
    }
    if child(task, "Lifecycle").is_some_and(|lifecycle| get(lifecycle, "Hook").is_none()) {
        set(task, "Lifecycle", Value::Null);
    }
    if let Some(plugin) = child(task, "CSIPluginConfig") {
        require!(
            report,
            get(plugin, "Type").is_some(),
            "csi_plugin needs a type: \"node\", \"controller\" or \"monolith\""
        );
    }
    for artifact in children(task, "Artifacts") {
        // An empty destination is the task's own directory, so only a missing one gets the default.
        if !artifact.iter().any(|(key, value)| key.eq_ignore_ascii_case("RelativeDest") && !value.is_null()) {
            let source = text(artifact, "GetterSource").trim_end_matches('/');
            let file = if text(artifact, "GetterMode") == "file" { source.rsplit('/').next() } else { None };
            let destination = format!("local/{}", file.unwrap_or_default());
            set(artifact, "RelativeDest", destination.into());
        }
    }
    resolve_services(task, report);
}

fn resolve_services(owner: &mut Object, report: &mut Report) {
    for service in children(owner, "Services") {
        let mut report = report.named("service", text(service, "Name"));
        let on_update = get(service, "OnUpdate").cloned();
        let restart = policy(service, "CheckRestart");
        for (index, check) in children(service, "Checks").enumerate() {
            require!(report.numbered("check", index), get(check, "Type").is_some(), "type is required");
            if let Some(Value::String(check_type)) = get_mut(check, "Type") {
                check_type.make_ascii_lowercase();
            }
            if let Some(on_update) = &on_update {
                set_default(check, "OnUpdate", on_update.clone());
            }
            if let Some(own) = child(check, "CheckRestart") {
                // These two are never null on the wire, so their zeros do not override the service's.
                own.retain(|key, value| key.eq_ignore_ascii_case("Grace") || (*value != 0 && *value != false));
            }
            inherit(check, "CheckRestart", restart.as_ref());
        }
    }
}

/// Lays the owner's own policy, if it has one, over its parent's.
fn inherit(owner: &mut Object, key: &str, parent: Option<&Object>) {
    let Some(parent) = parent else { return };
    match get(owner, key) {
        None => set(owner, key, parent.clone().into()),
        Some(Value::Object(own)) => set(owner, key, overlay(parent.clone(), own).into()),
        Some(_) => {}
    }
}

/// Keys that `base` has keep its spelling.
fn overlay(mut base: Object, own: &Object) -> Object {
    for (key, value) in own.iter().filter(|(_, value)| !is_unset(value)) {
        let key = base.keys().find(|known| known.eq_ignore_ascii_case(key)).unwrap_or(key).clone();
        base.insert(key, value.clone());
    }
    base
}

/// A block of settings that is copied into others. Dropping what no such block can hold keeps the copies small.
fn policy(owner: &Object, key: &str) -> Option<Object> {
    const FIELDS_MAX: usize = 32;
    const TEXT_MAX: usize = 64;
    let fields = get(owner, key)?.as_object()?.iter().filter(|(key, _)| key.len() <= TEXT_MAX).take(FIELDS_MAX);
    let shrink = |value: &Value| match value {
        Value::String(text) => text.chars().take(TEXT_MAX).collect::<String>().into(),
        Value::Array(_) => json!([]),
        Value::Object(_) => json!({}),
        scalar => scalar.clone(),
    };
    Some(fields.map(|(key, value)| (key.clone(), shrink(value))).collect())
}

fn object(policy: impl Serialize) -> Object {
    match serde_json::to_value(policy) {
        Ok(Value::Object(fields)) => fields,
        _ => unreachable!("policies are structs of plain values"),
    }
}

fn get<'a>(object: &'a Object, key: &str) -> Option<&'a Value> {
    object.iter().rfind(|(each, value)| each.eq_ignore_ascii_case(key) && !is_unset(value)).map(|(_, value)| value)
}

fn get_mut<'a>(object: &'a mut Object, key: &str) -> Option<&'a mut Value> {
    object.iter_mut().rfind(|(each, value)| each.eq_ignore_ascii_case(key) && !is_unset(value)).map(|(_, value)| value)
}

fn text<'a>(object: &'a Object, key: &str) -> &'a str {
    get(object, key).and_then(Value::as_str).unwrap_or_default()
}

fn child<'a>(object: &'a mut Object, key: &str) -> Option<&'a mut Object> {
    get_mut(object, key)?.as_object_mut()
}

fn children<'a>(object: &'a mut Object, key: &str) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    get_mut(object, key).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn set(object: &mut Object, key: &str, value: Value) {
    object.retain(|each, _| !each.eq_ignore_ascii_case(key));
    object.insert(key.to_owned(), value);
}

fn set_default(object: &mut Object, key: &str, value: Value) {
    if get(object, key).is_none() {
        set(object, key, value);
    }
}
