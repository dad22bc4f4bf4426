# Builds an image of one layer in the current directory, and pushes it. `registry.rs` sets the variables.

mkdir -p tree/usr/bin tree/usr/sbin tree/usr/lib tree/usr/lib64 tree/etc tree/run tree/var tree/tmp
chmod 1777 tree/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 tree
ln -s ../run tree/var/run
tree=$PWD/tree

(cd "$system" && cp -a --parents etc/passwd etc/group usr/bin/busybox $files "$tree")
(cd tree && sh -euc "$additions")
for name in $(tree/usr/bin/busybox --list); do
  [ -e "tree/usr/bin/$name" ] || [ -e "tree/usr/sbin/$name" ] || ln -s busybox "tree/usr/bin/$name"
done

# Libraries are looked up in the machines' system, with the tree beside it.
unshare --mount sh -euc 'mount --bind "$1" "$0/mnt"
  chroot "$0" find /mnt -type f "(" -perm -u+x -o -name "*.so*" ")" -exec ldd {} + || true' "$system" "$tree" 2>/dev/null |
  sed -nE 's|.*=> (/usr)?(/lib/[^ ]*) .*|usr\2|p' | sort -u > libraries
(cd "$system" && xargs -r cp --dereference --parents --no-clobber -t "$tree") < libraries
cp "$system"/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 tree/usr/lib64

digest() { echo "sha256:$(sha256sum < "$1" | cut -d ' ' -f 1)"; }
describe() { echo "{\"mediaType\": \"application/vnd.$1\", \"digest\": \"$(digest "$2")\", \"size\": $(stat -c %s "$2")}"; }
ask() { curl --silent --show-error --fail-with-body --user "$login" "$@"; }

# An emulated processor would spend most of a pull on unpacking a compressed layer.
tar -C tree -cf layer .
cat > config <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["$(digest layer)"]},
 "config": {"Entrypoint": $entrypoint, "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"]}}
END
for blob in layer config; do
  place=$(ask --request POST --write-out '%header{location}' "$repository/blobs/uploads/")
  ask --upload-file "$blob" "$place&digest=$(digest "$blob")"
done
cat > manifest <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": $(describe oci.image.config.v1+json config), "layers": [$(describe oci.image.layer.v1.tar layer)]}
END
ask --upload-file manifest --header 'Content-Type: application/vnd.oci.image.manifest.v1+json' "$repository/manifests/1"
rm -r tree layer
