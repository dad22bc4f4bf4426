//! Clones a repository with the machine's `git`. No secret is on its command line or stays in the clone.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::Limits;
use crate::error::{Error, Result, blocking};
use crate::limits::in_time;
use crate::source::{Remote, Source};
use crate::tree::{Attributes, Content, Tree};

const INHERITED: &str =
    "PATH HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR";
/// Leaves out `file` and `ext`, by which a submodule could read the machine's files or run a program.
const PROTOCOLS: &str = "http:https:ssh:git";
const CREDENTIAL_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$GIT_LOGIN" "$GIT_SECRET"; }; f"#;
const MEASURE_EVERY: Duration = Duration::from_secs(2);
const COMPLAINT_BYTES_MAX: u64 = 1 << 16;

struct Git<'a> {
    remote: &'a Remote,
    key: Option<File>,
    is_insecure: bool,
    limits: &'a Limits,
    dir: &'a Path,
}

/// The clone is in a directory below `parent` that only the agent can enter.
pub(crate) async fn clone(
    remote: &Remote,
    source: &Source,
    is_insecure: bool,
    parent: &Path,
    limits: &Limits,
) -> Result<TempDir> {
    let depth = source.option("depth").map(str::parse::<u32>).transpose();
    let depth = depth.map_err(|_| Error::refused("the option `depth` must be a whole number"))?;
    let depth = depth.filter(|depth| *depth > 0).map(|depth| format!("--depth={depth}"));
    let reference = source.option("ref");
    if reference.is_some_and(|name| name.starts_with('-') || name.contains(char::is_control)) {
        return Err(Error::refused("the option `ref` must name a branch, a tag or a commit"));
    }
    let key = source.option("sshkey").map(key_file).transpose()?;
    let dir =
        tempfile::Builder::new().prefix(".clone-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    let git = Git { remote, key, is_insecure, limits, dir: dir.path() };
    let steps = async {
        let shallow = Vec::from_iter(depth.as_deref());
        let address = ["--", &remote.address, "."];
        match reference {
            None => git.run(&[&["clone", "--quiet"], &shallow[..], &address].concat()).await?,
            Some(name) if depth.is_some() && !is_commit(name) => {
                git.run(&[&["clone", "--quiet", "--branch", name], &shallow[..], &address].concat()).await?;
            }
            Some(name) => {
                git.run(&[&["clone", "--quiet", "--no-checkout"][..], &address].concat()).await?;
                git.run(&["checkout", "--quiet", name, "--"]).await?;
            }
        }
        if git.dir.join(".gitmodules").exists() {
            git.run(&[&["submodule", "--quiet", "update", "--init", "--recursive"], &shallow[..]].concat()).await?;
        }
        git.check_size().await
    };
    let watched = async {
        tokio::select! {
            done = steps => done,
            error = git.grown_too_large() => Err(error),
        }
    };
    in_time(limits.git_timeout, "git_timeout", watched).await?;
    Ok(dir)
}

/// A shallow clone can only begin at a branch or a tag.
fn is_commit(name: &str) -> bool {
    name.len() >= 7 && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Holds the key in memory only.
fn key_file(encoded: &str) -> Result<File> {
    let key = base64::prelude::BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    let key = key.map_err(|_| Error::refused("the option `sshkey` must be a private key in base64"))?;
    let mut file = File::from(memfd_create("sshkey", MemfdFlags::CLOEXEC).map_err(Error::failed)?);
    file.set_permissions(Permissions::from_mode(0o600))?;
    // OpenSSH refuses a key whose last line has no end.
    file.write_all(&[key.trim_ascii_end(), b"\n"].concat())?;
    Ok(file)
}

/// Ends git's own children too, when it is given up on.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _may_have_ended = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Git<'_> {
    fn command(&self) -> io::Result<Command> {
        let mut command = Command::new("git");
        let inherited = INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?)));
        let chosen = self.limits.git_environment.iter().map(|(name, value)| (name, &value.0));
        let own_ssh = chosen.clone().find(|(name, _)| *name == "GIT_SSH_COMMAND");
        let mut ssh = format!("{} -o BatchMode=yes", own_ssh.map_or("ssh", |(_, ssh)| ssh));
        if let Some(key) = &self.key {
            ssh += &format!(" -i /proc/{}/fd/{}", fs::read_link("/proc/self")?.display(), key.as_raw_fd());
        }
        command.env_clear().envs(inherited).envs(chosen).env("GIT_SSH_COMMAND", ssh);
        command.envs([("GIT_ALLOW_PROTOCOL", PROTOCOLS), ("GIT_TERMINAL_PROMPT", "0")]);
        if let Some(login) = &self.remote.login {
            command.envs([("GIT_LOGIN", &login.user), ("GIT_SECRET", &login.password)]);
            // The empty value keeps the machine's own helpers from storing the password.
            command.args(["-c", "credential.helper=", "-c"]);
            command.arg(format!("credential.{}.helper={CREDENTIAL_HELPER}", login.origin));
        }
        if self.is_insecure {
            command.args(["-c", "http.sslVerify=false"]);
        }
        command.current_dir(self.dir).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        command.process_group(0).kill_on_drop(true);
        Ok(command)
    }

    async fn run(&self, arguments: &[&str]) -> Result<()> {
        let child = self.command()?.args(arguments).spawn();
        let mut child = child.map_err(|error| Error::failed(format!("this node cannot run git: {error}")))?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let mut said = Vec::new();
        if let Some(mut stderr) = child.stderr.take() {
            (&mut stderr).take(COMPLAINT_BYTES_MAX).read_to_end(&mut said).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
        }
        let status = child.wait().await?;
        // From now on, the number may be another process's.
        group.0 = None;
        if status.success() {
            return Ok(());
        }
        let mut said = String::from_utf8_lossy(&said).split_whitespace().collect::<Vec<_>>().join(" ");
        // A server can repeat what it was sent. A token may stand in the user's place.
        let secret = self.remote.login.as_ref().map(|it| if it.password.is_empty() { &it.user } else { &it.password });
        if let Some(secret) = secret {
            said = said.replace(secret, "…");
        }
        Err(Error::failed(format!("git {} failed: {:.400}", arguments[0], said.replace(char::is_control, ""))))
    }

    async fn check_size(&self) -> Result<()> {
        let dir = self.dir.to_owned();
        let mut bytes = 0;
        let measured = blocking(move || {
            // Git renames and removes files meanwhile, and the next look sees what this one missed.
            let _may_be_partial = walk(&dir, |_, found| {
                bytes += found.len();
                Ok(())
            });
            Ok(bytes)
        });
        self.limits.check_download(measured.await?)
    }

    async fn grown_too_large(&self) -> Error {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            if let Err(error) = self.check_size().await {
                return error;
            }
        }
    }
}

/// Visits each path below `top`, relative to it, and follows no link.
fn walk(top: &Path, mut visit: impl FnMut(&Path, &Metadata) -> Result<()>) -> Result<()> {
    let mut waiting = vec![PathBuf::new()];
    while let Some(dir) = waiting.pop() {
        for entry in fs::read_dir(top.join(&dir))? {
            let entry = entry?;
            let path = dir.join(entry.file_name());
            let found = entry.metadata()?;
            visit(&path, &found)?;
            waiting.extend(found.is_dir().then_some(path));
        }
    }
    Ok(())
}

pub(crate) fn copy(clone: &Path, keeps_history: bool, tree: &mut Tree) -> Result<()> {
    walk(clone, |path, found| {
        if !keeps_history && path.iter().any(|name| name == ".git") {
            return Ok(());
        }
        // Git records only whether a file is a program. The rest would come from the agent's umask.
        let attributes = Attributes::with_mode(if found.mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        if found.is_dir() {
            tree.add(path, Content::Dir, attributes)
        } else if found.is_symlink() {
            tree.add(path, Content::Symlink(fs::read_link(clone.join(path))?), attributes)
        } else {
            tree.add(path, Content::File(&mut File::open(clone.join(path))?), attributes)
        }
    })
}
