# pannier var put ceph/cephfs adminID=csi adminKey=KEY
# pannier volume create -var cluster_id=$(ceph fsid) cephfs.volume.hcl

variable "cluster_id" {
  type = string
}

variable "file_system" {
  type    = string
  default = "cephfs"
}

type             = "csi"
id               = "data"
plugin_id        = "ceph-cephfs"
capacity_min     = "1GiB"
secrets_variable = "ceph/cephfs"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

parameters {
  clusterID = var.cluster_id
  fsName    = var.file_system
}
