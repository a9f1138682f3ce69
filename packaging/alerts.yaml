# Prometheus alert rules. Add this file to rule_files, and name the scrape job `penstock`.
groups:
  - name: penstock
    rules:
      - alert: PenstockRunnerDown
        expr: up{job="penstock"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The runner at {{ $labels.instance }} does not respond; penstock status shows whether its task failed."
      - alert: PenstockTargetDown
        expr: max by (task) (penstock_target_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No runner of task {{ $labels.task }} can read the target."
      - alert: PenstockNotReplicating
        expr: max by (task, state) (penstock_state{state=~"retrying|stopped|failed"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} is {{ $labels.state }}; penstock status shows the cause."
      - alert: PenstockTableBlocked
        expr: max by (task) (penstock_blocked_tables) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} has {{ $value }} blocked tables; penstock status shows the cause."
      - alert: PenstockLagHigh
        expr: min by (task) (penstock_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} is {{ $value | humanizeDuration }} behind its source."
      - alert: PenstockDrift
        expr: max by (task) (increase(penstock_drift_rows_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Another client has changed rows of task {{ $labels.task }} on the target; run penstock verify."
