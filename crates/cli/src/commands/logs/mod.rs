//! `alloc logs`. A task's output is passed on byte for byte.

mod all;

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
    /// The ID is a job's: take its newest running allocation, or that of its latest run
    #[arg(long)]
    job: bool,
    /// Take all of the job's allocations, and with -f those that come later. Each line says whose it is
    #[arg(long, requires = "job")]
    all: bool,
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
        if self.all {
            return self.of_all(client).await;
        }
        let alloc = find(client, &self.allocation, self.job).await?;
        let task = pick_task(&alloc, self.named_task())?;
        let log = Log { client, alloc: &alloc.entry().id.to_string(), task, follow: self.follow };
        self.print(&log, self.start(), io::stdout(), io::stderr()).await
    }

    fn named_task(&self) -> Option<&str> {
        self.task.as_deref().or(self.task_flag.as_deref())
    }

    fn wants_both_streams(&self) -> bool {
        self.follow && !(self.stdout || self.stderr || self.tail || self.bytes.is_some() || self.lines.is_some())
    }

    fn start(&self) -> Start {
        match (self.bytes, self.lines) {
            (Some(bytes), _) => Start::LastBytes(bytes),
            (_, Some(lines)) => Start::LastLines(lines),
            _ if self.tail => Start::LastLines(TAIL_LINES),
            _ if self.wants_both_streams() => Start::LastBytes(0),
            _ => Start::Beginning,
        }
    }

    async fn print(&self, log: &Log<'_>, start: Start, output: impl Write, errors: impl Write) -> Result {
        if self.wants_both_streams() {
            return tokio::try_join!(log.copy("stdout", start, output), log.copy("stderr", start, errors)).map(drop);
        }
        log.copy(if self.stderr { "stderr" } else { "stdout" }, start, output).await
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
