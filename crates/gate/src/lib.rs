//! A gate in the kernel: packets for some addresses and ports leave this network namespace only before a deadline.
//!
//! It is a BPF program in the egress filter of each interface. The filter keeps the program, and the program its
//! deadline, so it outlives the process that set it up and needs no file. No firewall tool touches it.

mod bpf;
mod cgroups;
mod connections;
mod filter;
mod netlink;
mod program;

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;
use std::{fs, io};

use self::bpf::{Deadline, Hook};
pub use self::cgroups::{CgroupGates, Senders};
pub use self::connections::reset_connections;

/// TCP and UDP packets for one address and some ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub address: IpAddr,
    pub ports: RangeInclusive<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// These pass until the deadline.
    pub timed: Vec<Destination>,
    /// These never pass, even if they are in the other list too.
    pub shut: Vec<Destination>,
}

/// Dropping it leaves the gate as it is. The next one of the same name replaces it.
pub struct Gate {
    handle: u32,
    /// `None` until the first call, since an earlier process may have left anything.
    rules: Option<Rules>,
    program: Option<OwnedFd>,
    deadline: Option<Deadline>,
}

impl Gate {
    /// The name tells apart the gates of one network namespace.
    pub fn named(name: &[u8]) -> Self {
        // FNV-1a, since the handle must be the same in every release.
        let hash = name.iter().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
        Self { handle: hash.max(1), rules: None, program: None, deadline: None }
    }

    /// `open_until` is a reading of `CLOCK_BOOTTIME`, so a call that comes late opens the gate for no longer.
    ///
    /// Each call also covers interfaces that are new, or have lost their filter. Without rules the gate is removed.
    pub fn set(&mut self, rules: &Rules, open_until: Duration) -> io::Result<()> {
        if *rules == Rules::default() {
            return self.remove();
        }
        let deadline = match &mut self.deadline {
            Some(deadline) => deadline,
            unmade => unmade.insert(Deadline::new().map_err(while_doing("making a BPF map"))?),
        };
        let move_deadline = || deadline.set(on_kernel_clock(open_until)).map_err(while_doing("setting the deadline"));
        // A later deadline must not open, even for a moment, what the new rules shut.
        if rules.shut.is_empty() {
            move_deadline()?;
        }
        if self.rules.as_ref() != Some(rules) {
            let loaded =
                program::assemble(rules, deadline.as_fd()).and_then(|program| bpf::load(Hook::Interface, &program));
            self.program = Some(loaded.map_err(while_doing("loading a BPF program"))?);
            self.rules = Some(rules.clone());
        }
        if let Some(program) = &self.program {
            filter::attach_everywhere(self.handle, program.as_fd())?;
        }
        move_deadline()
    }

    fn remove(&mut self) -> io::Result<()> {
        if self.rules != Some(Rules::default()) {
            filter::detach_everywhere(self.handle)?;
            self.rules = Some(Rules::default());
            self.program = None;
        }
        Ok(())
    }
}

/// In nanoseconds. A process in a time namespace sees the clock shifted, and a BPF program does not.
fn on_kernel_clock(reading: Duration) -> u64 {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("boottime")).unwrap_or_default();
    let offset = match line.split_whitespace().filter_map(|number| number.parse().ok()).collect::<Vec<i128>>()[..] {
        [seconds, nanos] => seconds * 1_000_000_000 + nanos,
        _ => 0,
    };
    u64::try_from(reading.as_nanos().cast_signed() - offset).unwrap_or(0)
}

fn while_doing(step: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{step}: {error}"))
}
