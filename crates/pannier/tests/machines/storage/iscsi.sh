# The calls of a stand-in for democratic-csi: a target for each disk, no attach call, and a login with each stage.
# It ignores mount flags, as the worst of drivers would. With the parameter `luks`, the file system is in a LUKS mapping.

portal=10.77.0.5:3260
image=/srv/luns/${disk-}
target=iqn.2003-01.example.nas:${disk-}
device=/dev/disk/by-path/ip-$portal-iscsi-$target-lun-0

loop_device() { losetup --noheadings --output NAME --associated "$image"; }

case $1 in
create)
  # Without it, the target refuses reservations.
  mkdir -p /etc/rtslib-fb-target/pr
  [ -z "$snapshot" ] || cp --sparse=always "/srv/luns/$snapshot" "$image"
  truncate --size "$bytes" "$image"
  [ -n "$(loop_device)" ] || losetup --find "$image"
  targetcli <<END
set global auto_save_on_exit=false
/backstores/block create $disk $(loop_device)
/iscsi create $target
/iscsi/$target/tpg1/luns create /backstores/block/$disk
/iscsi/$target/tpg1 set attribute generate_node_acls=1 cache_dynamic_acls=1 demo_mode_write_protect=0
exit
END
  test -d "/sys/kernel/config/target/iscsi/$target/tpgt_1/lun/lun_0"
  ;;
delete)
  printf '/iscsi delete %s\n/backstores/block delete %s\nexit\n' "$target" "$disk" | targetcli
  loop_device | xargs -r losetup --detach
  rm -f "$image"
  ;;
expand)
  truncate --size "$bytes" "$image"
  losetup --set-capacity "$(loop_device)"
  ;;
snapshot)
  # No write reaches the image while it is copied.
  fsfreeze --freeze /srv
  cp --sparse=always "$image" "/run/$snapshot" || true
  fsfreeze --unfreeze /srv
  mv "/run/$snapshot" /srv/luns
  ;;
delete-snapshot) rm -f "/srv/luns/$snapshot" ;;
stage)
  mountpoint -q "$staging" && exit
  if [ ! -e "$device" ]; then
    iscsiadm --mode node --targetname "$target" --portal $portal --op new
    iscsiadm --mode node --targetname "$target" --portal $portal --login
    udevadm wait --timeout 60 "$device"
  fi
  if [ -n "${luks-}" ]; then
    cryptsetup isLuks "$device" ||
      echo key | cryptsetup luksFormat --type luks1 --pbkdf-force-iterations 1000 "$device"
    [ -e "/dev/mapper/$disk" ] || echo key | cryptsetup open "$device" "$disk"
    device=/dev/mapper/$disk
  fi
  blkid --probe "$device" || mkfs.ext4 -q "$device"
  mount "$device" "$staging"
  ;;
unstage)
  ! mountpoint -q "$staging" || umount "$staging"
  [ ! -e "/dev/mapper/$disk" ] || cryptsetup close "$disk"
  [ ! -e "$device" ] || iscsiadm --mode node --targetname "$target" --portal $portal --logout
  ;;
publish) mkdir -p "$path" && { mountpoint -q "$path" || mount --bind "$staging" "$path"; } ;;
unpublish) ! mountpoint -q "$path" || umount "$path" ;;
grow)
  iscsiadm --mode node --targetname "$target" --portal $portal --rescan
  resize2fs "$(readlink -f "$device")"
  ;;
esac
