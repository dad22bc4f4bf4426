//! Runs the programs that turn a machine off: ClusterLabs' fence agents, and the operator's `fence_command`.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use pannier_model::{NodeFacts, Properties};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

/// Clouds take minutes to stop a machine. The agents have shorter limits of their own, which a block can raise.
const AGENT_PATIENCE: Duration = Duration::from_secs(300);
const STATUS_PATIENCE: Duration = Duration::from_secs(30);
const COMMAND_PATIENCE: Duration = Duration::from_secs(55);
/// What an agent's `status` exits with for a machine that is off.
const EXIT_OFF: i32 = 2;
const COMPLAINT_BYTES_KEPT: usize = 64 << 10;
/// The complaint goes into the replicated state.
const COMPLAINT_BYTES_SHOWN: usize = 300;

/// Why a program did not do what it was asked. It shows no secret.
#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("there is no fence_command")]
    NoCommand,
    #[error("cannot run {program}: {error}")]
    Start { program: String, error: io::Error },
    #[error("cannot wait for {program}: {error}")]
    Wait { program: String, error: io::Error },
    #[error("{program} did not end within {patience:?}")]
    Late { program: String, patience: Duration },
    #[error("{program} ended with {status}{complaint}")]
    Ended { program: String, status: ExitStatus, complaint: String },
}

/// A fence agent, and what it is to be told about one node. It holds secrets, so it has no `Debug`.
pub(crate) struct Agent {
    pub program: String,
    pub input: String,
    pub secrets: Properties,
}

impl Agent {
    /// Succeeds only once the agent has seen the machine off.
    pub async fn turn_off(&self) -> Result<(), ProgramError> {
        self.act("off", AGENT_PATIENCE, &[0]).await.map(drop)
    }

    pub async fn turn_on(&self) -> Result<(), ProgramError> {
        self.act("on", AGENT_PATIENCE, &[0]).await.map(drop)
    }

    pub async fn is_on(&self) -> Result<bool, ProgramError> {
        Ok(self.act("status", STATUS_PATIENCE, &[0, EXIT_OFF]).await? == 0)
    }

    async fn act(&self, action: &str, patience: Duration, expected: &[i32]) -> Result<i32, ProgramError> {
        // Not as arguments, which every user of the machine can read.
        let input = format!("{}action={action}\n", self.input);
        let ending = run(Command::new(&self.program), &input, patience).await?;
        ending.code_among(expected, &self.secrets)
    }
}

pub(crate) async fn run_fence_command(words: &[String], node: &NodeFacts) -> Result<(), ProgramError> {
    let (program, arguments) = words.split_first().ok_or(ProgramError::NoCommand)?;
    let mut command = Command::new(program);
    command.args(arguments);
    command.env("PANNIER_NODE_ID", node.id.to_string()).env("PANNIER_NODE_NAME", &node.name);
    command.env("PANNIER_NODE_ADDRESS", &node.address).env("PANNIER_NODE_DATACENTER", &node.datacenter);
    // What it prints may hold secrets that are not known here, so that goes only where the server's own errors go.
    command.stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    let in_words = String::from("the fence command");
    match timeout(COMMAND_PATIENCE, command.status()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(ProgramError::Ended { program: in_words, status, complaint: String::new() }),
        Ok(Err(error)) => Err(ProgramError::Start { program: program.clone(), error }),
        Err(_) => Err(ProgramError::Late { program: in_words, patience: COMMAND_PATIENCE }),
    }
}

struct Ending {
    program: String,
    status: ExitStatus,
    errors: String,
}

impl Ending {
    fn code_among(self, expected: &[i32], secrets: &Properties) -> Result<i32, ProgramError> {
        if let Some(code) = self.status.code().filter(|code| expected.contains(code)) {
            return Ok(code);
        }
        Err(ProgramError::Ended {
            program: self.program,
            status: self.status,
            complaint: complaint(self.errors, secrets),
        })
    }
}

/// The line that says what went wrong, without secrets. The agents put the time before it and advice after it.
fn complaint(mut errors: String, secrets: &Properties) -> String {
    let mut values: Vec<_> = secrets.values().filter(|value| !value.is_empty()).collect();
    // One may be part of another.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    for value in values {
        errors = errors.replace(value, "[REDACTED]");
    }
    let logged = errors.lines().find_map(|line| Some(line.split_once("ERROR: ")?.1));
    let line = logged.or_else(|| errors.lines().rfind(|line| !line.trim().is_empty())).unwrap_or_default().trim();
    if line.is_empty() {
        String::new()
    } else {
        format!(": {}", &line[..line.floor_char_boundary(COMPLAINT_BYTES_SHOWN)])
    }
}

async fn run(mut command: Command, input: &str, patience: Duration) -> Result<Ending, ProgramError> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| ProgramError::Start { program: program.clone(), error })?;
    let stdin = child.stdin.take();
    let stderr = child.stderr.take();
    let tell = async move {
        if let Some(mut stdin) = stdin {
            let _exit_code_tells = stdin.write_all(input.as_bytes()).await;
        }
    };
    let ended = timeout(patience, async { tokio::join!(child.wait(), read_start(stderr), tell) }).await;
    let (status, errors, ()) = ended.map_err(|_| ProgramError::Late { program: program.clone(), patience })?;
    let status = status.map_err(|error| ProgramError::Wait { program: program.clone(), error })?;
    Ok(Ending { program, status, errors })
}

/// Reads to the end, so that the program never waits for room, and keeps the start.
async fn read_start(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        let _partly_read = (&mut pipe).take(COMPLAINT_BYTES_KEPT as u64).read_to_end(&mut kept).await;
        let _unread = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&kept).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_is_the_agents_error_without_secrets() {
        let secrets = Properties::from([("user".into(), "open".into()), ("password".into(), "open-sesame".into())]);
        let errors = "2026-01-01 10:00:00,000 ERROR: Failed: open-sesame is wrong\n\n\
                      2026-01-01 10:00:00,001 ERROR: Please use '-h' for usage\n";
        assert_eq!(complaint(errors.into(), &secrets), ": Failed: [REDACTED] is wrong");
        assert_eq!(complaint("Traceback\nKeyError: 'x'\n\n".into(), &secrets), ": KeyError: 'x'");
        assert_eq!(complaint(String::new(), &secrets), "");
    }
}
