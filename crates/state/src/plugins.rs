//! Which plugins run where. All of it is computed from jobs and allocations, so it cannot drift.

use std::sync::{Arc, LazyLock};

use pannier_model::{
    Allocation, ControllerAbilities, CsiPluginConfig, DiskId, Job, NodeAbilities, NodeId, Plugin, PluginId,
    PluginReport, PluginType, TaskGroup,
};

use crate::State;

static BUILT_IN: LazyLock<Plugin> = LazyLock::new(Plugin::built_in);
static BUILT_IN_ON_NODE: LazyLock<NodeAbilities> = LazyLock::new(NodeAbilities::built_in);

/// One plugin task of a live allocation.
#[derive(Clone, Copy, Debug)]
pub struct PluginInstance<'a> {
    pub alloc: &'a Allocation,
    pub config: &'a CsiPluginConfig,
    /// Set while it is healthy: it answers, and its node is ready.
    pub report: Option<&'a PluginReport>,
}

impl<'a> PluginInstance<'a> {
    /// A monolith is both a controller and a node plugin.
    pub fn is_controller(&self) -> bool {
        self.config.plugin_type != PluginType::Node
    }

    /// It mounts disks on its node.
    pub fn is_node(&self) -> bool {
        self.config.plugin_type != PluginType::Controller
    }

    /// What it can do as a controller, if it has reported so.
    pub fn healthy_controller(&self) -> Option<ControllerAbilities> {
        self.report?.controller.filter(|_| self.is_controller())
    }

    /// What it can do as a node plugin, if it has reported so.
    pub fn healthy_node(&self) -> Option<&'a NodeAbilities> {
        self.report?.node.as_ref().filter(|_| self.is_node())
    }
}

/// How many of a plugin's instances there should be, and how many are healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PluginCounts {
    pub controllers_healthy: u32,
    pub controllers_expected: u32,
    pub nodes_healthy: u32,
    pub nodes_expected: u32,
}

impl PluginCounts {
    fn combine(&mut self, other: Self, by: fn(u32, u32) -> u32) {
        self.controllers_healthy = by(self.controllers_healthy, other.controllers_healthy);
        self.controllers_expected = by(self.controllers_expected, other.controllers_expected);
        self.nodes_healthy = by(self.nodes_healthy, other.nodes_healthy);
        self.nodes_expected = by(self.nodes_expected, other.nodes_expected);
    }
}

/// What a live allocation adds to the counts of each of its plugins, while its node is ready.
fn shares_of(alloc: &Allocation) -> impl Iterator<Item = (&PluginId, PluginCounts)> {
    let is_system = alloc.job.spec.job_type.runs_on_every_node();
    instances_in(alloc, true).map(move |each| {
        let share = PluginCounts {
            controllers_healthy: each.healthy_controller().is_some().into(),
            controllers_expected: (is_system && each.is_controller()).into(),
            nodes_healthy: each.healthy_node().is_some().into(),
            nodes_expected: (is_system && each.is_node()).into(),
        };
        (&each.config.id, share)
    })
}

fn instances_in(alloc: &Allocation, is_node_ready: bool) -> impl Iterator<Item = PluginInstance<'_>> {
    alloc.plugin_tasks().map(move |(task, config)| {
        let report = alloc.report.tasks.get(&task.name).and_then(|task| task.plugin.as_deref());
        PluginInstance { alloc, config, report: report.filter(|_| is_node_ready) }
    })
}

/// An index of live allocations by their plugins, of which only the sums of their shares are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PluginTallies(imbl::OrdMap<PluginId, PluginCounts>);

impl PluginTallies {
    pub fn recount(&mut self, old: Option<&Allocation>, new: Option<&Allocation>) {
        self.count(old, u32::saturating_sub);
        self.count(new, u32::saturating_add);
    }

    fn count(&mut self, alloc: Option<&Allocation>, by: fn(u32, u32) -> u32) {
        for (plugin, share) in alloc.into_iter().flat_map(shares_of) {
            let mut sum = self.0.remove(plugin).unwrap_or_default();
            sum.combine(share, by);
            self.0.extend((sum != PluginCounts::default()).then(|| (plugin.clone(), sum)));
        }
    }
}

pub(crate) fn declared_by(job: &Job) -> impl Iterator<Item = (&TaskGroup, &CsiPluginConfig)> {
    let tasks = job.task_groups.iter().flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
    tasks.filter_map(|(group, task)| Some((group, task.csi_plugin_config.as_ref()?)))
}

impl State {
    pub fn plugin(&self, id: &PluginId) -> Option<&Plugin> {
        if id.is_replicated() { Some(&BUILT_IN) } else { self.plugins.get(id).map(Arc::as_ref) }
    }

