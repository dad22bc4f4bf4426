//! Compiles the files in `proto` without `protoc`.

/// Messages that carry secrets or mount flags. `src/proto.rs` gives them a `Debug` that leaves those out.
const SENSITIVE: [&str; 14] = [
    ".addons.FenceRequest",
    ".csi.v1.CreateVolumeRequest",
    ".csi.v1.DeleteVolumeRequest",
    ".csi.v1.ControllerPublishVolumeRequest",
    ".csi.v1.ControllerUnpublishVolumeRequest",
    ".csi.v1.ValidateVolumeCapabilitiesRequest",
    ".csi.v1.NodeStageVolumeRequest",
    ".csi.v1.NodePublishVolumeRequest",
    ".csi.v1.ControllerExpandVolumeRequest",
    ".csi.v1.CreateSnapshotRequest",
    ".csi.v1.DeleteSnapshotRequest",
    ".csi.v1.ListSnapshotsRequest",
    ".csi.v1.NodeExpandVolumeRequest",
    ".csi.v1.MountVolume",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["csi.proto", "addons.proto"], ["proto"])?;
    tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .skip_debug(SENSITIVE)
        .compile_fds(descriptors)?;
    Ok(())
}
