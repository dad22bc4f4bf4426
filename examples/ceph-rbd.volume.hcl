# pannier var put ceph/rbd userID=csi userKey=KEY
# pannier volume create -var cluster_id=$(ceph fsid) ceph-rbd.volume.hcl

variable "cluster_id" {
  type = string
}

variable "pool" {
  type    = string
  default = "rbd"
}

type             = "csi"
id               = "data"
plugin_id        = "ceph-rbd"
capacity_min     = "1GiB"
secrets_variable = "ceph/rbd"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

# The driver has no default.
mount_options {
  fs_type = "ext4"
}

parameters {
  clusterID     = var.cluster_id
  pool          = var.pool
  imageFeatures = "layering"
}
