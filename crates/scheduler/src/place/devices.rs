//! Which of a node's devices a group's tasks get.

use std::borrow::Cow;
use std::cmp::Reverse;

use pannier_model::{
    Allocation, FeatureLevel, NodeDevice, NodeFacts, RequestedDevice, TaskDevices, TaskGroup, TaskName,
};

use super::compare::Comparer;
use super::misfit::{Misfit, Objection, Shortage};
use crate::draft::Draft;

/// Each unit, what it measures, and its size.
const UNITS: [(&str, &str, f64); 15] = [
    ("B", "size", 1.0),
    ("kB", "size", 1e3),
    ("KB", "size", 1e3),
    ("MB", "size", 1e6),
    ("GB", "size", 1e9),
    ("TB", "size", 1e12),
    ("KiB", "size", (1_u64 << 10) as f64),
    ("MiB", "size", (1_u64 << 20) as f64),
    ("GiB", "size", (1_u64 << 30) as f64),
    ("TiB", "size", (1_u64 << 40) as f64),
    ("MHz", "frequency", 1e6),
    ("GHz", "frequency", 1e9),
    ("mW", "power", 1.0),
    ("W", "power", 1e3),
    ("kW", "power", 1e6),
];

fn requests(group: &TaskGroup) -> impl Iterator<Item = (&TaskName, &RequestedDevice)> {
    group.tasks.iter().flat_map(|task| task.resources.devices.iter().map(move |request| (&task.name, request)))
}

/// A request that the node could not meet even if it ran nothing else.
pub(super) fn lack(group: &TaskGroup, node: &NodeFacts, comparer: &mut Comparer) -> Option<Objection> {
    let mut all = requests(group).map(|(_, request)| request);
    let unmet = all.find(|request| (suitable(request, node, comparer).len() as u64) < request.count)?;
    Some(Objection::MissingDevices { count: unmet.count, name: unmet.name.clone() })
}

/// Counts on the devices of those that are `leaving` this node.
pub(super) fn assign(
    draft: &Draft,
    group: &TaskGroup,
    node: &NodeFacts,
    leaving: &[&Allocation],
) -> Result<TaskDevices, Misfit> {
    let mut assigned = TaskDevices::new();
    if requests(group).next().is_none() {
        return Ok(assigned);
    }
    if draft.state.level() < FeatureLevel::PROOFS {
        return Err(Objection::DevicesAwaitUpgrade.into());
    }
    let mut comparer = Comparer::default();
    let mut taken = draft.devices_taken(node.id, leaving);
    let mut choices: Vec<_> =
        requests(group).map(|(task, request)| (task, request, suitable(request, node, &mut comparer))).collect();
    // A request that any device would meet must not take the only one that meets another.
    choices.sort_by_key(|(.., devices)| devices.len());
    for (task, request, mut devices) in choices {
        devices.retain(|device| !taken.contains(&device.id));
        devices.sort_by_cached_key(|device| Reverse(liking(request, device, &mut comparer)));
        let chosen = usize::try_from(request.count).ok().and_then(|count| devices.get(..count));
        for device in chosen.ok_or_else(|| Shortage::Devices(request.name.clone()))? {
            taken.insert(device.id.clone());
            assigned.entry(task.clone()).or_default().push(device.id.clone());
        }
    }
    Ok(assigned)
}

fn suitable<'a>(request: &RequestedDevice, node: &'a NodeFacts, comparer: &mut Comparer) -> Vec<&'a NodeDevice> {
    let mut devices: Vec<_> = node.devices.iter().filter(|device| device.answers_to(&request.name)).collect();
    for rule in &request.constraints {
        devices.retain(|device| holds([&rule.l_target, &rule.operand, &rule.r_target], device, comparer));
    }
    devices
}

fn liking(request: &RequestedDevice, device: &NodeDevice, comparer: &mut Comparer) -> i64 {
    let met = request.affinities.iter().filter(|it| holds([&it.l_target, &it.operand, &it.r_target], device, comparer));
    met.map(|affinity| i64::from(affinity.weight)).sum()
}

fn holds([left, operator, right]: [&String; 3], device: &NodeDevice, comparer: &mut Comparer) -> bool {
    let [left, right] = [left, right].map(|target| resolve(target, device));
    match [&left, &right].map(|value| value.as_deref().and_then(quantity)) {
        [Some((measure, left)), Some((other, right))] if measure == other => {
            comparer.compare(Some(left.to_string().into()), operator, Some(right.to_string().into()))
        }
        _ => comparer.compare(left, operator, right),
    }
}

fn resolve<'a>(target: &'a str, device: &'a NodeDevice) -> Option<Cow<'a, str>> {
    match target.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => device.lookup(name),
        None => Some(target.into()),
    }
}

/// What a text such as `8 GiB` measures, and how much.
fn quantity(text: &str) -> Option<(&'static str, f64)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (_, measure, size) = UNITS.into_iter().find(|(name, ..)| *name == unit.trim())?;
    Some((measure, number.trim().parse::<f64>().ok()? * size))
}
