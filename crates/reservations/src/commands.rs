//! The calls of the kernel's `linux/pr.h`, which serve SCSI and NVMe alike.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const REGISTER: libc::Ioctl = libc::_IOW::<Request>(b'p' as u32, 200);
const RESERVE: libc::Ioctl = libc::_IOW::<OneKeyRequest>(b'p' as u32, 201);
const PREEMPT_AND_ABORT: libc::Ioctl = libc::_IOW::<Request>(b'p' as u32, 204);
const CLEAR: libc::Ioctl = libc::_IOW::<OneKeyRequest>(b'p' as u32, 205);
const FLUSH_BUFFERS: libc::Ioctl = libc::_IO(0x12, 97);

const WRITE_EXCLUSIVE: u32 = 1;
const IGNORE_EARLIER_KEY: u32 = 1;
/// SCSI's status, and that of NVMe on older kernels, in which it also has the bit for "do not retry".
const CONFLICTS: [i32; 3] = [0x18, 0x83, 0x4083];
/// A disk first reports what has happened to it, such as a reset or a preemption, and drops the command.
pub(crate) const TRIES: usize = 4;

/// A `pr_registration` or a `pr_preempt`: two keys, and flags or a type.
#[repr(C)]
struct Request(u64, u64, u32, u32);

/// A `pr_reservation` or a `pr_clear`.
#[repr(C)]
struct OneKeyRequest(u64, u32, u32);

pub(crate) fn register(device: &File, key: u64) -> io::Result<()> {
    send(device, "register a key", REGISTER, &Request(0, key, IGNORE_EARLIER_KEY, 0))
}

/// Any earlier key but zero makes Linux ask for a replacement.
pub(crate) fn replace_key(device: &File, key: u64) -> io::Result<()> {
    send(device, "register a key", REGISTER, &Request(key, key, IGNORE_EARLIER_KEY, 0))
}

pub(crate) fn reserve(device: &File, key: u64) -> io::Result<()> {
    send(device, "be reserved", RESERVE, &OneKeyRequest(key, WRITE_EXCLUSIVE, 0))
}

pub(crate) fn preempt(device: &File, key: u64, victim: u64) -> io::Result<()> {
    send(device, "preempt its holder", PREEMPT_AND_ABORT, &Request(key, victim, WRITE_EXCLUSIVE, 0))
}

pub(crate) fn clear(device: &File, key: u64) -> io::Result<()> {
    send(device, "clear its reservation", CLEAR, &OneKeyRequest(key, 0, 0))
}

pub(crate) fn drop_cache(device: &File) -> io::Result<()> {
    send(device, "drop its cache", FLUSH_BUFFERS, &())
}

fn send<T>(device: &File, what: &str, call: libc::Ioctl, request: &T) -> io::Result<()> {
    let mut why = String::new();
    for _ in 0..TRIES {
        // SAFETY: each caller passes the structure that its call reads.
        why = match unsafe { libc::ioctl(device.as_raw_fd(), call, std::ptr::from_ref(request)) } {
            0 => return Ok(()),
            ..0 => io::Error::last_os_error().to_string(),
            status if CONFLICTS.contains(&status) => "reservation conflict".into(),
            status => format!("status {status:#x}"),
        };
    }
    Err(io::Error::other(format!("the disk would not {what}: {why}")))
}
