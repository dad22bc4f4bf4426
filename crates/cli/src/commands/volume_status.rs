//! `volume status`.

use std::time::Duration;

use clap::Args;
use futures::{StreamExt, stream};
use pannier_model::{Fill, PluginId, VolumeType};
use pannier_wire::{Attachment, ExternalVolume, HostVolumeEntry, PluginEntry, Topology, Volume, VolumeEntry, endpoint};
use tokio::time::{Instant, timeout_at};

use crate::client::Client;
use crate::error::{Error, Result, if_allowed};
use crate::format::{bytes, joined, pairs, row, table, time};
use crate::lookup::{Kind, find_among, list};
use crate::options::Show;
use crate::show::record_to_show;
use crate::tables;
use crate::terminal::{say, section};

/// A list does not wait longer for the plugins to say how full its volumes are.
const MEASURING_PATIENCE: Duration = Duration::from_secs(2);
const MEASURED_AT_ONCE: usize = 16;

type Lines = Vec<(&'static str, String)>;

#[derive(Args)]
pub struct Status {
    /// The only type is csi
    #[arg(long = "type", value_parser = ["csi"], hide = true)]
    kind: Option<String>,
    #[command(flatten)]
    pub show: Show,
}

#[derive(Args)]
pub struct VolumeStatus {
    /// csi or host [default: both, or with -json csi]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<VolumeType>,
    #[command(flatten)]
    show: Show,
}

impl VolumeStatus {
    pub async fn run(self, client: &Client) -> Result {
        let show = &self.show;
        let kind = match (self.kind, &show.id) {
            (Some(kind), _) => kind,
            (None, Some(typed)) => match find_among(client, &[Kind::Volume, Kind::HostVolume], typed).await {
                Ok(found) if found.kind == Kind::HostVolume => VolumeType::Host,
                _ => VolumeType::Csi,
            },
            (None, None) if show.listing.is_raw() => VolumeType::Csi,
            (None, None) => return list_both(client, show).await,
        };
        match kind {
            VolumeType::Csi => status(client, show).await,
            VolumeType::Host => super::host_volume::status(client, show).await,
        }
    }
}

async fn list_both(client: &Client, show: &Show) -> Result {
    let of_hosts = if_allowed(list::<HostVolumeEntry>(client, "").await)?.unwrap_or_default();
    if of_hosts.is_empty() {
        return status(client, show).await;
    }
    if_allowed(status(client, show).await)?;
    section("Dynamic Host Volumes", tables::host_volumes(client, &of_hosts))
}

async fn list_volumes(client: &Client) -> Result {
    let volumes: Vec<VolumeEntry> = list(client, "").await?;
    if volumes.is_empty() {
        return say("No CSI volumes");
    }
    let deadline = Instant::now() + MEASURING_PATIENCE;
    let percent_used = async |volume: &VolumeEntry| {
        volume.attachments.iter().find(|each| each.state == "attached" && Instant::now() < deadline)?;
        let request = client.within(&volume.namespace).call(endpoint::VOLUME_USAGE, []).query("id", &volume.id);
        timeout_at(deadline, request.read()).await.ok()?.ok()?.bytes?.percent()
    };
    let used: Vec<_> = stream::iter(&volumes).map(percent_used).buffered(MEASURED_AT_ONCE).collect().await;
    say(tables::volumes_with_use(volumes.iter().zip(used)))
}

pub async fn status(client: &Client, show: &Show) -> Result {
    if show.id.is_none() && !show.listing.is_raw() {
        list_volumes(client).await?;
        return if client.verbose { list_disks(client).await } else { Ok(()) };
    }
    let Some((client, volume)) = &record_to_show::<VolumeEntry, _>(client, endpoint::VOLUME, show).await? else {
        return Ok(());
    };
    let entry = &volume.entry;
    let explanation = client.call(endpoint::EXPLAIN_VOLUME, [&entry.id]).read().await?;
    let mut lines = basics(volume);
    lines.extend(usage(client, &entry.id).await);
    let schedule = volume.snapshot_schedule.as_ref();
    lines.extend(schedule.map(|it| ("Snapshot Schedule", format!("{:?}, keeping {}", it.cron, it.keep))));
    lines.extend(super::store::standing(volume.backup.as_ref(), &volume.backups));
    lines.push(("Fencing", entry.effective_fencing.to_string()));
    lines.push(("Failover", entry.failover.rule.clone()));
    lines.extend(entry.failover.remedy.clone().map(|remedy| ("To Automate", remedy)));
    lines.extend(explanation.reason.clone().map(|reason| ("Reason", reason)));
    say(pairs(lines))?;
    if show.short {
        return Ok(());
    }

    if !entry.topologies.is_empty() {
        section("Topologies", entry.topologies.iter().map(segments).collect::<Vec<_>>().join("\n"))?;
    }
    if !volume.scheduled_snapshots.is_empty() {
        section("Scheduled Snapshots", tables::snapshots(&volume.scheduled_snapshots))?;
    }
    if !volume.copies.is_empty() {
        section("Copies", super::volume_copies::copies_table(client, &volume.copies))?;
    }
    section("Allocations", tables::allocs(client, &volume.allocations))?;
    if !entry.attachments.is_empty() {
        let line = |it: &Attachment| {
            let holders = joined(it.holders.iter().map(|holder| client.id(holder.id)));
            row![client.id(it.node), it.node_name, it.state, it.fencing, time(it.since), holders]
        };
        section(
            "Attachments",
            table("Node ID|Node Name|State|Fencing|Since|Holders", entry.attachments.iter().map(line)),
        )?;
    }
    tables::timeline(&explanation).map_or(Ok(()), |timeline| section("Timeline", timeline))
}

fn basics(volume: &Volume) -> Lines {
    let entry = &volume.entry;
    let options = volume.mount_options.clone().unwrap_or_default();
    let fs_type = (!options.fs_type.is_empty()).then(|| format!("fs_type: {}", options.fs_type));
    let flags = options.mount_flags.first().map(|flags| format!("flags: {flags}"));
    let mut lines = vec![
        ("ID", entry.id.to_string()),
        ("Name", entry.name.clone()),
        ("Namespace", entry.namespace.to_string()),
        ("External ID", entry.external_id.to_string()),
        ("Plugin ID", entry.plugin.to_string()),
        ("Provider", entry.health.provider.clone()),
        ("Version", volume.provider_version.clone()),
        ("Schedulable", entry.schedulable.to_string()),
        ("Controllers Healthy", entry.health.controllers_healthy.to_string()),
        ("Controllers Expected", entry.health.controllers_expected.to_string()),
        ("Nodes Healthy", entry.health.nodes_healthy.to_string()),
        ("Nodes Expected", entry.health.nodes_expected.to_string()),
        ("Access Mode", entry.access_mode.to_string()),
        ("Attachment Mode", entry.attachment_mode.to_string()),
        ("Mount Options", fs_type.into_iter().chain(flags).collect::<Vec<_>>().join(" ")),
    ];
    lines.extend((entry.capacity > 0).then(|| ("Capacity", bytes(entry.capacity))));
    lines
}

fn segments(topology: &Option<Topology>) -> String {
    let segments = topology.iter().flat_map(|topology| &topology.segments);
    segments.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

/// The plugin is asked now, and its failure must not hide the rest of the status.
async fn usage(client: &Client, volume: &str) -> Lines {
    let measured = match client.call(endpoint::VOLUME_USAGE, []).query("id", volume).read().await {
        Ok(measured) => measured,
        Err(error) => {
            let why = Error::from(error).to_string();
            return vec![("Usage", format!("unknown: {}", why.trim_start_matches("Error: ")))];
        }
    };
    let fill = |fill: Option<Fill>, amount: fn(i64) -> String| {
        let fill = fill?;
        Some(format!("{} of {} ({}%)", amount(fill.used), amount(fill.total), fill.percent()?))
    };
    let lines = [
        ("Usage", fill(measured.bytes, bytes)),
        ("Inodes", fill(measured.inodes, |count| count.to_string())),
        ("Condition", measured.condition.map(|it| condition(it.is_abnormal, &it.message))),
    ];
    lines.into_iter().filter_map(|(title, text)| Some((title, text?))).collect()
}

fn condition(is_abnormal: bool, message: &str) -> String {
    if is_abnormal { format!("Abnormal ({message})") } else { "OK".into() }
}

/// Every disk that each provider has, whether or not it is registered.
async fn list_disks(client: &Client) -> Result {
    for PluginEntry { id, .. } in list(client, "").await? {
        let plugin = client.call(endpoint::PLUGIN, [&id]).read().await?;
        let mut abilities = plugin.controllers.values().filter_map(|each| each.controller_info.as_ref());
        if !id.is_replicated() && !abilities.any(|it| it.supports_list_volumes) {
            continue;
        }
        let line = |disk: ExternalVolume| {
            row![
                disk.id,
                bytes(disk.capacity_bytes),
                condition(disk.is_abnormal, &disk.status),
                joined(&disk.attached_to)
            ]
        };
        let rows = disks_of(client, &id).await?.into_iter().map(line);
        section(&format!("Disks of plugin {id:?}"), table("External ID|Capacity|Condition|Nodes", rows))?;
    }
    Ok(())
}

async fn disks_of(client: &Client, plugin: &PluginId) -> Result<Vec<ExternalVolume>> {
    const PER_PAGE: u32 = 100;
    let mut disks = Vec::new();
    let mut tokens = vec![String::new()];
    loop {
        let request =
            client.call(endpoint::EXTERNAL_VOLUMES, []).query("plugin_id", plugin).query("per_page", PER_PAGE);
        let page = request.query("next_token", &tokens[tokens.len() - 1]).read().await?;
        disks.extend(page.volumes);
        // The last page has an empty token, and a faulty plugin repeats one.
        if tokens.contains(&page.next_token) {
            return Ok(disks);
        }
        tokens.push(page.next_token);
    }
}
