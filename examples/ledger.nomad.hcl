# Appends numbered entries to a file on its volume, and says so only once each is on the disk.

variable "edition" {
  type    = string
  default = "1"
}

job "ledger" {
  group "ledger" {
    volume "data" {
      type            = "csi"
      source          = "ledger"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "ledger" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOF
          trap exit INT
          touch /data/ledger
          entries=$(wc -l < /data/ledger)
          echo "found $entries"
          while :; do
            entries=$((entries + 1))
            echo "entry $entries by edition $EDITION" >> /data/ledger && sync /data/ledger || exit 1
            echo "wrote $entries"
            sleep 0.1
          done
        EOF
        ]
      }

      env {
        EDITION = var.edition
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
