//! A further command in a container.

use std::convert::Infallible;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::{ResizeExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::{Stream, StreamExt};
use pannier_driver::error::{DriverError, Result};
use pannier_driver::session::{END_OF_INPUT, Inputs, STATUS_LOST};
use pannier_driver::{ExecInput, ExecOutput, ExecSpec, Session};
use pannier_linux::Cgroup;
use rustix::process::Pid;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::{explain, status};

/// Docker's own keys would swallow Ctrl-P, and they cannot be turned off.
const UNLIKELY_KEYS: &str = "ctrl-^,ctrl-_,ctrl-^,ctrl-],ctrl-_";
/// How long an abandoned command may take to get a process that can be killed.
const START_PATIENCE: Duration = Duration::from_secs(120);

struct Command {
    client: bollard::Docker,
    id: String,
    has_terminal: bool,
}

pub(crate) async fn open(
    client: bollard::Docker,
    container: &str,
    cgroup: Option<Cgroup>,
    spec: ExecSpec,
) -> Result<Session> {
    let config = ExecConfig {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(spec.has_terminal),
        detach_keys: Some(UNLIKELY_KEYS.into()),
        cmd: Some(spec.argv),
        ..Default::default()
    };
    let id = match client.create_exec(container, config).await {
        Err(error) if matches!(status(&error), Some(404 | 409)) => return Err(DriverError::not_running()),
        other => other.map_err(|error| explain("preparing the command", &error))?.id,
    };
    let command = Command { client, id, has_terminal: spec.has_terminal };
    let (session, inputs, outputs) = Session::new();
    let (report, started) = oneshot::channel();
    // It is started over there, so that a caller who gives up still has it killed.
    tokio::spawn(async move {
        // The start does not mention the terminal, so that its output too comes in frames, and any byte is safe.
        let (output, input) = match command.client.start_exec(&command.id, None).await {
            Ok(StartExecResults::Attached { output, input }) => (output, input),
            Ok(StartExecResults::Detached) => return,
            Err(error) => return drop(report.send(Err(explain("starting the command", &error)))),
        };
        let _ = report.send(Ok(()));
        tokio::select! {
            code = command.relay(output, &outputs) => drop(outputs.send(ExecOutput::Exited(code)).await),
            never = command.feed(input, inputs) => match never {},
            () = outputs.closed() => drop(timeout(START_PATIENCE, command.kill(cgroup)).await),
        }
    });
    started.await.unwrap_or_else(|_| Err(DriverError::system("Docker did not attach to the command"))).map(|()| session)
}

impl Command {
    async fn relay<E>(
        &self,
        mut output: impl Stream<Item = Result<LogOutput, E>> + Unpin,
        outputs: &mpsc::Sender<ExecOutput>,
    ) -> i32 {
        while let Some(frame) = output.next().await.and_then(Result::ok) {
            let _noticed_elsewhere = match frame {
                LogOutput::StdErr { message } => outputs.send(ExecOutput::Stderr(message)).await,
                other => outputs.send(ExecOutput::Stdout(other.into_bytes())).await,
            };
        }
        // The output may end long before the command.
        let mut pause = Duration::from_millis(2);
        while let Ok(found) = self.client.inspect_exec(&self.id).await {
            if let Some(code) = found.exit_code.filter(|_| found.running != Some(true)) {
                return code.try_into().unwrap_or(STATUS_LOST);
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
        STATUS_LOST
    }

    /// What the command can no longer read is dropped.
    async fn feed(&self, mut stdin: impl AsyncWrite + Unpin, mut inputs: Inputs) -> Infallible {
        loop {
            match inputs.next().await {
                ExecInput::Stdin(bytes) => drop(stdin.write_all(&bytes).await.and(stdin.flush().await)),
                ExecInput::CloseStdin if self.has_terminal => {
                    drop(stdin.write_all(END_OF_INPUT).await.and(stdin.flush().await))
                }
                ExecInput::CloseStdin => drop(stdin.shutdown().await),
                ExecInput::Resize { rows, columns } if self.has_terminal => {
                    drop(self.client.resize_exec(&self.id, ResizeExecOptions { height: rows, width: columns }).await)
                }
                ExecInput::Resize { .. } => {}
            }
        }
    }

    /// Docker has no call for this. Its runtime makes each command the leader of a session.
    async fn kill(&self, cgroup: Option<Cgroup>) {
        let Some(cgroup) = cgroup else { return };
        while let Ok(found) = self.client.inspect_exec(&self.id).await {
            if found.running != Some(true) && found.exit_code.is_some() {
                return;
            }
            if let Some(leader) = found.pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
                return drop(tokio::task::spawn_blocking(move || cgroup.kill_session(leader)).await);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}
