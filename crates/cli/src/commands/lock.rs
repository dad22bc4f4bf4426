//! `var lock`: runs a command only while this process holds a variable's lock.

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use pannier_hcl::Source;
use pannier_hcl::units::parse_duration;
use pannier_jobspec::{VariableFile, parse_variable};
use pannier_model::{Secret, Span};
use pannier_wire::{Variable, VariableLock, VariableRequest, endpoint};
use reqwest::StatusCode;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_bytes;
use crate::flags::switch;
use crate::terminal::warn;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Lock {
    /// The lock is lost unless it is renewed within this time
    #[arg(long, default_value = "15s", value_parser = parse_duration)]
    ttl: Span,
    /// After that, nobody else gets it for this long
    #[arg(long, default_value = "15s", value_parser = parse_duration)]
    delay: Span,
    /// Give up after this many failed calls in a row [default: go on for as long as the TTL allows]
    #[arg(long, value_name = "COUNT")]
    max_retry: Option<u32>,
    /// Fail at once if another holds the lock
    #[arg(long)]
    early_return: bool,
    /// Run the command with $SHELL
    #[arg(long, default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, value_parser = switch, action = clap::ArgAction::Set)]
    shell: bool,
    /// A path, a specification as @FILE, or both. Then the command
    #[arg(required = true, trailing_var_arg = true, value_name = "PATH|@FILE|COMMAND")]
    words: Vec<String>,
}

/// The variable that the first words name, and the words of the command.
fn split_words(words: &[String]) -> Result<(VariableFile, &[String])> {
    let (path, rest) = match words {
        [path, rest @ ..] if !path.starts_with('@') => (Some(path), rest),
        all => (None, all),
    };
    let (mut file, command) = match rest.first().and_then(|word| word.strip_prefix('@')) {
        Some(name) => {
            let (name, bytes) = read_bytes(Path::new(name))?;
            let unreadable = |error| Error::input(format!("Error: cannot read {name}: {error}"));
            let text = pannier_text::decode(&bytes).map_err(unreadable)?;
            (parse_variable(&Source::new(&name, &text)).map_err(Error::Input)?, &rest[1..])
        }
        None => (VariableFile::default(), rest),
    };
    file.path = path.unwrap_or(&file.path).trim_matches('/').into();
    if file.path.is_empty() || command.is_empty() {
        return Err(Error::input("Name the variable's path, and then the command"));
    }
    Ok((file, command))
}

/// One variable, and the calls about its lock.
struct Target<'a> {
    client: &'a Client,
    path: &'a str,
}

impl Target<'_> {
    async fn call(&self, operation: &str, body: &VariableRequest) -> Result<Variable, pannier_client::Error> {
        self.client.call(endpoint::PUT_VARIABLE, [self.path]).query(operation, "").body(body).read().await
    }

    async fn call_as_holder(&self, operation: &str, id: &Secret) -> Result<Variable, pannier_client::Error> {
        let lock = Some(VariableLock { id: id.clone(), ..VariableLock::default() });
        self.call(operation, &VariableRequest { lock, ..VariableRequest::default() }).await
    }
}

fn is_conflict(error: &pannier_client::Error) -> bool {
    error.status() == Some(StatusCode::CONFLICT)
}

/// The command, with all that it starts.
struct Running {
    child: Child,
    pid: Option<Pid>,
    /// Not in a terminal, which only its foreground group may read.
    has_own_group: bool,
}

impl Running {
    fn start(words: &[String], in_shell: bool) -> Result<Self> {
        let shell = std::env::var("SHELL").unwrap_or("/bin/sh".into());
        let in_a_shell = [shell, "-c".into(), words.join(" ")];
        let words = if in_shell { &in_a_shell } else { words };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        let has_own_group = !io::stdin().is_terminal();
        if has_own_group {
            command.process_group(0);
        }
        let child = command.spawn().map_err(|error| Error::input(format!("Cannot run {:?}: {error}", words[0])))?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { child, pid, has_own_group })
    }

    fn signal(&self, signal: Signal) {
        let _has_ended = match self.pid {
            Some(pid) if self.has_own_group => kill_process_group(pid, signal),
            Some(pid) if self.child.id().is_some() => kill_process(pid, signal),
            _ => Ok(()),
        };
    }

    /// Passes on the signals that ask this process to end. The result is the command's own.
    async fn wait(&mut self) -> Result {
        let mut interrupted = signal(SignalKind::interrupt()).map_err(Error::Output)?;
        let mut terminated = signal(SignalKind::terminate()).map_err(Error::Output)?;
        let mut hung_up = signal(SignalKind::hangup()).map_err(Error::Output)?;
        let status = loop {
            tokio::select! {
                status = self.child.wait() => break status.map_err(Error::Output)?,
                _ = interrupted.recv() => self.signal(Signal::INT),
                _ = terminated.recv() => self.signal(Signal::TERM),
                _ = hung_up.recv() => self.signal(Signal::HUP),
            }
        };
        // What it has left behind must not outlive the lock.
        self.signal(Signal::KILL);
        match status.code().unwrap_or(128 + status.signal().unwrap_or(0)) {
            0 => Ok(()),
            code => Err(Error::Reported(code.try_into().unwrap_or(u8::MAX))),
        }
    }

    async fn stop(&mut self, grace: Duration) {
        self.signal(Signal::TERM);
        let _perhaps_late = timeout(grace, self.child.wait()).await;
        self.signal(Signal::KILL);
        let _ended = self.child.wait().await;
    }
}

