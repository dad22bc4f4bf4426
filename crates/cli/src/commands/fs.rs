//! `alloc fs`.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use reqwest::{Method, Response};
use serde_json::Value;

use super::target::find;
use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, bytes, table, time};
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
        let route =
            |name| client.request(Method::GET, &["client", "fs", name, alloc.str("ID")]).query("path", &self.path);
        let found = route("stat").json().await?;
        if self.stat {
            return self.print_entries(std::slice::from_ref(&found));
        }
        if found["IsDir"] == true {
            return self.print_entries(route("ls").json().await?.items());
        }
        let (size, lines) = (found.int("Size").unsigned_abs(), self.lines.or(self.tail.then_some(TAIL_LINES)));
        let mut offset = self.bytes.map_or(0, |bytes| size.saturating_sub(bytes));
        if let (None, Some(lines)) = (self.bytes, lines) {
            offset = size.saturating_sub(TAIL_WINDOW);
            let reply = route("readat").query("offset", offset).query("limit", TAIL_WINDOW).send().await?;
            let text = reply.bytes().await.map_err(|error| client.unreachable(&error))?;
            offset += text
                .split_inclusive(|byte| *byte == b'\n')
                .rev()
                .skip(lines)
                .map(|line| line.len() as u64)
                .sum::<u64>();
        }
        let reply = route(if self.follow { "stream" } else { "readat" }).query("offset", offset).send().await?;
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
            let mut frames = serde_json::Deserializer::from_slice(&pending).into_iter::<Value>();
            while let Some(Ok(frame)) = frames.next() {
                write_raw(io::stdout(), &BASE64_STANDARD.decode(frame.str("Data")).unwrap_or_default())?;
            }
            let read = frames.byte_offset();
            pending.drain(..read);
        }
        Ok(())
    }

    fn print_entries(&self, entries: &[Value]) -> Result {
        let line = |entry: &Value| {
            let size = if self.is_for_machines { entry.text("Size") } else { bytes(entry.int("Size")) };
            let name = entry.text("Name") + if entry["IsDir"] == true { "/" } else { "" };
            vec![entry.text("FileMode"), size, time(&entry["ModTime"]), name]
        };
        say(table("Mode|Size|Modified Time|Name", entries.iter().map(line)))
    }
}
