# Runs a server and a node of the binary $1 under first_calls.c: bare, and then with TLS and ACLs.
# It expects network and PID namespaces of its own, and writes to the working directory.
set -eu
pannier=$1
cgroup=$(basename "$PWD")
trap 'find /sys/fs/cgroup -depth -type d -path "*/$cgroup*" -delete' EXIT
cc -O1 -shared -fPIC -o first_calls.so first_calls.c
ip link set lo up
"$pannier" tls ca create

agent() { # role, secure, first port, the role's settings
  [ -e "global-$1-nomad.pem" ] || "$pannier" tls cert create "-$1"
  cat > "$1.hcl" <<EOF
data_dir  = "$PWD/$1-$2"
bind_addr = "127.0.0.1"
ports {
  http = $3
  rpc  = $(($3 + 1))
  serf = $(($3 + 2))
}
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
acl { enabled = $2 }
tls {
  http      = $2
  rpc       = $2
  ca_file   = "nomad-agent-ca.pem"
  cert_file = "global-$1-nomad.pem"
  key_file  = "global-$1-nomad-key.pem"
}
$1 {
  enabled = true
  $4
}
EOF
  LD_PRELOAD=./first_calls.so "$pannier" agent -config "$1.hcl" &
}

for secure in false true; do
  agent server $secure 4646 'bootstrap_expect = 1'
  server=$!
  agent client $secure 5646 "servers = [\"127.0.0.1\"]
    network_interface = \"lo\"
    cgroup_parent = \"$cgroup\""
  node=$!
  sleep 70 # long enough for what is done once a minute
  if $secure; then
    export NOMAD_ADDR=https://127.0.0.1:4646 NOMAD_CACERT=nomad-agent-ca.pem
    NOMAD_TOKEN=$("$pannier" acl bootstrap | sed -n 's/^Secret ID *= *//p')
    export NOMAD_TOKEN
  fi
  "$pannier" node status | grep -w ready
  kill -KILL $node $server
  wait
done
