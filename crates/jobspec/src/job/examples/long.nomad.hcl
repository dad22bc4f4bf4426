# Run this file with `pannier job run`, and see what a change would do with
# `pannier job plan`.

# Give a variable another value with -var image=redis:8.
variable "image" {
  type    = string
  default = "redis:7"
}

job "example" {
  # A "service" is kept running, and a "batch" job runs until it succeeds.
  # "system" and "sysbatch" do the same on every node.
  type = "service"

  # Where the job may run. A name may contain *.
  datacenters = ["*"]

  # Only nodes that meet every constraint are used.
  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  # How a new version replaces the old one.
  update {
    # One allocation at a time. Each must stay up for 10s within 3m.
    max_parallel     = 1
    min_healthy_time = "10s"
    healthy_deadline = "3m"

    # Set this to go back to the last good version when an update fails.
    auto_revert = false
  }

  # The tasks of a group run on one node. Each copy is an allocation.
  group "cache" {
    count = 1

    # The node picks a free port and forwards it to 6379 in the container.
    # Add `static = 6379` to choose it yourself.
    network {
      port "db" {
        to = 6379
      }
    }

    # A task that fails is restarted where it is. When the attempts are used
    # up, the allocation fails and a new one is placed.
    restart {
      attempts = 2
      interval = "30m"
      delay    = "15s"
      mode     = "fail"
    }

    # Room for logs and scratch files, in MB. It does not outlive the node.
    ephemeral_disk {
      size = 300
    }

    # Data that must follow the group to another node belongs on a volume.
    # Make one with `pannier volume create`, then uncomment this block and
    # the volume_mount below.
    #
    # volume "data" {
    #   type            = "csi"
    #   source          = "redis-data"
    #   access_mode     = "single-node-writer"
    #   attachment_mode = "file-system"
    # }

    task "redis" {
      # The other drivers are "exec" and "raw_exec".
      driver = "docker"

      # Each driver has its own keys.
      config {
        image = var.image
        ports = ["db"]
      }

      # The node fills in references such as this one.
      env {
        INSTANCE = "cache-${NOMAD_ALLOC_INDEX}"
      }

      # volume_mount {
      #   volume      = "data"
      #   destination = "/data"
      # }

      # In MHz and MB. The task is placed only where these are free.
      resources {
        cpu    = 500
        memory = 256
      }

      # How long the task has to exit before it is killed.
      kill_timeout = "10s"
    }
  }
}
