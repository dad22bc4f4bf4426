//! Against mount tables and copies of sysfs. The tests on virtual machines have the real ones.

use std::os::unix::fs::symlink;

use super::*;

struct Machine {
    tracer: Tracer,
    _sys: tempfile::TempDir,
}

impl Machine {
    fn new() -> Self {
        let sys = tempfile::tempdir().unwrap();
        let root = MountInfo::parse(b"1 0 8:1 / / rw - ext4 /dev/sda1 rw").unwrap();
        Self { tracer: Tracer { table: vec![root], sys: sys.path().into(), origin: Origin::Plugin(None) }, _sys: sys }
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.tracer.sys.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.place(path), format!("{text}\n")).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.tracer.sys.join(target)).unwrap();
        symlink(self.tracer.sys.join(target), self.place(path)).unwrap();
    }

    /// `line` is that of the mount table, from the device on.
    fn route(&self, line: &str) -> String {
        let route = self.tracer.mount(&MountInfo::parse(format!("2 1 {line}").as_bytes()).unwrap());
        let endpoints = route.endpoints.iter().map(Endpoint::to_string);
        endpoints.chain(route.unseen).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_mount_names_its_server() {
    for (line, expected) in [
        ("0:40 /db /v rw - nfs4 nas:/ rw,proto=tcp,clientaddr=192.0.2.9,addr=192.0.2.5", "192.0.2.5:2049"),
        ("0:40 / /v rw - nfs nas:/ rw,port=2050,mountport=9,addr=fe80::5%eth0", "[fe80::5]:2050"),
        ("0:40 / /v rw - cifs //nas/v rw,addr=192.0.2.5", "192.0.2.5:445"),
        ("0:40 / /v rw - nfs4 efs:/ rw,port=20049,addr=127.0.0.1", "a proxy on this machine"),
        ("0:40 / /v rw - nfs4 nas:/ rw,proto=rdma,addr=192.0.2.5", "NFS over RDMA"),
        ("0:40 / /v rw - fuse.seaweedfs filer rw", "a FUSE daemon that is not in its plugin's v2 cgroup"),
        ("0:40 / /v rw - fuse.mergerfs a:b rw", "a FUSE daemon of type fuse.mergerfs"),
        ("8:16 /db /v rw - gfs2 /dev/sdb rw", "a file system of type gfs2"),
        ("8:1 /srv/db /v rw - ext4 /dev/sda1 rw", ""),
    ] {
        assert_eq!(Machine::new().route(line), expected, "{line}");
    }
}

#[test]
fn a_mapped_partition_leads_to_each_iscsi_portal_and_hardware_to_none() {
    let machine = Machine::new();
    let disk = "devices/platform/host2/session1/target2:0:0/2:0:0:0/block/sdb";
    machine.write(&format!("{disk}/sdb1/partition"), "1");
    machine.write("devices/platform/host2/session1/connection1:0/uevent", "");
    for (file, text) in
        [("persistent_address", "192.0.2.5"), ("persistent_port", "3260"), ("address", "192.0.2.6"), ("port", "3261")]
    {
        machine.write(&format!("class/iscsi_connection/connection1:0/{file}"), text);
    }
    machine.link("dev/block/253:0", "devices/virtual/block/dm-0");
    machine.link("devices/virtual/block/dm-0/slaves/sdb1", &format!("{disk}/sdb1"));
    let line = "253:0 / /v rw - ext4 /dev/mapper/luks rw";
    machine.write("class/scsi_host/host2/proc_name", "iscsi_tcp");
    assert_eq!(machine.route(line), "192.0.2.5:3260 192.0.2.6:3261");
    machine.write("class/scsi_host/host2/proc_name", "qedi");
    assert_eq!(machine.route(line), "/dev/sdb");
}

#[test]
fn every_path_of_an_nvme_namespace_must_be_tcp() {
    let machine = Machine::new();
    let subsystem = "devices/virtual/nvme-subsystem/nvme-subsys0";
    machine.link("dev/block/259:0", &format!("{subsystem}/nvme0n1"));
    machine.link(&format!("{subsystem}/nvme0n1/device"), subsystem);
    machine.write(&format!("{subsystem}/nvme0/transport"), "tcp");
    machine.write(&format!("{subsystem}/nvme0/address"), "traddr=192.0.2.5,trsvcid=4420,src_addr=192.0.2.9");
    let line = "259:0 / /v rw - xfs /dev/nvme0n1 rw";
    assert_eq!(machine.route(line), "192.0.2.5:4420");
    machine.write(&format!("{subsystem}/nvme1/transport"), "fc");
    assert_eq!(machine.route(line), "/dev/nvme0n1");
}

#[test]
fn ceph_is_its_monitors_and_every_host_with_a_daemon() {
    let machine = Machine::new();
    machine.link("dev/block/252:0", "devices/rbd/0/block/rbd0");
    machine.link("devices/rbd/0/block/rbd0/device", "devices/rbd/0");
    machine.write("devices/rbd/0/cluster_fsid", "f5");
    machine.write("devices/rbd/0/client_id", "client41");
    let image = "252:0 / /v rw - ext4 /dev/rbd0 rw";
    assert!(machine.route(image).contains("cannot be read"));

    machine.write("kernel/debug/ceph/f5.client41/monmap", "epoch 1\n\tmon0\t(1)192.0.2.5:6789");
    machine.write(
        "kernel/debug/ceph/f5.client41/osdmap",
        "osd0\t(1)192.0.2.6:6801\t100%\t(exists, up)\nosd1\t(0)0.0.0.0:0",
    );
    machine.write("kernel/debug/ceph/other.client7/monmap", "\tmon0\t(1)192.0.2.50:6789");
    for line in [image, "0:50 / /v rw - ceph 192.0.2.5:6789:/db rw", "0:50 / /v rw - ceph csi@f5.files=/db rw"] {
        assert_eq!(machine.route(line), "192.0.2.5:6789 192.0.2.6:6800-7568", "{line}");
    }
}
