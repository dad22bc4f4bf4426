//! The certificates and the token of a cluster under test.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use pannier_rpc::Transport;
use pannier_tls::{Credentials, Settings};
use tempfile::TempDir;

pub const TOKEN: &str = "0b5e55ed-0000-4000-8000-00000000be7c";
const AUTHORITY: &str = "nomad-agent-ca.pem";

/// An authority, and one certificate for the servers and one for the nodes.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn make(binary: &Path) -> Result<Self> {
        let dir = TempDir::new()?;
        for command in ["tls ca create", "tls cert create -server", "tls cert create -client"] {
            let made =
                Command::new(std::path::absolute(binary)?).args(command.split(' ')).current_dir(&dir).output()?;
            ensure!(made.status.success(), "`pannier {command}`: {}", String::from_utf8_lossy(&made.stderr));
        }
        Ok(Self(dir))
    }

    pub fn authority(&self) -> PathBuf {
        self.dir().join(AUTHORITY)
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// For a server's file.
    pub fn blocks(&self) -> String {
        let [certificate, key] = pair(self.dir(), "server");
        format!(
            r#"acl {{
              enabled = true
            }}
            tls {{
              http                   = true
              rpc                    = true
              verify_server_hostname = true
              ca_file                = {:?}
              cert_file              = {certificate:?}
              key_file               = {key:?}
            }}"#,
            self.authority()
        )
    }
}

fn pair(dir: &Path, role: &str) -> [PathBuf; 2] {
    ["", "-key"].map(|part| dir.join(format!("global-{role}-nomad{part}.pem")))
}

pub fn of_nodes(dir: &Path) -> Result<Transport> {
    let [certificate, key] = pair(dir, "client");
    let settings = Settings {
        authority: Some(dir.join(AUTHORITY)),
        certificate,
        key,
        region: "global".into(),
        checks_roles: true,
        checks_clients: true,
        needs_tls13: false,
    };
    let transport = Transport::default();
    transport.set(Some(Credentials::load(settings)?), false);
    Ok(transport)
}
