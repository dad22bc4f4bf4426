//! A further command in a running task.

use bytes::Bytes;
use tokio::sync::mpsc;

/// How many messages wait in each direction before the writer has to.
const BACKLOG: usize = 8;

/// A terminal cannot be half closed, so this is typed instead.
pub const END_OF_INPUT: &[u8] = b"\x04";

/// The status of a command whose real one could not be learnt.
pub const STATUS_LOST: i32 = -1;

/// It has no `Debug`, because arguments may hold secrets.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct ExecSpec {
    pub argv: Vec<String>,
    /// With a terminal, all output comes as [`ExecOutput::Stdout`].
    pub has_terminal: bool,
}

/// Dropping `output` kills the command, with all that is in its session. Dropping `input` only closes its input.
#[derive(Debug)]
pub struct Session {
    pub input: mpsc::Sender<ExecInput>,
    pub output: mpsc::Receiver<ExecOutput>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExecInput {
    Stdin(Bytes),
    CloseStdin,
    Resize { rows: u16, columns: u16 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExecOutput {
    Stdout(Bytes),
    Stderr(Bytes),
    /// Always the last. It is 128 plus the signal if one ended the command, and -1 if the status was lost.
    Exited(i32),
}

impl Session {
    /// A session, and the driver's ends of its channels.
    pub fn new() -> (Self, Inputs, mpsc::Sender<ExecOutput>) {
        let ((input, channel), (outputs, output)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        (Self { input, output }, Inputs { channel, is_closed: false }, outputs)
    }
}

pub struct Inputs {
    channel: mpsc::Receiver<ExecInput>,
    is_closed: bool,
}

impl Inputs {
    /// A sender that is dropped counts as one last [`ExecInput::CloseStdin`], after which this never returns.
    pub async fn next(&mut self) -> ExecInput {
        let input = match self.channel.recv().await {
            Some(input) => input,
            None if self.is_closed => std::future::pending().await,
            None => ExecInput::CloseStdin,
        };
        self.is_closed |= input == ExecInput::CloseStdin;
        input
    }
}
