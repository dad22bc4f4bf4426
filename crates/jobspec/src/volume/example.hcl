# `pannier volume create` has the plugin make this disk. To use one that exists,
# set external_id and run `pannier volume register`.
type      = "csi"
id        = "data"
plugin_id = "local"

# To expand the disk, raise this and submit the file again.
capacity_min = "1GiB"

# One block for each way in which jobs may use it.
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type     = "ext4"
  mount_flags = ["noatime"]
}

# A new disk can start from a snapshot or from another disk, by the provider's ID.
# snapshot_id = "..."
# clone_id    = "..."

# Who owns its top directory.
# uid  = 1000
# gid  = 1000
# mode = "0750"

# The plugin's secrets are the items of this variable.
# secrets_variable = "storage/credentials"

# parameters {
#   type = "fast"
# }

# topology_request {
#   required {
#     topology {
#       segments {
#         zone = "a"
#       }
#     }
#   }
# }

# snapshot_schedule {
#   cron = "0 3 * * *"
#   keep = 7
# }
