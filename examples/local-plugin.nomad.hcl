# Pannier's built-in CSI plugin. Volumes can move between nodes that share `dir`.

variable "binary" {
  type    = string
  default = "/usr/local/bin/pannier"
}

variable "dir" {
  type    = string
  default = "/var/lib/pannier-volumes"
}

job "local-plugin" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.binary
        args    = ["plugin", "local", "-dir", var.dir, "-node-id", "${node.unique.id}"]
      }

      csi_plugin {
        id   = "local"
        type = "monolith"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
