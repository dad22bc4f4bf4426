//! What can happen to a node, and how it is mended.

use pannier_testbed::machines::Machine;
use pannier_testbed::until;

const AGENT: &str = "$(systemctl show --property MainPID --value pannier)";
const GUARD: &str = "$(pgrep --full 'pannier guar[d]' || true)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Power,
    Cable,
    Pause,
    /// The tasks run on and the storage is in reach. The firewall is reloaded meanwhile.
    AgentAndGuardKilled,
    /// The guard is stopped too, so that the tasks wake first, and it then works through a stalled refresh.
    Suspend,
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
            Self::Suspend => node.start(&format!("kill -STOP {AGENT} {GUARD}; rtcwake --mode freeze --seconds 40")),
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
            Self::Suspend => {
                until("it has slept", || node.sh("grep -qx 1 /sys/power/suspend_stats/success").result());
                node.sh(&format!("sleep 3; kill -CONT {GUARD}; sleep 3; kill -CONT {AGENT}")).success();
            }
        }
    }
}
