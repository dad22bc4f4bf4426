//! One call, from the plugin's question to the provider's answer.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use rustix::net::{RecvFlags, recv};
use serde::de::DeserializeOwned;
use tonic::{Code, Status};

use super::{Ask, Fault, Provider, Rpc, Verdict};

/// Long enough for calls that overlap to be seen doing so.
const CONTROLLER_LATENCY: Duration = Duration::from_millis(100);
const HANG_INTERVAL: Duration = Duration::from_millis(10);

impl Provider {
    pub(super) fn serve(&self, stream: &UnixStream) -> io::Result<()> {
        let ask: Ask = receive(stream)?;
        if ask.rpc == Rpc::List {
            let listed = serde_json::to_string(&self.books().disks.list())?;
            return send(stream, &Verdict::Done(listed));
        }
        let (number, fault) = self.books().begin(&ask);
        let answer = self.answer(stream, &ask, fault);
        let outcome = answer.as_ref().map(drop).map_err(|status| status.message().to_owned());
        self.books().calls[number].outcome = Some(outcome);
        let failed = |status: Status| Verdict::Failed(status.code().into(), status.message().into());
        send(stream, &answer.map_or_else(failed, Verdict::Done))
    }

    fn answer(&self, stream: &UnixStream, ask: &Ask, fault: Option<Fault>) -> Result<String, Status> {
        match fault {
            Some(Fault::Fail(code)) => return Err(failure(code)),
            Some(Fault::Pretend) => return Ok(String::new()),
            Some(Fault::LandLate) => {
                self.books().late.push(ask.clone());
                return Err(Status::deadline_exceeded("the provider did not answer"));
            }
            _ => {}
        }
        while fault == Some(Fault::Hang) && self.books().still_hangs(ask) {
            if !ask.rpc.is_for_controller() && has_hung_up(stream) {
                return Err(Status::cancelled("the caller hung up"));
            }
            sleep(HANG_INTERVAL);
        }
        if ask.rpc.is_for_controller() {
            sleep(CONTROLLER_LATENCY);
        }
        let value = self.books().carry_out(ask)?;
        if !ask.rpc.is_for_controller() {
            send(stream, &Verdict::Work(value.clone()))?;
            receive::<Result<(), String>>(stream)?.map_err(Status::internal)?;
        }
        if let Some(Fault::FailAfter(code)) = fault { Err(failure(code)) } else { Ok(value) }
    }
}

fn failure(code: Code) -> Status {
    Status::new(code, if code == Code::Unavailable { "server is locked" } else { "the provider is out of order" })
}

fn has_hung_up(stream: &UnixStream) -> bool {
    matches!(recv(stream, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT), Ok((0, _)))
}

/// The two ends take turns, so the buffer never reads ahead.
fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn send(mut stream: &UnixStream, verdict: &Verdict) -> io::Result<()> {
    stream.write_all((serde_json::to_string(verdict)? + "\n").as_bytes())
}
