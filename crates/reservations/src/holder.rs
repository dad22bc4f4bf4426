//! Asks a disk who holds its reservation. Linux has a call for that only from 6.19, so these are the disks' own.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use crate::commands::TRIES;

const PATIENCE_MILLIS: u32 = 30_000;

const SG_IO: libc::Ioctl = 0x2285;
const FROM_DEVICE: i32 = -3;
const PERSISTENT_RESERVE_IN: u8 = 0x5e;
const READ_RESERVATION: u8 = 1;
const SCSI_REPLY_BYTES: u8 = 24;

const NVME_NAMESPACE_ID: libc::Ioctl = libc::_IO(b'N' as u32, 0x40);
const NVME_COMMAND: libc::Ioctl = libc::_IOWR::<NvmeCommand>(b'N' as u32, 0x43);
const NVME_ADMIN_COMMAND: libc::Ioctl = libc::_IOWR::<NvmeCommand>(b'N' as u32, 0x41);
const IDENTIFY: u8 = 0x06;
const RESERVATION_CAPABILITIES_AT: usize = 31;
const RESERVATION_REPORT: u8 = 0x0e;
/// Fabrics have long host IDs, and so this form of the report. Its header and each entry have the same size.
const EXTENDED_REPORT: u32 = 1;
const NVME_ENTRY_BYTES: usize = 64;
const NVME_REPLY_BYTES: usize = 4096;

/// The kernel's `sg_io_hdr`.
#[repr(C)]
struct ScsiCommand {
    interface: i32,
    direction: i32,
    command_bytes: u8,
    sense_bytes: u8,
    pieces: u16,
    reply_bytes: u32,
    reply: *mut u8,
    command: *const u8,
    sense: *mut u8,
    timeout_millis: u32,
    flags_and_id: [u32; 2],
    user: *mut u8,
    /// The disk's, the adapter's and the driver's. All are zero after a success.
    statuses: [u8; 8],
    statistics: [u32; 3],
}

/// The kernel's `nvme_passthru_cmd`.
#[repr(C)]
#[derive(Default)]
struct NvmeCommand {
    operation: u8,
    flags: [u8; 3],
    namespace: u32,
    unused: [u64; 2],
    reply: u64,
    metadata_bytes: u32,
    reply_bytes: u32,
    arguments: [u32; 6],
    timeout_millis: u32,
    result: u32,
}

fn refusal() -> io::Error {
    io::Error::other("the disk does not say who has reserved it")
}

pub(crate) fn of_scsi(device: &File) -> io::Result<Option<u64>> {
    let command = [PERSISTENT_RESERVE_IN, READ_RESERVATION, 0, 0, 0, 0, 0, 0, SCSI_REPLY_BYTES, 0];
    for _ in 0..TRIES {
        let mut reply = [0; SCSI_REPLY_BYTES as usize];
        let mut request = ScsiCommand {
            interface: b'S'.into(),
            direction: FROM_DEVICE,
            command_bytes: command.len() as u8,
            sense_bytes: 0,
            pieces: 0,
            reply_bytes: SCSI_REPLY_BYTES.into(),
            reply: reply.as_mut_ptr(),
            command: command.as_ptr(),
            sense: ptr::null_mut(),
            timeout_millis: PATIENCE_MILLIS,
            flags_and_id: [0; 2],
            user: ptr::null_mut(),
            statuses: [0; 8],
            statistics: [0; 3],
        };
        // SAFETY: the request is an `sg_io_hdr`, whose buffers have the sizes that it gives.
        if unsafe { libc::ioctl(device.as_raw_fd(), SG_IO, &raw mut request) } < 0 {
            return Err(io::Error::last_os_error());
        }
        if request.statuses == [0; 8] {
            // The count of changes and the length of the rest, and then the key.
            let [header, key, ..] = reply.as_chunks::<8>().0 else { break };
            return Ok((header[4..] != [0; 4]).then(|| u64::from_be_bytes(*key)));
        }
    }
    Err(refusal())
}

pub(crate) fn of_nvme(device: &File) -> io::Result<Option<u64>> {
    // The reply's length is given in words of four bytes, less one.
    let arguments = [NVME_REPLY_BYTES as u32 / 4 - 1, EXTENDED_REPORT, 0, 0, 0, 0];
    ask_nvme(device, NVME_COMMAND, RESERVATION_REPORT, arguments).map(|report| holder_in_report(&report))
}

/// Whether it can keep reservations through a power cut. Linux asks for that with each key.
pub(crate) fn nvme_persists(device: &File) -> io::Result<bool> {
    let identity = ask_nvme(device, NVME_ADMIN_COMMAND, IDENTIFY, [0; 6])?;
    Ok(identity[RESERVATION_CAPABILITIES_AT] & 1 == 1)
}

fn ask_nvme(device: &File, queue: libc::Ioctl, operation: u8, arguments: [u32; 6]) -> io::Result<Vec<u8>> {
    let mut reply = vec![0; NVME_REPLY_BYTES];
    // SAFETY: it takes no argument.
    let namespace = unsafe { libc::ioctl(device.as_raw_fd(), NVME_NAMESPACE_ID) };
    let mut request = NvmeCommand {
        operation,
        namespace: u32::try_from(namespace).map_err(|_| io::Error::last_os_error())?,
        reply: reply.as_mut_ptr() as u64,
        reply_bytes: NVME_REPLY_BYTES as u32,
        arguments,
        timeout_millis: PATIENCE_MILLIS,
        ..NvmeCommand::default()
    };
    // SAFETY: the request is an `nvme_passthru_cmd`, whose buffer has the size that it gives.
    match unsafe { libc::ioctl(device.as_raw_fd(), queue, &raw mut request) } {
        0 => Ok(reply),
        ..0 => Err(io::Error::last_os_error()),
        _ => Err(refusal()),
    }
}

fn holder_in_report(report: &[u8]) -> Option<u64> {
    let (header, entries) = report.as_chunks::<NVME_ENTRY_BYTES>().0.split_first()?;
    let registrants = u16::from_le_bytes([header[5], header[6]]);
    let holder = entries.iter().take(registrants.into()).find(|entry| entry[2] & 1 == 1)?;
    Some(u64::from_le_bytes(*holder[8..].first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_structures_have_the_kernels_sizes() {
        assert_eq!(size_of::<NvmeCommand>(), 72);
        assert_eq!(size_of::<ScsiCommand>(), if cfg!(target_pointer_width = "64") { 88 } else { 64 });
    }

    #[test]
    fn the_holder_is_the_registrant_that_a_report_marks() {
        let mut report = [0; 3 * NVME_ENTRY_BYTES];
        report[5] = 2;
        report[NVME_ENTRY_BYTES + 8] = 7;
        report[2 * NVME_ENTRY_BYTES + 8] = 9;
        assert_eq!(holder_in_report(&report), None);
        report[2 * NVME_ENTRY_BYTES + 2] = 1;
        assert_eq!(holder_in_report(&report), Some(9));
    }
}
