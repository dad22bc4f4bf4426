# Alert rules for Prometheus. docs/monitoring.md explains the metrics.
groups:
  - name: pannier
    rules:
      - alert: PannierNoLeader
        expr: max(pannier_raft_is_leader) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No server leads, so nothing is scheduled and tasks on lease volumes freeze.

      - alert: PannierServerDown
        expr: min(nomad_nomad_autopilot_healthy) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A server does not answer. `pannier server members` names it.

      - alert: PannierNodeLost
        expr: max(pannier_nodes_lost) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} of the nodes are lost. `pannier node purge` forgets one that is gone for good."

      - alert: PannierTasksFrozen
        expr: pannier_client_frozen_tasks > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Node {{ $labels.node_id }} has no lease, and has frozen {{ $value }} of its tasks."

      - alert: PannierFenceNeeded
        expr: max(pannier_wait_oldest_seconds{cause="operator-fence"}) > 60
        labels: { severity: critical }
        annotations:
          summary: A disk waits for `pannier node fence`. `pannier doctor` says which.

      # The causes that are left out are the jobs' own affairs, or have an alert of their own.
      - alert: PannierLongWait
        expr: >-
          max by (cause) (pannier_wait_oldest_seconds{
            cause!~"operator-fence|attempts-spent|deployment|deployment-failed|reschedule|drain|node-down|expansion"
          }) > 600
        labels: { severity: warning }
        annotations:
          summary: "A wait with the cause {{ $labels.cause }} is {{ $value | humanizeDuration }} old. `pannier explain` says why."

      # Every server counts the same fences.
      - alert: PannierDiskFenced
        expr: max by (kind) (increase(pannier_fences_total[10m])) > 0
        labels: { severity: info }
        annotations:
          summary: "A disk was taken from a lost node, with a fence of the kind {{ $labels.kind }}."

      - alert: PannierSlowFailover
        expr: max(increase(pannier_failover_seconds_sum[1h]) / (increase(pannier_failover_seconds_count[1h]) > 0)) > 120
        labels: { severity: warning }
        annotations:
          summary: Failovers took over two minutes on average. pannier_failover_phase_seconds shows where.

      - alert: PannierPluginUnhealthy
        expr: max by (plugin, role) (pannier_plugin_expected - pannier_plugin_healthy) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Plugin {{ $labels.plugin }} lacks {{ $value }} of its {{ $labels.role }} tasks."

      - alert: PannierPluginCallsFail
        expr: sum by (plugin, call) (increase(pannier_csi_errors_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Plugin {{ $labels.plugin }} keeps failing to {{ $labels.call }}."

      - alert: PannierVolumeNearlyFull
        expr: >-
          max by (namespace, volume) (
            pannier_volume_used_bytes / (pannier_volume_used_bytes + pannier_volume_available_bytes) >= 0.85
            or pannier_volume_inodes_used / (pannier_volume_inodes > 0) >= 0.85
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} is {{ $value | humanizePercentage }} full."

      - alert: PannierCopyMissing
        expr: max by (namespace, volume) (pannier_volume_copies_wanted - pannier_volume_copies_up_to_date) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} lacks an up-to-date copy. `pannier explain volume` says why."

      - alert: PannierBackupFailed
        expr: max by (of, namespace, volume) (pannier_backup_failed) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The latest backup of {{ or $labels.volume "the servers" }} has failed. `pannier doctor` says why.'

      - alert: PannierBackupOverdue
        expr: max by (of, namespace, volume) (pannier_backup_overdue) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A backup of {{ or $labels.volume "the servers" }} is overdue. `pannier doctor` says why.'

      - alert: PannierCertificateExpiring
        expr: pannier_certificate_overdue == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} nears its end. `pannier doctor` says what to do."

      - alert: PannierMetricsWithheld
        expr: max(pannier_metrics_withheld) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Scrapes have no token with operator:read, so the alerts about tasks and volumes cannot fire.
