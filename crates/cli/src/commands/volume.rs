//! Commands that create, register, delete and detach volumes.

use std::path::PathBuf;

use clap::Args;
use pannier_jobspec::parse_volume_with;
use pannier_model::{Properties, VolumeType};
use pannier_wire::{
    Cause, Endpoint, HostVolumeSpec, NodeEntry, SecretsRequest, Volume, VolumeEntry, VolumeSpec, VolumesRequest,
    endpoint,
};

use super::host_volume;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::{Variables, read_source, typed};
use crate::flags::pairs_of;
use crate::format::bytes;
use crate::live::Live;
use crate::lookup::{find, find_id};
use crate::output::warn_if_given;
use crate::terminal::{say, warn};

#[derive(Args)]
pub struct Secrets {
    /// A secret for the plugin's call
    #[arg(long, value_name = "KEY=VALUE")]
    secret: Vec<String>,
}

impl Secrets {
    pub fn read(&self) -> Result<Properties> {
        pairs_of("-secret", &self.secret)
    }
}

#[derive(Args)]
pub struct File {
    #[command(flatten)]
    variables: Variables,
    /// The host volume to change, in place of the file's `id`
    #[arg(long)]
    id: Option<String>,
    /// Accepted for Nomad's scripts. The node's answer is always waited for
    #[arg(long, hide = true)]
    detach: bool,
    #[arg(long, hide = true)]
    policy_override: bool,
    /// The volume file, or - for standard input
    file: PathBuf,
}

enum Spec {
    Csi(Box<VolumeSpec>),
    Host(Box<HostVolumeSpec>),
}

impl File {
    fn read(&self) -> Result<Spec> {
        warn_if_given(self.detach, "-detach", "a volume is ready as soon as its plugin has answered");
        warn_if_given(self.policy_override, "-policy-override", "there is no Sentinel");
        let source = read_source(&self.file)?;
        let mut parsed = self.variables.apply(false, |inputs| parse_volume_with(&source, inputs))?;
        parsed.warnings.iter().for_each(warn);
        let is_host = parsed.value["Type"] == "host";
        match &self.id {
            Some(id) if is_host => parsed.value["ID"] = id.as_str().into(),
            Some(_) => return Err(Error::input("Error: -id is only for host volumes")),
            None => {}
        }
        if is_host { typed(parsed.value).map(Spec::Host) } else { typed(parsed.value).map(Spec::Csi) }
    }

    /// Says what became of a volume that was there before. Returns one that was not.
    async fn submit<Reply>(
        spec: VolumeSpec,
        client: &Client,
        action: Endpoint<VolumesRequest, Reply, 1>,
    ) -> Result<Option<VolumeEntry>> {
        let client = client.within(spec.namespace.as_deref().unwrap_or_default());
        let Some(id) = &spec.id.clone().filter(|id| !id.is_empty()) else {
            return Err(Error::input("Error: the volume file needs an `id`"));
        };
        let before: Option<Volume> = client.call(endpoint::VOLUME, [id]).read().await.ok();
        let request = client.call(action, [id]).body(&VolumesRequest { volumes: vec![spec] });
        Live::new(format_args!("Waiting for volume {id:?}")).during("", request.send()).await?;
        let after = client.call(endpoint::VOLUME, [id]).read().await?;
        let Some(before) = before else { return Ok(Some(after.entry)) };
        if after.entry.capacity == before.entry.capacity {
            say(format_args!("Volume {id:?} registered again"))?;
        } else {
            say(format_args!("Volume {id:?} expanded to {}", bytes(after.entry.capacity)))?;
        }
        let waits = client.call(endpoint::EXPLAIN_VOLUME, [id]).read().await?.waits;
        waits.iter().filter(|wait| wait.cause == Cause::Expansion).try_for_each(|wait| say(&wait.text))?;
        say_failover(&after.entry)?;
        Ok(None)
    }

    pub async fn register(self, client: &Client) -> Result {
        let spec = match self.read()? {
            Spec::Csi(spec) => *spec,
            Spec::Host(spec) => {
                return host_volume::submit(client, endpoint::REGISTER_HOST_VOLUME, "Registered", *spec).await;
            }
        };
        let Some(volume) = Self::submit(spec, client, endpoint::REGISTER_VOLUMES).await? else { return Ok(()) };
        say(format_args!("Volume {:?} registered", volume.id))?;
        say_failover(&volume)
    }

    pub async fn create(self, client: &Client) -> Result {
        let spec = match self.read()? {
            Spec::Csi(spec) => *spec,
            Spec::Host(spec) => {
                return host_volume::submit(client, endpoint::CREATE_HOST_VOLUME, "Created", *spec).await;
            }
        };
        let Some(volume) = Self::submit(spec, client, endpoint::CREATE_VOLUMES).await? else { return Ok(()) };
        say(format_args!("Created external volume {} with ID {}", volume.external_id, volume.id))?;
        say_failover(&volume)
    }
}

fn say_failover(VolumeEntry { failover, .. }: &VolumeEntry) -> Result {
    // A server that is not upgraded yet does not say.
    if failover.rule.is_empty() {
        return Ok(());
    }
    say(format_args!("Failover is {}.", failover.rule))?;
    failover.remedy.iter().try_for_each(say)
}

#[derive(Args)]
pub struct Deregister {
    /// Do not wait for stopped allocations to let go. They do so as safely as ever
    #[arg(long)]
    force: bool,
    /// The whole ID
    volume: String,
}

impl Deregister {
    pub async fn run(self, client: &Client) -> Result {
        let id = &self.volume;
        client.call(endpoint::DEREGISTER_VOLUME, [id]).query("force", self.force).send().await?;
        say(format_args!("Successfully deregistered volume {id:?}!"))
    }
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    secrets: Secrets,
    /// csi or host
    #[arg(long = "type", value_name = "TYPE", default_value = "csi")]
    kind: VolumeType,
    /// Forget a host volume whose node is down. Its data stays
    #[arg(long)]
    force: bool,
    /// The whole ID: a prefix destroys nothing
    volume: String,
}

impl Delete {
    pub async fn run(self, client: &Client) -> Result {
        let secrets = self.secrets.read()?;
        if self.kind == VolumeType::Host {
            warn_if_given(!secrets.is_empty(), "-secret", "a host volume's plugin takes none");
            return host_volume::delete(client, &self.volume, self.force).await;
        }
        if self.force {
            return Err(Error::input("Error: -force is only for -type host"));
        }
        let request = client.call(endpoint::DELETE_VOLUME, [&self.volume]).body(&SecretsRequest { secrets });
        Live::new(format_args!("Deleting volume {:?}", self.volume)).during("", request.send()).await?;
        say(format_args!("Successfully deleted volume {:?}!", self.volume))
    }
}

#[derive(Args)]
pub struct Detach {
    volume: String,
    node: String,
}

impl Detach {
    pub async fn run(self, client: &Client) -> Result {
        let volume: VolumeEntry = find(client, &self.volume).await?;
        let node = match find_id::<NodeEntry>(client, &self.node).await {
            Ok(node) => node,
            // It may have been purged, and the agent knows whether the disk is still there.
            Err(Error::Input(_)) => self.node,
            Err(error) => return Err(error),
        };
        let id = volume.id.as_str();
        client.within(&volume.namespace).call(endpoint::DETACH_VOLUME, [id]).query("node", &node).send().await?;
        say(format_args!("Volume {id:?} is not on node {node:?}, or is leaving it"))
    }
}
