//! Keeps a guard running while there is anything to guard, and passes it the orders.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use pannier_csi::SocketPath;
use pannier_guard::{GateState, Instruction, Receipt, memory_in, socket_in};
use pannier_node_core::Event;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::shell::Shell;

/// A guard that does not answer within this time is replaced.
const PATIENCE: Duration = Duration::from_secs(3);
/// The first time that a gate is set up, the kernel may have to load modules.
const NEW_GATE_PATIENCE: Duration = Duration::from_secs(15);
const RESTART_INTERVAL: Duration = Duration::from_millis(500);
/// The orders are repeated this often, to hear of what the guard has done by itself.
const REPEAT_INTERVAL: Duration = Duration::from_secs(3);
const PURGING_INTERVAL: Duration = Duration::from_millis(250);
const PENDING_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) async fn keep_guard(shell: Arc<Shell>, mut instructions: watch::Receiver<Instruction>) {
    let dir = guard_dir(&shell);
    if instructions.changed().await.is_err() {
        return;
    }
    loop {
        let orders = instructions.borrow_and_update().orders.clone();
        if orders.disks.is_empty() && !memory_in(&dir).exists() {
            announce(&shell, Receipt { number: orders.number, ..Receipt::default() });
            if instructions.changed().await.is_err() {
                return;
            }
            continue;
        }
        let began = Instant::now();
        let error = match reach(&dir).await {
            Ok(stream) => instruct(&shell, stream, &mut instructions).await,
            Err(error) => error,
        };
        tracing::warn!(%error, "lost the guard, and will start another");
        sleep_until(began + RESTART_INTERVAL).await;
    }
}

/// Has the guard thaw all and exit. Only for a node whose tasks are gone.
pub(crate) async fn dismiss(shell: &Shell) {
    let dir = guard_dir(shell);
    let farewell = async {
        let mut stream = UnixStream::connect(SocketPath::new(&socket_in(&dir))?.path()).await?;
        stream.write_all(&[serde_json::to_vec(&Instruction::default())?, b"\n".to_vec()].concat()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _none_runs = timeout(PATIENCE, farewell).await;
    let gone = async {
        while dir.exists() && pannier_host::DirLock::take(&dir).is_err() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let _still_busy = timeout(PATIENCE, gone).await;
}

fn guard_dir(shell: &Shell) -> PathBuf {
    shell.config.state_dir.join("guard")
}

fn announce(shell: &Shell, receipt: Receipt) {
    if !receipt.is_unsaved {
        let fault = if let GateState::Failed(fault) = &receipt.gate { Some(fault.clone()) } else { None };
        if let Some(fault) = fault.as_ref().filter(|_| receipt.gate != shell.receipt.borrow().gate) {
            tracing::warn!(fault, "cannot set up the gate, so only the guard enforces this node's lease");
        }
        // In this order, so that the gate is never taken to follow orders that it has failed at.
        shell.tell(Event::GateStands { fault, purged: receipt.purged.clone() });
        shell.tell(Event::GuardFollows { number: receipt.number, abandoned: receipt.abandoned.clone() });
        shell.receipt.send_replace(receipt);
    }
}

async fn reach(dir: &Path) -> io::Result<UnixStream> {
    let connect = || async { UnixStream::connect(SocketPath::new(&socket_in(dir))?.path()).await };
    if let Ok(stream) = connect().await {
        return Ok(stream);
    }
    let mut command = std::process::Command::new("/proc/self/exe");
    command
        .arg0("pannier")
        .arg(pannier_guard::COMMAND)
        .arg(dir)
        .envs(pannier_log::format().is_json.then_some((pannier_log::JSON_VARIABLE, "true")))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .current_dir("/");
    let mut guard = tokio::process::Command::from(command).spawn()?;
    let listening = async {
        loop {
            match (connect().await, guard.try_wait()?) {
                (Ok(stream), _) => return Ok(stream),
                (Err(_), Some(status)) => return Err(io::Error::other(format!("the guard ended with {status}"))),
                (Err(_), None) => sleep(Duration::from_millis(2)).await,
            }
        }
    };
    let stream = timeout(PATIENCE, listening).await;
    tokio::spawn(async move { guard.wait().await });
    stream?
}

async fn instruct(shell: &Shell, stream: UnixStream, instructions: &mut watch::Receiver<Instruction>) -> io::Error {
    let guard = stream.peer_cred().ok().and_then(|peer| Pid::from_raw(peer.pid()?));
    let (read, mut write) = stream.into_split();
    let mut lines = BufReader::new(read).lines();
    let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the guard exited");
    let mut has_gate = false;
    loop {
        let instruction = instructions.borrow_and_update().clone();
        let needs_gate = instruction.orders.disks.iter().any(|disk| !disk.route.endpoints.is_empty());
        let patience = if needs_gate && !has_gate { NEW_GATE_PATIENCE } else { PATIENCE };
        has_gate = needs_gate;
        let exchange = async {
            write.write_all(&[serde_json::to_vec(&instruction)?, b"\n".to_vec()].concat()).await?;
            Ok::<Receipt, io::Error>(serde_json::from_str(&lines.next_line().await?.ok_or_else(closed)?)?)
        };
        let replace = |why| {
            // The socket is still open, so the ID is still the guard's.
            let _already_gone = guard.map(|guard| kill_process(guard, Signal::KILL));
            why
        };
        let receipt = match timeout(patience, exchange).await {
            Ok(Ok(receipt)) if receipt.gate == GateState::Unknown => {
                return replace(io::Error::other("it is from before an upgrade, and has no gate"));
            }
            Ok(Ok(receipt)) => receipt,
            Ok(Err(error)) => return error,
            Err(late) => return replace(late.into()),
        };
        let is_purging = instruction.orders.disks.iter().any(|disk| disk.must_purge);
        let repeat_in = if is_purging { PURGING_INTERVAL } else { REPEAT_INTERVAL };
        let is_pending = receipt.is_unsaved || !receipt.lagging.is_empty();
        announce(shell, receipt);
        tokio::select! {
            _ = lines.next_line() => return closed(),
            Ok(()) = instructions.changed() => {}
            () = sleep(if is_pending { PENDING_INTERVAL } else { repeat_in }) => {}
        }
    }
}
