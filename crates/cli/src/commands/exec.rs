//! `alloc exec`.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use futures::{SinkExt, StreamExt};
use pannier_model::AllocId;
use pannier_wire::{ExecData, ExecInputFrame, ExecOutputFrame, TerminalSize, endpoint};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::target::{find, pick_task};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::switch;
use crate::terminal::write_raw;

#[derive(Args)]
pub struct Exec {
    /// The task, if the group has several
    #[arg(long)]
    task: Option<String>,
    /// The ID is a job's: take its newest running allocation
    #[arg(long)]
    job: bool,
    #[command(flatten)]
    session: Session,
    allocation: String,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

/// How a command in a task is connected to this terminal.
#[derive(Args)]
pub struct Session {
    /// Pass standard input on
    #[arg(short = 'i', default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, value_parser = switch, action = clap::ArgAction::Set)]
    interactive: bool,
    /// Give the command a terminal [default: if this is one]
    #[arg(short = 't', default_missing_value = "true", num_args = 0..=1, require_equals = true, value_parser = switch)]
    tty: Option<bool>,
    /// At the start of a line, this and a dot end the session; "none" turns that off
    #[arg(short = 'e', default_value = "~", value_name = "CHARACTER")]
    escape: String,
}

/// Puts the terminal back when it is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let usual = tcgetattr(io::stdin()).ok()?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _terminal_is_gone = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn size() -> ExecInputFrame {
    let size = tcgetwinsize(io::stdin()).ok().map(|size| TerminalSize { height: size.ws_row, width: size.ws_col });
    ExecInputFrame { size, stdin: None }
}

fn input(typed: &[u8], close: bool) -> ExecInputFrame {
    ExecInputFrame { stdin: Some(ExecData { data: BASE64_STANDARD.encode(typed), close }), size: None }
}

/// Finds the escape character at the start of a line, as `ssh` does.
struct Escaper {
    escape: Option<u8>,
    is_at_line_start: bool,
    is_pending: bool,
}

impl Escaper {
    /// `None` when the user has asked to leave.
    fn filter(&mut self, typed: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::new();
        for &byte in typed {
            match (std::mem::take(&mut self.is_pending), self.escape) {
                (true, _) if byte == b'.' => return None,
                (true, Some(escape)) if byte != escape => passed.extend([escape, byte]),
                (false, Some(escape)) if byte == escape && self.is_at_line_start => self.is_pending = true,
                _ => passed.push(byte),
            }
            self.is_at_line_start = matches!(byte, b'\r' | b'\n');
        }
        Some(passed)
    }
}

/// Frames of input, and `None` to leave. A read of the terminal cannot be cancelled, so it has its own thread.
fn read_input(is_wanted: bool, escape: Option<u8>) -> mpsc::Receiver<Option<ExecInputFrame>> {
    let (frames, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut escaper = Escaper { escape, is_at_line_start: true, is_pending: false };
        let mut buffer = vec![0; 32 << 10];
        while is_wanted && let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            let frame = escaper.filter(&buffer[..count]).map(|data| input(&data, false));
            frames.blocking_send(frame).ok()?;
        }
        frames.blocking_send(Some(input(&[], true))).ok()
    });
    receiver
}

impl Exec {
    pub async fn run(self, client: &Client) -> Result {
        let alloc = find(client, &self.allocation, self.job).await?;
        let task = pick_task(&alloc, self.task.as_deref())?;
        self.session.run(client, alloc.entry().id, task, &self.command).await
    }
}

impl Session {
    /// Ends as the command does.
    pub async fn run(&self, client: &Client, alloc: AllocId, task: &str, command: &[String]) -> Result {
        let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        let has_terminal = self.tty.unwrap_or(is_terminal && self.interactive);
        let escape = match self.escape.as_bytes() {
            _ if has_terminal && !self.interactive => return Err(Error::input("-t needs -i")),
            b"none" => None,
            &[one] => Some(one).filter(|_| has_terminal),
            _ => return Err(Error::input("-e takes one character, or \"none\"")),
        };
        let request = client.call(endpoint::EXEC, [&alloc.to_string()]).query("task", task).query("tty", has_terminal);
        let key = BASE64_STANDARD.encode([0, 1].map(|half| RandomState::new().hash_one(half).to_le_bytes()).concat());
        let request = request.query("command", json!(command)).adjust(|builder| {
            let builder = builder.header("connection", "upgrade").header("upgrade", "websocket");
            builder.header("sec-websocket-version", "13").header("sec-websocket-key", key)
        });
        let stream = request.send().await?.upgrade().await.map_err(|error| client.unreachable(&error))?;
        let (mut sink, mut source) = WebSocketStream::from_raw_socket(stream, Role::Client, None).await.split();

        let _raw = has_terminal.then(RawMode::enter);
        let listen = |kind| signal(kind).map_err(Error::Output);
        let mut resized = listen(SignalKind::window_change())?;
        let mut ended = listen(SignalKind::terminate())?;
        let mut input = read_input(self.interactive, escape);
        let mut frame = size();
        let send = async {
            loop {
                // The reader finds out why.
                let _broken = sink.send(Message::text(json!(frame).to_string())).await;
                frame = tokio::select! {
                    Some(next) = input.recv() => match next {
                        Some(frame) => frame,
                        None => return Ok(()),
                    },
                    _ = resized.recv() => size(),
                    _ = ended.recv() => return Err(Error::Reported(143)),
                };
            }
        };
        let receive = async {
            while let Some(Ok(message)) = source.next().await {
                let frame: ExecOutputFrame = serde_json::from_slice(&message.into_data()).unwrap_or_default();
                let data =
                    |part: Option<ExecData>| BASE64_STANDARD.decode(part.unwrap_or_default().data).unwrap_or_default();
                write_raw(io::stdout(), &data(frame.stdout))?;
                write_raw(io::stderr(), &data(frame.stderr))?;
                match (frame.exited, frame.result.unwrap_or_default().exit_code) {
                    (true, 0) => return Ok(()),
                    (true, code) => return Err(Error::Reported(code.try_into().unwrap_or(u8::MAX))),
                    _ => {}
                }
            }
            Err(Error::input("Error: the connection ended before the command did"))
        };
        tokio::select! {
            left = send => left,
            ended = receive => ended,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Escaper;

    #[test]
    fn the_escape_counts_only_at_the_start_of_a_line() {
        let filter = |typed: &str| {
            Escaper { escape: Some(b'~'), is_at_line_start: true, is_pending: false }.filter(typed.as_bytes())
        };
        assert_eq!(filter("a~.\r~~.\r~x"), Some(b"a~.\r~.\r~x".into()));
        assert_eq!((filter("~."), filter("a\r~.")), (None, None));
    }
}
