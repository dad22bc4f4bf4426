//! The BPF program. It is assembled here, since compiling one would take a second toolchain. In effect it is:
//!
//! ```text
//! if the packet is TCP or UDP, and its destination is in a rule:
//!     if the rule is shut, or CLOCK_BOOTTIME >= deadline: drop it
//! leave it to the next filter
//! ```

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::{Destination, Rules};

/// The kernel's `bpf_insn`.
#[repr(C)]
pub(crate) struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

// Operations, from the kernel's `bpf_common.h`. Those ending in `_REGISTER` take a second register for the value.
const SET: u8 = 0xb7;
const SET_REGISTER: u8 = 0xbf;
const ADD: u8 = 0x07;
const AND: u8 = 0x57;
const MULTIPLY: u8 = 0x27;
const FROM_BIG_ENDIAN: u8 = 0xdc;
const LOAD_8: u8 = 0x71;
const LOAD_16: u8 = 0x69;
const LOAD_32: u8 = 0x61;
const LOAD_64: u8 = 0x79;
const LOAD_WIDE: u8 = 0x18;
const STORE_32: u8 = 0x62;
const STORE_32_REGISTER: u8 = 0x63;
const ALWAYS: u8 = 0x05;
const IF_EQUAL: u8 = 0x16;
const IF_UNEQUAL: u8 = 0x56;
const IF_ABOVE: u8 = 0x26;
const IF_BELOW: u8 = 0xa6;
const IF_BELOW_REGISTER: u8 = 0xad;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

// Registers. A call takes its arguments in 1 to 5, answers in 0, and keeps those from 6 on.
const RESULT: u8 = 0;
const SCRATCH: u8 = 1;
const PACKET: u8 = 6;
const PROTOCOL: u8 = 7;
const PORT: u8 = 7;
const PORT_OFFSET: u8 = 8;
const IS_TIMED: u8 = 9;
const STACK: u8 = 10;

// The stack. An IPv6 header ends with its destination, and an IPv4 destination is rewritten to look like one.
const HEADER_AT: i16 = -40;
const ADDRESS_AT: i16 = -16;
const PORT_AT: i16 = -48;

const SKB_LOAD_BYTES_RELATIVE: i32 = 68;
const KTIME_GET_BOOT_NS: i32 = 125;
const FROM_NETWORK_HEADER: i32 = 1;
const SKB_PROTOCOL_AT: i16 = 16;
/// As the source of a wide load, it asks for the address of a map's value.
const MAP_VALUE: u8 = 2;
const NEXT_FILTER: i32 = -1;
const DROP: i32 = 2;
const CGROUP_DROP: i32 = 0;
const CGROUP_PASS: i32 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Ipv4,
    Transport,
    Port,
    NextRule,
    Matched,
    Drop,
    Pass,
}

/// Every jump leads forward, to the next place that has its label.
#[derive(Default)]
struct Assembler {
    program: Vec<Instruction>,
    open_jumps: Vec<(usize, Label)>,
}

pub(crate) fn assemble(rules: &Rules, deadline: BorrowedFd) -> io::Result<Vec<Instruction>> {
    let mut code = Assembler::default();
    code.find_destination()?;
    rules.shut.iter().try_for_each(|destination| code.rule(destination, false))?;
    rules.timed.iter().try_for_each(|destination| code.rule(destination, true))?;
    code.jump(ALWAYS, 0, 0, Label::Pass);
    code.label(Label::Matched)?;
    code.jump(IF_EQUAL, IS_TIMED, 0, Label::Drop);
    code.judge(deadline, DROP, NEXT_FILTER)?;
    Ok(code.program)
}

/// For a cgroup: it looks only at the clock.
pub(crate) fn assemble_for_cgroup(deadline: BorrowedFd) -> io::Result<Vec<Instruction>> {
    let mut code = Assembler::default();
    code.judge(deadline, CGROUP_DROP, CGROUP_PASS)?;
    Ok(code.program)
}

