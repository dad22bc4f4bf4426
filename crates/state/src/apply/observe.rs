//! What nodes report. Anything late, repeated or about another node's work is ignored.

use std::collections::BTreeSet;
use std::sync::Arc;

use pannier_model::{
    AllocId, AllocReport, Allocation, Attachment, ClaimState, Disk, DiskId, Evidence, Happening, Index, Node, NodeId,
    NodeLabel, Observation, Phase, Plugin, Subsystem,
};

use super::Writer;
use crate::Refusal;

impl Writer<'_> {
    /// Takes in what a node reports.
    pub fn observe(&mut self, node: NodeId, seen: &[Observation]) -> Result<(), Refusal> {
        let label = NodeLabel::from(&*self.node(node)?.facts);
        for observation in seen {
            match observation {
                Observation::Alloc(id, report) => self.report(&label, *id, report),
                Observation::Unstaged { disk, attachment, release, has_unreserved } => {
                    let mut has_cleared = false;
                    self.edit_attachment(disk, node, |this, each| {
                        if (each.id, each.phase, each.phase_index) == (*attachment, Phase::Releasing, *release) {
                            this.enter(each, Phase::Detaching(Evidence::Unstaged));
                            has_cleared = *has_unreserved && each.reserved_by.is_some();
                        }
                    });
                    if has_cleared {
                        self.note_reservation_cleared(disk);
                    }
                }
                Observation::Reservable { disk, attachment, device } => self.note_reservable(disk, *attachment, device),
                Observation::Reserved { disk, attachment, by } => self.edit_attachment(disk, node, |_, each| {
                    if each.id == *attachment && each.is_on_node() && each.reservation_key.is_some() {
                        each.reserved_by = Some(by.clone());
                    }
                }),
                Observation::FencingConfirmed { disk, assignment } => self.edit_attachment(disk, node, |_, each| {
                    if *assignment >= each.fencing_index {
                        each.former_fencing.clear();
                    }
                }),
                Observation::Ungated { disk, attachment, why } => self.edit_attachment(disk, node, |_, each| {
                    if each.id == *attachment {
                        each.ungated = Some(why.clone());
                    }
                }),
                Observation::Gated { disk, attachment, at } => self.edit_attachment(disk, node, |_, each| {
                    if each.id == *attachment {
                        each.gated_at = Some(at.clone());
                    }
                }),
                Observation::ClientAddress { disk, attachment, address } => {
                    self.edit_attachment(disk, node, |_, each| {
                        if each.id == *attachment && each.is_on_node() {
                            each.network_fence.client = Some(*address);
                            each.network_fence.is_outdated = false;
                        }
                    })
                }
                Observation::CallEnded { disk, call, outcome } => {
                    let running = self.state.disk(disk).and_then(Disk::call);
                    if running.is_some_and(|running| running.id == *call && running.runner == node) {
                        self.end_call(disk, outcome);
                    }
                }
                Observation::ErrandEnded { call, outcome } => self.end_errand_call(node, *call, outcome),
                Observation::Unmounted { disk, severed } => {
                    self.edit_attachment(disk, node, |_, each| {
                        if each.severed == Some(*severed) {
                            (each.severed, each.publish_context) = (None, None);
                        }
                    });
                    // Another disk's network fence may have waited for this.
                    self.changes.plugins = true;
                }
                Observation::Replica(set, news) => self.observe_replica(&label, *set, news),
                Observation::Chore(id, news) => self.observe_chore(node, *id, news),
                Observation::Grown { disk, bytes } => self.note_growth(node, disk, *bytes),
                Observation::MountBroke { disk, why } => {
                    self.record(disk, &label, Happening::MountBroke(why.clone()));
                    self.suspect_detach(disk, node);
                }
                Observation::NodeCall { disk, kind, took, error } => {
                    let called = Happening::Called { kind: *kind, took: *took, error: error.clone(), times: 1 };
                    self.record(disk, &label, called);
                }
                Observation::Vouched { disk, attachment, epoch, is_kept } if *epoch == self.state.epoch() => {
                    self.vouch(node, disk, *attachment, *is_kept);
                }
                Observation::Vouched { .. } => {}
                Observation::StaleMounts { assignment, disks } => self.stale_mounts(node, *assignment, disks)?,
                Observation::Returned { assignment } => self.returned(node, *assignment)?,
            }
        }
        Ok(())
    }

    fn record(&mut self, disk: &DiskId, node: &NodeLabel, what: Happening) {
        if let Some(mut disk) = self.state.disk(disk).cloned() {
            disk.record(self.at, node.clone(), what);
            self.put_disk(disk);
        }
    }

    fn report(&mut self, node: &NodeLabel, id: AllocId, report: &Arc<AllocReport>) {
        let is_news = |alloc: &Allocation| {
            let goes_back = report.revision < alloc.report.revision
                || (alloc.report.status.is_terminal() && !report.status.is_terminal());
            alloc.node == node.id && !alloc.is_finished() && !goes_back && alloc.report != *report
        };
        let Some(mut alloc) = self.state.alloc(id).filter(|alloc| is_news(alloc)).cloned() else { return };
        alloc.report = report.clone();
        self.learn_plugins(&alloc);
        let mut released = BTreeSet::new();
        if alloc.is_finished() {
            for claim in alloc.claims.iter_mut().filter(|claim| claim.state == ClaimState::Held) {
                claim.state = ClaimState::Released;
                released.insert(claim.disk.clone());
            }
        }
        self.put_alloc(alloc);
        for disk in &released {
            let mut disk = self.disk(disk);
            disk.record(self.at, node.clone(), Happening::Released(id));
            self.follow_holders(&mut disk, node.id);
            self.put_disk(disk);
        }
    }

    fn learn_plugins(&mut self, alloc: &Allocation) {
        for (task, config) in alloc.plugin_tasks() {
            let Some(report) = alloc.report.tasks.get(&task.name).and_then(|task| task.plugin.as_ref()) else {
                continue;
            };
            if let Some((node, abilities)) = self.state.node(alloc.node).zip(report.node.as_ref())
                && node.external_ids.get(&config.id) != Some(&abilities.external_id)
            {
                let mut node = node.clone();
                node.external_ids.insert(config.id.clone(), abilities.external_id.clone());
                self.state.set_node(alloc.node, Some(node.into()));
            }
            let blank = Plugin { id: config.id.clone(), create_index: self.index, ..Plugin::default() };
            let known = self.state.plugin(&config.id).cloned().unwrap_or(blank);
            let learnt = Plugin {
                provider: report.provider.clone(),
                version: report.version.clone(),
                controller: report.controller.or(known.controller),
                ..known.clone()
            };
            if learnt != known {
                let plugin = Plugin { modify_index: self.index, modified_at: self.at, ..learnt };
                self.state.plugins.insert(config.id.clone(), plugin.into());
                let disks = self.state.disks().filter(|disk| disk.id.plugin == config.id);
                self.changes.disks.extend(disks.map(|disk| disk.id.clone()));
            }
        }
    }

    fn stale_mounts(&mut self, id: NodeId, assignment: Index, mounted: &BTreeSet<DiskId>) -> Result<(), Refusal> {
        let node = self.node(id)?;
        if assignment < node.last_fence {
            return Ok(());
        }
        // The node's own word is as good as the detach that was to cut it off.
        for disk in node.stale_mounts.difference(mounted) {
            self.stop_shutting_out(disk, id);
            self.edit_attachment(disk, id, |_, attachment| {
                if attachment.awaits_storage() {
                    attachment.phase = Phase::Detaching(Evidence::Unstaged);
                }
            });
        }
        self.put_node(Node { stale_mounts: mounted.clone(), ..node });
        Ok(())
    }

    fn returned(&mut self, id: NodeId, assignment: Index) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if node.loss.is_some_and(|loss| assignment >= loss.index.max(node.last_fence)) {
            (node.loss, node.status_at) = (None, self.at);
            self.note(&mut node, Subsystem::Cluster, "Node reregistered by heartbeat");
            self.put_node(node);
        }
        Ok(())
    }

    /// Does nothing if the disk has no attachment on that node.
    pub fn edit_attachment(&mut self, disk: &DiskId, node: NodeId, edit: impl FnOnce(&Self, &mut Attachment)) {
        let mut disk = self.disk(disk);
        if let Some(attachment) = disk.attachments.iter_mut().find(|each| each.node.id == node) {
            edit(self, attachment);
            self.put_disk(disk);
        }
    }
}
