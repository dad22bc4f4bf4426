//! The two things that are done to an interface without a plugin.

use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

pub(crate) fn bring_up(interface: &str) -> io::Result<()> {
    ask(libc::RTM_SETLINK, interface, libc::IFF_UP.cast_unsigned())
}

pub(crate) fn delete(interface: &str) -> io::Result<()> {
    match ask(libc::RTM_DELLINK, interface, 0) {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(()),
        other => other,
    }
}

/// A request is a 16-byte header, a 16-byte `ifinfomsg`, and the interface's name as an attribute.
fn ask(kind: u16, interface: &str, flags_to_set: u32) -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    let room = name[..libc::IFNAMSIZ - 1].get_mut(..interface.len()).ok_or(io::ErrorKind::InvalidInput)?;
    room.copy_from_slice(interface.as_bytes());
    let attribute_bytes = 4 + libc::IFNAMSIZ as u16;
    let manner = (libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let request: [&[u8]; 9] = [
        &(32 + u32::from(attribute_bytes)).to_ne_bytes(),
        &kind.to_ne_bytes(),
        &manner.to_ne_bytes(),
        &[0; 16],
        &flags_to_set.to_ne_bytes(),
        &flags_to_set.to_ne_bytes(),
        &attribute_bytes.to_ne_bytes(),
        &libc::IFLA_IFNAME.to_ne_bytes(),
        &name,
    ];
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    rustix::net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut answer = [0; 20];
    rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
