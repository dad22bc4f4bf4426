//! The seccomp filter of an `exec` task. It closes the parts of the kernel that no namespace separates, or that an
//! ordinary user could otherwise reach by making a user namespace.

use std::collections::BTreeMap;

use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// On x86-64 each call has a second number, with this bit.
const X32_BIT: i64 = 0x4000_0000;

/// Each with the capability that opens it again. The kernel itself asks for one before `mount`, `reboot` and the like.
const CLOSED: &[(i64, CapabilitySet)] = &[
    (libc::SYS_add_key, CapabilitySet::SYS_ADMIN),
    (libc::SYS_request_key, CapabilitySet::SYS_ADMIN),
    (libc::SYS_keyctl, CapabilitySet::SYS_ADMIN),
    (libc::SYS_io_uring_setup, CapabilitySet::SYS_ADMIN),
    (libc::SYS_setns, CapabilitySet::SYS_ADMIN),
    (libc::SYS_fanotify_init, CapabilitySet::SYS_ADMIN),
    (libc::SYS_quotactl, CapabilitySet::SYS_ADMIN),
    (libc::SYS_bpf, CapabilitySet::BPF),
    (libc::SYS_perf_event_open, CapabilitySet::PERFMON),
    (libc::SYS_syslog, CapabilitySet::SYSLOG),
    (libc::SYS_userfaultfd, CapabilitySet::SYS_PTRACE),
    (libc::SYS_kcmp, CapabilitySet::SYS_PTRACE),
    (libc::SYS_open_by_handle_at, CapabilitySet::DAC_READ_SEARCH),
];

/// For this process and all that it starts. `sys_admin` is as good as root on the host, so it gets no filter.
pub(super) fn restrict(granted: CapabilitySet) -> Result<(), Error> {
    if granted.contains(CapabilitySet::SYS_ADMIN) {
        return Ok(());
    }
    let new_user = libc::CLONE_NEWUSER as u64;
    let has_flag = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(new_user), new_user)?;
    let makes_user_namespace = vec![SeccompRule::new(vec![has_flag])?];
    let closed = CLOSED.iter().filter(|(_, key)| !granted.contains(*key)).map(|(call, _)| (*call, Vec::new()));
    let nesting = [libc::SYS_clone, libc::SYS_unshare].map(|call| (call, makes_user_namespace.clone()));
    refuse(closed.chain(nesting), libc::EPERM)?;
    // A filter cannot read its flags, and C libraries then fall back to `clone`.
    refuse([(libc::SYS_clone3, Vec::new())], libc::ENOSYS)
}

/// A call without rules is always refused.
fn refuse(calls: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>, errno: i32) -> Result<(), Error> {
    let both_numbers = |(call, rules): (i64, Vec<SeccompRule>)| [(call | X32_BIT, rules.clone()), (call, rules)];
    let rules: BTreeMap<_, _> = calls.into_iter().flat_map(both_numbers).collect();
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
