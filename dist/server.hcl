# One of three servers. Copy it to /etc/pannier, and put in the servers' addresses.

data_dir = "/var/lib/pannier"

server {
  enabled          = true
  bootstrap_expect = 3

  # A disk whose storage has no fence stays with a lost virtual machine. If yours
  # are never paused, this lets it move. Otherwise add a `power_fence`.
  # default_fencing = "lease"

  server_join {
    retry_join = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
  }
}

acl {
  enabled = true
}

tls {
  http = true
  rpc  = true

  ca_file   = "/etc/pannier/tls/nomad-agent-ca.pem"
  cert_file = "/etc/pannier/tls/global-server-nomad.pem"
  key_file  = "/etc/pannier/tls/global-server-nomad-key.pem"

  verify_server_hostname = true
}

telemetry {
  prometheus_metrics = true
}
