//! An allocation `a` with a task `t`, a directory `outside` beside it, and a server for `www`.

use std::path::{Path, PathBuf};
use std::process::Command;

use pannier_artifact::{Error, Limits, Request, fetch};
use tempfile::TempDir;

use crate::server::Server;

/// Says whether all are present: `root` or a program. In CI, one that is missing fails.
pub fn has(tools: &[&str]) -> bool {
    let check = |tool| if tool == "root" { "test $(id -u) = 0".into() } else { format!("command -v {tool}") };
    let works = |script: String| Command::new("sh").args(["-c", &script]).output().is_ok_and(|it| it.status.success());
    let missing = tools.iter().find(|tool| !works(check(**tool)));
    if let Some(tool) = missing {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "needs {tool}");
        println!("SKIPPED: needs {tool}");
    }
    missing.is_none()
}

#[track_caller]
pub fn sh(dir: &Path, script: &str) -> String {
    let done = Command::new("sh").args(["-ec", script]).current_dir(dir).env("LC_ALL", "C").output().unwrap();
    assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).trim().into()
}

pub struct Site {
    dir: TempDir,
    pub server: Server,
    pub limits: Limits,
}

impl Site {
    /// `script` runs in `www`.
    pub fn new(script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        sh(dir.path(), &format!("umask 022; mkdir -p a/alloc a/t/local outside www; cd www; {script}"));
        Self { server: Server::start(&dir.path().join("www"), false), dir, limits: Limits::default() }
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.dir.path().join(below)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(self.dir.path(), script)
    }

    /// `HOST` stands for the server, here and in the options.
    pub fn request(&self, source: &str, options: &[(&str, &str)]) -> Request {
        let fill = |text: &str| text.replace("HOST", &self.server.address);
        let options = options.iter().map(|(name, value)| (name.to_string(), fill(value))).collect();
        Request { source: fill(source), destination: "local/".into(), options, ..Request::default() }
    }

    pub async fn fetch(&self, request: &Request) -> Result<(), Error> {
        fetch(request, &self.path("a"), &self.path("a/t"), &self.limits).await
    }

    /// What the request puts into an empty `local/`: each file with its first line, and each link with its target.
    pub async fn files(&self, request: Request) -> String {
        self.sh("rm -rf a/t/local; mkdir a/t/local");
        self.fetch(&request).await.unwrap();
        self.listing()
    }

    pub fn listing(&self) -> String {
        let each =
            r#"while read -r f; do echo "$f=$(readlink "$f" || head -n1 "$f" | cut -c-20 | tr -cd '[:print:]')"; done"#;
        let script = format!("cd a/t/local; find . -name .git -prune -o ! -type d -printf '%P\\n' | sort | {each}");
        self.sh(&script).replace('\n', " ")
    }

    /// The request must fail with these words, and leave no unfinished file.
    pub async fn failure(&self, request: Request, words: &str) -> Error {
        let error = self.fetch(&request).await.expect_err(&request.source);
        assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
        assert_eq!(self.sh("ls -A a outside; find a -name '.pannier-*'"), "a:\nalloc\nt\n\noutside:");
        error
    }
}
