# Alert rules for Prometheus: a file for its `rule_files`, or the `spec` of a PrometheusRule.
# It is not a values file for the hub's chart. docs/monitoring.md shows the scrape job.
groups:
  - name: fracspawner
    rules:
      - alert: FracspawnerDown
        expr: up{job="fracspawner"} == 0 or absent(up{job="fracspawner"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer, or cannot reach the hub to check the scrape's token. Nothing is auto-stopped.

      - alert: FracspawnerDatabaseDown
        expr: fracspawner_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service cannot use its database. The hub's log has the cause.

      - alert: FracspawnerCannotStopServers
        expr: fracspawner_alerts{kind=~"hub_unreachable|stop_overdue"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Servers are not being stopped ({{ $labels.kind }}). See the Cards page, or the hub's log."

      - alert: FracspawnerLabShortfall
        expr: fracspawner_alerts{kind="lab_shortfall"} > 0
        labels: {severity: critical}
        annotations:
          summary: A lab is short of seats. Its live page says why.

      - alert: FracspawnerCardTrouble
        expr: fracspawner_alerts{kind=~"card_error|card_lost|no_cards"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A card has failed, or none can be had ({{ $labels.kind }}). See the Cards page."

      - alert: FracspawnerSharingTrouble
        expr: fracspawner_alerts{kind=~"interference|overrun|outside"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A card is not being shared as leased ({{ $labels.kind }}). See the Cards page."

      - alert: FracspawnerServersSilent
        expr: fracspawner_alerts{kind=~"server_silent|server_unmanaged"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some servers do not report their activity. The Cards page says whose.

      - alert: FracspawnerAgentSilent
        expr: fracspawner_card_slices unless fracspawner_card_vram_used_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent of the card {{ $labels.card }} does not report its use."

      - alert: FracspawnerLongWait
        expr: fracspawner_longest_wait_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "Someone has waited over half an hour for a slice in the pool {{ $labels.pool }}."

      - alert: FracspawnerStartsFailing
        expr: fracspawner_leases_ended_last_hour{reason="start_failed"} >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} servers failed to start in the last hour."

      - alert: FracspawnerBudgetLow
        expr: >-
          fracspawner_course_spent_credits + fracspawner_course_booked_credits
          > 0.9 * fracspawner_course_budget_credits
        labels: {severity: warning}
        annotations:
          summary: "The course {{ $labels.course }} has spent or booked over 90% of its budget."

      - alert: FracspawnerFundLow
        expr: >-
          fracspawner_fund_spent_credits + fracspawner_fund_booked_credits
          > 0.9 * fracspawner_fund_amount_credits
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the fund {{ $labels.fund }} is spent or booked."

      - alert: FracspawnerReceiverFailing
        expr: fracspawner_alerts{kind="receiver_failing"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alerts are not reaching a webhook or a mailbox. The Alerts page says why.
