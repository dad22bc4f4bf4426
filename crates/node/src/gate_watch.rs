//! Follows the routes of the guarded disks, which can change under a mount, and tells `doctor` what the gate stops.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pannier_guard::{Instruction, route};
use pannier_linux::Cgroup;
use pannier_model::{AttachmentId, GATE_HITS_ATTRIBUTE, GATE_SHUT_ATTRIBUTE};
use pannier_node_core::{Endpoint, Event, GuardedDisk, Route};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::shell::{Shell, blocking};

const INTERVAL: Duration = Duration::from_secs(10);
const NAMES_MAX: usize = 10;

fn attachments(instruction: &Instruction) -> BTreeSet<AttachmentId> {
    instruction.orders.disks.iter().map(|disk| disk.attachment).collect()
}

pub(crate) async fn watch_routes(shell: Arc<Shell>, mut instructions: watch::Receiver<Instruction>) {
    loop {
        let instruction = instructions.borrow_and_update().clone();
        let known = attachments(&instruction);
        let looker = shell.clone();
        if let Err(error) = blocking(move || look(&looker, &instruction.orders.disks)).await {
            tracing::warn!(%error, "cannot tell which storage the guarded disks use");
        }
        let _unchanged = timeout(INTERVAL, instructions.wait_for(|latest| attachments(latest) != known)).await.is_err();
    }
}

fn look(shell: &Shell, disks: &[GuardedDisk<Cgroup>]) -> io::Result<()> {
    let mut gated = Route::default();
    let mut own_dirs = Vec::new();
    for disk in disks {
        let dirs: Vec<_> = disk.dirs.iter().map(PathBuf::from).collect();
        let mut route = disk.route.clone();
        // A look at a stale mount would only keep it busy.
        if !disk.is_doomed {
            route.add(route::of(&dirs, route::Origin::Earlier)?);
        }
        if route != disk.route {
            shell.tell(Event::Traced { attachment: disk.attachment, route: route.clone() });
        }
        gated.add(route);
        own_dirs.extend(dirs);
    }
    let hit = if gated.endpoints.is_empty() { Vec::new() } else { route::other_users(&gated, &own_dirs)? };
    let shut: BTreeSet<_> =
        disks.iter().filter(|disk| disk.must_purge).flat_map(|disk| &disk.route.endpoints).collect();
    let attributes = [
        (GATE_HITS_ATTRIBUTE, listed(hit.iter().map(|point| point.display().to_string()).collect())),
        (GATE_SHUT_ATTRIBUTE, listed(shut.into_iter().map(Endpoint::to_string).collect())),
    ];
    let present = attributes.into_iter().filter(|(_, value)| !value.is_empty());
    shell.gate_attributes.send_replace(present.map(|(name, value)| (name.into(), value)).collect::<BTreeMap<_, _>>());
    Ok(())
}

fn listed(mut names: Vec<String>) -> String {
    let more = names.len().saturating_sub(NAMES_MAX);
    names.truncate(NAMES_MAX);
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}
