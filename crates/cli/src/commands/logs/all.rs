//! `alloc logs -job -all`: the output of all of a job's allocations.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use pannier_model::{AllocId, ClientStatus, TaskName};
use pannier_wire::{JobEntry, endpoint};
use tokio::time::sleep;

use super::{Log, Logs, Start};
use crate::client::Client;
use crate::commands::target::runs_of;
use crate::error::{Error, Result};
use crate::lookup;
use crate::terminal::{harmless, warn};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A line that is longer is cut into several.
const LINE_BYTES_MAX: usize = 64 << 10;

/// A task that has started.
struct Source {
    alloc: AllocId,
    task: TaskName,
    label: String,
    is_running: bool,
}

/// Writes whole lines, so that those of several tasks do not mix, each with its label.
struct Labelled<'a, Sink: Write> {
    label: &'a str,
    line: Vec<u8>,
    sink: Sink,
}

impl<'a, Sink: Write> Labelled<'a, Sink> {
    fn new(label: &'a str, sink: Sink) -> Self {
        Self { label, line: Vec::new(), sink }
    }

    fn end_line(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.line);
        self.sink.write_all(&[self.label.as_bytes(), b" ", line.strip_suffix(b"\n").unwrap_or(&line), b"\n"].concat())
    }
}

impl<Sink: Write> Write for Labelled<'_, Sink> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(part);
            if part.ends_with(b"\n") || self.line.len() >= LINE_BYTES_MAX {
                self.end_line()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

impl<Sink: Write> Drop for Labelled<'_, Sink> {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            let _nobody_reads = self.end_line();
        }
    }
}

impl Logs {
    /// Oldest first.
    async fn sources(&self, client: &Client, job: &JobEntry) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for run in runs_of(client, job).await? {
            for alloc in client.watch(endpoint::JOB_ALLOCS, [&run], &mut 0).await?.iter().rev() {
                let started = alloc.tasks().filter(|(_, state)| state.started_at.0.is_some_and(|at| at.0 > 0));
                let wanted = started.filter(|(name, _)| self.named_task().is_none_or(|task| task == name.as_str()));
                sources.extend(wanted.map(|(task, _)| Source {
                    alloc: alloc.id,
                    task: task.clone(),
                    label: harmless(&format!("[{} {} {task}]", client.id(alloc.id), alloc.node_name)),
                    is_running: matches!(alloc.client_status, ClientStatus::Running | ClientStatus::Pending),
                }));
            }
        }
        Ok(sources)
    }

    /// One log that cannot be read does not stop the others. It returns whether this one was read to its end.
    async fn print_source(&self, client: &Client, source: &Source, start: Start) -> Result<bool> {
        let log = Log { client, alloc: &source.alloc.to_string(), task: &source.task, follow: self.follow };
        let label = &source.label;
        match self.print(&log, start, Labelled::new(label, io::stdout()), Labelled::new(label, io::stderr())).await {
            Ok(()) => Ok(true),
            Err(error) if error.is_denial() || matches!(error, Error::Closed | Error::Output(_)) => Err(error),
            Err(error) => {
                warn(format_args!("{label} {error}"));
                Ok(false)
            }
        }
    }

    pub(super) async fn of_all(&self, client: &Client) -> Result {
        let job: JobEntry = lookup::find(client, &self.allocation).await?;
        let client = &client.within(&job.namespace);
        let sources = self.sources(client, &job).await?;
        if self.follow {
            return self.follow_all(client, &job, sources).await;
        }
        if sources.is_empty() {
            return Err(Error::input(format!("No such task of job {:?} has started", job.id)));
        }
        let mut is_whole = true;
        for source in &sources {
            is_whole &= self.print_source(client, source, self.start()).await?;
        }
        if is_whole { Ok(()) } else { Err(Error::Reported(1)) }
    }

    async fn follow_all(&self, client: &Client, job: &JobEntry, mut sources: Vec<Source>) -> Result {
        let read = |source: Source, start| async move {
            let is_whole = self.print_source(client, &source, start).await?;
            if !is_whole {
                sleep(LOOK_INTERVAL * 5).await;
            }
            Ok::<_, Error>((source, is_whole))
        };
        let mut readers = FuturesUnordered::new();
        let mut known = BTreeSet::new();
        let mut broken = BTreeSet::new();
        let mut is_first_look = true;
        loop {
            for source in sources {
                let key = (source.alloc, source.task.clone());
                let start = match known.insert(key.clone()) {
                    true if is_first_look && source.is_running => self.start(),
                    true if !is_first_look => Start::Beginning,
                    false if source.is_running && broken.remove(&key) => Start::LastBytes(0),
                    _ => continue,
                };
                readers.push(read(source, start));
            }
            is_first_look = false;
            let mut look = std::pin::pin!(async {
                sleep(LOOK_INTERVAL).await;
                self.sources(client, job).await
            });
            sources = loop {
                tokio::select! {
                    found = &mut look => break found?,
                    Some(ended) = readers.next() => {
                        let (source, is_whole) = ended?;
                        broken.extend((!is_whole).then_some((source.alloc, source.task)));
                    }
                }
            };
        }
    }
}
