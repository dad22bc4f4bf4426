# Kubernetes' NFS driver. Each volume is a directory of an export: see nfs.volume.hcl.

variable "image" {
  type    = string
  default = "registry.k8s.io/sig-storage/nfsplugin:v4.13.4"
}

job "nfs-plugin" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image      = var.image
        args       = ["--endpoint=${CSI_ENDPOINT}", "--nodeid=${node.unique.name}"]
        privileged = true
        # A mount keeps the network that it was made in, and has to outlive the container.
        network_mode = "host"
      }

      csi_plugin {
        id   = "nfs"
        type = "monolith"
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }
  }
}
