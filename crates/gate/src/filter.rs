//! Puts the program on the interfaces, as `tc filter replace dev X egress prio 1 handle H bpf da` would.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::netlink::{Netlink, attribute, field, find_attribute};
use crate::while_doing;

// From the kernel's `pkt_sched.h` and `pkt_cls.h`.
const CLSACT_HANDLE: u32 = 0xffff_0000;
const CLSACT_PARENT: u32 = 0xffff_fff1;
const EGRESS: u32 = 0xffff_fff3;
const TCA_BPF_FD: u16 = 6;
const TCA_BPF_NAME: u16 = 7;
const TCA_BPF_FLAGS: u16 = 8;
const ACT_DIRECT: u32 = 1;

const FIRST_PRIORITY: u32 = 1;
/// The size of an `ifinfomsg`.
const LINK_BYTES: usize = 16;

struct Interface {
    index: i32,
    name: String,
    /// Packets reach a port of a bridge or a bond only through that device.
    is_port: bool,
}

pub(crate) fn attach_everywhere(handle: u32, program: BorrowedFd) -> io::Result<()> {
    let kernel = Netlink::open(None)?;
    let options = [
        attribute(TCA_BPF_FD, &program.as_raw_fd().to_ne_bytes()),
        attribute(TCA_BPF_NAME, b"pannier-gate\0"),
        attribute(TCA_BPF_FLAGS, &ACT_DIRECT.to_ne_bytes()),
    ];
    let options = attribute(libc::TCA_OPTIONS, &options.concat());
    // Without `NLM_F_EXCL`, what is there already is no error, and a filter is replaced in one step.
    let attach = |index| {
        kernel.order(
            libc::RTM_NEWQDISC,
            libc::NLM_F_CREATE,
            &request(index, CLSACT_HANDLE, CLSACT_PARENT, 0, "clsact"),
        )?;
        kernel.order(libc::RTM_NEWTFILTER, libc::NLM_F_CREATE, &[filter(index, handle), options.clone()].concat())
    };
    let mut outcome = Ok(());
    for interface in interfaces(&kernel)?.into_iter().filter(|interface| !interface.is_port) {
        match attach(interface.index) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
            other => {
                outcome = outcome.and(other.map_err(while_doing(format!("adding a filter to {}", interface.name))))
            }
        }
    }
    outcome
}

/// The `clsact` queueing discipline stays, since others may have filters in it.
pub(crate) fn detach_everywhere(handle: u32) -> io::Result<()> {
    let kernel = Netlink::open(None)?;
    for interface in interfaces(&kernel)? {
        match kernel.order(libc::RTM_DELTFILTER, 0, &filter(interface.index, handle)) {
            // Each of these says that the interface has no such filter.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::ENODEV)) => {}
            other => other.map_err(while_doing(format!("removing the filter from {}", interface.name)))?,
        }
    }
    Ok(())
}

fn filter(index: i32, handle: u32) -> Vec<u8> {
    let any_protocol = u32::from((libc::ETH_P_ALL as u16).to_be());
    request(index, handle, EGRESS, FIRST_PRIORITY << 16 | any_protocol, "bpf")
}

/// A `tcmsg`, and the kind of thing that it is about.
fn request(index: i32, handle: u32, parent: u32, info: u32, kind: &str) -> Vec<u8> {
    let header = [0, index.cast_unsigned(), handle, parent, info].map(u32::to_ne_bytes).concat();
    [header, attribute(libc::TCA_KIND, format!("{kind}\0").as_bytes())].concat()
}

fn interfaces(kernel: &Netlink) -> io::Result<Vec<Interface>> {
    let parse = |link: Vec<u8>| {
        let attributes = link.get(LINK_BYTES..).unwrap_or_default();
        let name = find_attribute(attributes, libc::IFLA_IFNAME).unwrap_or_default();
        Ok(Interface {
            index: i32::from_ne_bytes(field(&link, 4)?),
            name: String::from_utf8_lossy(name).trim_end_matches('\0').into(),
            is_port: find_attribute(attributes, libc::IFLA_MASTER).is_some(),
        })
    };
    let links = kernel.list(libc::RTM_GETLINK, &[0; LINK_BYTES]).map_err(while_doing("listing interfaces"))?;
    links.into_iter().map(parse).collect()
}
