# promtool test rules deploy/prometheus/rules.test.yml
# In each case the series of "good" must stay quiet while those of "bad" fire.
rule_files: [rules.yml]
tests:
  - name: a sidecar stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="densewatch", instance="good"}', values: 1x10}
      - {series: 'up{job="densewatch", instance="bad"}', values: 1 1 0x8}
    alert_rule_test:
      - {eval_time: 3m, alertname: DensewatchDown, exp_alerts: []}
      - eval_time: 5m
        alertname: DensewatchDown
        exp_alerts:
          - exp_labels: {severity: critical, job: densewatch, instance: bad}
            exp_annotations: &down
              summary: A sidecar cannot be scraped. Check that it runs and that Prometheus has its read token.

  - name: no sidecar is discovered
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: DensewatchDown
        exp_alerts: [{exp_labels: {severity: critical, job: densewatch}, exp_annotations: *down}]

  - name: a sidecar's disk fills
    interval: 1m
    input_series:
      - {series: 'densewatch_sidecar_stale{instance="good"}', values: 0 1 0x8}
      - {series: 'densewatch_sidecar_stale{instance="bad"}', values: 0 1x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: DensewatchSidecarStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad cannot store what is new, and misses alerts. /readyz says why."}

  - name: two sidecars see the same stale partitions
    interval: 1m
    input_series:
      - {series: 'densewatch_partitions{topic="good", state="fresh", instance="a"}', values: 4x10}
      - {series: 'densewatch_partitions{topic="good", state="stale", instance="a"}', values: 0x10}
      - {series: 'densewatch_partitions{topic="bad", state="stale", instance="a"}', values: 2x10}
      - {series: 'densewatch_partitions{topic="bad", state="stale", instance="b"}', values: 2x10}
      - {series: 'densewatch_partitions{topic="bad", state="missing", instance="b"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: DensewatchPartitionsUnwatched
        exp_alerts:
          - exp_labels: {severity: critical, topic: bad}
            exp_annotations: {summary: 3 partitions of bad are stale or missing. See /v1/partitions.}

  - name: skipped records do not hide rejected ones
    interval: 1m
    input_series:
      - {series: 'densewatch_records_total{topic="good", outcome="accepted"}', values: 0+90x20}
      - {series: 'densewatch_records_total{topic="good", outcome="rejected"}', values: 0+10x20}
      - {series: 'densewatch_records_total{topic="bad", outcome="accepted"}', values: 0+10x20}
      - {series: 'densewatch_records_total{topic="bad", outcome="skipped"}', values: 0+900x20}
      - {series: 'densewatch_records_total{topic="bad", outcome="rejected"}', values: 0+90x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: DensewatchMostlyRejected
        exp_alerts:
          - exp_labels: {severity: critical, topic: bad}
            exp_annotations: {summary: Most records of bad are rejected. /v1/rejected says why.}

  - name: a producer stops
    interval: 1m
    input_series:
      - {series: 'densewatch_records_total{topic="good", partition="0", outcome="accepted"}', values: 0+5x30}
      - {series: 'densewatch_records_total{topic="good", partition="1", outcome="accepted"}', values: 0x30}
      - {series: 'densewatch_records_total{topic="bad", outcome="accepted"}', values: 0+5x5 25x25}
      - {series: 'densewatch_records_total{topic="never used", outcome="accepted"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: DensewatchNoRecords, exp_alerts: []}
      - eval_time: 26m
        alertname: DensewatchNoRecords
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations: {summary: No usable record has reached bad for 20 minutes. Check its producers.}

  - name: a backlog grows, or is being worked off
    interval: 1m
    input_series:
      - {series: 'densewatch_messages_total{topic="good"}', values: 0+6000x20}
      - {series: 'densewatch_lag_messages{topic="good"}', values: 900000-5000x20}
      - {series: 'densewatch_messages_total{topic="bad"}', values: 0+6000x20}
      # Each of its messages holds 100 records.
      - {series: 'densewatch_records_total{topic="bad", outcome="accepted"}', values: 0+600000x20}
      - {series: 'densewatch_lag_messages{topic="bad"}', values: 0+5000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DensewatchFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations: {summary: The workers cannot keep up with bad. Add workers or partitions.}

  - name: a stall lasts, or passes
    interval: 1m
    input_series:
      - {series: 'densewatch_stalled{topic="good", partition="0"}', values: 0 0 1 0 0 1}
      - {series: 'densewatch_stalled{topic="bad", partition="0"}', values: 0x5}
      - {series: 'densewatch_stalled{topic="bad", partition="1"}', values: 0 1x4}
    alert_rule_test:
      - eval_time: 5m
        alertname: DensewatchStalled
        exp_alerts:
          - exp_labels: {severity: critical, topic: bad}
            exp_annotations: {summary: Work on bad makes no progress. /v1/status says what it waits for.}

  - name: checkpoints fail now, or failed long ago
    interval: 1m
    input_series:
      - {series: 'densewatch_checkpoint_failures_total{topic="good"}', values: 7x10}
      - {series: 'densewatch_checkpoint_failures_total{topic="bad"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: DensewatchCheckpointsFailing
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations: {summary: "Checkpoints of bad fail. The worker's log names the cause."}

  - name: one rebalance, or one a minute
    interval: 1m
    input_series:
      - {series: 'densewatch_rebalances_total{topic="good"}', values: 1x10 2x20}
      - {series: 'densewatch_rebalances_total{topic="bad"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: DensewatchRebalancingOften
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations:
              summary: Partitions of bad keep moving. Look for a worker that crashes or stalls.

  - name: warm-up never ends
    interval: 1m
    input_series:
      - {series: 'densewatch_warm_up_ratio{topic="good"}', values: 0.5x30 1x350}
      - {series: 'densewatch_warm_up_ratio{topic="bad"}', values: 0.5x380}
    alert_rule_test:
      - eval_time: 370m
        alertname: DensewatchStillWarmingUp
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations:
              summary: A partition of bad cannot alert yet. /v1/partitions says what it waits for.

  - name: one failed delivery, or an outage
    interval: 1m
    input_series:
      - {series: 'densewatch_alertmanager_deliveries_total{instance="good", outcome="failed"}', values: 0 1x10}
      - {series: 'densewatch_alertmanager_deliveries_total{instance="bad", outcome="failed"}', values: 0+9x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: DensewatchAlertsUndelivered
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, outcome: failed}
            exp_annotations: {summary: bad cannot deliver to an Alertmanager. Its log names which.}
