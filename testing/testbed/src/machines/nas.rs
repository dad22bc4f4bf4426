//! A machine that serves its second disk, mounted at `/srv`, by the kernel's NFS server and its iSCSI and NVMe targets.

use std::ops::Deref;
use std::path::PathBuf;

use super::{Machine, debian, open_image, sh};

pub struct Nas(pub(super) Machine);

impl Deref for Nas {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl Nas {
    fn sh_with_disk(&self, script: &str) {
        self.sh(&format!("mountpoint -q /srv || mount /dev/vdb /srv\n{script}")).success();
    }

    /// Exports `/srv/nfs`, with Debian's defaults.
    pub fn serve_nfs(&self) {
        self.sh_with_disk(
            "mkdir /srv/nfs
            echo '/srv/nfs 10.77.0.0/24(rw,sync,no_root_squash,no_subtree_check)' > /etc/exports
            systemctl start nfs-server",
        );
    }

    /// Mounts that export on a node as an operator would, so that it is there again after a reboot.
    pub fn mount_nfs_on(&self, node: &Machine, point: &str) {
        let entry = format!("{}:/srv/nfs {point} nfs4 defaults,_netdev 0 0", self.address);
        node.sh(&format!(
            "mkdir -p {point}; echo '{entry}' >> /etc/fstab; systemctl daemon-reload; mount {point}; sync"
        ))
        .success();
    }

    /// Makes an iSCSI target for every initiator, whose LUN 0 is `/srv/NAME.img`. Returns the target's name.
    pub fn serve_iscsi(&self, name: &str, size: &str) -> String {
        let target = format!("iqn.2003-01.example.nas:{name}");
        self.sh_with_disk(&format!(
            "mkdir -p /etc/target/pr /etc/rtslib-fb-target/pr
            targetcli <<END
            set global auto_save_on_exit=false
            /backstores/fileio create {name} /srv/{name}.img {size} write_back=false
            /iscsi create {target}
            /iscsi/{target}/tpg1/luns create /backstores/fileio/{name}
            /iscsi/{target}/tpg1 set attribute generate_node_acls=1 cache_dynamic_acls=1 demo_mode_write_protect=0
            exit\nEND
            test -d /sys/kernel/config/target/iscsi/{target}/tpgt_1/lun/lun_0"
        ));
        target
    }

    /// Boots again, with a kernel whose NVMe target has reservations, and listens on TCP port 4420.
    pub fn start_nvme(&self) {
        self.sh("sync").success();
        self.power_off();
        let [kernel, initrd] =
            ["kernel", "initrd"].map(|file| debian::new_kernel_dir().join(file).display().to_string());
        self.launch(&["-kernel", &kernel, "-initrd", &initrd]);
        self.sh(&format!(
            "until ip address show eth0 | grep -qF {0}/; do sleep 0.2; done
            mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
            mkdir /sys/kernel/config/nvmet/ports/1; cd /sys/kernel/config/nvmet/ports/1
            echo tcp > addr_trtype; echo ipv4 > addr_adrfam; echo {0} > addr_traddr; echo 4420 > addr_trsvcid",
            self.address
        ))
        .success();
    }

    /// Makes a subsystem of that name for every host, whose one namespace is `/srv/NAME.img`.
    pub fn serve_nvme(&self, name: &str, size: &str) {
        self.sh_with_disk(&format!(
            "truncate --size {size} /srv/{name}.img
            mkdir /sys/kernel/config/nvmet/subsystems/{name}; cd /sys/kernel/config/nvmet/subsystems/{name}
            echo 1 > attr_allow_any_host
            mkdir namespaces/1
            printf /srv/{name}.img > namespaces/1/device_path
            echo 1 > namespaces/1/resv_enable
            echo 1 > namespaces/1/enable
            ln -s $PWD ../../ports/1/subsystems/"
        ));
    }

    /// A copy of `/srv` as it is on the disk, which `e2fsck` has found clean.
    #[track_caller]
    pub fn copy_of_disk(&self) -> PathBuf {
        let copy = tempfile::tempdir_in(&self.dir).unwrap().keep().join("data.img");
        self.sh("fsfreeze --freeze /srv").success();
        sh(&self.dir, &format!("cp --sparse=always data.img {}", copy.display())).success();
        self.sh("fsfreeze --unfreeze /srv").success();
        open_image(&self.dir, &copy)
    }
}
