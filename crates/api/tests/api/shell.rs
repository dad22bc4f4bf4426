//! Typing commands to Pannier's command line or to Nomad's.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{ExitCode, Stdio};
use std::{env, fs, thread};

use pannier_api::Security;
use pannier_tls::Role;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::certificates::{issue, make_authority};
use crate::cluster::{Api, Cluster, PATIENCE};

/// Set when this test binary was started to be Pannier's command line.
const LINE: &str = "PANNIER_TEST_COMMAND";
const OUTPUT_STARTS: &str = "<output>";

/// Nomad's binary. Outside CI it may be missing.
pub async fn nomad() -> Option<OsString> {
    let nomad = env::var_os("NOMAD").filter(|path| !path.is_empty()).unwrap_or("nomad".into());
    is_there("nomad", Command::new(&nomad).arg("version").env("CHECKPOINT_DISABLE", "1")).await.then_some(nomad)
}

pub async fn is_there(tool: &str, probe: &mut Command) -> bool {
    let is_there = probe.output().await.is_ok_and(|done| done.status.success());
    if !is_there {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI needs {tool}, which `cargo xtask test` installs");
        // Unlike `println!`, this is not captured by the test harness.
        io::stdout().write_all(format!("\nSKIPPED: needs {tool}\n").as_bytes()).unwrap();
    }
    is_there
}

async fn obey_if_started_as_command() {
    if let Ok(line) = env::var(LINE) {
        io::stdout().write_all(OUTPUT_STARTS.as_bytes()).and_then(|()| io::stdout().flush()).unwrap();
        let code = pannier_cli::run(["pannier"].into_iter().chain(line.split(' ')).map(OsString::from).collect()).await;
        std::process::exit((0..=255).find(|each| ExitCode::from(*each) == code).unwrap().into());
    }
}

pub struct Shell {
    pub cluster: Cluster,
    nomad: Option<OsString>,
    address: String,
}

impl Shell {
    pub async fn open(nomad: Option<OsString>) -> Self {
        Self::on(Cluster::with_node(), nomad).await
    }

    pub async fn without_node(nomad: Option<OsString>) -> Self {
        Self::on(Cluster::empty(), nomad).await
    }

    pub async fn with_acls(nomad: Option<OsString>) -> Self {
        Self::on(async { Cluster::with_acls().await.and_node().await }, nomad).await
    }

    /// Runs `session` with and without ACLs, and with and without mutual TLS.
    pub async fn under_each_protection(nomad: Option<OsString>, session: impl AsyncFn(&Self)) {
        obey_if_started_as_command().await;
        let run = async |(has_acls, has_tls)| {
            let shell = if has_acls { Self::with_acls(nomad.clone()).await } else { Self::open(nomad.clone()).await };
            session(&if has_tls { shell.over_tls().await } else { shell }).await;
        };
        futures::future::join_all([(false, false), (true, false), (false, true), (true, true)].map(run)).await;
    }

    /// Commands then go to a second port of the server, which demands a certificate.
    async fn over_tls(self) -> Self {
        let dir = self.cluster.dir.path();
        let mut security = Security::default();
        make_authority(dir, "own");
        security.https.send_replace(Some(issue(dir, "own", Role::Server, "eu", true).into()));
        security.acl.enabled = self.has_acls();
        issue(dir, "own", Role::Cli, "eu", true);
        let api = Api::serve(Some(self.cluster.server.clone()), None, security).await;
        Self { address: format!("https://{}", api.address), ..self }
    }

    pub fn has_acls(&self) -> bool {
        self.cluster.server.config().has_acls
    }

    async fn on(cluster: impl Future<Output = Cluster>, nomad: Option<OsString>) -> Self {
        obey_if_started_as_command().await;
        let cluster = cluster.await;
        Self { address: format!("http://{}", cluster.api.address), cluster, nomad }
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.cluster.dir.path().join(name), text).unwrap();
    }

    fn start(&self, line: &str) -> Child {
        let mut command = Command::new(self.nomad.clone().unwrap_or(env::current_exe().unwrap().into()));
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env("CHECKPOINT_DISABLE", "1");
        command.env("NOMAD_ADDR", &self.address).env(LINE, line).env("TZ", "UTC");
        command.env("NOMAD_TOKEN", &self.cluster.api.token);
        if self.address.starts_with("https") {
            command.env("NOMAD_CACERT", "own.pem");
            command.env("NOMAD_CLIENT_CERT", "holder.pem").env("NOMAD_CLIENT_KEY", "holder.key");
        }
        match self.nomad {
            Some(_) => command.args(line.split(' ')),
            None => command.args(["--exact", thread::current().name().unwrap()]),
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.current_dir(self.cluster.dir.path()).kill_on_drop(true).spawn().unwrap()
    }

    /// Returns once the command has printed `words`.
    pub async fn start_until(&self, line: &str, words: &str) -> Child {
        let mut child = self.start(line);
        let mut said = Vec::new();
        while !String::from_utf8_lossy(&said).contains(words) {
            let read = timeout(PATIENCE, child.stdout.as_mut().unwrap().read_buf(&mut said)).await;
            assert!(matches!(read, Ok(Ok(1..))), "{line}: {}", String::from_utf8_lossy(&said));
        }
        child
    }

    /// Checks the exit status and that the output has each of `words`. Returns standard output.
    pub async fn finish(&self, line: &str, child: Child, status: i32, words: &[&str]) -> String {
        let output = timeout(PATIENCE, child.wait_with_output()).await.expect(line).unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).rsplit(OUTPUT_STARTS).next().unwrap().to_owned();
        let all = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        println!("$ {line}\n{all}");
        assert_eq!(output.status.code(), Some(status), "{line}");
        assert!(words.iter().all(|each| all.contains(each)), "{line}: expected {words:?}");
        stdout
    }

    pub async fn run(&self, line: &str, status: i32, words: &[&str]) -> String {
        self.finish(line, self.start(line), status, words).await
    }

    pub async fn first_id(&self, path: &str) -> String {
        self.cluster.api.get(path).await[0]["ID"].as_str().unwrap()[..8].into()
    }
}
