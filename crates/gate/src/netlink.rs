//! Requests to the kernel over netlink, in the calling thread's network namespace.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_BYTES: usize = 16;
/// The most that the kernel puts in one datagram of a list.
const DATAGRAM_BYTES: usize = 32 << 10;
const ATTRIBUTE_TYPE_BITS: u16 = 0x3fff;

pub(crate) struct Netlink(OwnedFd);

impl Netlink {
    /// Without a protocol it is that of routes and interfaces.
    pub fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        Ok(Self(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    pub fn order(&self, kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
        self.exchange(kind, flags | libc::NLM_F_ACK, body).map(drop)
    }

    /// The body of each entry.
    pub fn list(&self, kind: u16, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.exchange(kind, libc::NLM_F_DUMP, body)
    }

    fn exchange(&self, kind: u16, flags: i32, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let length = (HEADER_BYTES + body.len()) as u32;
        let flags = (flags | libc::NLM_F_REQUEST) as u16;
        let request = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
        rustix::net::send(&self.0, &request, SendFlags::empty())?;
        let mut entries = Vec::new();
        let mut datagram = vec![0; DATAGRAM_BYTES];
        loop {
            let receive = || rustix::net::recv(&self.0, &mut datagram[..], RecvFlags::empty());
            let (received, _) = rustix::io::retry_on_intr(receive)?;
            let mut rest = &datagram[..received];
            while !rest.is_empty() {
                let length = u32::from_ne_bytes(field(rest, 0)?) as usize;
                let body = rest.get(HEADER_BYTES..length).ok_or(io::ErrorKind::InvalidData)?;
                // An acknowledgement is an error of zero.
                if [libc::NLMSG_ERROR, libc::NLMSG_DONE].contains(&u16::from_ne_bytes(field(rest, 4)?).into()) {
                    return match i32::from_ne_bytes(field(body, 0)?) {
                        0 => Ok(entries),
                        negated => Err(io::Error::from_raw_os_error(-negated)),
                    };
                }
                entries.push(body.into());
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> io::Result<[u8; N]> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

pub(crate) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (4 + value.len()) as u16;
    let mut bytes = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(crate) fn find_attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0).ok()?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2).ok()?) & ATTRIBUTE_TYPE_BITS == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}
