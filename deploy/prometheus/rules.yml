# The health of the service. Alerts about traffic go from the sidecar straight to Alertmanager.
groups:
  - name: densewatch
    rules:
      - alert: DensewatchDown
        expr: up{job="densewatch"} == 0 or absent(up{job="densewatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar cannot be scraped. Check that it runs and that Prometheus has its read token.

      - alert: DensewatchSidecarStale
        expr: densewatch_sidecar_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store what is new, and misses alerts. /readyz says why."

      - alert: DensewatchPartitionsUnwatched
        expr: sum by (topic) (max by (topic, state) (densewatch_partitions{state=~"stale|missing"})) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} are stale or missing. See /v1/partitions."

      - alert: DensewatchStalled
        expr: max by (topic) (densewatch_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Work on {{ $labels.topic }} makes no progress. /v1/status says what it waits for."

      - alert: DensewatchMostlyRejected
        expr: >
          sum by (topic) (rate(densewatch_records_total{outcome="rejected"}[5m]))
          / sum by (topic) (rate(densewatch_records_total{outcome!="skipped"}[5m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Most records of {{ $labels.topic }} are rejected. /v1/rejected says why."

      - alert: DensewatchNoRecords
        # A topic that has never had a record has not gone quiet: its producers are yet to be set up.
        expr: >
          sum by (topic) (rate(densewatch_records_total{outcome="accepted"}[10m])) == 0
          and sum by (topic) (densewatch_records_total) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No usable record has reached {{ $labels.topic }} for 20 minutes. Check its producers."

      - alert: DensewatchFallingBehind
        # More than a minute's work is waiting, and the backlog is growing.
        expr: >
          sum by (topic) (densewatch_lag_messages) > 60 * sum by (topic) (rate(densewatch_messages_total[5m]))
          and sum by (topic) (deriv(densewatch_lag_messages[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The workers cannot keep up with {{ $labels.topic }}. Add workers or partitions."

      - alert: DensewatchCheckpointsFailing
        expr: sum by (topic) (increase(densewatch_checkpoint_failures_total[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints of {{ $labels.topic }} fail. The worker's log names the cause."

      - alert: DensewatchRebalancingOften
        expr: sum by (topic) (increase(densewatch_rebalances_total[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Partitions of {{ $labels.topic }} keep moving. Look for a worker that crashes or stalls."

      - alert: DensewatchStillWarmingUp
        expr: min by (topic) (densewatch_warm_up_ratio) < 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "A partition of {{ $labels.topic }} cannot alert yet. /v1/partitions says what it waits for."

      - alert: DensewatchAlertsUndelivered
        expr: increase(densewatch_alertmanager_deliveries_total{outcome="failed"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver to an Alertmanager. Its log names which."