impl Lock {
    pub async fn run(self, client: &Client) -> Result {
        let (file, command) = split_words(&self.words)?;
        let client = if client.namespace.is_some() { client } else { &client.within(&file.namespace) };
        let target = Target { client, path: &file.path };
        let (id, sent_at) = self.acquire(&target, &file).await?;
        let outcome = match Running::start(command, self.shell) {
            Ok(mut running) => tokio::select! {
                outcome = running.wait() => outcome,
                why = self.keep(&target, &id, sent_at) => {
                    // The other half of the delay is for the kill.
                    running.stop(self.delay.over(2).to_std()).await;
                    return Err(Error::input(format!("The lock was lost, so the command was stopped: {why}")));
                }
            },
            Err(error) => Err(error),
        };
        if !matches!(timeout(self.ttl.to_std(), target.call_as_holder("lock-release", &id)).await, Ok(Ok(_))) {
            warn("The lock could not be released, and ends by itself after its TTL and delay.");
        }
        outcome
    }

    fn may_retry(&self, error: &pannier_client::Error, failures: u32) -> bool {
        error.may_pass() && self.max_retry.is_none_or(|most| failures <= most)
    }

    /// Returns the lock's ID, and when the request for it was sent. The TTL counts from then.
    async fn acquire(&self, target: &Target<'_>, file: &VariableFile) -> Result<(Secret, Instant)> {
        let lock = VariableLock { ttl: self.ttl.to_string(), lock_delay: self.delay.to_string(), ..Default::default() };
        let body = VariableRequest { items: Some(file.items.clone()), lock: Some(lock), ..Default::default() };
        let mut failures = 0;
        let mut is_waiting = false;
        loop {
            let sent_at = Instant::now();
            match target.call("lock-acquire", &body).await {
                // An answer that comes this late may be for a lock that is over.
                Ok(_) if sent_at.elapsed() > self.ttl.over(2).to_std() => is_waiting = true,
                Ok(variable) => {
                    let lock = variable.entry.lock.ok_or_else(|| Error::input("The servers have no locks yet"))?;
                    return Ok((lock.id, sent_at));
                }
                Err(error) if is_conflict(&error) && self.early_return => {
                    return Err(Error::input(format!("Another process holds the lock on {:?}", target.path)));
                }
                Err(error) if is_conflict(&error) => {
                    failures = 0;
                    if !std::mem::replace(&mut is_waiting, true) {
                        warn(format_args!("Waiting for the lock on {:?}, which another process holds", target.path));
                    }
                }
                // An address that has never answered is more likely mistyped than in an election.
                Err(error) if is_waiting && self.may_retry(&error, failures + 1) => failures += 1,
                Err(error) => return Err(error.into()),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Renews the lock for as long as it can, and returns why it could not.
    async fn keep(&self, target: &Target<'_>, id: &Secret, mut renewed_at: Instant) -> String {
        let interval = self.ttl.over(5).to_std();
        let mut next_at = renewed_at + interval;
        let mut failures = 0;
        loop {
            let ends_at = renewed_at + self.ttl.to_std();
            sleep_until(next_at.min(ends_at)).await;
            let sent_at = Instant::now();
            if sent_at >= ends_at {
                return format!("it was not renewed within {}", self.ttl);
            }
            match timeout_at(ends_at.min(sent_at + interval), target.call_as_holder("lock-renew", id)).await {
                Ok(Ok(_)) => {
                    renewed_at = sent_at;
                    failures = 0;
                }
                Ok(Err(error)) if is_conflict(&error) => return "the servers have ended it".into(),
                Ok(Err(error)) if !self.may_retry(&error, failures + 1) => return error.to_string(),
                Ok(Err(_)) | Err(_) => failures += 1,
            }
            next_at = sent_at + if failures == 0 { interval } else { RETRY_PAUSE };
        }
    }
}