impl Assembler {
    fn find_destination(&mut self) -> io::Result<()> {
        self.emit(SET_REGISTER, PACKET, 1, 0, 0);
        self.emit(LOAD_32, SCRATCH, PACKET, SKB_PROTOCOL_AT, 0);
        self.emit(FROM_BIG_ENDIAN, SCRATCH, 0, 0, 16);
        self.compute(SET, PORT_OFFSET, 0);
        self.jump(IF_EQUAL, SCRATCH, libc::ETH_P_IP, Label::Ipv4);
        self.jump(IF_UNEQUAL, SCRATCH, libc::ETH_P_IPV6, Label::Pass);

        self.copy_from_packet(40, HEADER_AT);
        self.emit(LOAD_8, PROTOCOL, STACK, HEADER_AT + 6, 0);
        self.compute(SET, PORT_OFFSET, 40);
        self.jump(ALWAYS, 0, 0, Label::Transport);

        self.label(Label::Ipv4)?;
        self.copy_from_packet(20, HEADER_AT);
        // A later fragment has no ports, and is of no use without the first.
        self.emit(LOAD_16, SCRATCH, STACK, HEADER_AT + 6, 0);
        self.compute(AND, SCRATCH, 0x1fff_u16.to_be().into());
        self.jump(IF_UNEQUAL, SCRATCH, 0, Label::Pass);
        self.emit(LOAD_8, PROTOCOL, STACK, HEADER_AT + 9, 0);
        self.emit(LOAD_8, PORT_OFFSET, STACK, HEADER_AT, 0);
        self.compute(AND, PORT_OFFSET, 0x0f);
        self.compute(MULTIPLY, PORT_OFFSET, 4);
        self.emit(STORE_32, STACK, 0, ADDRESS_AT, 0);
        self.emit(STORE_32, STACK, 0, ADDRESS_AT + 4, 0);
        self.emit(STORE_32, STACK, 0, ADDRESS_AT + 8, i32::from_ne_bytes([0, 0, 0xff, 0xff]));
        self.emit(LOAD_32, SCRATCH, STACK, HEADER_AT + 16, 0);
        self.emit(STORE_32_REGISTER, STACK, SCRATCH, ADDRESS_AT + 12, 0);

        self.label(Label::Transport)?;
        self.jump(IF_EQUAL, PROTOCOL, libc::IPPROTO_TCP, Label::Port);
        self.jump(IF_UNEQUAL, PROTOCOL, libc::IPPROTO_UDP, Label::Pass);
        self.label(Label::Port)?;
        self.compute(ADD, PORT_OFFSET, 2);
        self.copy_from_packet(2, PORT_AT);
        self.emit(LOAD_16, PORT, STACK, PORT_AT, 0);
        self.emit(FROM_BIG_ENDIAN, PORT, 0, 0, 16);
        Ok(())
    }

    fn rule(&mut self, destination: &Destination, is_timed: bool) -> io::Result<()> {
        let address = match destination.address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        for (at, word) in (ADDRESS_AT..).step_by(4).zip(address.octets().as_chunks().0) {
            self.emit(LOAD_32, SCRATCH, STACK, at, 0);
            self.jump(IF_UNEQUAL, SCRATCH, i32::from_ne_bytes(*word), Label::NextRule);
        }
        self.jump(IF_BELOW, PORT, (*destination.ports.start()).into(), Label::NextRule);
        self.jump(IF_ABOVE, PORT, (*destination.ports.end()).into(), Label::NextRule);
        self.compute(SET, IS_TIMED, is_timed.into());
        self.jump(ALWAYS, 0, 0, Label::Matched);
        self.label(Label::NextRule)
    }

    fn judge(&mut self, deadline: BorrowedFd, drop: i32, pass: i32) -> io::Result<()> {
        self.compute(CALL, 0, KTIME_GET_BOOT_NS);
        // A wide load takes two slots.
        self.emit(LOAD_WIDE, SCRATCH, MAP_VALUE, 0, deadline.as_raw_fd());
        self.emit(0, 0, 0, 0, 0);
        self.emit(LOAD_64, SCRATCH, SCRATCH, 0, 0);
        self.open_jumps.push((self.program.len(), Label::Pass));
        self.emit(IF_BELOW_REGISTER, RESULT, SCRATCH, 0, 0);
        for (label, verdict) in [(Label::Drop, drop), (Label::Pass, pass)] {
            self.label(label)?;
            self.compute(SET, RESULT, verdict);
            self.compute(EXIT, 0, 0);
        }
        Ok(())
    }

    /// Copies from `PORT_OFFSET` bytes after the start of the IP header. A packet that is too short passes.
    fn copy_from_packet(&mut self, bytes: i32, to: i16) {
        self.emit(SET_REGISTER, 1, PACKET, 0, 0);
        self.emit(SET_REGISTER, 2, PORT_OFFSET, 0, 0);
        self.emit(SET_REGISTER, 3, STACK, 0, 0);
        self.compute(ADD, 3, to.into());
        self.compute(SET, 4, bytes);
        self.compute(SET, 5, FROM_NETWORK_HEADER);
        self.compute(CALL, 0, SKB_LOAD_BYTES_RELATIVE);
        self.jump(IF_UNEQUAL, RESULT, 0, Label::Pass);
    }

    fn compute(&mut self, code: u8, register: u8, value: i32) {
        self.emit(code, register, 0, 0, value);
    }

    fn jump(&mut self, condition: u8, register: u8, value: i32, to: Label) {
        self.open_jumps.push((self.program.len(), to));
        self.compute(condition, register, value);
    }

    fn label(&mut self, label: Label) -> io::Result<()> {
        let here = self.program.len();
        for (from, _) in self.open_jumps.extract_if(.., |(_, to)| *to == label) {
            let distance = i16::try_from(here - from - 1);
            self.program[from].offset = distance.map_err(|_| io::Error::other("there are too many addresses"))?;
        }
        Ok(())
    }

    fn emit(&mut self, code: u8, target: u8, source: u8, offset: i16, value: i32) {
        let registers = if cfg!(target_endian = "little") { source << 4 | target } else { target << 4 | source };
        self.program.push(Instruction { code, registers, offset, value });
    }
}
