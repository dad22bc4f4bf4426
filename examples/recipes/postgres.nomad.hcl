# PostgreSQL from the node's own package, with a backup every night. See docs/recipes/postgres.md.

variable "bin" {
  description = "The directory of PostgreSQL's programs on every node"
  type        = string
  default     = "/usr/lib/postgresql/15/bin"
}

variable "plugin" {
  description = "The CSI plugin that makes the volume"
  type        = string
  default     = "replicated"
}

variable "size" {
  type    = string
  default = "10GiB"
}

job "postgres" {
  group "postgres" {
    volume "data" {
      type            = "csi"
      source          = "postgres"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      create {
        plugin_id    = var.plugin
        capacity_min = var.size

        # The task's user, nobody.
        uid = 65534

        backup {
          cron        = "0 3 * * *"
          keep_daily  = 7
          keep_weekly = 8
          before      = "checkpoint"
        }
      }
    }

    network {
      port "sql" {
        static = 5432
      }
    }

    service {
      provider = "nomad"
      name     = "postgres"
      port     = "sql"

      check {
        type     = "tcp"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "postgres" {
      driver = "exec"

      # Its fast shutdown, which does not wait for clients.
      kill_signal  = "SIGINT"
      kill_timeout = "30s"

      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          if [ ! -d $PGDATA ]; then
            rm -rf $PGDATA.new
            ${var.bin}/initdb --pgdata=$PGDATA.new --username=postgres --pwfile=/secrets/password \
              --auth-local=trust --encoding=UTF8 --locale=C.UTF-8
            echo 'host all all all scram-sha-256' >> $PGDATA.new/pg_hba.conf
            sed -i '/^host.*trust$/d' $PGDATA.new/pg_hba.conf
            mv $PGDATA.new $PGDATA
          fi
          exec ${var.bin}/postgres -h '*' -k /tmp
        SCRIPT
        ]
      }

      env {
        PGDATA = "/data/postgres"
      }

      template {
        destination = "secrets/password"
        data        = "{{ with nomadVar \"nomad/jobs/postgres\" }}{{ .password }}{{ end }}"
        change_mode = "noop"
      }

      # It leaves a restored database less of its log to replay.
      action "checkpoint" {
        command = "${var.bin}/psql"
        args    = ["--host=/tmp", "--username=postgres", "--command=CHECKPOINT"]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
