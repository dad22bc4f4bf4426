//! Compares a provider's list of attached disks with the attachments.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{Attachment, DiskId, ExternalNodeId, Index, ListedDisk, PluginId, Span};
use pannier_state::{Command, State};

/// How often the provider is asked where its disks are attached.
pub const SURVEY_INTERVAL: Span = Span::minutes(1);
/// How soon a difference is looked at again. Lists lag, so one alone proves nothing.
pub const SURVEY_REPEAT: Span = Span::secs(10);

#[derive(Debug, Default, PartialEq)]
struct Difference {
    severed: BTreeSet<Index>,
    strangers: BTreeSet<ExternalNodeId>,
}

/// Follows one plugin's lists.
#[derive(Debug, Default)]
pub struct Surveyor {
    last: BTreeMap<DiskId, Difference>,
    /// A list has named a machine as its node plugin does.
    agrees_on_names: bool,
}

/// What to do where a provider's list of attachments differs from the state.
#[derive(Debug)]
pub struct Drift {
    /// For what two lists in a row have shown.
    pub commands: Vec<Command>,
    pub next_survey_in: Span,
}

/// Azure lowers the case of names.
fn is_same(one: &ExternalNodeId, other: &ExternalNodeId) -> bool {
    one.eq_ignore_ascii_case(other)
}

impl Surveyor {
    /// `before` and `after` are the state when the list was asked for and when it came. A disk that the list omits is
    /// passed over.
    pub fn compare(&mut self, before: &State, after: &State, plugin: &PluginId, listed: &[ListedDisk]) -> Drift {
        let nodes = after.instances_of(plugin).filter_map(|each| each.healthy_node());
        let known: Vec<_> = nodes.map(|node| &node.external_id).collect();
        let is_known = |machine: &ExternalNodeId| known.iter().any(|each| is_same(each, machine));
        self.agrees_on_names |= listed.iter().flat_map(|entry| &entry.attached_to).any(is_known);

        let last = std::mem::take(&mut self.last);
        let mut commands = Vec::new();
        let mut is_unconfirmed = false;
        for entry in listed {
            let disk = DiskId { plugin: plugin.clone(), external_id: entry.id.clone() };
            let is_ours = after.volumes_of(&disk).next().is_some() || !after.attachments_of(&disk).is_empty();
            // A plugin that spells machines in two ways would have its tasks restarted for ever.
            let is_readable =
                self.agrees_on_names || entry.attached_to.is_empty() || after.attachments_of(&disk).is_empty();
            if !is_ours || !is_readable {
                continue;
            }
            let found = difference(before, after, &disk, entry);
            let unseen = Difference::default();
            let earlier = last.get(&disk).unwrap_or(&unseen);
            let noted = after.disk(&disk).map(|disk| disk.strangers.clone()).unwrap_or_default();
            let severed: Vec<_> = found.severed.intersection(&earlier.severed).copied().collect();
            let stay = found.strangers.iter().filter(|each| earlier.strangers.contains(*each) || noted.contains(*each));
            let strangers: BTreeSet<_> = stay.cloned().collect();
            is_unconfirmed |= severed.len() < found.severed.len() || strangers != found.strangers;
            if !severed.is_empty() || strangers != noted {
                commands.push(Command::NoteDrift { disk: disk.clone(), severed, strangers });
            }
            if found != unseen {
                self.last.insert(disk, found);
            }
        }
        Drift { commands, next_survey_in: if is_unconfirmed { SURVEY_REPEAT } else { SURVEY_INTERVAL } }
    }
}

fn difference(before: &State, after: &State, disk: &DiskId, entry: &ListedDisk) -> Difference {
    let earlier = before.attachments_of(disk);
    let later = after.attachments_of(disk);
    let is_missing = |attachment: &&Attachment| {
        let was_attached = earlier.iter().any(|it| it.is_attached() && it.attached_index == attachment.attached_index);
        let is_listed = entry.attached_to.iter().any(|machine| is_same(machine, &attachment.external_node));
        was_attached && attachment.is_attached() && after.is_node_ready(attachment.node.id) && !is_listed
    };
    let is_foreign =
        |machine: &&ExternalNodeId| !earlier.iter().chain(later).any(|it| is_same(machine, &it.external_node));
    Difference {
        severed: later.iter().filter(is_missing).map(|attachment| attachment.attached_index).collect(),
        strangers: entry.attached_to.iter().filter(is_foreign).cloned().collect(),
    }
}
