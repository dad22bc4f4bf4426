# pannier volume create -var server=192.0.2.5 -var share=/srv/nfs nfs.volume.hcl

variable "server" {
  type = string
}

variable "share" {
  description = "An export with no_root_squash"
  type        = string
}

type         = "csi"
id           = "data"
plugin_id    = "nfs"
capacity_min = "1GiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

parameters {
  server = var.server
  share  = var.share
}
