# Prometheus alert rules for one organisation. Scrape its --metrics port under the job name "fedwitness".
# docs/runbook.md says what to do about each.
groups:
  - name: fedwitness
    rules:
      - alert: FedwitnessUnreachable
        expr: up{job="fedwitness"} == 0
        for: 2m
        annotations:
          summary: The gateway or the monitor does not answer.
      - alert: FedwitnessHeldUp
        expr: fedwitness_held_up == 1
        for: 2m
        annotations:
          summary: Nothing can be recorded, erasure requests included.
      - alert: FedwitnessServerDown
        expr: fedwitness_server_up == 0
        for: 5m
        annotations:
          summary: "{{ $labels.organisation }}'s {{ $labels.server }} is not well."
      - alert: FedwitnessDeadlineNear
        expr: fedwitness_next_deadline_timestamp_seconds - time() < 7 * 86400
        annotations:
          summary: An erasure request is not met, and is due within a week or overdue.
      - alert: FedwitnessAdverseVerdict
        expr: fedwitness_erasure_requests{verdict=~"NOT FORGOTTEN|DISPUTED"} > 0
        annotations:
          summary: "An erasure request is {{ $labels.verdict }}."
      - alert: FedwitnessSiteLeftOut
        expr: fedwitness_participants_left_out > 0
        for: 1h
        annotations:
          summary: A site is in none of the last three rounds that selected it.
      - alert: FedwitnessReleasesDiffer
        expr: fedwitness_releases > 1
        for: 14d
        annotations:
          summary: The organisations have run different releases for two weeks.
