//! Real servers on the loopback interface, and what they use.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::protection::Certificates;

pub struct Server {
    pub http: SocketAddr,
    pub rpc: SocketAddr,
    process: Child,
    dir: TempDir,
}

/// What the servers of one cluster have in common.
pub struct Recipe {
    pub binary: PathBuf,
    pub certificates: Certificates,
    pub count: u16,
    /// Lines of the `server` block.
    pub settings: String,
}

/// For HTTP, RPC and Serf.
fn free_addresses(servers: u16) -> Result<Vec<[SocketAddr; 3]>> {
    let free = (0..servers * 3).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    let addresses = free.into_iter().map(|port| port.local_addr()).collect::<Result<Vec<_>, _>>()?;
    Ok(addresses.as_chunks().0.to_vec())
}

impl Recipe {
    pub fn start_all(&self) -> Result<Vec<Server>> {
        let addresses = free_addresses(self.count)?;
        let join: Vec<_> = addresses.iter().filter(|_| self.count > 1).map(|[_, rpc, _]| rpc.to_string()).collect();
        addresses.into_iter().map(|own| self.start(own, self.count, &join)).collect()
    }

    pub fn start_beside(&self, member: &Server) -> Result<Server> {
        self.start(free_addresses(1)?[0], 0, &[member.rpc.to_string()])
    }

    fn start(&self, [http, rpc, serf]: [SocketAddr; 3], count: u16, join: &[String]) -> Result<Server> {
        let Self { binary, certificates, settings, .. } = self;
        let number = rpc.port();
        let protection = certificates.blocks();
        // Beside the binary, since the usual place may be in memory, where a sync costs nothing.
        let dir = TempDir::with_prefix_in("bench", binary.parent().context("the binary has no directory")?)?;
        let config = format!(
            r#"name      = "s{number}"
            data_dir  = {:?}
            bind_addr = "127.0.0.1"
            ports {{
              http = {}
              rpc  = {}
              serf = {}
            }}
            advertise {{
              http = "{http}"
              rpc  = "{rpc}"
              serf = "{serf}"
            }}
            limits {{
              http_max_conns_per_client = 0
              rpc_max_conns_per_client  = 0
            }}
            {protection}
            consul {{
              auto_advertise   = false
              server_auto_join = false
            }}
            server {{
              enabled          = true
              bootstrap_expect = {count}
              server_join {{
                retry_join     = {join:?}
                retry_interval = "1s"
              }}
              {settings}
            }}"#,
            dir.path().join("data"),
            http.port(),
            rpc.port(),
            serf.port(),
        );
        let file = dir.path().join("server.hcl");
        let log = File::create(dir.path().join("log"))?;
        fs::write(&file, config)?;
        let process = Command::new(binary).args(["agent", "-config"]).arg(file).stderr(log).spawn();
        Ok(Server { http, rpc, process: process.with_context(|| format!("cannot run {}", binary.display()))?, dir })
    }
}

impl Server {
    fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.process.id()).into()
    }

    fn status_mb(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(self.proc("status"))?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
        Ok(kilobytes.with_context(|| format!("the server has ended:\n{}", self.log_tail()))?.parse::<f64>()? / 1024.0)
    }

    pub fn resident_mb(&self) -> Result<f64> {
        self.status_mb("VmRSS:")
    }

    pub fn peak_mb(&self) -> Result<f64> {
        self.status_mb("VmHWM:")
    }

    /// From now on [`Self::peak_mb`] forgets the past.
    pub fn reset_peak(&self) -> Result<()> {
        Ok(fs::write(self.proc("clear_refs"), "5")?)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        const FIELDS_BEFORE_TIMES: usize = 11;
        let stat = fs::read_to_string(self.proc("stat"))?;
        let fields = stat.rsplit_once(") ").context("no process name")?.1.split(' ');
        let ticks = fields.skip(FIELDS_BEFORE_TIMES).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    pub fn descriptors(&self) -> Result<f64> {
        Ok(fs::read_dir(self.proc("fd"))?.count() as f64)
    }

    pub fn data_mb(&self) -> Result<f64> {
        let files = fs::read_dir(self.dir.path().join("data/server"))?;
        let bytes: u64 = files.filter_map(|file| file.ok()?.metadata().ok()).map(|file| file.len()).sum();
        Ok(bytes as f64 / f64::from(1 << 20))
    }

    pub fn log_tail(&self) -> String {
        let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _already_ended = self.process.kill().and_then(|()| self.process.wait());
    }
}
