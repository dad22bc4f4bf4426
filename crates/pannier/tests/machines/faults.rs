//! What can happen to a node, and how it is mended.

use pannier_testbed::machines::Machine;

pub const AGENT: &str = "$(systemctl show --property MainPID --value pannier)";
pub const GUARD: &str = "$(pgrep --full 'pannier guar[d]' || true)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Power,
    Cable,
    Pause,
    /// The tasks run on and the storage is in reach. The firewall is reloaded meanwhile.
    AgentAndGuardKilled,
    /// The guard wakes first, and works through a refresh that has stalled for all that time.
    AgentAndGuardStopped,
}

impl Fault {
    pub fn strike(self, node: &Machine) {
        match self {
            Self::Power => node.power_off(),
            Self::Cable => node.pull_cable(),
            Self::Pause => node.pause(),
            Self::AgentAndGuardKilled => {
                let no_restart = "mkdir -p /run/systemd/system/pannier.service.d
                    printf '[Service]\\nRestart=no\\n' > /run/systemd/system/pannier.service.d/once.conf
                    systemctl daemon-reload";
                node.sh(no_restart).success();
                node.sh(&format!("kill -KILL {AGENT} {GUARD}; nft flush ruleset")).success();
            }
            Self::AgentAndGuardStopped => _ = node.sh(&format!("kill -STOP {AGENT} {GUARD}")).success(),
        }
    }

    pub fn mend(self, node: &Machine) {
        match self {
            Self::Power => node.power_on(),
            Self::Cable => node.restore_cable(),
            Self::Pause => node.resume(),
            Self::AgentAndGuardKilled => {
                node.sh("nft flush ruleset; sleep 3; pgrep --full 'testbed .* write[r]'").success();
                node.sh("systemctl restart pannier").success();
            }
            Self::AgentAndGuardStopped => {
                node.sh(&format!("kill -CONT {GUARD}; sleep 3; kill -CONT {AGENT}")).success();
            }
        }
    }
}
