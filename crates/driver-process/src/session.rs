//! Carries a further command's streams between its descriptors and its session.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;

use bytes::Bytes;
use futures::future::join_all;
use pannier_driver::error::{Context, Result};
use pannier_driver::helper::Event;
use pannier_driver::session::{END_OF_INPUT, Inputs, STATUS_LOST};
use pannier_driver::state::StateDir;
use pannier_driver::{ExecInput, ExecOutput, ExecSpec, Session};
use rustix::termios::Winsize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, watch};

use crate::supervisor::guests;

const CHUNK_BYTES: usize = 16 << 10;
/// A pipe holds no more than this many. The bound matters if the command has left a writer behind.
const LAST_CHUNKS_MAX: usize = 64;

type Stream = AsyncFd<OwnedFd>;

pub(crate) async fn open(dir: &StateDir, spec: &ExecSpec) -> Result<Session> {
    let (mut link, mut fds) = guests::request(dir, spec).await?;
    if let [terminal] = &fds[..] {
        fds.push(terminal.try_clone().doing("sharing the terminal")?);
    }
    let mut streams = fds.into_iter().map(watched).collect::<io::Result<Vec<_>>>().doing("watching the command")?;
    let stdin = streams.remove(0);
    let has_terminal = spec.has_terminal;
    let (session, inputs, outputs) = Session::new();
    tokio::spawn(async move {
        let ended = watch::Sender::new(false);
        let exit = async {
            let code = if let Some(Event::Exited(exit)) = link.next().await { exit.code } else { STATUS_LOST };
            ended.send_replace(true);
            code
        };
        let kinds = streams.iter().zip([ExecOutput::Stdout, ExecOutput::Stderr]);
        let copies = join_all(kinds.map(|(stream, kind)| copy(stream, kind, &outputs, ended.subscribe())));
        tokio::select! {
            (code, _) = async { tokio::join!(exit, copies) } => drop(outputs.send(ExecOutput::Exited(code)).await),
            never = feed(stdin, inputs, has_terminal) => match never {},
            () = outputs.closed() => {}
        }
    });
    Ok(session)
}

fn watched(fd: OwnedFd) -> io::Result<Stream> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    // SAFETY: the descriptor is owned, so it stays the same and open for as long as it is watched.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

async fn copy(
    stream: &Stream,
    kind: fn(Bytes) -> ExecOutput,
    outputs: &mpsc::Sender<ExecOutput>,
    mut ended: watch::Receiver<bool>,
) {
    let read = |fd: &OwnedFd| {
        let mut buffer = vec![0; CHUNK_BYTES];
        let length = rustix::io::read(fd, &mut buffer)?;
        buffer.truncate(length);
        Ok(buffer)
    };
    let mut last_chunks = 0;
    while last_chunks < LAST_CHUNKS_MAX {
        let chunk = tokio::select! {
            biased;
            _ = ended.wait_for(|ended| *ended) => {
                last_chunks += 1;
                read(stream.get_ref())
            }
            chunk = stream.async_io(Interest::READABLE, read) => chunk,
        };
        let Some(chunk) = chunk.ok().filter(|chunk| !chunk.is_empty()) else { return };
        let _noticed_elsewhere = outputs.send(kind(chunk.into())).await;
    }
}

async fn feed(stdin: Stream, mut inputs: Inputs, has_terminal: bool) -> Infallible {
    let mut stdin = Some(stdin);
    loop {
        match (inputs.next().await, &stdin) {
            (ExecInput::Stdin(bytes), Some(stream)) => write(stream, &bytes).await,
            (ExecInput::CloseStdin, Some(stream)) if has_terminal => write(stream, END_OF_INPUT).await,
            (ExecInput::CloseStdin, _) => stdin = None,
            (ExecInput::Resize { rows, columns }, Some(stream)) => {
                let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
                let _fails_for_a_pipe = rustix::termios::tcsetwinsize(stream, size);
            }
            (_, None) => {}
        }
    }
}

/// What the command can no longer read is dropped.
async fn write(stream: &Stream, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let Ok(mut ready) = stream.writable().await else { return };
        // A terminal that has hung up stays ready for ever, also while it is full.
        if ready.ready().is_write_closed() {
            return;
        }
        match ready.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
            Ok(Ok(length)) => bytes = &bytes[length..],
            Ok(Err(_)) => return,
            Err(_would_block) => {}
        }
    }
}
