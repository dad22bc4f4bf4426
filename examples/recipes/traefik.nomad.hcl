# Traefik on ports 80 and 443 of every node. See docs/recipes/web.md.

variable "binary" {
  description = "Traefik 3, on every node"
  type        = string
  default     = "/usr/local/bin/traefik"
}

job "traefik" {
  type = "system"

  group "traefik" {
    network {
      port "http" {
        static = 80
      }
      port "https" {
        static = 443
      }
    }

    task "traefik" {
      driver = "exec"

      config {
        command = var.binary
        args = [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.http.address=:80",
          "--entryPoints.http.http.redirections.entryPoint.to=https",
          "--entryPoints.https.address=:443",
          "--entryPoints.https.http.tls=true",
          "--providers.file.filename=/local/tls.yml",
          "--providers.nomad.endpoint.address=unix:///secrets/api.sock",
          "--providers.nomad.exposedByDefault=false",
          "--providers.nomad.refreshInterval=2s",
        ]
      }

      # It reads the services as itself, through the task's own socket.
      identity {
        env = true
      }

      template {
        destination = "local/tls.yml"
        data        = "tls: { certificates: [{ certFile: /secrets/site.pem, keyFile: /secrets/site.pem }] }"
      }

      template {
        destination = "secrets/site.pem"
        rolling     = true
        data        = <<-PEM
          {{ with nomadVar "nomad/jobs/traefik" }}{{ .certificate }}
          {{ .key }}{{ end }}
        PEM
      }
    }
  }
}
