//! Finding the node for a new dynamic host volume.

use std::collections::BTreeMap;
use std::fmt;

use pannier_model::{HostVolumeSpec, MKDIR_PLUGIN, Node, NodeId, NodePool, host_plugin_attribute};
use pannier_state::State;

use super::compare::Comparer;

/// What a volume's file says of where it is to be.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub node: Option<NodeId>,
    pub pool: Option<String>,
}

/// What rules out how many nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NoSite(BTreeMap<String, usize>);

impl fmt::Display for NoSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("there is no such node");
        }
        let counted = |(why, count): (&String, &usize)| match count {
            1 => format!("1 node {why}"),
            _ => format!("each of {count} nodes {why}"),
        };
        f.write_str(&self.0.iter().map(counted).collect::<Vec<_>>().join("; "))
    }
}

/// Of the nodes that could have the volume, the one with the fewest. The spec's own `node` is not looked at.
pub fn node_for_volume(state: &State, spec: &HostVolumeSpec, site: &Site) -> Result<NodeId, NoSite> {
    let mut comparer = Comparer::default();
    let mut against = NoSite::default();
    let mut fitting = Vec::new();
    for node in state.nodes(..).filter(|node| !node.purged && site.node.is_none_or(|id| id == node.id())) {
        match objection(state, spec, site, node, &mut comparer) {
            Some(why) => *against.0.entry(why).or_default() += 1,
            None => fitting.push(node.id()),
        }
    }
    fitting.into_iter().min_by_key(|node| state.host_volumes_on(*node).count()).ok_or(against)
}

fn objection(
    state: &State,
    spec: &HostVolumeSpec,
    site: &Site,
    node: &Node,
    comparer: &mut Comparer,
) -> Option<String> {
    let facts = &node.facts;
    if let Some(pool) = site.pool.as_ref().filter(|pool| **pool != facts.pool && *pool != NodePool::ALL) {
        return Some(format!("is not in pool {pool:?}"));
    }
    if !node.is_ready() {
        return Some("is down".into());
    }
    // One that is named may be getting ready to take work.
    if !node.eligible && site.node.is_none() {
        return Some("is not eligible".into());
    }
    let lacks = |plugin| !facts.attributes.contains_key(host_plugin_attribute(plugin).as_str());
    if lacks(MKDIR_PLUGIN) {
        return Some("runs a release without dynamic host volumes".into());
    }
    if let Some(plugin) = spec.plugin().filter(|plugin| lacks(plugin)) {
        return Some(format!("lacks the plugin {plugin:?}"));
    }
    if state.is_host_volume_name_taken(node.id(), &spec.name) {
        return Some(format!("already has a host volume named {:?}", spec.name));
    }
    let broken = spec.constraints.iter().find(|it| !comparer.holds(&it.l_target, &it.operand, &it.r_target, facts));
    broken.map(|constraint| format!("breaks the constraint {constraint}"))
}
