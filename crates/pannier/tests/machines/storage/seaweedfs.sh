# The calls of a stand-in for SeaweedFS's driver: a directory for each disk, served by a FUSE daemon that is the
# plugin's own child, and so dies with it.

filer=10.77.0.1:8888

ask_filer() {
  printf '%s %s HTTP/1.0\r\nContent-Length: 0\r\n\r\n' "$1" "$2" | busybox nc -w 30 "${filer%:*}" "${filer#*:}" |
    grep -q '^HTTP/1.. 20'
}
is_mounted() { grep -qF " $1 " /proc/self/mountinfo; }

case $1 in
create) ask_filer POST "/disks/$disk/" ;;
delete) ask_filer DELETE "/disks/$disk?recursive=true" ;;
expand | grow) ;;
stage)
  is_mounted "$staging" && exit
  /shared/bin/weed mount -filer=$filer -filer.path="/disks/$disk" -dir="$staging" -umask=000 &
  until is_mounted "$staging"; do
    kill -0 $!
    sleep 0.2
  done
  ;;
unstage) ! is_mounted "$staging" || umount "$staging" ;;
publish) is_mounted "$path" || { mkdir -p "$path" && mount --bind "$staging" "$path"; } ;;
unpublish) ! is_mounted "$path" || umount "$path" ;;
*) exit 1 ;;
esac
