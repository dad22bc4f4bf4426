//! Copies one container's output to its log files. It speaks HTTP itself, since a client library needs a runtime.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use serde::Deserialize;

use super::logs::Log;
use super::{Event, PumpPlan};
use crate::error::Context;

const DAEMON_RETRY: Duration = Duration::from_millis(500);

type Reply = BufReader<UnixStream>;

/// Attaches before the container starts, and ends after its last output. Agents learn that from their connections.
pub fn run(plan: &PumpPlan, listener: &UnixListener, agent: UnixStream) {
    let opened = Log::open_both(&plan.logs).doing("opening the task's logs");
    let (mut logs, mut stream) = match opened.and_then(|logs| Ok((logs, attach(plan).doing("attaching to Docker")?))) {
        Ok(both) => both,
        Err(error) => return Event::Failed(error).tell(&agent),
    };
    Event::Running.tell(&agent);
    let mut agents = vec![agent];
    loop {
        while wait_for_output(&stream, listener, &mut agents).and_then(|()| copy_frame(&mut stream, &mut logs)).is_ok()
        {
        }
        // The stream also ends when the daemon restarts, which a container may survive.
        stream = loop {
            match is_running(plan).and_then(|running| running.then(|| attach(plan)).transpose()) {
                Ok(Some(stream)) => break stream,
                Err(_) if plan.dir.exists() => std::thread::sleep(DAEMON_RETRY),
                _ => return,
            }
        };
    }
}

fn wait_for_output(stream: &Reply, listener: &UnixListener, agents: &mut Vec<UnixStream>) -> io::Result<()> {
    while stream.buffer().is_empty() {
        let mut fds = [PollFd::new(stream.get_ref(), PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None))?;
        if !fds[0].revents().is_empty() {
            break;
        }
        agents.retain(|mut agent| agent.write_all(b"\n").is_ok());
        agents.push(listener.accept()?.0);
    }
    Ok(())
}

/// A frame is the stream's number, three bytes of padding, a length and that many bytes.
fn copy_frame(stream: &mut Reply, logs: &mut [Log; 2]) -> io::Result<()> {
    let mut header = [0; 8];
    stream.read_exact(&mut header)?;
    let [number, _, _, _, length @ ..] = header;
    let mut frame = stream.take(u32::from_be_bytes(length).into());
    while let bytes @ [_, ..] = frame.fill_buf()? {
        logs[usize::from(number == 2)].write(bytes);
        let length = bytes.len();
        frame.consume(length);
    }
    Ok(())
}

fn attach(plan: &PumpPlan) -> io::Result<Reply> {
    match request(plan, "POST", "attach?stream=1&stdout=1&stderr=1")? {
        (200, stream) => Ok(stream),
        (status, _) => Err(io::Error::other(format!("HTTP status {status}"))),
    }
}

fn is_running(plan: &PumpPlan) -> io::Result<bool> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Container {
        state: State,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct State {
        running: bool,
    }
    match request(plan, "GET", "json")? {
        (404, _) => Ok(false),
        (_, body) => Ok(serde_json::from_reader::<_, Container>(body)?.state.running),
    }
}

/// HTTP/1.0 keeps the body free of chunking.
fn request(plan: &PumpPlan, method: &str, action: &str) -> io::Result<(u16, Reply)> {
    let mut socket = UnixStream::connect(&plan.daemon)?;
    let head = format!("{method} /containers/{}/{action} HTTP/1.0\r\nContent-Length: 0\r\n\r\n", plan.container);
    socket.write_all(head.as_bytes())?;
    let (mut reply, mut head) = (BufReader::new(socket), String::new());
    while reply.read_line(&mut head)? > "\r\n".len() {}
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    Ok((status, reply))
}
