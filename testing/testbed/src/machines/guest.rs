//! Runs scripts in a machine through QEMU's guest agent, which needs no network.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::Outcome;
use crate::wait::patience;

pub(super) struct GuestAgent(BufReader<UnixStream>);

impl GuestAgent {
    pub fn connect(socket: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(Duration::from_secs(patience())))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// While the machine boots, the question waits in the socket.
    fn ask(&mut self, command: &str, arguments: Value) -> io::Result<Value> {
        let question = json!({"execute": command, "arguments": arguments});
        self.0.get_mut().write_all(format!("{question}\n").as_bytes())?;
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let mut answer: Value = serde_json::from_str(&line)?;
        answer.get_mut("return").map(Value::take).ok_or_else(|| io::Error::other(line))
    }

    /// Returns the process's ID.
    pub fn start(&mut self, script: &str) -> io::Result<Value> {
        let environment = ["PATH=/usr/sbin:/usr/bin", "HOME=/root"];
        let run = json!({"path": "/bin/sh", "arg": ["-euc", script], "env": environment, "capture-output": true});
        Ok(self.ask("guest-exec", run)?["pid"].take())
    }

    /// `None` while it runs.
    pub fn outcome(&mut self, script: &str, pid: &Value) -> io::Result<Option<Outcome>> {
        let status = self.ask("guest-exec-status", json!({"pid": pid}))?;
        let text = |field: &str| {
            let bytes = BASE64_STANDARD.decode(status[field].as_str().unwrap_or_default()).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Ok((status["exited"] == true).then(|| Outcome {
            command: script.into(),
            code: status["exitcode"].as_i64().map(|code| code as i32),
            stdout: text("out-data"),
            stderr: text("err-data"),
        }))
    }
}
