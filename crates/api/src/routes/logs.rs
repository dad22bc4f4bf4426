//! A task's output, polled from its node and streamed as Nomad's frames or as plain bytes.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use pannier_model::NodeId;
use pannier_server::{ErrorKind, LogChunk, LogQuery, LogStart, LogStream, Server};
use pannier_wire as wire;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::call::Call;
use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a follower outlasts a node's agent that restarts.
const OUTAGE: Duration = Duration::from_secs(30);
/// How far back the last lines are looked for, each only if the one before had too few.
const TAIL_WINDOWS: [u64; 3] = [16 << 10, 512 << 10, 16 << 20];

struct Reader {
    server: Server,
    node: NodeId,
    query: LogQuery,
    follow: bool,
    plain: bool,
    /// Read before the reply began, so that a failure could still be its status.
    first: Option<LogChunk>,
}

pub async fn stream(call: Call, Path(id): Path<String>) -> Result {
    let state = call.server.confirmed_state().await?;
    let params = &call.params;
    let alloc = crate::lookup::find_alloc(&state, &id)?;
    let task = params.required("task")?;
    if alloc.task_group().task(task).is_none() {
        return Err(Error::invalid(format_args!("allocation {} has no task {task:?}", alloc.id.short())));
    }
    let stream = match params.required("type")? {
        "stdout" => LogStream::Stdout,
        "stderr" => LogStream::Stderr,
        other => return Err(Error::invalid(format_args!("type must be stdout or stderr, not {other:?}"))),
    };
    let offset = params.number("offset")?.unwrap_or(0);
    let from = match params.text("origin") {
        None | Some("start") => LogStart::AfterStart(offset),
        Some("end") => LogStart::BeforeEnd(offset),
        Some(other) => return Err(Error::invalid(format_args!("origin must be start or end, not {other:?}"))),
    };
    let query = LogQuery { alloc: alloc.id, task: task.into(), stream, from };
    let follow = params.flag("follow")?;
    let plain = params.flag("plain")?;
    let mut reader = Reader { server: call.server.clone(), node: alloc.node, query, follow, plain, first: None };
    reader.first = Some(match params.number("lines")? {
        Some(count) => reader.last_lines(count.try_into().unwrap_or(usize::MAX)).await?,
        None => reader.read().await?,
    });
    let pieces = futures::stream::try_unfold(reader, |mut reader| async {
        Ok::<_, io::Error>(reader.next_piece().await?.map(|piece| (piece, reader)))
    });
    Ok(([(CONTENT_TYPE, if plain { "text/plain" } else { "application/json" })], Body::from_stream(pieces))
        .into_response())
}

impl Reader {
    async fn read(&mut self) -> Result<LogChunk, pannier_server::Error> {
        let chunk = self.server.read_log(self.node, self.query.clone()).await?;
        self.query.from = LogStart::At(chunk.next);
        Ok(chunk)
    }

    async fn last_lines(&mut self, count: usize) -> Result<LogChunk> {
        let mut windows = TAIL_WINDOWS.into_iter().peekable();
        loop {
            let window = windows.next().unwrap_or_default();
            self.query.from = LogStart::BeforeEnd(window);
            let mut text = Vec::new();
            let last = loop {
                let chunk = self.read().await?;
                text.extend_from_slice(&chunk.data);
                if chunk.data.is_empty() || text.len() as u64 >= window {
                    break chunk;
                }
            };
            let start = start_of_last_lines(&text, count);
            if start.is_some() || (text.len() as u64) < window || windows.peek().is_none() {
                return Ok(LogChunk { data: Bytes::from(text).slice(start.unwrap_or(0)..), ..last });
            }
        }
    }

    async fn next_piece(&mut self) -> io::Result<Option<Bytes>> {
        let began = Instant::now();
        let mut answered_at = Instant::now();
        loop {
            let chunk = match self.first.take() {
                Some(first) => Ok(first),
                None => self.read().await,
            };
            match chunk {
                Ok(chunk) if !chunk.data.is_empty() => return Ok(Some(self.encode(chunk))),
                // Nomad's command line spins if a stream of frames that it follows comes to an end.
                Ok(chunk) if !self.follow || (chunk.task_ended && self.plain) => return Ok(None),
                Ok(_) if !self.plain && began.elapsed() >= HEARTBEAT_INTERVAL => return Ok(Some("{}".into())),
                Ok(_) => answered_at = Instant::now(),
                Err(error)
                    if self.follow && error.kind() == ErrorKind::Unavailable && answered_at.elapsed() < OUTAGE => {}
                Err(error) => return Err(io::Error::other(error)),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn encode(&self, chunk: LogChunk) -> Bytes {
        if self.plain {
            return chunk.data;
        }
        let data = Some(BASE64_STANDARD.encode(&chunk.data));
        json!(wire::FileFrame { file: Some(chunk.file), offset: Some(chunk.next.offset), data, file_event: None })
            .to_string()
            .into()
    }
}

/// `None` if the text does not reach back that far.
fn start_of_last_lines(text: &[u8], count: usize) -> Option<usize> {
    let Some(skipped) = count.checked_sub(1) else { return Some(text.len()) };
    let lines = text.strip_suffix(b"\n").unwrap_or(text);
    lines.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n').nth(skipped).map(|(at, _)| at + 1)
}

#[cfg(test)]
mod tests {
    use super::start_of_last_lines;

    #[test]
    fn an_unfinished_line_counts_as_one() {
        for (text, count, start) in
            [("a\nb\nc\n", 2, Some(2)), ("a\nb\nc", 1, Some(4)), ("a\n", 0, Some(2)), ("a\nb\n", 2, None)]
        {
            assert_eq!(start_of_last_lines(text.as_bytes(), count), start, "{text:?} {count}");
        }
    }
}
