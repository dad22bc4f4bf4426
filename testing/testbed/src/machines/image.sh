# Builds an image in the current directory, pushes it, and prints the tag of its lower layer.
# `registry.rs` sets the variables.

mkdir -p tree/usr/bin tree/usr/sbin tree/usr/lib tree/usr/lib64 tree/etc tree/run tree/var tree/tmp
chmod 1777 tree/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 tree
ln -s ../run tree/var/run
tree=$PWD/tree

(cd "$system" && cp -a --parents etc/passwd etc/group usr/bin/busybox $files "$tree")
[ -z "$program" ] || cp "$program" tree/program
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
upload() {
  place=$(ask --request POST --write-out '%header{location}' "$repository/blobs/uploads/")
  ask --upload-file "$1" "$place&digest=$(digest "$1")"
}

# Pushes an image of these layers, which are there already, under a tag.
push() {
  tag=$1
  shift
  digests= descriptions=
  for layer; do
    digests="${digests:+$digests,}\"$(digest "$layer")\""
    descriptions="${descriptions:+$descriptions,}$(describe oci.image.layer.v1.tar "$layer")"
  done
  cat > config <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [$digests]},
 "config": {"Entrypoint": $entrypoint, "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"]}}
END
  upload config
  cat > manifest <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": $(describe oci.image.config.v1+json config), "layers": [$descriptions]}
END
  ask --upload-file manifest --header 'Content-Type: application/vnd.oci.image.manifest.v1+json' "$repository/manifests/$tag"
}

# The same files give the same layer. It is not compressed, to spare the emulated processor.
tar -C tree --sort=name --mtime="$system" --clamp-mtime -cf base .
tar -cf top libraries
upload base
upload top
base_tag=$(digest base | cut -c 8-20)
push "$base_tag" base
push 1 base top
rm -r tree base
echo "$base_tag"
