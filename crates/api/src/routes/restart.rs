//! Restarting an allocation's tasks where they are.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use pannier_model::{Restart, Span, TaskPhase};
use pannier_state::State;
use pannier_wire as wire;
use tokio::time::timeout;

use crate::body::decode;
use crate::call::Call;
use crate::error::Error;
use crate::lookup::find_alloc;
use crate::reply::Answer;

/// Beyond the tasks' `kill_timeout`, for the kill and the node's report.
const GRACE: Span = Span::secs(30);

/// Answers once the tasks have stopped, so that a caller who restarts one allocation at a time keeps the others up.
pub async fn restart(call: Call, Path(id): Path<String>, body: Bytes) -> Answer<wire::Empty> {
    let wire::RestartRequest { task_name, all_tasks } = decode(&body)?;
    let which = match (task_name.as_str(), all_tasks) {
        ("", false) => Restart::Running,
        ("", true) => Restart::All,
        (name, false) => Restart::Task(name.into()),
        (_, true) => return Err(Error::invalid("give either \"TaskName\" or \"AllTasks\"")),
    };
    let before = find_alloc(&call.server.confirmed_state().await?, &id)?.clone();
    if !before.is_live() {
        return Err(Error::invalid(format_args!("allocation {} is stopping or has ended", before.id.short())));
    }
    call.server.restart(before.node, before.id, which).await?;

    let mut asked = Vec::from_iter(before.report.tasks.iter());
    asked.retain(|(name, task)| {
        task.phase == TaskPhase::Running && (task_name.is_empty() || name.as_str() == task_name)
    });
    let have_stopped = |state: &State| {
        let tasks = state.alloc(before.id).map(|alloc| &alloc.report.tasks);
        asked.iter().all(|(name, old)| {
            let now = tasks.and_then(|tasks| tasks.get(name));
            now.is_none_or(|now| now.phase != TaskPhase::Running || now.restarts != old.restarts)
        })
    };
    let patience = before.task_group().tasks.iter().map(|task| task.kill_timeout).max().unwrap_or_default() + GRACE;
    let mut changes = call.server.watch();
    let is_settled = |state: &State| have_stopped(state) || state.is_node_lost(before.node);
    let _ = timeout(patience.to_std(), changes.wait_for(is_settled)).await;
    let state = call.server.state();
    if !have_stopped(&state) {
        let message = "the node took the request, but has not reported that the tasks stopped; they may yet restart";
        return Err(Error::Status(StatusCode::GATEWAY_TIMEOUT, message.into()));
    }
    Ok(call.reply(state.index(), wire::Empty {}))
}
