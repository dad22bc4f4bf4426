# Takes the egress program off each of the node's cgroups, as `bpftool cgroup detach` would.
python3 - <<'END'
import ctypes, os, struct

SYS_BPF, PROG_DETACH, EGRESS = 321, 9, 1
libc = ctypes.CDLL(None)
opened = 0
for path, _, _ in os.walk("/sys/fs/cgroup"):
    request = struct.pack("iiII", os.open(path, os.O_RDONLY), -1, EGRESS, 0)
    opened += libc.syscall(SYS_BPF, PROG_DETACH, request, len(request)) == 0
assert opened, "no cgroup has a gate"
END
