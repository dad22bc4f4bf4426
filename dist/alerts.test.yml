# For `promtool test rules`. Each rule is first quiet, and then fires.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'pannier_raft_is_leader{host="s1"}', values: 1x4 0x9 }
      - { series: 'pannier_raft_is_leader{host="s2"}', values: 0x14 }
    alert_rule_test:
      - { alertname: PannierNoLeader, eval_time: 4m }
      - alertname: PannierNoLeader
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No server leads, so nothing is scheduled and tasks on lease volumes freeze."

  - interval: 1m
    input_series:
      - { series: 'nomad_nomad_autopilot_healthy', values: 1 0 0 1 0x9 }
    alert_rule_test:
      - { alertname: PannierServerDown, eval_time: 6m }
      - alertname: PannierServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "A server does not answer. `pannier server members` names it."

  - interval: 1m
    input_series:
      - { series: 'pannier_nodes_lost', values: 0x5 2x9 }
    alert_rule_test:
      - { alertname: PannierNodeLost, eval_time: 7m }
      - alertname: PannierNodeLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "2 of the nodes are lost. `pannier node purge` forgets one that is gone for good."

  - interval: 1m
    input_series:
      - { series: 'pannier_client_frozen_tasks{node_id="a"}', values: 0 3 0 3x5 }
    alert_rule_test:
      - { alertname: PannierTasksFrozen, eval_time: 1m }
      - alertname: PannierTasksFrozen
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, node_id: a }
            exp_annotations:
              summary: "Node a has no lease, and has frozen 3 of its tasks."

  - interval: 1m
    input_series:
      - { series: 'pannier_wait_oldest_seconds{cause="operator-fence"}', values: 0+60x5 }
      - { series: 'pannier_wait_oldest_seconds{cause="holder"}', values: 500x5 }
    alert_rule_test:
      - { alertname: PannierFenceNeeded, eval_time: 1m }
      - alertname: PannierFenceNeeded
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "A disk waits for `pannier node fence`. `pannier doctor` says which."

  - interval: 1m
    input_series:
      - { series: 'pannier_wait_oldest_seconds{cause="retry"}', values: 0+60x15 }
      - { series: 'pannier_wait_oldest_seconds{cause="deployment"}', values: 9000x15 }
    alert_rule_test:
      - { alertname: PannierLongWait, eval_time: 10m }
      - alertname: PannierLongWait
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, cause: retry }
            exp_annotations:
              summary: "A wait with the cause retry is 11m 0s old. `pannier explain` says why."

  - interval: 1m
    input_series:
      - { series: 'pannier_fences_total{kind="lease", host="s1"}', values: 4x5 5x20 }
      - { series: 'pannier_fences_total{kind="lease", host="s2"}', values: 4x5 5x20 }
    alert_rule_test:
      - { alertname: PannierDiskFenced, eval_time: 5m }
      - alertname: PannierDiskFenced
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: info, kind: lease }
            exp_annotations:
              summary: "A disk was taken from a lost node, with a fence of the kind lease."

  - interval: 1m
    input_series:
      - { series: 'pannier_failover_seconds_count', values: 0 1x4 2x5 }
      - { series: 'pannier_failover_seconds_sum', values: 0 9x4 400x5 }
    alert_rule_test:
      - { alertname: PannierSlowFailover, eval_time: 4m }
      - alertname: PannierSlowFailover
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Failovers took over two minutes on average. pannier_failover_phase_seconds shows where."

  - interval: 1m
    input_series:
      - { series: 'pannier_plugin_expected{plugin="ebs", role="node"}', values: 3x30 }
      - { series: 'pannier_plugin_healthy{plugin="ebs", role="node"}', values: 3x10 2x20 }
    alert_rule_test:
      - { alertname: PannierPluginUnhealthy, eval_time: 15m }
      - alertname: PannierPluginUnhealthy
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, plugin: ebs, role: node }
            exp_annotations:
              summary: "Plugin ebs lacks 1 of its node tasks."

  - interval: 1m
    input_series:
      - { series: 'pannier_csi_errors_total{plugin="ebs", call="attach"}', values: 0 7x19 7+15x20 }
    alert_rule_test:
      - { alertname: PannierPluginCallsFail, eval_time: 19m }
      - alertname: PannierPluginCallsFail
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, plugin: ebs, call: attach }
            exp_annotations:
              summary: "Plugin ebs keeps failing to attach."

  - interval: 1m
    input_series:
      - { series: 'pannier_volume_used_bytes{namespace="default", volume="db"}', values: 80x9 90x9 }
      - { series: 'pannier_volume_available_bytes{namespace="default", volume="db"}', values: 20x9 10x9 }
      - { series: 'pannier_volume_inodes_used{namespace="default", volume="mail"}', values: 10x9 99x9 }
      - { series: 'pannier_volume_inodes{namespace="default", volume="mail"}', values: 100x19 }
    alert_rule_test:
      - { alertname: PannierVolumeNearlyFull, eval_time: 9m }
      - alertname: PannierVolumeNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: default, volume: db }
            exp_annotations:
              summary: "Volume db is 90% full."
          - exp_labels: { severity: warning, namespace: default, volume: mail }
            exp_annotations:
              summary: "Volume mail is 99% full."

  - interval: 1m
    input_series:
      - { series: 'pannier_certificate_overdue{instance="n1:4646"}', values: 0x4 1x9 }
      - { series: 'pannier_metrics_withheld{instance="n1:4646"}', values: _x5 1x9 }
    alert_rule_test:
      - { alertname: PannierCertificateExpiring, eval_time: 8m }
      - { alertname: PannierMetricsWithheld, eval_time: 8m }
      - alertname: PannierCertificateExpiring
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "n1:4646" }
            exp_annotations:
              summary: "The certificate of n1:4646 nears its end. `pannier doctor` says what to do."
      - alertname: PannierMetricsWithheld
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Scrapes have no token with operator:read, so the alerts about tasks and volumes cannot fire."

  - interval: 1m
    input_series:
      - { series: 'pannier_volume_copies_wanted{namespace="default",volume="db"}', values: 2x15 }
      - { series: 'pannier_volume_copies_up_to_date{namespace="default",volume="db"}', values: 2 1 1 2 2 1x10 }
    alert_rule_test:
      - { alertname: PannierCopyMissing, eval_time: 8m }
      - alertname: PannierCopyMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: default, volume: db }
            exp_annotations:
              summary: "Volume db lacks an up-to-date copy. `pannier explain volume` says why."

  - interval: 1m
    input_series:
      - { series: 'pannier_backup_failed{of="volume",namespace="default",volume="db"}', values: 0 1 1 0 0 1x10 }
      - { series: 'pannier_backup_overdue{of="servers"}', values: 0x4 1x10 }
    alert_rule_test:
      - { alertname: PannierBackupFailed, eval_time: 8m }
      - { alertname: PannierBackupOverdue, eval_time: 8m }
      - alertname: PannierBackupFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, of: volume, namespace: default, volume: db }
            exp_annotations:
              summary: "The latest backup of db has failed. `pannier doctor` says why."
      - alertname: PannierBackupOverdue
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, of: servers }
            exp_annotations:
              summary: "A backup of the servers is overdue. `pannier doctor` says why."
