//! `ephemeral_disk` with `migrate`: one node packs an ended allocation's data, and its successor's node fetches it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::TryStreamExt;
use http_body_util::BodyExt;
use pannier_artifact::{Limits, unpack_tar};
use pannier_linux::mounts;
use pannier_model::{AllocId, TaskEventKind, TaskGroup};
use pannier_template::Query;
use tokio::time::{sleep, timeout};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::provision::Site;
use crate::shell::{Shell, blocking};

const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Laid out as an allocation's directory, and complete once it exists.
pub(crate) fn arrival_dir(shell: &Shell, alloc: AllocId) -> PathBuf {
    shell.alloc_dir(alloc).with_added_extension("migrated")
}

pub(crate) fn pack(alloc_dir: &Path, group: &TaskGroup, into: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(into);
    archive.follow_symlinks(false);
    let locals = group.tasks.iter().map(|task| Path::new(task.name.as_str()).join("local"));
    let mut pending: Vec<_> = locals.chain(["alloc/data".into()]).collect();
    pending.retain(|part| alloc_dir.join(part).symlink_metadata().is_ok_and(|found| found.is_dir()));
    while let Some(name) = pending.pop() {
        let path = alloc_dir.join(&name);
        let kind = path.symlink_metadata()?.file_type();
        // A socket that a database left means nothing elsewhere.
        if kind.is_dir() || kind.is_file() || kind.is_symlink() {
            archive.append_path_with_name(&path, &name)?;
        }
        for entry in kind.is_dir().then(|| fs::read_dir(&path)).transpose()?.into_iter().flatten() {
            pending.push(name.join(entry?.file_name()));
        }
    }
    archive.into_inner()?.flush()
}

/// As in Nomad it is a best effort: if the data cannot be had, the tasks start without it, and their events say so.
pub(crate) async fn receive(site: &Site) -> io::Result<()> {
    let record = &site.launch.record;
    let shell = &site.shell;
    let is_wanted = site.placed().group.ephemeral_disk.migrate && record.forebears.is_empty();
    let Some(previous) = record.order.previous.filter(|_| is_wanted) else { return Ok(()) };
    let dir = arrival_dir(shell, record.order.id);
    let _turn = shell.turn_of(record.order.id).await;
    if dir.exists() {
        return Ok(());
    }
    let mut attempts = 1;
    let outcome = loop {
        match await_end(site, previous).await {
            Err(why) => break Err(why),
            Ok(()) => match fetch(site, previous, &dir).await {
                Err(_) if attempts < ATTEMPTS => attempts += 1,
                outcome => break outcome.map_err(|error| error.to_string()),
            },
        }
        sleep(RETRY_PAUSE).await;
    };
    site.stop_awaiting();
    let previous = previous.short();
    match outcome {
        Ok(()) => site.note(TaskEventKind::Setup, format!("Copied the ephemeral disk of allocation {previous}")),
        Err(why) => site
            .note(TaskEventKind::Setup, format!("Starting without the ephemeral disk of allocation {previous}: {why}")),
    }
    fs::create_dir_all(dir)
}

async fn await_end(site: &Site, previous: AllocId) -> Result<(), String> {
    let query = Query::new(format!("allocation/{previous}"));
    let mut index = 0;
    loop {
        let token = site.own_identity().await;
        let reply = site.shell.leader.watch(&query, &token, (index, Duration::from_secs(60))).await;
        match reply.as_ref().map(|reply| reply.body["ClientStatus"].as_str()) {
            Ok(Some("complete" | "failed")) => return Ok(()),
            Ok(Some("lost" | "unknown")) => return Err("its node is down".into()),
            Ok(None) => return Err("it has been collected".into()),
            // A canary runs beside the one that it is to replace.
            _ if site.launch.record.order.is_canary => return Err("it still runs".into()),
            Ok(_) => {}
            Err(_) => sleep(RETRY_PAUSE).await,
        }
        index = reply.as_ref().map_or(0, |reply| reply.index);
        let what = format!("allocation {} to stop, so that its ephemeral disk can be copied", previous.short());
        site.awaits(TaskEventKind::Setup, what, "its tasks have ended, or its node is down", reply.err());
    }
}

async fn fetch(site: &Site, previous: AllocId, dir: &Path) -> io::Result<()> {
    let query = Query::new(format!("client/allocation/{previous}/snapshot"));
    let (head, body) =
        site.shell.leader.get(&query, &site.own_identity().await).await.map_err(io::Error::other)?.into_parts();
    if !head.status.is_success() {
        let text = body.collect().await.map_err(io::Error::other)?.to_bytes();
        return Err(io::Error::other(String::from_utf8_lossy(&text)));
    }
    let chunks = futures::stream::try_unfold(body.into_data_stream(), |mut body| async {
        let chunk = timeout(STALL_TIMEOUT, body.try_next()).await?.map_err(io::Error::other)?;
        Ok::<_, io::Error>(chunk.map(|chunk| (chunk, body)))
    });
    let mut reader = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
    let dir = dir.to_owned();
    blocking(move || {
        let draft = dir.with_extension("migrating");
        mounts::remove_tree(&draft).and_then(|()| fs::create_dir(&draft))?;
        let unpacked =
            unpack_tar(&mut reader, &draft, &Limits::NONE).map_err(|error| io::Error::other(error.to_string()));
        // A sender that failed says so only by breaking off.
        let outcome =
            unpacked.and_then(|()| io::copy(&mut reader, &mut io::sink())).and_then(|_| fs::rename(&draft, dir));
        outcome.and(mounts::remove_tree(&draft))
    })
    .await
}
