//! Just enough of a client for an agent's API.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use serde_json::Value;

pub(crate) const PORT: u16 = 4646;

pub(crate) fn get(address: Ipv4Addr, path: &str) -> Result<Value, String> {
    get_at(address, PORT, path)
}

pub(crate) fn get_at(address: Ipv4Addr, port: u16, path: &str) -> Result<Value, String> {
    let fetch = || -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&(address, port).into(), Duration::from_secs(2))?;
        stream.set_read_timeout(Some(Duration::from_secs(15)))?;
        // This version has no chunks, and closes the connection after one answer.
        stream.write_all(format!("GET /v1/{path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    };
    let answer = fetch().map_err(|error| format!("{address}/v1/{path}: {error}"))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1) {
        Some("200") => serde_json::from_str(body).map_err(|error| format!("{address}/v1/{path}: {error}: {body}")),
        status => Err(format!("{address}/v1/{path}: {} {body}", status.unwrap_or("no answer"))),
    }
}
