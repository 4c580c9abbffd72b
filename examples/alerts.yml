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
      - alert: DatelineBreaksGrow
        expr: max by (kind) (delta(dateline_open_breaks[6h])) > 100
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "More than 100 new {{ $labels.kind }} breaks in six hours. A node may have stopped sending."
      - alert: DatelineBreakAges
        # A short receipt is max_transit_days old when it becomes a break, so it gets 30 days more than their default.
        expr: |
          max by (kind) (dateline_oldest_break_age_seconds{kind!="short_received"}) > 30 * 86400
            or max by (kind) (dateline_oldest_break_age_seconds{kind="short_received"}) > 90 * 86400
        for: 2h
        labels: { severity: ticket }
        annotations:
          summary: "A {{ $labels.kind }} break has been open for weeks. GET /v1/inventory/breaks lists the oldest first."
      - alert: DatelineFailing
        expr: |
          sum(rate(dateline_http_request_duration_seconds_count{status=~"5.."}[5m]))
            / sum(rate(dateline_http_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: { severity: page }
        annotations:
          summary: More than 5% of requests fail. Check the database.
