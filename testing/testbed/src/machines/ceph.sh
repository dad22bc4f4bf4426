# Starts a Ceph of one node in the current directory. `ceph.rs` sets `address` and `id`.

cat > ceph.conf <<END
[global]
fsid = $id
mon host = [v2:$address:3300,v1:$address:6789]
public network = $address/24
keyring = $PWD/keyring
run dir = $PWD
log file = $PWD/\$name.log
crash dir = $PWD/crash
mon cluster log file = $PWD/cluster.log
mon data = $PWD/mon
mgr data = $PWD/mgr
mds data = $PWD/mds
osd data = $PWD/osd
mgr initial modules = volumes rbd_support
mon allow pool size one = true
osd pool default size = 1
osd pool default pg num = 8
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
bluestore block create = true
bluestore block size = 4G
END

ceph-authtool --create-keyring keyring --gen-key -n mon. --cap mon 'allow *'
for name in client.admin mgr.a mds.a osd.0; do
  ceph-authtool keyring --gen-key -n $name --cap mon 'allow *' --cap osd 'allow *' --cap mds 'allow *' --cap mgr 'allow *'
done
mkdir mon mgr mds osd
monmaptool --create --fsid "$id" --addv a "[v2:$address:3300,v1:$address:6789]" map
ceph-mon --mkfs -i a --monmap map --keyring keyring
ceph-mon -i a
ceph-mgr -i a

ceph osd new "$id"
ceph-osd -i 0 --mkfs --osd-uuid "$id"
ceph-osd -i 0

for pool in rbd files files-metadata; do ceph osd pool create $pool; done
rbd pool init rbd
ceph fs new files files-metadata files
ceph-mds -i a
until ceph fs subvolumegroup create files csi; do sleep 1; done

# The rights that ceph-csi's manual asks for, and those to fence.
ceph auth get-or-create client.csi mon 'profile rbd, allow r fsname=files, allow command "osd blocklist"' \
  mgr 'allow rw' mds 'allow *' \
  osd 'profile rbd pool=rbd, allow rw tag cephfs metadata=files, allow rw tag cephfs data=files'
