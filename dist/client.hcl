# A node. Copy it to /etc/pannier, and put in the servers' addresses.

data_dir = "/var/lib/pannier"

client {
  enabled = true
  servers = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]

  # For the system and the agent.
  reserved {
    cpu    = 250
    memory = 512
  }
}

plugin "docker" {
  config {
    # CSI node plugins need it. Anyone who may submit a job can then be root on this machine.
    allow_privileged = true
  }
}

plugin "raw_exec" {
  config {
    # The `local` plugin's job needs it. It too lets a job be root on this machine.
    enabled = true
  }
}

acl {
  enabled = true
}

tls {
  http = true
  rpc  = true

  ca_file   = "/etc/pannier/tls/nomad-agent-ca.pem"
  cert_file = "/etc/pannier/tls/global-client-nomad.pem"
  key_file  = "/etc/pannier/tls/global-client-nomad-key.pem"

  verify_server_hostname = true
}

telemetry {
  prometheus_metrics         = true
  publish_node_metrics       = true
  publish_allocation_metrics = true
}
