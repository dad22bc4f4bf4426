//! Colour for the states in tables. It is added to finished text, which has been made harmless before.

use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use crate::options::General;

const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const RED: u8 = 31;

static IS_ON: OnceLock<bool> = OnceLock::new();

pub fn choose(general: &General) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_unwanted = general.no_color || is_set("NO_COLOR") || is_set("NOMAD_CLI_NO_COLOR");
    let is_possible = io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
    IS_ON.get_or_init(|| !is_unwanted && (general.force_color || is_possible));
}

fn colour_of(cell: &str) -> Option<u8> {
    match cell {
        "running" | "ready" | "healthy" | "successful" | "complete" | "alive" | "attached" | "up-to-date" => {
            Some(GREEN)
        }
        "pending" | "blocked" | "paused" | "ineligible" | "initializing" | "unknown" | "resyncing" => Some(YELLOW),
        "failed" | "lost" | "down" | "unhealthy" | "disconnected" | "stale" => Some(RED),
        _ if ["(failing)", "(blocked)"].iter().any(|trouble| cell.ends_with(trouble)) => Some(YELLOW),
        _ if ["(stuck)", "(failed)"].iter().any(|trouble| cell.ends_with(trouble)) => Some(RED),
        _ => None,
    }
}

fn painted_line(line: &str) -> String {
    let gap = if line.contains(" = ") { " = " } else { "  " };
    let paint = |(at, padded): (usize, &str)| match colour_of(padded.trim()).filter(|_| at > 0) {
        Some(colour) => padded.replacen(padded.trim(), &format!("\x1b[{colour}m{}\x1b[0m", padded.trim()), 1),
        None => padded.into(),
    };
    line.split(gap).enumerate().map(paint).collect::<Vec<_>>().join(gap)
}

pub fn painted(text: String) -> String {
    if IS_ON.get() == Some(&true) { text.split('\n').map(painted_line).collect::<Vec<_>>().join("\n") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cell_that_is_a_state_is_painted() {
        assert_eq!(painted_line("failed   lost  it failed"), "failed   \x1b[31mlost\x1b[0m  it failed");
        assert_eq!(painted_line("Status  = ready"), "Status  = \x1b[32mready\x1b[0m");
        assert_eq!(painted_line("    \"Status\": \"ready\""), "    \"Status\": \"ready\"");
    }
}
