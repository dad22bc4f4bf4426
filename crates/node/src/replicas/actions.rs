//! Each action on a copy, as calls to DRBD and to the storage under it.

use std::io;
use std::sync::Arc;

use pannier_drbd::{Endpoint, Piece, Resource, Storage, device_of};
use pannier_model::{ErrandId, ReplicaOrder, ReplicaPeer, SnapshotDuty, SnapshotFailure, SnapshotOrder};
use pannier_node_core::{Event, ReplicaAction, ReplicaEvent};

use super::apply_tunnels;
use crate::shell::{Shell, blocking};

pub(crate) async fn act(shell: Arc<Shell>, order: Box<ReplicaOrder>, action: ReplicaAction) {
    let copy = Copy::new(shell.config.replicas.storage.clone(), (*order).clone());
    let performed = action.clone();
    let work = async {
        if matches!(action, ReplicaAction::Connect { .. }) {
            apply_tunnels(&shell).await?;
        }
        // Writes wait for what is brief, so that does not queue behind the making of copies.
        let queue = if takes_long(&action) { &shell.copies.long_actions } else { &shell.copies.brief_actions };
        queue.pass(blocking(move || copy.perform(&performed))).await
    };
    let outcome = work.await.map_err(|error| error.to_string());
    let disk = order.layout.id;
    match &outcome {
        Ok(()) => tracing::debug!(%disk, epoch = order.layout.epoch, ?action, "acted on a copy"),
        Err(error) => tracing::warn!(%disk, ?action, %error, "cannot act on the copy of a replicated disk"),
    }
    shell.tell(Event::Replica(ReplicaEvent::ActionEnded { order, action, outcome }));
}

fn takes_long(action: &ReplicaAction) -> bool {
    use ReplicaAction::{Allocate, Attach, Close, Format, Remove, Reset};
    matches!(action, Attach { .. } | Allocate | Format | Reset | Close | Remove)
}

pub(crate) async fn snapshot(shell: Arc<Shell>, order: SnapshotOrder) {
    let storage = shell.config.replicas.storage.clone();
    let piece = Piece::Snapshot(order.id);
    let work = move || match order.duty {
        SnapshotDuty::Remove => storage.remove(piece).map(Ok),
        _ if storage.has(piece)? => Ok(Ok(())),
        _ => Ok(storage.copy(Piece::Data(order.set), piece)),
    };
    let outcome = blocking(work).await.unwrap_or_else(|error| Err(SnapshotFailure::Failed(error.to_string())));
    shell.tell(Event::Replica(ReplicaEvent::SnapshotEnded(order, outcome)));
}

struct Copy {
    storage: Storage,
    resource: Resource,
    order: ReplicaOrder,
    data: Piece,
    metadata: Piece,
    draft: Piece,
}

fn end_of(peer: &ReplicaPeer) -> Endpoint {
    Endpoint { node: peer.node, slot: peer.slot }
}

impl Copy {
    fn new(storage: Storage, order: ReplicaOrder) -> Self {
        let set = order.layout.id;
        let resource = Resource::new(set, Endpoint { node: order.node, slot: order.slot });
        Self {
            storage,
            resource,
            order,
            data: Piece::Data(set),
            metadata: Piece::Metadata(set),
            draft: Piece::Draft(set),
        }
    }

    fn perform(&self, action: &ReplicaAction) -> io::Result<()> {
        let resource = &self.resource;
        let layout = &self.order.layout;
        match action {
            ReplicaAction::Attach { creation, is_alone, parts_from } => {
                parts_from.iter().try_for_each(|peer| resource.disconnect(end_of(peer)))?;
                self.attach(*creation, *is_alone)
            }
            ReplicaAction::Allocate => {
                [self.metadata, self.data].into_iter().try_for_each(|piece| self.storage.allocate(piece, layout.size))
            }
            ReplicaAction::Connect { peer, has_disk, discards } => resource.connect(end_of(peer), *has_disk, *discards),
            ReplicaAction::Disconnect(peer) => resource.disconnect(end_of(peer)),
            ReplicaAction::SkipFirstSync => resource.skip_first_sync(),
            ReplicaAction::Format if layout.fs_type.is_empty() || layout.seed.is_some() => Ok(()),
            ReplicaAction::Format => pannier_drbd::format(&device_of(self.order.slot), &layout.fs_type),
            ReplicaAction::Promote => resource.promote(),
            ReplicaAction::PromoteAlone { is_forced } => resource.promote_alone(*is_forced),
            ReplicaAction::Demote => resource.demote(),
            ReplicaAction::Resume => resource.resume(),
            ReplicaAction::Abandon => resource.detach().and_then(|()| resource.resume()),
            ReplicaAction::Detach => resource.detach(),
            ReplicaAction::Outdate => resource.outdate(),
            // The next attach makes new metadata where there is none.
            ReplicaAction::Reset if !self.storage.has(self.metadata)? => resource.close(),
            ReplicaAction::Reset => resource.close().and_then(|()| resource.blank(&self.storage.open(self.metadata)?)),
            ReplicaAction::Resize { is_alone } => resource.resize(*is_alone),
            ReplicaAction::Compare(_) => resource.compare(),
            ReplicaAction::Close => {
                resource.close().and_then(|()| self.pieces().try_for_each(|it| self.storage.close(it)))
            }
            ReplicaAction::Remove => resource.close().and_then(|()| self.remove()),
        }
    }

    /// The metadata comes first: without it the rest is no copy.
    fn pieces(&self) -> impl Iterator<Item = Piece> {
        [self.metadata, self.draft, self.data].into_iter()
    }

    fn remove(&self) -> io::Result<()> {
        self.pieces().try_for_each(|piece| self.storage.remove(piece))
    }

    fn attach(&self, creation: Option<Option<ErrandId>>, is_alone: bool) -> io::Result<()> {
        pannier_drbd::load()?;
        if !(self.storage.has(self.metadata)? && self.storage.has(self.data)?) {
            let missing = || io::Error::other(format!("its copy is missing from {}", self.storage));
            self.create(creation.ok_or_else(missing)?)?;
        }
        self.resource.attach(&self.storage.open(self.data)?, &self.storage.open(self.metadata)?, is_alone)
    }

    fn create(&self, seed: Option<ErrandId>) -> io::Result<()> {
        self.remove()?;
        if let Some(snapshot) = seed {
            self.storage.copy(Piece::Snapshot(snapshot), self.data).map_err(io::Error::other)?;
        }
        [self.data, self.draft]
            .into_iter()
            .try_for_each(|piece| self.storage.allocate(piece, self.order.layout.size))?;
        self.resource.blank(&self.storage.open(self.draft)?)?;
        self.storage.rename(self.draft, self.metadata)
    }
}
