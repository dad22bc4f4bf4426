# ceph-csi. Run it with -var type=rbd for ceph-rbd.volume.hcl, and with -var type=cephfs for cephfs.volume.hcl.

variable "type" {
  type    = string
  default = "rbd"
}

variable "cluster_id" {
  description = "What `ceph fsid` prints"
  type        = string
}

variable "monitors" {
  description = "Such as [\"192.0.2.1:6789\"]"
  type        = list(string)
}

variable "image" {
  type    = string
  default = "quay.io/cephcsi/cephcsi:v3.13.0"
}

job "ceph-plugin" {
  id   = "ceph-${var.type}-plugin"
  name = "ceph-${var.type}-plugin"
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image = var.image
        args = [
          "--type=${var.type}",
          "--drivername=${var.type}.csi.ceph.com",
          "--controllerserver",
          "--nodeserver",
          "--endpoint=${CSI_ENDPOINT}",
          "--csi-addons-endpoint=unix:///csi/csi-addons.sock",
          "--nodeid=${node.unique.name}",
        ]
        privileged = true
        # A mount keeps the network that it was made in, and has to outlive the container.
        network_mode = "host"

        # The driver loads the kernel's modules, which takes `volumes { enabled = true }` on the node.
        volumes = [
          "local/config.json:/etc/ceph-csi-config/config.json:ro",
          "/lib/modules:/lib/modules:ro",
        ]

        mount {
          type   = "tmpfs"
          target = "/tmp/csi/keys"
        }
      }

      template {
        destination = "local/config.json"
        data        = jsonencode([{ clusterID = var.cluster_id, monitors = var.monitors }])
      }

      csi_plugin {
        id   = "ceph-${var.type}"
        type = "monolith"
      }

      resources {
        cpu    = 100
        memory = 512
      }
    }
  }
}
