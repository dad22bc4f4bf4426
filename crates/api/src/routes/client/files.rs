//! An allocation's files.

use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use pannier_model::{Span, Timestamp};
use pannier_node::Files;
use pannier_wire as wire;
use pannier_wire::FileFrame;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::Visit;
use crate::error::{Error, Result};
use crate::reply::{Answer, Reply};

const CHUNK_BYTES: usize = 64 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A browser must not take a task's file for a page of the agent's.
const AS_TEXT: [(header::HeaderName, &str); 2] =
    [(header::CONTENT_TYPE, "text/plain"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];

async fn at_path<T: Send + 'static>(visit: &Visit, work: fn(&Files, &str) -> io::Result<T>) -> Result<T> {
    let files = visit.node.files(&visit.alloc);
    let path = visit.params.text("path").unwrap_or("/");
    let own = path.to_owned();
    spawn_blocking(move || work(&files, &own)).await.map_err(io::Error::from).flatten().map_err(|error| {
        let status = match error.kind() {
            io::ErrorKind::NotFound => StatusCode::NOT_FOUND,
            io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        Error::Status(status, format!("{path:?}: {error}"))
    })
}

fn entry(name: &str, found: &Metadata) -> wire::FileInfo {
    let kind = if found.is_dir() {
        'd'
    } else if found.is_symlink() {
        'L'
    } else {
        '-'
    };
    let rights =
        "rwxrwxrwx".chars().enumerate().map(|(at, right)| if found.mode() & (0o400 >> at) == 0 { '-' } else { right });
    wire::FileInfo {
        name: name.into(),
        is_dir: found.is_dir(),
        size: found.len(),
        file_mode: String::from_iter([kind].into_iter().chain(rights)),
        mod_time: (Timestamp::default() + Span::secs(found.mtime())).into(),
        content_type: String::new(),
    }
}

pub async fn list(visit: Visit) -> Answer<Vec<wire::FileInfo>> {
    let entries = at_path(&visit, Files::list).await?;
    Ok(Reply::bare(entries.iter().map(|(name, found)| entry(name, found)).collect()))
}

pub async fn stat(visit: Visit) -> Answer<wire::FileInfo> {
    let name = visit.params.text("path").and_then(|path| path.split('/').rfind(|name| !name.is_empty()));
    Ok(Reply::bare(entry(name.unwrap_or("/"), &at_path(&visit, Files::stat).await?)))
}

pub async fn read(visit: Visit) -> Result {
    // Nomad's command line spells "no limit" as -1.
    let is_limited = visit.params.text("limit").is_some_and(|limit| limit != "0" && !limit.starts_with('-'));
    let offset = visit.params.number("offset")?;
    let limit = if is_limited { visit.params.number("limit")? } else { None };
    let mut file = at_path(&visit, Files::open).await?;
    file.seek(SeekFrom::Start(offset.unwrap_or(0))).map_err(|error| Error::invalid(format_args!("offset: {error}")))?;
    let part = tokio::fs::File::from_std(file).take(limit.unwrap_or(u64::MAX));
    Ok((AS_TEXT, Body::from_stream(ReaderStream::with_capacity(part, CHUNK_BYTES))).into_response())
}

struct Follower {
    file: File,
    path: String,
    offset: u64,
    follows: bool,
    is_deleted: bool,
}

impl Follower {
    /// `None` when there is nothing new.
    fn look(&mut self) -> io::Result<Option<FileFrame>> {
        let frame = FileFrame { file: Some(self.path.clone()), ..FileFrame::default() };
        let found = self.file.metadata()?;
        let mut data = vec![0; CHUNK_BYTES];
        if found.len() < self.offset {
            self.offset = 0;
            return Ok(Some(FileFrame { file_event: Some("file truncated".into()), ..frame }));
        }
        let count = self.file.read_at(&mut data, self.offset)?;
        self.offset += count as u64;
        self.is_deleted = count == 0 && found.nlink() == 0;
        Ok(match count {
            0 => self.is_deleted.then(|| FileFrame { file_event: Some("file deleted".into()), ..frame }),
            _ => Some(FileFrame {
                offset: Some(self.offset),
                data: Some(BASE64_STANDARD.encode(&data[..count])),
                ..frame
            }),
        })
    }

    async fn next_frame(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let began = Instant::now();
        while !self.is_deleted {
            let frame;
            (frame, self) = spawn_blocking(move || (self.look(), self)).await?;
            match frame? {
                Some(frame) => return Ok(Some((json!(frame).to_string().into(), self))),
                None if !self.follows => break,
                None if began.elapsed() >= HEARTBEAT_INTERVAL => return Ok(Some(("{}".into(), self))),
                None => sleep(POLL_INTERVAL).await,
            }
        }
        Ok(None)
    }
}

pub async fn stream(visit: Visit) -> Result {
    let params = &visit.params;
    let file = at_path(&visit, Files::open).await?;
    let offset = params.number("offset")?.unwrap_or(0);
    let size = file.metadata().map_err(Error::invalid)?.len();
    let offset = match params.text("origin") {
        None | Some("start") => offset.min(size),
        Some("end") => size.saturating_sub(offset),
        Some(other) => return Err(Error::invalid(format_args!("origin must be start or end, not {other:?}"))),
    };
    let follows = params.text("follow").is_none() || params.flag("follow")?;
    let follower = Follower { file, path: params.required("path")?.into(), offset, follows, is_deleted: false };
    let frames = futures::stream::try_unfold(follower, Follower::next_frame);
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(frames)).into_response())
}

/// The ephemeral disk, once nothing writes to it.
pub async fn snapshot(visit: Visit) -> Result {
    if !visit.alloc.record.report.status.is_terminal() {
        return Err(Error::conflict("the allocation has not ended, so its files may still change"));
    }
    let (writer, reader) = tokio::io::duplex(CHUNK_BYTES * 4);
    let writer = io::BufWriter::with_capacity(CHUNK_BYTES, SyncIoBridge::new(writer));
    let packing = spawn_blocking(move || visit.node.pack(&visit.alloc, writer));
    let verdict = futures::stream::once(async { packing.await?.map(|()| Bytes::new()) });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, CHUNK_BYTES).chain(verdict));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body).into_response())
}
