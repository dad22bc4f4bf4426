//! A command in a running task, over a WebSocket in Nomad's frames.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{SinkExt, StreamExt};
use pannier_drivers::{ExecInput, ExecOutput, ExecSpec, Session};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Visit;
use crate::error::{Error, Result};

const MESSAGE_BYTES_MAX: usize = 1 << 20;
/// Writing is what shows that a peer has gone without a word.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

pub async fn exec(visit: Visit, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Result {
    let forbidden = |why: &str| Err(Error::Status(StatusCode::FORBIDDEN, why.into()));
    // A browser lets any page open a WebSocket to anywhere.
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if text(header::ORIGIN).is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != text(header::HOST)) {
        return forbidden("a page from another origin may not run commands");
    }
    if !visit.node.allows_exec() {
        return forbidden("this node has disable_remote_exec set");
    }
    let argv = serde_json::from_str(visit.params.required("command")?);
    let argv = argv.map_err(|_| Error::invalid("command must be a JSON list of strings"))?;
    let (name, has_terminal) = (visit.params.required("task")?, visit.params.flag("tty")?);
    visit.check_thawed()?;
    let (_, task) = visit.running(name)?.swap_remove(0);
    let session = task.exec(ExecSpec { argv, has_terminal }).await.map_err(|error| Error::invalid(error.message))?;
    tracing::info!(alloc = %visit.id, task = name, "a user runs a command in a task");
    Ok(upgrade.max_message_size(MESSAGE_BYTES_MAX).on_upgrade(|socket| carry(socket, session)))
}

fn inputs(frame: &Value) -> impl Iterator<Item = ExecInput> + use<> {
    let data = frame["stdin"]["data"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let size = |side: &str| frame["tty_size"][side].as_u64()?.try_into().ok();
    let resize = size("height").zip(size("width")).map(|(rows, columns)| ExecInput::Resize { rows, columns });
    let close = (frame["stdin"]["close"] == true).then_some(ExecInput::CloseStdin);
    [resize, data.map(|data| ExecInput::Stdin(data.into())), close].into_iter().flatten()
}

async fn carry(socket: WebSocket, Session { input, mut output }: Session) {
    let (mut sink, mut source) = socket.split();
    let read = async {
        while let Some(Ok(message)) = source.next().await {
            for each in inputs(&serde_json::from_slice(&message.into_data()).unwrap_or_default()) {
                let _has_ended = input.send(each).await;
            }
        }
    };
    let write = async {
        let data = |stream: &str, bytes: Bytes| json!({stream: {"data": BASE64_STANDARD.encode(bytes)}});
        loop {
            let frame = match timeout(HEARTBEAT_INTERVAL, output.recv()).await {
                Ok(Some(ExecOutput::Stdout(bytes))) => data("stdout", bytes),
                Ok(Some(ExecOutput::Stderr(bytes))) => data("stderr", bytes),
                Ok(Some(ExecOutput::Exited(code))) => json!({"exited": true, "result": {"exit_code": code}}),
                Ok(None) => break,
                Err(_) => json!({}),
            };
            sink.send(Message::text(frame.to_string())).await?;
        }
        sink.send(Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() }))).await?;
        // Closing with input unread would reset the connection, and could cost the peer the last frames.
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        Ok::<_, axum::Error>(())
    };
    tokio::select! {
        () = read => {}
        _ = write => {}
    }
}
