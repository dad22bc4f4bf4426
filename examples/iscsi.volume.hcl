# pannier volume register -var portal=192.0.2.5:3260 -var target=iqn.2003-01.example.nas:data iscsi.volume.hcl
# The driver makes a file system on a LUN that has none.

variable "portal" {
  type = string
}

variable "target" {
  type = string
}

type        = "csi"
id          = "data"
plugin_id   = "iscsi"
external_id = var.target

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

context {
  targetPortal   = var.portal
  portals        = "[]"
  iqn            = var.target
  lun            = "0"
  iscsiInterface = "default"
  discovery      = "true"
}
