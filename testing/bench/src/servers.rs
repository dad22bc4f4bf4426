//! Real servers on the loopback interface, and what they use.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Server {
    pub http: SocketAddr,
    pub rpc: SocketAddr,
    process: Child,
    dir: TempDir,
}

/// `settings` are lines of the `server` block.
pub fn start(binary: &Path, count: u16, settings: &str) -> Result<Vec<Server>> {
    let free = (0..count * 3).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    let addresses = free.into_iter().map(|port| port.local_addr()).collect::<Result<Vec<_>, _>>()?;
    let (addresses, _) = addresses.as_chunks();
    let join: Vec<_> = addresses.iter().filter(|_| count > 1).map(|[_, rpc, _]| rpc.to_string()).collect();
    let start = |(number, &[http, rpc, serf]): (usize, &[SocketAddr; 3])| {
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
    };
    addresses.iter().enumerate().map(start).collect()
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
