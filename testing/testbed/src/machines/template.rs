//! A machine that has booted and started Docker, saved once. Each new machine begins as a copy of it, which takes
//! seconds where an emulated boot or the pull of a large image takes minutes.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use super::registry::Published;
use super::{Machine, debian, qemu, registry, sh};
use crate::until;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 250);

/// A directory with the machine's `system.img` and `memory`. Its Docker has all but the top layer of each image.
pub(super) fn get(root: &Path, hides_hypervisor: bool, images: &[Published]) -> PathBuf {
    let _turn = debian::take_turn();
    // Only the same QEMU, with the same devices, can load it.
    let version = sh(root, "qemu-system-x86_64 --version").success();
    let command = qemu::command("template", ADDRESS, hides_hypervisor);
    let mut recipe = format!("{version}{:?}", command.get_args().collect::<Vec<_>>());

    // That generator would run at every reload of systemd.
    let tidy = "rm -r /etc/init.d/* /lib/systemd/system-generators/systemd-sysv-generator";
    let first_step = format!("{tidy}\n{}", registry::script_to_start_docker());
    let pulls = images.iter().map(|image| format!("docker pull {}", image.base));
    let mut saved: Option<PathBuf> = None;
    for (number, step) in iter::once(first_step).chain(pulls).enumerate() {
        recipe += &step;
        let dir = debian::dir().join(format!("template-{:08x}", crc32fast::hash(recipe.as_bytes())));
        if !dir.exists() {
            let machine = Machine::new(&format!("template{number}"), ADDRESS, root, hides_hypervisor);
            match &saved {
                Some(earlier) => machine.start_from(earlier),
                None => boot(&machine),
            }
            machine.sh(&step).success();
            save(&machine, &dir);
        }
        saved = Some(dir);
    }
    saved.expect("there is a first step")
}

fn boot(machine: &Machine) {
    sh(&machine.dir, &format!("cp --sparse=always {}/disk system.img", debian::dir().display())).success();
    machine.power_on();
}

fn save(machine: &Machine, dir: &Path) {
    // QEMU saves no machine that has a shared directory mounted.
    machine.sh("umount /shared; sync").success();
    machine.pause();
    machine.tell_monitor("migrate_set_parameter max-bandwidth 10G");
    machine.tell_monitor("migrate \"exec:cat > saving && mv saving memory\"");
    until("the machine is saved", || machine.dir.join("memory").exists());
    machine.power_off();
    let draft = dir.with_extension("draft");
    fs::create_dir_all(&draft).unwrap();
    sh(&machine.dir, &format!("mv system.img memory {}", draft.display())).success();
    fs::rename(draft, dir).unwrap();
}

/// Makes a copy of the template into a machine of its own.
pub(super) fn script_to_become(name: &str, address: Ipv4Addr) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    format!(
        "date --set @{now}
        hostname {name}
        ip link set eth0 address {}
        sed -i s/{ADDRESS}/{address}/ /run/systemd/network/*.network
        networkctl reload
        echo InitiatorName=iqn.2003-01.example.{name}:initiator > /etc/iscsi/initiatorname.iscsi
        systemctl try-restart iscsid
        mount /shared
        until ip address show eth0 | grep -qF {address}/; do sleep 0.2; done",
        qemu::hardware_address(address)
    )
}
