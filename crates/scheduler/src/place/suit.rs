//! Whether a node could ever run a group.

use pannier_model::{AddressMode, Constraint, Job, NodeFacts, ServiceProvider, Task, TaskGroup, matches_glob};

use super::compare::Comparer;
use super::misfit::Objection;

pub(super) fn is_in_scope(job: &Job, node: &NodeFacts) -> bool {
    (job.node_pool == "all" || job.node_pool == node.pool)
        && job.datacenters.iter().any(|pattern| matches_glob(pattern, &node.datacenter))
}

/// The first rule that the node breaks.
pub(super) fn objection(job: &Job, group: &TaskGroup, node: &NodeFacts, comparer: &mut Comparer) -> Option<Objection> {
    broken_constraint(job, group, node, comparer)
        .cloned()
        .map(Objection::Constraint)
        .or_else(|| lack(group, node, comparer))
}

/// Picks out the nodes that suit a group, where nobody would read why the others do not.
pub(super) struct Sieve<'a> {
    job: &'a Job,
    group: &'a TaskGroup,
    /// It is tried first, since it is likely to rule out the next node too, and each other rule costs cache misses.
    last_broken: Option<&'a Constraint>,
}

impl<'a> Sieve<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup) -> Self {
        Self { job, group, last_broken: None }
    }

    /// The node is in the job's scope, and breaks no rule.
    pub fn passes(&mut self, node: &NodeFacts, comparer: &mut Comparer) -> bool {
        if self.last_broken.is_some_and(|rule| breaks(rule, node, comparer)) || !is_in_scope(self.job, node) {
            return false;
        }
        let broken = broken_constraint(self.job, self.group, node, comparer);
        self.last_broken = broken.or(self.last_broken);
        broken.is_none() && lack(self.group, node, comparer).is_none()
    }
}

fn breaks(rule: &Constraint, node: &NodeFacts, comparer: &mut Comparer) -> bool {
    !comparer.holds(&rule.l_target, &rule.operand, &rule.r_target, node)
}

fn broken_constraint<'a>(
    job: &'a Job,
    group: &'a TaskGroup,
    node: &NodeFacts,
    comparer: &mut Comparer,
) -> Option<&'a Constraint> {
    let of_tasks = group.tasks.iter().flat_map(|task| &task.constraints);
    let constraints = job.constraints.iter().chain(&group.constraints).chain(of_tasks);
    let mut of_node = constraints.filter(|each| !each.operand.starts_with("distinct_"));
    of_node.find(|each| breaks(each, node, comparer))
}

/// What the group's tasks, network, services and tokens need of a node.
fn lack(group: &TaskGroup, node: &NodeFacts, comparer: &mut Comparer) -> Option<Objection> {
    let is_driven = |task: &&Task| node.drivers.get(&task.driver).is_some_and(|driver| driver.healthy);
    if let Some(task) = group.tasks.iter().find(|task| !is_driven(task)) {
        return Some(Objection::MissingDriver(task.driver.clone()));
    }
    if let Some(missing) = super::devices::lack(group, node, comparer) {
        return Some(missing);
    }
    let lacks = |attribute: &str| !node.attributes.contains_key(attribute);
    if let Some(network) =
        group.own_network().filter(|it| lacks(&format!("network.mode.{}", it.mode.replace('/', "."))))
    {
        return Some(Objection::MissingNetworkMode(network.mode.clone()));
    }
    if let Some(network) = group.own_network()
        && group.services.iter().any(|service| service.uses_mode(AddressMode::AllocIpv6))
        && lacks(&format!("network.ipv6.{}", network.mode.replace('/', ".")))
    {
        return Some(Objection::MissingIpv6);
    }
    if group.all_services().any(|service| service.provider == ServiceProvider::Consul) && lacks("consul.version") {
        return Some(Objection::MissingConsul);
    }
    let uses_vault = group.tasks.iter().any(|task| task.vault.is_some());
    (uses_vault && lacks("vault.version")).then_some(Objection::MissingVault)
}

#[cfg(test)]
mod tests {
    use super::matches_glob;

    #[test]
    fn a_star_in_a_datacenter_matches_anything() {
        for (pattern, matches) in [
            ("*", true),
            ("eu-1", true),
            ("eu", false),
            ("eu-*", true),
            ("*-2", false),
            ("e*-*1", true),
            ("eu-1*1", false),
        ] {
            assert_eq!(matches_glob(pattern, "eu-1"), matches, "{pattern}");
        }
    }
}
