# Prometheus from the node's own package, with Pannier's alert rules. See docs/recipes/prometheus.md.

variable "agents" {
  description = "The address and port of every server and node"
  type        = list(string)
}

variable "rules" {
  description = "The alert rules, on the machine that submits the job"
  type        = string
  default     = "/usr/share/pannier/alerts.yml"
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

job "prometheus" {
  group "prometheus" {
    volume "data" {
      type            = "csi"
      source          = "prometheus"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      create {
        plugin_id    = var.plugin
        capacity_min = var.size

        # The task's user, nobody.
        uid = 65534
      }
    }

    network {
      port "http" {
        static = 9090
      }
    }

    task "prometheus" {
      driver = "exec"

      config {
        command = "/usr/bin/prometheus"
        args    = ["--config.file=/local/prometheus.yml", "--storage.tsdb.path=/data"]
      }

      template {
        destination = "local/prometheus.yml"
        data        = <<-YAML
          global: { scrape_interval: 15s, evaluation_interval: 15s }
          rule_files: [alerts.yml]
          scrape_configs:
            - job_name: pannier
              metrics_path: /v1/metrics
              params: { format: [prometheus] }
              scheme: https
              tls_config: { ca_file: /secrets/ca.pem, server_name: localhost }
              authorization: { credentials_file: /secrets/token }
              static_configs: [{ targets: ${jsonencode(var.agents)} }]
        YAML
      }

      # The rules' own braces are for Prometheus.
      template {
        destination     = "local/alerts.yml"
        data            = file(var.rules)
        left_delimiter  = "[[["
        right_delimiter = "]]]"
      }

      template {
        destination = "secrets/ca.pem"
        data        = "{{ with nomadVar \"nomad/jobs/prometheus\" }}{{ .authority }}{{ end }}"
      }

      template {
        destination = "secrets/token"
        data        = "{{ with nomadVar \"nomad/jobs/prometheus\" }}{{ .token }}{{ end }}"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}
