# Makes `kernel` and `initrd` in the current directory, for a machine whose disk has no modules of that kernel.
# Linux's NVMe target has reservations from 6.13, which is later than Debian 13's own. $1 is a static busybox.
mirror=http://deb.debian.org/debian
mmdebstrap --quiet --variant=extract --include=linux-image-amd64/trixie-backports \
  --aptopt='APT::Default-Release "trixie-backports"' \
  trixie root "deb $mirror trixie main" "deb $mirror trixie-backports main"

[ -e root/lib/modules ] || { mkdir -p root/lib; ln -s ../usr/lib/modules root/lib/modules; }
version=$(ls root/lib/modules/)
depmod --basedir root "$version"
cp "$(find root/ -type f -name 'vmlinuz*' | head -n 1)" kernel

mkdir -p early/bin early/dev early/root
cp "$1" early/bin/busybox
modules='virtio_pci virtio_blk virtio_net virtio_console ext4 9p 9pnet_virtio autofs4 nvmet-tcp'
modprobe --dirname root --set-version "$version" --all --show-depends $modules |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
  while read -r module; do
    name=$(basename "$module" .xz)
    xz --decompress --stdout "$module" > "early/$name"
    echo "$name" >> early/modules
  done
cat > early/init <<'END'
#!/bin/busybox sh
busybox mount -t devtmpfs none /dev
for module in $(busybox cat /modules); do busybox insmod "/$module"; done
busybox mount -t ext4 /dev/vda /root
exec busybox switch_root /root /sbin/init
END
chmod +x early/init
(cd early && find . | "$1" cpio -o -H newc) > initrd
rm -r root early
