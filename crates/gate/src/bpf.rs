//! The uses of the `bpf` system call. Each structure is the start of a member of the kernel's `bpf_attr`.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use crate::program::Instruction;

const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const PROG_LOAD: i32 = 5;
const PROG_ATTACH: i32 = 8;
const PROG_DETACH: i32 = 9;
const MAP_TYPE_ARRAY: u32 = 2;
const CGROUP_INET_EGRESS: u32 = 1;

/// Where a program runs, by the kernel's number for its type.
pub(crate) enum Hook {
    Interface = 3,
    Cgroup = 8,
}

#[repr(C)]
struct MapCreate {
    map_type: u32,
    key_bytes: u32,
    value_bytes: u32,
    entries: u32,
}

#[repr(C)]
struct MapUpdate {
    map: RawFd,
    padding: u32,
    key: u64,
    value: u64,
    flags: u64,
}

#[repr(C)]
struct ProgLoad {
    prog_type: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
    log_and_flags: [u32; 6],
    name: [u8; 16],
}

#[repr(C)]
struct ProgAttach {
    cgroup: RawFd,
    program: RawFd,
    attach_type: u32,
    flags: u32,
}

/// A map with one number. It starts as zero, which has long passed.
pub(crate) struct Deadline(OwnedFd);

impl Deadline {
    pub fn new() -> io::Result<Self> {
        let request = MapCreate { map_type: MAP_TYPE_ARRAY, key_bytes: 4, value_bytes: 8, entries: 1 };
        // SAFETY: the structure suits the command, which returns a new descriptor.
        unsafe { bpf(MAP_CREATE, &request).map(|map| Self(OwnedFd::from_raw_fd(map))) }
    }

    pub fn set(&self, nanos: u64) -> io::Result<()> {
        let key = 0_u32;
        let request =
            MapUpdate { map: self.0.as_raw_fd(), padding: 0, key: address(&key), value: address(&nanos), flags: 0 };
        // SAFETY: the structure suits the command, and points to a key and a value of the map's sizes.
        unsafe { bpf(MAP_UPDATE_ELEM, &request).map(drop) }
    }
}

impl AsFd for Deadline {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(crate) fn load(hook: Hook, program: &[Instruction]) -> io::Result<OwnedFd> {
    let request = ProgLoad {
        prog_type: hook as u32,
        instruction_count: program.len().try_into().map_err(io::Error::other)?,
        instructions: address(program),
        license: address(c"Apache-2.0"),
        log_and_flags: [0; 6],
        name: *b"pannier_gate\0\0\0\0",
    };
    // SAFETY: the structure suits the command, which reads what it points to and returns a new descriptor.
    unsafe { bpf(PROG_LOAD, &request).map(|program| OwnedFd::from_raw_fd(program)) }
}

/// Without flags a cgroup has one such program, so this replaces an earlier one.
pub(crate) fn attach(cgroup: BorrowedFd, program: BorrowedFd) -> io::Result<()> {
    let request = ProgAttach {
        cgroup: cgroup.as_raw_fd(),
        program: program.as_raw_fd(),
        attach_type: CGROUP_INET_EGRESS,
        flags: 0,
    };
    // SAFETY: the structure suits the command, and holds no address.
    unsafe { bpf(PROG_ATTACH, &request).map(drop) }
}

pub(crate) fn detach(cgroup: BorrowedFd) -> io::Result<()> {
    let request = ProgAttach { cgroup: cgroup.as_raw_fd(), program: -1, attach_type: CGROUP_INET_EGRESS, flags: 0 };
    // SAFETY: the structure suits the command, and holds no address.
    match unsafe { bpf(PROG_DETACH, &request) } {
        // It has no such program, or only those of others.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL)) => Ok(()),
        other => other.map(drop),
    }
}

fn address<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance() as u64
}

/// # Safety
///
/// `request` must be what `command` expects, and any address in it valid.
unsafe fn bpf<T>(command: i32, request: &T) -> io::Result<RawFd> {
    // SAFETY: the caller has promised it.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(request), size_of::<T>()) };
    RawFd::try_from(result).ok().filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}
