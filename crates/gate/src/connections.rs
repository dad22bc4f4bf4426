//! TCP keeps what the gate has dropped, and would send it when the gate opens. This makes it forget.

use std::io;
use std::net::IpAddr;

use rustix::net::netlink::SOCK_DIAG;

use crate::netlink::{Netlink, field};
use crate::{Destination, while_doing};

// From the kernel's `sock_diag.h`, `inet_diag.h` and `tcp_states.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const SOCKET_ID_BYTES: usize = 48;
const STATE_AT: usize = 1;
const ID_AT: usize = 4;
const REMOTE_PORT_AT: usize = 6;
const REMOTE_ADDRESS_AT: usize = 24;
const UNACKNOWLEDGED_AT: usize = 60;
/// Established, and close-wait.
const OPEN_STATES: [u8; 2] = [1, 8];
/// Fin-wait-1, last-ack and closing, in which the FIN counts as one unacknowledged byte.
const CLOSING_STATES: [u8; 3] = [4, 9, 11];

/// Aborts each connection of this thread's network namespace that still has data for one of the destinations.
///
/// Returns how many it found. An old kernel cannot abort every kind, so call it until that is none.
pub fn reset_connections(destinations: &[Destination]) -> io::Result<usize> {
    let kernel = Netlink::open(Some(SOCK_DIAG))?;
    let mut found = 0;
    for family in [libc::AF_INET, libc::AF_INET6] {
        let listed = kernel.list(SOCK_DIAG_BY_FAMILY, &request(family, [0; SOCKET_ID_BYTES]));
        for socket in listed.map_err(while_doing("listing connections"))? {
            if !has_data_for(&socket, family, destinations)? {
                continue;
            }
            found += 1;
            match kernel.order(SOCK_DESTROY, 0, &request(family, field(&socket, ID_AT)?)) {
                // It has ended by itself meanwhile, or will have to.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP)) => {}
                other => other.map_err(while_doing("aborting a connection"))?,
            }
        }
    }
    Ok(found)
}

/// An `inet_diag_req_v2`.
fn request(family: i32, id: [u8; SOCKET_ID_BYTES]) -> Vec<u8> {
    let states = OPEN_STATES.iter().chain(&CLOSING_STATES).fold(0_u32, |states, state| states | 1 << state);
    [&[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..], &states.to_ne_bytes(), &id].concat()
}

/// `socket` is an `inet_diag_msg`.
fn has_data_for(socket: &[u8], family: i32, destinations: &[Destination]) -> io::Result<bool> {
    let address = match family {
        libc::AF_INET => IpAddr::from(field::<4>(socket, REMOTE_ADDRESS_AT)?),
        _ => IpAddr::from(field::<16>(socket, REMOTE_ADDRESS_AT)?).to_canonical(),
    };
    let port = u16::from_be_bytes(field(socket, REMOTE_PORT_AT)?);
    let [state] = field(socket, STATE_AT)?;
    let unacknowledged = u32::from_ne_bytes(field(socket, UNACKNOWLEDGED_AT)?);
    let is_ours = destinations.iter().any(|each| each.address.to_canonical() == address && each.ports.contains(&port));
    Ok(is_ours && unacknowledged > CLOSING_STATES.contains(&state).into())
}
