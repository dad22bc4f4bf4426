//! Commands that the node itself runs in a task: script checks, and templates' change scripts.

use pannier_driver::{ExecOutput, ExecSpec, Task};
use pannier_model::Span;
use tokio::time::timeout;

const OUTPUT_BYTES_MAX: usize = 4096;

/// Gives the exit code and the start of the output. A command that is late is killed.
pub(crate) async fn run(task: &Task, command: &str, args: &[String], limit: Span) -> Result<(i32, String), String> {
    let argv = [command].into_iter().chain(args.iter().map(String::as_str)).map(String::from).collect();
    let work = async {
        let mut outputs =
            task.exec(ExecSpec { argv, has_terminal: false }).await.map_err(|error| error.message)?.output;
        let mut text = Vec::new();
        loop {
            match outputs.recv().await.ok_or("its exit code was lost")? {
                ExecOutput::Stdout(bytes) | ExecOutput::Stderr(bytes) => {
                    text.extend(bytes.iter().take(OUTPUT_BYTES_MAX - text.len()));
                }
                ExecOutput::Exited(code) => return Ok((code, String::from_utf8_lossy(&text).into_owned())),
            }
        }
    };
    timeout(limit.to_std(), work).await.unwrap_or_else(|_| Err(format!("it did not end within {limit}")))
}
