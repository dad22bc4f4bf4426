# Kubernetes' iSCSI driver. It only mounts LUNs that exist: see iscsi.volume.hcl.
# Each node needs open-iscsi, and `volumes { enabled = true }` for Docker.

variable "image" {
  type    = string
  default = "gcr.io/k8s-staging-sig-storage/iscsiplugin:canary"
}

job "iscsi-plugin" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image        = var.image
        args         = ["--endpoint=${CSI_ENDPOINT}", "--nodeid=${node.unique.name}"]
        privileged   = true
        network_mode = "host"
        pid_mode     = "host"

        volumes = [
          "local/iscsiadm:/sbin/iscsiadm:ro",
          # The driver remembers its sessions there.
          "/run/iscsi.csi.k8s.io:/var/run/iscsi.csi.k8s.io",
        ]
      }

      # Only the node's own iscsiadm is sure to match its iscsid. A mount of the node's root would do too, but the
      # driver would then see each volume twice, and never log out.
      template {
        destination = "local/iscsiadm"
        perms       = "755"
        data        = <<-EOF
          #!/bin/sh
          exec nsenter -t 1 -m iscsiadm "$@"
        EOF
      }

      csi_plugin {
        id   = "iscsi"
        type = "node"
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }
  }
}
