//! Which machine this is, and whether a hypervisor runs it. Any sign of one counts, and only x86 can show that there is none.

use std::fs;

use pannier_model::MachineKind;

/// Parts of the vendor's and product's names that hypervisors give their guests, in lower case.
const GUEST_NAMES: [&str; 14] = [
    "amazon ec2",
    "bhyve",
    "bochs",
    "cloud hypervisor",
    "google compute engine",
    "hvm domu",
    "kubevirt",
    "kvm",
    "openstack",
    "parallels",
    "qemu",
    "virtual",
    "vmware",
    "xen",
];

pub(crate) fn hardware_id() -> String {
    let files = ["/sys/class/dmi/id/product_uuid", "/sys/firmware/devicetree/base/serial-number"];
    let id = files.into_iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    // Kernels differ in the case that they print.
    id.trim_matches(['\n', '\0']).to_lowercase()
}

pub(crate) fn detect() -> MachineKind {
    judge(|path| fs::read_to_string(path).unwrap_or_default())
}

/// `read` gives a file's text, which is empty if there is no such file.
fn judge(read: impl Fn(&str) -> String) -> MachineKind {
    let cpus = read("/proc/cpuinfo");
    // Other architectures have no line of this name, nor a flag that hypervisors set.
    let flags = cpus.lines().find_map(|line| line.split_once(':').filter(|(key, _)| key.trim() == "flags"));
    let has_flag = flags.map(|(_, flags)| flags.split_whitespace().any(|flag| flag == "hypervisor"));

    let vendor = read("/sys/class/dmi/id/sys_vendor").to_lowercase();
    let product = read("/sys/class/dmi/id/product_name").to_lowercase();
    let is_named_as_guest = GUEST_NAMES.iter().any(|name| vendor.contains(name) || product.contains(name));
    let is_rented_whole = vendor.contains("amazon ec2") && product.contains(".metal");
    let is_announced = !read("/sys/hypervisor/type").is_empty();
    match has_flag {
        _ if is_announced || (is_named_as_guest && !is_rented_whole) => MachineKind::Virtual,
        Some(true) => MachineKind::Virtual,
        Some(false) => MachineKind::Physical,
        None => MachineKind::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_physical_only_if_it_could_show_a_hypervisor_and_does_not() {
        const BARE: &str = "processor\t: 0\nflags\t\t: fpu sse2 vmx\nvmx flags\t: ept\n";
        const FLAGGED: &str = "processor\t: 0\nflags\t\t: fpu hypervisor sse2\n";
        const ARM: &str = "processor\t: 0\nFeatures\t: fp asimd\n";
        for (cpus, vendor, product, hypervisor, machine) in [
            (BARE, "Dell Inc.", "PowerEdge R650", "", MachineKind::Physical),
            (BARE, "Amazon EC2", "m5.metal", "", MachineKind::Physical),
            (FLAGGED, "Dell Inc.", "PowerEdge R650", "", MachineKind::Virtual),
            (FLAGGED, "", "", "", MachineKind::Virtual),
            (BARE, "QEMU", "Standard PC (i440FX + PIIX, 1996)", "", MachineKind::Virtual),
            (BARE, "Microsoft Corporation", "Virtual Machine", "", MachineKind::Virtual),
            (BARE, "", "", "xen", MachineKind::Virtual),
            (ARM, "Amazon EC2", "m6g.large", "", MachineKind::Virtual),
            (ARM, "", "", "", MachineKind::Unknown),
            ("", "", "", "", MachineKind::Unknown),
        ] {
            let files = [("cpuinfo", cpus), ("sys_vendor", vendor), ("product_name", product), ("type", hypervisor)];
            let read = |path: &str| files.iter().find(|(name, _)| path.ends_with(name)).unwrap().1.to_owned();
            assert_eq!(judge(read), machine, "{files:?}");
        }
    }
}
