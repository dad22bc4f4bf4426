//! The snapshot and the disk that a transfer has made for itself.

use pannier_model::{
    Ability, Done, Errand, ErrandId, Genesis, Goal, Node, PluginId, Properties, ReplicaSettings, SnapshotId, Span,
    TransferStage, Volume, Work,
};
use pannier_state::{Command, State};

use super::{Next, Stepper, TransferHold};

/// How often a plugin is asked whether a snapshot is ready.
const RIPENING_INTERVAL: Span = Span::secs(5);
/// A holder may be held up by its `before` action meanwhile.
const SNAPSHOT_PATIENCE: Span = Span::minutes(10);

/// Whether the node could mount the volume.
pub(super) fn reaches(state: &State, node: &Node, volume: &Volume) -> bool {
    state.node_plugin(&volume.disk.plugin, node.id()).is_some_and(|plugin| volume.is_reachable_from(&plugin.topology))
}

impl<'a> Stepper<'a, '_> {
    /// Runs the stage's errand, and goes on with what that has done.
    fn run_errand(
        &mut self,
        errand: impl FnOnce(&Self, ErrandId) -> Errand,
        then: impl FnOnce(&mut Self, &'a Errand, &'a Done) -> Next<'a>,
    ) -> Next<'a> {
        let Some(id) = self.transfer.errand else {
            let id = ErrandId::from_bits(self.dice.id());
            return self.change(|transfer| transfer.errand = Some(id));
        };
        let Some(begun) = self.state.errand(id) else { return Ok(Command::BeginErrand(errand(self, id).into())) };
        match &begun.outcome {
            None => Err(TransferHold::Errand(begun)),
            Some(Ok(done)) => then(self, begun, done),
            Some(Err(error)) => {
                self.fail(format!("plugin {:?} did not {}: {error}", begun.disk.plugin, begun.work.kind()))
            }
        }
    }

    /// CSI has the same call repeated until the snapshot is ready. The moment that it shows is that of the first.
    pub(super) fn take_snapshot(&mut self, volume: &'a Volume, stage: TransferStage) -> Next<'a> {
        let transfer = self.transfer;
        if transfer.snapshot.as_ref().is_some_and(|snapshot| snapshot.is_ready) {
            return self.finish_stage(|_| ());
        }
        if stage == TransferStage::Snapshot && self.has_waited_in_stage(SNAPSHOT_PATIENCE) {
            return self.fail(format!("plugin {:?} took no snapshot in {SNAPSHOT_PATIENCE}", volume.disk.plugin));
        }
        let errand = |this: &Self, id| {
            let name = this.state.name_seed().unwrap_or_default().disk_name(&transfer.target());
            let parameters = volume.snapshot_schedule.as_ref().map(|it| it.parameters.clone()).unwrap_or_default();
            Errand::on(id, volume, Work::Snapshot { name: format!("{name}-s"), parameters, is_scheduled: false })
        };
        self.run_errand(errand, |this, errand, done| match done {
            Done::Snapshot(taken) if taken.is_ready || stage == TransferStage::Snapshot => {
                this.finish_stage(|transfer| transfer.snapshot = Some(taken.clone()))
            }
            _ if this.alarm.has_reached(errand.since + RIPENING_INTERVAL) => {
                this.change(|transfer| transfer.errand = None)
            }
            _ => Err(TransferHold::Retry(errand.since + RIPENING_INTERVAL)),
        })
    }

    pub(super) fn make_target(&mut self, volume: &'a Volume) -> Next<'a> {
        let errand = |this: &Self, id| Errand::create(id, this.state.named(this.recipe(volume)), None);
        self.run_errand(errand, |this, _, _| this.finish_stage(|_| ()))
    }

    fn recipe(&self, volume: &Volume) -> Volume {
        let transfer = self.transfer;
        let size = volume.capacity_min.max(volume.capacity());
        let capacity_max = if volume.capacity_max > 0 { volume.capacity_max.max(size) } else { 0 };
        let alike = Volume { capacity_min: size, capacity_max, ..volume.clone() };
        let (model, snapshot): (_, Option<SnapshotId>) = match &transfer.goal {
            Goal::Move(recipe) => ((**recipe).clone(), None),
            Goal::RestoreSnapshot(snapshot) => (alike, Some(snapshot.clone())),
            _ => (alike, transfer.snapshot.as_ref().map(|snapshot| snapshot.id.clone())),
        };
        let mut genesis = Genesis { name: None, snapshot, clone: None, ..model.genesis.clone() };
        if let Some(place) = self.place_for(volume, &model.disk.plugin, &genesis) {
            genesis.required_topologies = vec![place.clone()];
            genesis.preferred_topologies = vec![place];
        }
        // A backup's disk is only read, once.
        let has_one_copy = transfer.goal.is_backup() && model.disk.plugin.is_replicated();
        Volume {
            key: transfer.target(),
            name: transfer.target().id.to_string(),
            parameters: ReplicaSettings::with_count(model.parameters.clone(), has_one_copy.then_some(1)),
            genesis,
            snapshot_schedule: None,
            scheduled_snapshots: Default::default(),
            backup: None,
            backups: Default::default(),
            provided: None,
            ..model
        }
    }

    /// Beside the snapshot, or else where the job runs or could. `None` leaves it to the plugin or the user.
    fn place_for(&self, volume: &Volume, plugin: &PluginId, genesis: &Genesis) -> Option<Properties> {
        let state = self.state;
        state.check_ability(plugin, Ability::Topology).ok()?;
        if genesis.snapshot.is_some() {
            return volume.topologies().first().cloned();
        }
        if matches!(self.transfer.goal, Goal::Move(_)) && !genesis.required_topologies.is_empty() {
            return None;
        }
        let holds = |node: &Node| state.holders_of(&volume.disk).any(|(holder, _)| holder.node == node.id());
        let hosts = state.nodes(..).filter(|node| node.takes_work());
        let hosts = hosts.filter_map(|node| Some((node, &state.node_plugin(plugin, node.id())?.topology)));
        let best = hosts.max_by_key(|(node, place)| {
            let is_required = pannier_model::lies_in_any(place, &genesis.required_topologies);
            (holds(node), reaches(state, node, volume), is_required)
        });
        best.map(|(_, place)| place.clone()).filter(|place| !place.is_empty())
    }
}
