//! `alloc fs`.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use pannier_wire::{FileFrame, FileInfo, endpoint};
use reqwest::Response;

use super::target::find;
use crate::client::Client;
use crate::error::Result;
use crate::format::{row, size, table, time};
use crate::terminal::{say, write_raw};

const TAIL_LINES: usize = 10;
/// How far back the last lines are looked for.
const TAIL_WINDOW: u64 = 1 << 20;

#[derive(Args)]
pub struct Fs {
    /// Print sizes in bytes
    #[arg(short = 'H')]
    is_for_machines: bool,
    /// The ID is a job's: take its newest running allocation
    #[arg(long)]
    job: bool,
    /// Describe the file instead of printing it
    #[arg(long)]
    stat: bool,
    /// Keep printing what is added
    #[arg(short = 'f')]
    follow: bool,
    /// Start near the end
    #[arg(long)]
    tail: bool,
    /// Start this many lines from the end [default with -tail: 10]
    #[arg(short = 'n', conflicts_with = "bytes")]
    lines: Option<usize>,
    /// Start this many bytes from the end
    #[arg(short = 'c')]
    bytes: Option<u64>,
    allocation: String,
    #[arg(default_value = "/")]
    path: String,
}

impl Fs {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find(client, &self.allocation, self.job).await?;
        let id = &alloc.entry().id.to_string();
        let found = client.call(endpoint::STAT_FILE, [id]).query("path", &self.path).read().await?;
        if self.stat {
            return self.print_entries(&[found]);
        }
        if found.is_dir {
            return self
                .print_entries(&client.call(endpoint::LIST_FILES, [id]).query("path", &self.path).read().await?);
        }
        let route = |stream| client.call(stream, [id]).query("path", &self.path);
        let size = found.size;
        let lines = self.lines.or(self.tail.then_some(TAIL_LINES));
        let mut offset = self.bytes.map_or(0, |bytes| size.saturating_sub(bytes));
        if let (None, Some(lines)) = (self.bytes, lines) {
            offset = size.saturating_sub(TAIL_WINDOW);
            let reply =
                route(endpoint::READ_FILE_AT).query("offset", offset).query("limit", TAIL_WINDOW).send().await?;
            let text = reply.bytes().await.map_err(|error| client.unreachable(&error))?;
            offset += text
                .split_inclusive(|byte| *byte == b'\n')
                .rev()
                .skip(lines)
                .map(|line| line.len() as u64)
                .sum::<u64>();
        }
        let reply = route(if self.follow { endpoint::FOLLOW_FILE } else { endpoint::READ_FILE_AT })
            .query("offset", offset)
            .send()
            .await?;
        self.copy(client, reply).await
    }

    async fn copy(&self, client: &Client, mut reply: Response) -> Result {
        let mut pending = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| client.unreachable(&error))? {
            if !self.follow {
                write_raw(io::stdout(), &chunk)?;
                continue;
            }
            pending.extend_from_slice(&chunk);
            let mut frames = serde_json::Deserializer::from_slice(&pending).into_iter::<FileFrame>();
            while let Some(Ok(frame)) = frames.next() {
                write_raw(io::stdout(), &BASE64_STANDARD.decode(frame.data.unwrap_or_default()).unwrap_or_default())?;
            }
            let read = frames.byte_offset();
            pending.drain(..read);
        }
        Ok(())
    }

    fn print_entries(&self, entries: &[FileInfo]) -> Result {
        let line = |entry: &FileInfo| {
            let size = if self.is_for_machines { entry.size.to_string() } else { size(entry.size) };
            let name = entry.name.clone() + if entry.is_dir { "/" } else { "" };
            row![entry.file_mode, size, time(entry.mod_time), name]
        };
        say(table("Mode|Size|Modified Time|Name", entries.iter().map(line)))
    }
}
