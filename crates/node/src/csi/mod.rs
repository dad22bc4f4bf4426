//! Calls to the plugins on this node, and the translation between their types and the model's.

mod ceph_client;
mod controller;
mod dirs;
mod health;
mod meter;
mod mounts;
mod network_fence;
mod probe;
mod questions;
mod reservation;
mod secrets;

use std::time::Duration;

use pannier_csi::{self as csi, Code, GrpcCode};
use pannier_model::{
    AccessMode, AttachmentMode, CallError, CallErrorKind, Capability, ControllerAbilities, DiskSnapshot, MountOptions,
    Span, Timestamp, Volume,
};
use pannier_node_core::PluginTask;

pub(crate) use self::controller::{controller_call, errand_call};
pub(crate) use self::dirs::make_plugin_dirs;
pub(crate) use self::health::watch;
pub use self::meter::CallTally;
pub(crate) use self::meter::Meter;
pub(crate) use self::mounts::node_call;
pub(crate) use self::probe::probe;
pub(crate) use self::questions::ask;
pub(crate) use self::secrets::SecretReads;
pub(crate) use self::secrets::secrets;
use self::secrets::{mount_options, secrets_if_any};
use crate::shell::Shell;

pub(crate) const SOCKET_NAME: &str = "csi.sock";
/// The staging path or target within its directory. Some plugins keep files beside it.
pub(crate) const MOUNT_NAME: &str = "mount";
/// A cloud may take five minutes.
const LONG_CALL: Duration = Duration::from_secs(9 * 60);

fn client(shell: &Shell, plugin: &PluginTask) -> csi::Client {
    csi::Client::new(dirs::socket_of(shell, plugin))
}

/// Drivers disagree on codes, so only those that change what happens next are told apart.
fn call_error(error: csi::CallError) -> CallError {
    let kind = match error.code {
        Code::NotSent => CallErrorKind::NotSent,
        Code::NoAnswer | Code::Answered(GrpcCode::DeadlineExceeded | GrpcCode::Cancelled) => CallErrorKind::Unanswered,
        Code::Answered(GrpcCode::Aborted | GrpcCode::Unavailable) => CallErrorKind::Busy,
        Code::Answered(GrpcCode::NotFound) => CallErrorKind::NotFound,
        Code::Answered(GrpcCode::Unimplemented) => CallErrorKind::Unimplemented,
        Code::Answered(GrpcCode::FailedPrecondition) => CallErrorKind::Precondition,
        Code::Answered(_) => CallErrorKind::Refused,
    };
    CallError::new(kind, bounded(error.to_string()))
}

/// A plugin's message goes into the replicated state.
fn bounded(mut message: String) -> String {
    const MESSAGE_BYTES_MAX: usize = 1024;
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
    message
}

fn snapshot(snapshot: csi::Snapshot) -> DiskSnapshot {
    DiskSnapshot {
        id: snapshot.snapshot_id.into(),
        source: snapshot.source_volume_id.into(),
        size: snapshot.size_bytes,
        taken_at: Timestamp::default() + Span::secs(snapshot.created_at_seconds),
        is_ready: snapshot.is_ready,
    }
}

fn capabilities(volume: &Volume, abilities: ControllerAbilities) -> Vec<csi::Capability> {
    let translate = |each: &Capability| capability(*each, &volume.mount_options, abilities.knows_single_node_modes);
    volume.capabilities.iter().map(translate).collect()
}

fn capability(capability: Capability, options: &MountOptions, knows_single_node_modes: bool) -> csi::Capability {
    let access_mode = match capability.access {
        AccessMode::SingleNodeSingleWriter if knows_single_node_modes => csi::AccessMode::SingleNodeSingleWriter,
        AccessMode::SingleNodeMultiWriter if knows_single_node_modes => csi::AccessMode::SingleNodeMultiWriter,
        // Every plugin knows this mode. How many share the disk on its node is Pannier's to enforce.
        AccessMode::SingleNodeWriter | AccessMode::SingleNodeSingleWriter | AccessMode::SingleNodeMultiWriter => {
            csi::AccessMode::SingleNodeWriter
        }
        AccessMode::SingleNodeReaderOnly => csi::AccessMode::SingleNodeReaderOnly,
        AccessMode::MultiNodeReaderOnly => csi::AccessMode::MultiNodeReaderOnly,
        AccessMode::MultiNodeSingleWriter => csi::AccessMode::MultiNodeSingleWriter,
        AccessMode::MultiNodeMultiWriter => csi::AccessMode::MultiNodeMultiWriter,
    };
    let access_type = match capability.attachment {
        AttachmentMode::BlockDevice => csi::AccessType::Block,
        AttachmentMode::FileSystem => csi::AccessType::Mount {
            fs_type: options.fs_type.clone(),
            mount_flags: csi::MountFlags(options.mount_flags.clone()),
        },
    };
    csi::Capability { access_mode, access_type }
}
