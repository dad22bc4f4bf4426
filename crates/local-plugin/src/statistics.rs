//! How full a mounted volume is, and whether the kernel has found errors in it.

use std::fs;
use std::path::Path;

use pannier_csi::proto::{
    NodeGetVolumeStatsRequest, NodeGetVolumeStatsResponse, UsageUnit, VolumeCondition, VolumeUsage,
};

use crate::backing::Backing;
use crate::node::Node;
use crate::{Context, Result};

/// A directory has no size of its own, so the figures are those of the file system that it is on.
pub fn measure(node: &Node, request: NodeGetVolumeStatsRequest) -> Result<NodeGetVolumeStatsResponse> {
    let (volume, mount) = node.published(&request.volume_id, &request.volume_path)?;
    let usage = |unit: UsageUnit, [total, free, available]: [u64; 3]| VolumeUsage {
        total: total.cast_signed(),
        used: total.saturating_sub(free).cast_signed(),
        available: available.cast_signed(),
        unit: unit.into(),
    };
    let usage = if mount.point.is_dir() {
        let found = rustix::fs::statvfs(&mount.point).doing("measuring the file system")?;
        let bytes = [found.f_blocks, found.f_bfree, found.f_bavail].map(|blocks| blocks.saturating_mul(found.f_frsize));
        vec![usage(UsageUnit::Bytes, bytes), usage(UsageUnit::Inodes, [found.f_files, found.f_ffree, found.f_favail])]
    } else {
        vec![VolumeUsage { total: volume.record.capacity_bytes, unit: UsageUnit::Bytes.into(), ..Default::default() }]
    };
    let errors = ext4_errors(mount.device).filter(|count| *count > 0 && volume.record.backing == Backing::Ext4);
    let message =
        errors.map_or("no errors are known".into(), |count| format!("ext4 has had {count} errors; see dmesg"));
    Ok(NodeGetVolumeStatsResponse {
        usage,
        volume_condition: Some(VolumeCondition { abnormal: errors.is_some(), message }),
    })
}

fn ext4_errors((major, minor): (u32, u32)) -> Option<u64> {
    let device = fs::read_link(format!("/sys/dev/block/{major}:{minor}")).ok()?;
    let count = fs::read_to_string(Path::new("/sys/fs/ext4").join(device.file_name()?).join("errors_count")).ok()?;
    count.trim().parse().ok()
}
