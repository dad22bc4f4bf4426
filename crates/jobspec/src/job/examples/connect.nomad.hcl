# Two services that reach each other through Consul's service mesh. The nodes
# need Consul, with Connect and its gRPC port, and the CNI plugins.
job "mesh" {
  group "cache" {
    network {
      mode = "bridge"
    }

    service {
      name = "cache"
      port = "6379"

      connect {
        sidecar_service {}
      }
    }

    task "redis" {
      driver = "docker"

      config {
        image = "redis:7"
      }
    }
  }

  group "caller" {
    network {
      mode = "bridge"
    }

    service {
      name = "caller"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "cache"
              local_bind_port  = 6379
            }
          }
        }
      }
    }

    task "ping" {
      driver = "docker"

      config {
        image   = "redis:7"
        command = "sh"
        args    = ["-c", "while sleep 5; do redis-cli ping; done"]
      }
    }
  }
}
