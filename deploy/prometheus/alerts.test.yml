# promtool test rules alerts.test.yml
#
# Each test has series that must fire beside series that must not.

rule_files:
  - alerts.yml

tests:
  - name: friction is a rate, counted once across relays, without idling or thin data
    interval: 1m
    input_series:
      - { series: 'hive_friction_signals{instance="a", vault="hot", signal="claim_refused"}', values: 20x20 }
      - { series: 'hive_friction_signals{instance="b", vault="hot", signal="claim_refused"}', values: 20x20 }
      - { series: 'hive_friction_signals{instance="a", vault="hot", signal="reply_loop"}', values: 4x20 }
      - { series: 'hive_friction_agent_seconds{instance="a", vault="hot"}', values: 7200x20 }
      - { series: 'hive_friction_signals{vault="large", signal="claim_refused"}', values: 50x20 }
      - { series: 'hive_friction_agent_seconds{vault="large"}', values: 72000x20 }
      - { series: 'hive_friction_signals{vault="idle", signal="wait_timeout"}', values: 500x20 }
      - { series: 'hive_friction_agent_seconds{vault="idle"}', values: 3600x20 }
      - { series: 'hive_friction_signals{vault="thin", signal="reply_loop"}', values: 2x20 }
      - { series: 'hive_friction_agent_seconds{vault="thin"}', values: 60x20 }
    alert_rule_test:
      - { eval_time: 5m, alertname: HiveFrictionHigh }
      - eval_time: 15m
        alertname: HiveFrictionHigh
        exp_alerts:
          - exp_labels: { severity: warning, vault: hot }
            exp_annotations:
              summary: Agents in hot meet 12.0 friction signals per agent-hour
              description: Run `hive friction --vault hot --since 2h` to see who is held up and what helps.
      - eval_time: 1m
        alertname: HiveReplyLoops
        exp_alerts:
          - exp_labels: { severity: warning, vault: hot }
            exp_annotations:
              summary: Agents in hot keep waking each other with replies
              description: Tell them not to answer acknowledgements, and to address one worker instead of a role.

  - name: a stuck or lost machine alerts, and a sleeping one does not
    interval: 1m
    input_series:
      - { series: 'hive_machine_lag_entries{vault="v", machine="stuck"}', values: 300x20 }
      - { series: 'hive_machine_silence_seconds{vault="v", machine="stuck"}', values: 10x20 }
      - { series: 'hive_machine_lag_entries{vault="v", machine="asleep"}', values: 300x20 }
      - { series: 'hive_machine_silence_seconds{vault="v", machine="asleep"}', values: 200000x20 }
      - { series: 'hive_machine_lag_entries{vault="v", machine="lost"}', values: 5x20 }
      - { series: 'hive_machine_silence_seconds{vault="v", machine="lost"}', values: 400000x20 }
    alert_rule_test:
      - eval_time: 16m
        alertname: HiveMachineBehind
        exp_alerts:
          - exp_labels: { severity: warning, vault: v, machine: stuck }
            exp_annotations:
              summary: stuck is connected but 300 entries behind in v
              description: Run `hive doctor` on that machine.
      - eval_time: 16m
        alertname: HiveMachineSilent
        exp_alerts:
          - exp_labels: { severity: info, vault: v, machine: lost }
            exp_annotations:
              summary: lost has been silent for four days, and entries wait for it in v
              description: Start its connector, or run `hive-relay revoke lost` if it is gone.

  - name: a relay that is down, failing or slow alerts, and one that restarts does not
    interval: 1m
    input_series:
      - { series: 'up{job="hive", instance="down"}', values: 0x20 }
      - { series: 'up{job="hive", instance="well"}', values: 1x14 0 1x4 }
      - { series: 'hive_request_duration_seconds_count{instance="ill", status="200"}', values: 0+90x20 }
      - { series: 'hive_request_duration_seconds_count{instance="ill", status="503"}', values: 0+10x20 }
      - { series: 'hive_request_duration_seconds_count{instance="well", status="409"}', values: 0+99x20 }
      - { series: 'hive_request_duration_seconds_count{instance="well", status="503"}', values: 0+1x20 }
      - { series: 'hive_commit_duration_seconds_bucket{instance="ill", le="0.5"}', values: 0+50x20 }
      - { series: 'hive_commit_duration_seconds_bucket{instance="ill", le="2.5"}', values: 0+100x20 }
      - { series: 'hive_commit_duration_seconds_bucket{instance="ill", le="+Inf"}', values: 0+100x20 }
      - { series: 'hive_commit_duration_seconds_bucket{instance="well", le="0.5"}', values: 0+100x20 }
      - { series: 'hive_commit_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: HiveRelayDown
        exp_alerts:
          - exp_labels: { severity: critical, job: hive, instance: down }
            exp_annotations:
              summary: The relay at down cannot be scraped
              description: Check the relay, its database, and that the scrape token has not expired. Machines queue their entries meanwhile.
      - eval_time: 15m
        alertname: HiveRelayFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: ill }
            exp_annotations:
              summary: The relay at ill fails 10% of requests
              description: Its log gives the cause of each failure.
      - eval_time: 15m
        alertname: HiveCommitsSlow
        exp_alerts:
          - exp_labels: { severity: warning, instance: ill }
            exp_annotations:
              summary: Commits on the relay at ill are slow
              description: Look at the disk and the load of its Postgres.
