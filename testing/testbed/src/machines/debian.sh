# Installs Debian in the current directory: the tree `root`, and `disk`, `kernel` and `initrd` to boot it from.
# It is the release of this machine, so that programs built here run there.
. /etc/os-release
packages="linux-image-amd64 initramfs-tools zstd systemd-sysv dbus udev kmod procps iproute2 iptables nftables
  qemu-guest-agent busybox-static apparmor docker.io e2fsprogs dmsetup cryptsetup-bin fuse3
  nfs-common nfs-kernel-server open-iscsi targetcli-fb sg3-utils ceph-common postgresql
  drbd-utils wireguard-tools xfsprogs lvm2 thin-provisioning-tools restic rsync"

mkdir -p early/etc/initramfs-tools/conf.d early/etc/postgresql-common/createcluster.d
printf 'MODULES=list\nBUSYBOX=n\nRESUME=none\n' > early/etc/initramfs-tools/conf.d/small
echo 'create_main_cluster = false' > early/etc/postgresql-common/createcluster.d/none.conf
# The initrd is made once, at the end.
mkdir -p early/usr/local/sbin
ln -s /bin/true early/usr/local/sbin/update-initramfs

mmdebstrap --quiet --mode=root --variant=apt --include="$(echo $packages | tr ' ' ,)" \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/gpu/*' \
  --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/media/*' \
  --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/net/wireless/*' \
  --dpkgopt='path-exclude=/lib/modules/*/kernel/sound/*' \
  --setup-hook='cp -a early/. "$1"' \
  --customize-hook='printf "virtio_pci\nvirtio_blk\ncrc32c_generic\next4\n" > "$1/etc/initramfs-tools/modules"' \
  --customize-hook='cd "$1"/usr/share/initramfs-tools; rm -f hooks/iscsi hooks/lvm2 hooks/thin-* hooks/xfs scripts/*/iscsi' \
  --customize-hook='chroot "$1" sh -c "mkinitramfs -o /initrd \$(ls /lib/modules)"' \
  "$VERSION_CODENAME" root

mv root/initrd initrd
cp root/boot/vmlinuz-* kernel
rm root/etc/hostname root/etc/resolv.conf
# Each machine makes its own.
: > root/etc/machine-id
echo 'GenerateName=yes' > root/etc/iscsi/initiatorname.iscsi
mkdir root/shared
echo 'shared /shared 9p trans=virtio,msize=512000,cache=none 0 0' > root/etc/fstab

# A scenario starts what it uses, since every daemon costs seconds under emulation.
systemctl --quiet --root=root enable systemd-networkd systemd-network-generator
systemctl --quiet --root=root disable docker.service containerd nfs-server nfs-blkmap rpcbind.service postgresql \
  rbdmap rtslib-fb-targetctl open-iscsi lvm2-monitor lvm2-lvmpolld.socket dm-event.socket blk-availability
systemctl --quiet --root=root mask getty.target serial-getty@ttyS0 timers.target e2scrub_reap systemd-update-done \
  systemd-journal-catalog-update systemd-hwdb-update ldconfig

mkfs.ext4 -q -d root disk 6G
rm -r early
