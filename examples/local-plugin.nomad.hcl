# Pannier's built-in CSI plugin. A volume moves between nodes that share `dir`, and otherwise keeps its job on its node.

variable "binary" {
  description = "A path, or a name on the agent's PATH"
  type        = string
  default     = "pannier"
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
