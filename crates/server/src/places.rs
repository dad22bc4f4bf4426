//! Finding disks and snapshots of a plugin whose controllers each have their node's own storage.

use pannier_model::{
    DiskId, DiskSnapshot, ExternalId, Genesis, ListedDisk, PluginId, Properties, Secrets, SnapshotId, Volume,
    lies_in_any,
};
use pannier_protocol::{Page, Paged};
use pannier_state::Command;
use pannier_volumes::controller_for;

use crate::{Error, Server};

impl Server {
    /// Has `ask` list one place after another, as if they were one list. A token starts with the number of its place.
    pub(crate) async fn list_everywhere<T, F: Future<Output = Result<Paged<T>, Error>>>(
        &self,
        plugin: &PluginId,
        page: Page,
        ask: impl Fn(Vec<Properties>, Page) -> F,
    ) -> Result<Paged<T>, Error> {
        let mut places = self.state().controller_places(plugin);
        if places.len() < 2 {
            return ask(places, page).await;
        }
        places.sort();
        let numbered = page.token.split_once('/').and_then(|(number, rest)| Some((number.parse().ok()?, rest)));
        let (first, mut token) = match numbered {
            Some(numbered) => numbered,
            None if page.token.is_empty() => (0, ""),
            None => return Err(Error::Invalid("the page token is not valid; list from the start".into())),
        };
        let mut entries = Vec::new();
        for (number, place) in places.into_iter().enumerate().skip(first) {
            let room = page.entries_max.saturating_sub(entries.len().try_into().unwrap_or(u32::MAX));
            if page.entries_max > 0 && room == 0 {
                return Ok(Paged { entries, next_token: format!("{number}/") });
            }
            let listed = ask(vec![place], Page { entries_max: room, token: std::mem::take(&mut token).into() }).await?;
            entries.extend(listed.entries);
            if !listed.next_token.is_empty() {
                return Ok(Paged { entries, next_token: format!("{number}/{}", listed.next_token) });
            }
        }
        Ok(Paged { entries, next_token: String::new() })
    }

    /// Lists every place that answers. Volumes that were stored without a topology get that of their disk.
    pub(crate) async fn survey_places(&self, plugin: &PluginId) -> Result<Vec<ListedDisk>, Error> {
        let places = self.state().controller_places(plugin);
        if places.is_empty() {
            return Ok(self.list_disks_at(plugin, Vec::new(), None).await?.entries);
        }
        let mut found = Vec::new();
        for place in places {
            let Ok(listed) = self.list_disks_at(plugin, vec![place.clone()], None).await else { continue };
            for entry in listed.entries {
                let disk = DiskId { plugin: plugin.clone(), external_id: entry.id.clone() };
                let state = self.state();
                // A disk of the same name in another place is another disk.
                if !lies_in_any(&place, state.places_of(&disk)) {
                    continue;
                }
                if state.volumes_of(&disk).any(|volume| volume.topologies().is_empty()) {
                    self.submit(Command::LocateDisk { disk, place: place.clone() }).await?;
                }
                found.push(entry);
            }
        }
        Ok(found)
    }

    /// Makes sure that a call about the volume will go to a controller that has its disk. Any other would answer a
    /// delete with success.
    pub(crate) async fn require_place(&self, volume: &Volume) -> Result<(), Error> {
        let plugin = &volume.disk.plugin;
        if !volume.topologies().is_empty() || volume.deleting || self.state().controller_places(plugin).is_empty() {
            return Ok(());
        }
        self.survey_places(plugin).await?;
        if self.state().places_of(&volume.disk).is_empty() {
            return Err(Error::Invalid(format!(
                "no running controller of plugin {plugin:?} has the disk of volume {}; start the node that has it, or \
                 if it is gone for good, use `pannier volume deregister`",
                volume.key
            )));
        }
        Ok(())
    }

    /// The place that has the disk. Empty if none has, or if the plugin has no places.
    pub(crate) async fn find_disk(&self, plugin: &PluginId, id: &ExternalId) -> Result<Vec<Properties>, Error> {
        let disk = DiskId { plugin: plugin.clone(), external_id: id.clone() };
        let state = self.state();
        if let known @ [_, ..] = state.places_of(&disk) {
            return Ok(known.into());
        }
        for place in state.controller_places(plugin) {
            let listed = self.list_disks_at(plugin, vec![place.clone()], None).await?;
            if listed.entries.iter().any(|entry| entry.id == *id) {
                return Ok(vec![place]);
            }
        }
        Ok(Vec::new())
    }

    /// As [`Self::find_disk`].
    pub(crate) async fn find_snapshot(&self, plugin: &PluginId, id: &SnapshotId) -> Result<Vec<Properties>, Error> {
        for place in self.state().controller_places(plugin) {
            let listed =
                self.list_snapshots_at(plugin, vec![place.clone()], Page::default(), Secrets::default()).await?;
            if listed.entries.iter().any(|snapshot: &DiskSnapshot| snapshot.id == *id) {
                return Ok(vec![place]);
            }
        }
        Ok(Vec::new())
    }

    /// Where a new disk is made: beside its source, or else at the usual controller. That is settled before the first
    /// call, since a repeat in another place would make a second disk.
    pub(crate) async fn place_for_new(&self, plugin: &PluginId, genesis: &Genesis) -> Result<Vec<Properties>, Error> {
        let of_source = match (&genesis.snapshot, &genesis.clone) {
            (Some(snapshot), _) => self.find_snapshot(plugin, snapshot).await?,
            (None, Some(disk)) => self.find_disk(plugin, disk).await?,
            (None, None) => Vec::new(),
        };
        if !of_source.is_empty() {
            return Ok(of_source);
        }
        let state = self.state();
        let node = controller_for(&state, plugin, &genesis.required_topologies, None, None);
        Ok(node.and_then(|node| state.controller_place(plugin, node)).cloned().into_iter().collect())
    }
}
