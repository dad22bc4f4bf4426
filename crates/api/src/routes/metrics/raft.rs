//! What each server says of the group.

use pannier_metrics::{Labels, Sheet};
use pannier_server::Server;

use crate::routes::agent::failure_tolerance;

pub async fn collect(sheet: &mut Sheet, host: &Labels, server: &Server) {
    let progress = server.raft_progress();
    sheet.gauge("nomad.raft.lastIndex", "The last entry in this server's log.", host, progress.last_index);
    sheet.gauge("nomad.raft.appliedIndex", "The last entry that it has applied.", host, progress.applied_index);
    sheet.counter("nomad.raft.apply", "Entries applied. Each is a batch of changes.", host, progress.applied_index);
    sheet.gauge("nomad.raft.peers", "Servers that vote.", host, server.peers().len());
    sheet.gauge("pannier.raft.term", "It rises with each election.", host, progress.term);
    sheet.gauge("pannier.raft.is_leader", "Whether this server leads.", host, server.is_leader());
    if !server.is_leader() {
        return;
    }
    if let Some(silence) = progress.last_contact {
        let help = "Milliseconds since a quorum last answered the leader.";
        sheet.gauge("nomad.raft.leader.lastContact", help, host, silence.as_secs_f64() * 1e3);
    }
    let members = server.members().await;
    let is_healthy = members.iter().all(|each| each.is_alive);
    let tolerance = failure_tolerance(&members);
    sheet.gauge("nomad.nomad.autopilot.healthy", "Whether every server answers.", host, is_healthy);
    sheet.gauge("nomad.nomad.autopilot.failure_tolerance", "How many more servers can be lost.", host, tolerance);
}
