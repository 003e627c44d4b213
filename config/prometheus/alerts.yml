groups:
  - name: hstar
    rules:
      - alert: HstarDown
        expr: up{job="hstar"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Either hstar is down, or it has workspaces and the scrape lacks metrics_key.

      - alert: HstarRequestsFailing
        expr: |
          sum by (model) (rate(hstar_requests_total{outcome=~"upstream_error|failed"}[10m]))
            / sum by (model) (rate(hstar_requests_total[10m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns on {{ $labels.model }} fail."
          description: Check /readyz and the inference server's log.

      - alert: HstarStepFailing
        expr: sum by (step) (increase(hstar_failures_total[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "hstar's {{ $labels.step }} step keeps failing."
          description: Requests are still served without it. hstar's log gives the cause.

      - alert: HstarCacheMissing
        expr: |
          sum by (model) (rate(hstar_tokens_total{kind="cache_read"}[30m]))
            / sum by (model) (rate(hstar_cache_lookup_tokens_total[30m])) < 0.3
          and sum by (model) (increase(hstar_cache_lookup_tokens_total[30m])) > 200000
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of prompt tokens on {{ $labels.model }} are cached."
          description: Run hstar doctor, which ranks the causes and gives the remedy for each.

      - alert: HstarCompactingTooOften
        expr: |
          sum by (model) (increase(hstar_compactions_total[30m])) > 10
          and sum by (model) (rate(hstar_compactions_total[30m]))
            / sum by (model) (rate(hstar_requests_total[30m])) > 0.3
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Histories on {{ $labels.model }} are compacted every few turns."
          description: Raise the window or the threshold, or cap tool results.

      - alert: HstarAgentsRefetching
        expr: max by (model) (hstar_profile_refetch_ratio) > 0.2
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Agents on {{ $labels.model }} often fetch what compaction dropped."
          description: Set prefer to memory, or raise keep.

      - alert: HstarJsonUnusable
        expr: |
          sum by (model) (rate(hstar_json_usable_replies_total[30m]))
            / sum by (model) (rate(hstar_json_replies_total[30m])) < 0.9
          and sum by (model) (increase(hstar_json_replies_total[30m])) > 20
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of JSON from {{ $labels.model }} is usable."
          description: Raise repair_attempts or the output cap, or set a stronger repair_model.

      - alert: HstarFallingBack
        expr: |
          sum by (workspace) (rate(hstar_fallbacks_total[15m]))
            / sum by (workspace) (rate(hstar_requests_total[15m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.workspace }} often gets another model than the one it asked for."
          description: Its model is overloaded or failing. The cost dashboard shows the effect on spend.
