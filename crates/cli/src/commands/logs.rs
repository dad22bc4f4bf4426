//! `alloc logs`. A task's output is passed on byte for byte.

use std::io::{self, Write};

use clap::Args;
use pannier_wire::endpoint;

use super::target::{find, pick_task};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::terminal::write_raw;

const TAIL_LINES: u64 = 10;

#[derive(Args)]
pub struct Logs {
    /// Print standard error
    #[arg(long, conflicts_with = "stdout")]
    stderr: bool,
    /// Print standard output, as is the default
    #[arg(long)]
    stdout: bool,
    /// Keep printing. With no other flag, both streams are followed from their ends
    #[arg(short = 'f')]
    follow: bool,
    /// Start near the end
    #[arg(long)]
    tail: bool,
    /// Start this many lines from the end [default with -tail: 10]
    #[arg(short = 'n', conflicts_with = "bytes")]
    lines: Option<u64>,
    /// Start this many bytes from the end
    #[arg(short = 'c')]
    bytes: Option<u64>,
    /// The ID is a job's: take its newest running allocation
    #[arg(long)]
    job: bool,
    /// The task, if the group has several
    #[arg(long = "task", value_name = "TASK", conflicts_with = "task")]
    task_flag: Option<String>,
    allocation: String,
    task: Option<String>,
}

/// Where reading starts.
#[derive(Clone, Copy)]
enum Start {
    Beginning,
    LastBytes(u64),
    LastLines(u64),
}

impl Logs {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find(client, &self.allocation, self.job).await?;
        let task = pick_task(&alloc, self.task.as_deref().or(self.task_flag.as_deref()))?;
        let log = Log { client, alloc: &alloc.entry().id.to_string(), task, follow: self.follow };
        let start = match (self.bytes, self.lines) {
            (Some(bytes), _) => Start::LastBytes(bytes),
            (_, Some(lines)) => Start::LastLines(lines),
            _ if self.tail => Start::LastLines(TAIL_LINES),
            _ if self.follow && !self.stdout && !self.stderr => {
                let end = Start::LastBytes(0);
                let both =
                    tokio::try_join!(log.copy("stdout", end, io::stdout()), log.copy("stderr", end, io::stderr()));
                return both.map(drop);
            }
            _ => Start::Beginning,
        };
        log.copy(if self.stderr { "stderr" } else { "stdout" }, start, io::stdout()).await
    }
}

struct Log<'a> {
    client: &'a Client,
    alloc: &'a str,
    task: &'a str,
    follow: bool,
}

impl Log<'_> {
    async fn copy(&self, stream: &str, start: Start, mut sink: impl Write) -> Result {
        let request = self.client.call(endpoint::LOGS, [self.alloc]);
        let request =
            request.query("task", self.task).query("type", stream).query("follow", self.follow).query("plain", true);
        let request = match start {
            Start::Beginning => request,
            Start::LastBytes(count) => request.query("origin", "end").query("offset", count),
            Start::LastLines(count) => request.query("origin", "end").query("lines", count),
        };
        let mut response = request.send().await?;
        let broke_off = |_| Error::input("Error: the log broke off, because the agent or the task's node went away");
        while let Some(bytes) = response.chunk().await.map_err(broke_off)? {
            write_raw(&mut sink, &bytes)?;
        }
        Ok(())
    }
}
