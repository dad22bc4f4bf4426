type         = "csi"
id           = "ledger"
plugin_id    = "local"
capacity_min = "64MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
