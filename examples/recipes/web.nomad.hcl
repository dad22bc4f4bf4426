# A web app that a drain never leaves short. See docs/recipes/web.md.

variable "host" {
  description = "The name under which Traefik serves it"
  type        = string
}

job "web" {
  group "web" {
    count = 2

    migrate {
      start_first = true
    }

    network {
      port "http" {}
    }

    # Traefik stops sending requests before the task is stopped.
    shutdown_delay = "5s"

    service {
      provider = "nomad"
      name     = "web"
      port     = "http"
      tags     = ["traefik.enable=true", "traefik.http.routers.web.rule=Host(`${var.host}`)"]

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "web" {
      driver = "exec"

      config {
        command = "/bin/busybox"
        args    = ["httpd", "-f", "-p", "${NOMAD_PORT_http}", "-h", "/local"]
      }

      template {
        destination = "local/index.html"
        data        = "Hello from {{ env \"node.unique.name\" }}\n"
      }
    }
  }
}
