# A job that tidies a database every night. See docs/recipes/nightly.md.

job "nightly" {
  type = "batch"

  periodic {
    crons            = ["30 2 * * *"]
    time_zone        = "UTC"
    prohibit_overlap = true
  }

  group "vacuum" {
    wait_for = ["postgres"]

    # A failure is reported at once, and the next night tries again.
    restart {
      attempts = 0
    }
    reschedule {
      attempts = 0
    }

    task "vacuum" {
      driver = "exec"

      config {
        command = "/usr/bin/vacuumdb"
        args    = ["--all", "--analyze", "--username=postgres"]
      }

      template {
        destination = "secrets/postgres.env"
        env         = true
        change_mode = "noop"
        data        = <<-ENV
          {{ range nomadService "postgres" }}
          PGHOST={{ .Address }}
          PGPORT={{ .Port }}
          {{ end }}
          PGPASSWORD={{ with nomadVar "nomad/jobs/nightly" }}{{ .password | toJSON }}{{ end }}
        ENV
      }
    }
  }
}
