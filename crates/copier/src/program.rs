//! Running restic and rsync so that they can be stopped, and die with this process.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use pannier_model::{ByteProgress, CopyProgram};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal, setpriority_process};

use crate::{Error, Result};

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// For restic to take its lock away.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
/// The job comes first.
const NICENESS: i32 = 10;
const COMPLAINTS_KEPT: usize = 3;
const COMPLAINT_CHARS_MAX: usize = 300;
/// All that a program takes from the agent's environment.
const INHERITED: [&str; 9] = [
    "PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// What another thread can see of some work, and do to it.
#[derive(Debug, Default)]
pub struct Control {
    is_stopped: AtomicBool,
    done: AtomicI64,
    total: AtomicI64,
}

impl Control {
    /// The work returns soon, and leaves no process.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn progress(&self) -> ByteProgress {
        ByteProgress { done: self.done.load(Relaxed), total: self.total.load(Relaxed) }
    }

    pub(crate) fn set_progress(&self, done: i64, total: i64) {
        self.done.store(done, Relaxed);
        self.total.store(total.max(done), Relaxed);
    }

    pub(crate) fn check(&self) -> Result {
        if self.is_stopped.load(Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}

pub fn is_installed(program: CopyProgram) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program.name()).is_file())
}

/// One run of a program.
pub(crate) struct Run<'a> {
    program: &'static str,
    pub command: Command,
    control: &'a Control,
}

/// How it ended.
pub(crate) struct Ended {
    program: &'static str,
    /// `None` after a signal.
    pub code: Option<i32>,
    /// Its last few lines of errors, apart from those that were to be passed over.
    pub complaints: VecDeque<String>,
}

impl Ended {
    pub fn error(self) -> Error {
        let said = match (self.complaints.is_empty(), self.code) {
            (false, _) => Vec::from(self.complaints).join("; "),
            (true, Some(code)) => format!("exit code {code}"),
            (true, None) => "it was killed".into(),
        };
        Error::Program { program: self.program, said }
    }

    pub fn success(self) -> Result {
        if self.code == Some(0) { Ok(()) } else { Err(self.error()) }
    }
}

/// A progress line of rsync's ends in a carriage return.
fn each_line(stream: impl Read, mut take: impl FnMut(&str)) {
    let mut reader = BufReader::new(stream);
    let mut line = Vec::new();
    while let Ok(buffer @ [_, ..]) = reader.fill_buf() {
        let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let length = end.map_or(buffer.len(), |end| end + 1);
        line.extend_from_slice(&buffer[..length]);
        reader.consume(length);
        if end.is_some() {
            take(String::from_utf8_lossy(&std::mem::take(&mut line)).trim());
        }
    }
    take(String::from_utf8_lossy(&line).trim());
}

impl<'a> Run<'a> {
    pub fn of(program: CopyProgram, control: &'a Control) -> Self {
        let mut command = Command::new(program.name());
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        command.env_clear().envs(inherited).current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let prepare = || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            let _already_lower = setpriority_process(None, NICENESS);
            Ok(())
        };
        // SAFETY: it makes two system calls, and touches no memory or lock of the parent's.
        unsafe { command.pre_exec(prepare) };
        Self { program: program.name(), command, control }
    }

    /// Hands each line of its output to `take`. Errors for which `is_harmless` holds are passed over.
    pub fn follow(mut self, take: impl FnMut(&str) + Send, is_harmless: fn(&str) -> bool) -> Result<Ended> {
        let program = self.program;
        self.control.check()?;
        let mut child = self.command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NotInstalled { program },
            _ => error.into(),
        })?;
        // It has this process's end of any pipe that the program reads.
        drop(self.command);
        let output = child.stdout.take();
        let errors = child.stderr.take();
        let mut complaints = VecDeque::new();
        let complain = |line: &str| {
            if !line.is_empty() && !is_harmless(line) {
                complaints.push_back(line.chars().take(COMPLAINT_CHARS_MAX).collect());
                complaints.drain(..complaints.len().saturating_sub(COMPLAINTS_KEPT));
            }
        };
        let status = thread::scope(|scope| {
            scope.spawn(|| output.map(|output| each_line(output, take)));
            scope.spawn(|| errors.map(|errors| each_line(errors, complain)));
            wait(&mut child, self.control)
        })?;
        self.control.check()?;
        Ok(Ended { program, code: status.code(), complaints })
    }

    /// Its whole output, if it succeeds.
    pub fn output(self) -> Result<String> {
        let mut text = String::new();
        self.follow(|line| text.push_str(line), |_| false)?.success()?;
        Ok(text)
    }
}

fn wait(child: &mut std::process::Child, control: &Control) -> io::Result<std::process::ExitStatus> {
    let group = Pid::from_child(child);
    let mut interrupted_at = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let signal = match interrupted_at {
            None if control.check().is_err() => Some(Signal::INT),
            Some(at) if Instant::now() > at + STOP_PATIENCE => Some(Signal::KILL),
            _ => None,
        };
        if let Some(signal) = signal {
            interrupted_at.get_or_insert_with(Instant::now);
            let _has_ended = kill_process_group(group, signal);
        }
        thread::sleep(LOOK_INTERVAL);
    }
}
