//! The mode `bridge`, under Nomad's names so that operators' firewall rules still apply, and rules that plugins leave.

use std::process::Output;
use std::time::Duration;

use pannier_driver::error::{Context, DriverError, Result};
use pannier_driver::program;
use serde_json::{Value, json};

use crate::NetworkConfig;

const ADMIN_CHAIN: &str = "NOMAD-ADMIN";
const IPTABLES_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn definition(config: &NetworkConfig) -> Value {
    let addresses = json!({
        "type": "host-local", "ranges": [[{"subnet": config.bridge_subnet}]], "routes": [{"dst": "0.0.0.0/0"}],
    });
    let bridge = json!({
        "type": "bridge", "bridge": config.bridge_name, "ipMasq": true, "isGateway": true, "forceAddress": true,
        "hairpinMode": config.hairpin_mode, "ipam": addresses,
    });
    let firewall = json!({"type": "firewall", "backend": "iptables", "iptablesAdminChainName": ADMIN_CHAIN});
    let ports = json!({"type": "portmap", "capabilities": {"portMappings": true}, "snat": true});
    json!({"cniVersion": "0.4.0", "name": "nomad", "plugins": [bridge, firewall, ports]})
}

/// Lets connections in where forwarding is refused by default, as Docker makes it.
pub(crate) async fn admit_traffic(config: &NetworkConfig) -> Result<()> {
    let rule = [ADMIN_CHAIN, "-o", &config.bridge_name, "-d", &config.bridge_subnet, "-j", "ACCEPT"];
    if !iptables(&[&["-C"], &rule[..]].concat()).await?.status.success() {
        let _may_exist = iptables(&["-N", ADMIN_CHAIN]).await?;
        require(&[&["-A"], &rule[..]].concat()).await?;
    }
    Ok(())
}

/// Plugins find a group's masquerading rules by the addresses in its namespace, and so miss them once that is gone.
pub(crate) async fn remove_masquerade(network: &str, alloc: &str) -> Result<()> {
    let comment = format!("name: {network:?} id: {alloc:?}");
    let listed = require(&["-t", "nat", "-S", "POSTROUTING"]).await?;
    for line in listed.lines().filter(|line| line.contains(&format!("--comment {comment:?}"))) {
        let after = |flag| line.split(' ').skip_while(|word| *word != flag).nth(1);
        let Some((source, chain)) = after("-s").zip(after("-j")) else { continue };
        let rule =
            ["-t", "nat", "-D", "POSTROUTING", "-s", source, "-m", "comment", "--comment", &comment, "-j", chain];
        require(&rule).await?;
        require(&["-t", "nat", "-F", chain]).await?;
        require(&["-t", "nat", "-X", chain]).await?;
    }
    Ok(())
}

async fn iptables(args: &[&str]) -> Result<Output> {
    program::run(program::command("iptables").arg("--wait").args(args), b"", IPTABLES_PATIENCE)
        .await
        .doing("running iptables")
}

async fn require(args: &[&str]) -> Result<String> {
    let output = iptables(args).await?;
    if !output.status.success() {
        return Err(DriverError::system(format!("iptables {}: {}", args.join(" "), program::complaint(&output))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
