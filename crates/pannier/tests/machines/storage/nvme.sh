# The calls of a driver for NVMe over TCP that only mounts: it connects with each stage, and has no attach call.

subsystem() { dirname "$(grep -lx "$disk" /sys/class/nvme-subsystem/*/subsysnqn 2>/dev/null || echo /none/x)"; }
device() { ls "$(subsystem)" 2>/dev/null | grep -x 'nvme[0-9]*n1'; }

case $1 in
stage)
  mountpoint -q "$staging" && exit
  if [ "$(subsystem)" = /none ]; then
    modprobe nvme-tcp
    host=00000000-0000-4000-8000-$(hostname | md5sum | cut -c1-12)
    target="transport=tcp,traddr=10.77.0.5,trsvcid=4420,nqn=$disk"
    echo "$target,hostid=$host,hostnqn=nqn.2014-08.org.nvmexpress:uuid:$host" > /dev/nvme-fabrics
  fi
  for _ in $(seq 100); do [ -b "/dev/$(device)" ] && break; sleep 0.2; done
  blkid --probe "/dev/$(device)" || mkfs.ext4 -q "/dev/$(device)"
  mount "/dev/$(device)" "$staging"
  ;;
unstage)
  ! mountpoint -q "$staging" || umount "$staging"
  for controller in "$(subsystem)"/nvme*/delete_controller; do [ ! -e "$controller" ] || echo 1 > "$controller"; done
  ;;
publish) mkdir -p "$path" && { mountpoint -q "$path" || mount --bind "$staging" "$path"; } ;;
unpublish) ! mountpoint -q "$path" || umount "$path" ;;
esac
