//! A web server for one directory. Below `/git/` it is git's own, and below `/private/` it wants a password.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::site::sh;

/// As it is written in a URL.
pub const LOGIN: &str = "me:pass%2Fword%21";
const AUTHORIZATION: &str = "Basic bWU6cGFzcy93b3JkIQ==";

pub struct Server {
    pub address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start(dir: &Path, has_tls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let (dir, heads, tls) = (dir.to_owned(), server.heads.clone(), has_tls.then(|| self_signed(dir)));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let dir = dir.clone();
                let heads = heads.clone();
                let tls = tls.clone();
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), client), &dir, &heads),
                    None => serve(client, &dir, &heads),
                });
            }
        });
        server
    }

    pub fn last_request(&self) -> String {
        self.heads.lock().unwrap().last().cloned().unwrap_or_default()
    }
}

fn self_signed(dir: &Path) -> Arc<ServerConfig> {
    let script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -out -";
    let pem = sh(dir, script).into_bytes();
    let chain = vec![CertificateDer::from_pem_slice(&pem).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(&pem);
    let builder = ServerConfig::builder_with_provider(pannier_https::provider()).with_safe_default_protocol_versions();
    builder.unwrap().with_no_client_auth().with_single_cert(chain, key.unwrap()).unwrap().into()
}

fn serve(client: impl Read + Write, dir: &Path, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head)? > 2 && head.contains(" HTTP/1.1") {}
    heads.lock().unwrap().push(head.clone());
    let header = |name: &str| {
        let mut fields = head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(each, _)| each.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    client.read_exact(&mut body)?;
    let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let (whole, query) = target.split_once('?').unwrap_or((target, ""));
    let path = whole.trim_start_matches("/private");
    let mut reply = |status: &str, body: &[u8]| {
        let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        client.get_mut().write_all(&[head.as_bytes(), body].concat()).and_then(|()| client.get_mut().flush())
    };
    if whole != path && header("authorization") != AUTHORIZATION {
        return reply("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"", b"");
    }
    match path.split('/').nth(1).unwrap_or_default() {
        "moved" => reply(&format!("302 Found\r\nLocation: http:/{}", &path["/moved".len()..]), b""),
        "stalled" => io::copy(&mut client, &mut io::sink()).map(drop),
        "cut" => client.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf"),
        "unannounced" => client.get_mut().write_all(&[&b"HTTP/1.0 200 OK\r\n\r\n"[..], &[b'x'; 5000]].concat()),
        "git" => {
            let mut backend = Command::new("git");
            backend.arg("http-backend").env("GIT_PROJECT_ROOT", dir).env("GIT_HTTP_EXPORT_ALL", "1");
            backend.envs([("REQUEST_METHOD", method), ("PATH_INFO", path), ("QUERY_STRING", query)]);
            backend.envs([("CONTENT_TYPE", header("content-type")), ("GIT_PROTOCOL", header("git-protocol"))]);
            let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            backend.stdin.take().unwrap().write_all(&body)?;
            let output = backend.wait_with_output()?.stdout;
            let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
            let fields = String::from_utf8_lossy(&output[..end]);
            let status = fields.strip_prefix("Status: ").map_or(format!("200 OK\r\n{fields}"), String::from);
            reply(&status, &output[end + 4..])
        }
        _ => match fs::read(dir.join(PathBuf::from(path[1..].replace("%20", " ")))) {
            Ok(file) => reply("200 OK", &file),
            Err(_) => reply("404 Not Found", b""),
        },
    }
}