    /// The built-in one comes last, once a node offers it.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        let built_in = self.replica_hosts().next().map(|_| &*BUILT_IN);
        self.plugins.values().map(Arc::as_ref).chain(built_in)
    }

    /// Oldest first.
    pub fn instances_of<'a>(&'a self, plugin: &'a PluginId) -> impl Iterator<Item = PluginInstance<'a>> {
        let allocs = self.plugin_allocs.of(plugin).filter_map(|&(_, id)| self.alloc(id));
        allocs.flat_map(|alloc| self.instances_in(alloc)).filter(move |each| each.config.id == *plugin)
    }

    /// The node of each healthy controller, oldest first. It does not visit the node plugins, which may be thousands.
    pub fn controllers_of<'a>(&'a self, plugin: &'a PluginId) -> impl Iterator<Item = NodeId> {
        let allocs = self.controller_allocs.of(plugin).filter_map(|&(_, id)| self.alloc(id));
        let instances = allocs.flat_map(|alloc| self.instances_in(alloc)).filter(move |each| each.config.id == *plugin);
        instances.filter(|each| each.healthy_controller().is_some()).map(|each| each.alloc.node)
    }

    /// The plugin tasks on this node.
    pub fn instances_on(&self, node: NodeId) -> impl Iterator<Item = PluginInstance<'_>> {
        self.plugin_allocs_by_node.allocs(&node).flat_map(|alloc| self.instances_in(alloc))
    }

    fn instances_in<'a>(&'a self, alloc: &'a Allocation) -> impl Iterator<Item = PluginInstance<'a>> {
        instances_in(alloc, self.is_node_ready(alloc.node))
    }

    /// What the node's plugin can do, if it is healthy.
    pub fn node_plugin(&self, plugin: &PluginId, node: NodeId) -> Option<&NodeAbilities> {
        if plugin.is_replicated() {
            return self.node(node).filter(|node| node.is_ready())?.facts.replica_host().map(|_| &*BUILT_IN_ON_NODE);
        }
        self.instances_on(node).filter(|each| each.config.id == *plugin).find_map(|each| each.healthy_node())
    }

    fn declarations_of<'a>(
        &'a self,
        plugin: &'a PluginId,
    ) -> impl Iterator<Item = (&'a Job, &'a TaskGroup, &'a CsiPluginConfig)> {
        let jobs = self.jobs_by_plugin.of(plugin).filter_map(|key| self.job(key)).map(|job| job.current.spec.as_ref());
        jobs.flat_map(|job| declared_by(job).map(move |(group, config)| (job, group, config)))
            .filter(move |(.., config)| config.id == *plugin)
    }

    /// Whether a job that is not stopped runs a controller for the plugin.
    pub fn expects_controller(&self, plugin: &PluginId) -> bool {
        self.declarations_of(plugin).any(|(.., config)| config.plugin_type != PluginType::Node)
    }

    /// A job runs it, or a volume, an attachment or an errand needs it.
    pub fn is_plugin_in_use(&self, plugin: &PluginId) -> bool {
        let first = DiskId { plugin: plugin.clone(), ..DiskId::default() };
        let mut disks = self.disks.range(first..).take_while(|(id, _)| id.plugin == *plugin);
        plugin.is_replicated()
            || self.jobs_by_plugin.of(plugin).next().is_some()
            || self.plugin_allocs.of(plugin).next().is_some()
            || disks.any(|(_, disk)| !disk.attachments.is_empty())
            || self.volumes().any(|volume| volume.disk.plugin == *plugin)
            || self.open_errands().any(|errand| errand.disk.plugin == *plugin)
    }

    /// A service is expected `count` times, and a system job wherever it is placed on a ready node.
    pub fn plugin_counts(&self, plugin: &PluginId) -> PluginCounts {
        let mut counts = PluginCounts::default();
        for host in self.replica_hosts().take_while(|_| plugin.is_replicated()).filter(|host| host.is_ready()) {
            counts.nodes_expected += 1;
            counts.nodes_healthy += u32::from(!host.is_silent);
        }
        for (job, group, config) in self.declarations_of(plugin) {
            let count = if job.job_type.runs_on_every_node() { 0 } else { group.count };
            counts.controllers_expected += count * u32::from(config.plugin_type != PluginType::Node);
            counts.nodes_expected += count * u32::from(config.plugin_type != PluginType::Controller);
        }
        counts.combine(self.plugin_tallies.0.get(plugin).copied().unwrap_or_default(), u32::saturating_add);
        let away = self.unready_nodes().flat_map(|node| self.plugin_allocs_by_node.allocs(&node));
        for (id, share) in away.flat_map(shares_of) {
            if id == plugin {
                counts.combine(share, u32::saturating_sub);
            }
        }
        counts
    }
}
