# Prometheus alert rules. Every replica reports the same signals and queue, so those take the maximum.
groups:
  - name: dateline
    rules:
      - alert: DatelineSystemicDrift
        expr: max(dateline_signal_firing{signal="systemic_drift"}) > 0
        for: 30m
        labels: { severity: page }
        annotations:
          summary: Disputes of a pair or a key stay above conflict_alert_pct. GET /v1/signals names the node to fix.
      - alert: DatelineClockChangeMissed
        expr: max(dateline_signal_firing{signal="dst_divergence"}) > 0
        for: 30m
        labels: { severity: page }
        annotations:
          summary: A pair has disagreed since only one of its zones changed its clocks.
      - alert: DatelineSignal
        expr: max by (signal) (dateline_signal_firing{signal!~"systemic_drift|dst_divergence"}) > 0
        for: 2h
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.signal }} fires. GET /v1/signals links to the evidence."
      - alert: DatelineQueueGrows
        expr: max by (reason) (delta(dateline_open_dead_letters[6h])) > 100
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "More than 100 new {{ $labels.reason }} dead letters in six hours."
      - alert: DatelineFailing
        expr: |
          sum(rate(dateline_http_request_duration_seconds_count{status=~"5.."}[5m]))
            / sum(rate(dateline_http_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: { severity: page }
        annotations:
          summary: More than 5% of requests fail. Check the database.
