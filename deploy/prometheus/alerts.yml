# Example alerts. Tune the thresholds to your own vaults.
#
# Every relay on one database reports the same vault and machine gauges, so rules take their max, not their sum.

groups:
  - name: hive-friction
    rules:
      # Both gauges cover this UTC hour and the one before. Empty waits are idling, not friction.
      - record: vault:hive_friction_signals:sum
        expr: sum by (vault) (max by (vault, signal) (hive_friction_signals{signal!="wait_timeout"}))

      - alert: HiveFrictionHigh
        expr: |
          vault:hive_friction_signals:sum / (max by (vault) (hive_friction_agent_seconds) / 3600) > 6
          and vault:hive_friction_signals:sum >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Agents in {{ $labels.vault }} meet {{ $value | printf "%.1f" }} friction signals per agent-hour'
          description: 'Run `hive friction --vault {{ $labels.vault }} --since 2h` to see who is held up and what helps.'

      - alert: HiveReplyLoops
        expr: max by (vault) (hive_friction_signals{signal="reply_loop"}) >= 3
        labels:
          severity: warning
        annotations:
          summary: "Agents in {{ $labels.vault }} keep waking each other with replies"
          description: "Tell them not to answer acknowledgements, and to address one worker instead of a role."

  - name: hive-machines
    rules:
      - alert: HiveMachineBehind
        expr: |
          max by (vault, machine) (hive_machine_lag_entries) > 100
          and max by (vault, machine) (hive_machine_silence_seconds) < 120
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} is connected but {{ $value }} entries behind in {{ $labels.vault }}"
          description: "Run `hive doctor` on that machine."

      # Longer than a weekend, and before its entries expire at seven days.
      - alert: HiveMachineSilent
        expr: |
          max by (vault, machine) (hive_machine_lag_entries) > 0
          and max by (vault, machine) (hive_machine_silence_seconds) > 4 * 86400
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.machine }} has been silent for four days, and entries wait for it in {{ $labels.vault }}"
          description: "Start its connector, or run `hive-relay revoke {{ $labels.machine }}` if it is gone."

  - name: hive-relay
    rules:
      - alert: HiveRelayDown
        expr: up{job="hive"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The relay at {{ $labels.instance }} cannot be scraped"
          description: "Check the relay, its database, and that the scrape token has not expired. Machines queue their entries meanwhile."

      - alert: HiveRelayFailing
        expr: |
          sum by (instance) (rate(hive_request_duration_seconds_count{status=~"5.."}[5m]))
          / sum by (instance) (rate(hive_request_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The relay at {{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests"
          description: "Its log gives the cause of each failure."

      - alert: HiveCommitsSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(hive_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Commits on the relay at {{ $labels.instance }} are slow"
          description: "Look at the disk and the load of its Postgres."
