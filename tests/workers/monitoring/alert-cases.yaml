# For `promtool test rules`. Each alert is quiet at the first time, and fires at the second.
rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  - name: one worker is enough
    interval: 1m
    input_series:
      - series: broker_worker_redis_up{instance="a"}
        values: 1x5 stale
      - series: broker_worker_redis_up{instance="b"}
        values: 1x20 stale
    alert_rule_test:
      - {alertname: BrokerNoWorker, eval_time: 20m}
      - alertname: BrokerNoWorker
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker answers scrapes.
              description: If none is running, no job starts and no outcome is recorded.

  - name: a blip is not an outage
    interval: 1m
    input_series:
      - series: broker_worker_redis_up{instance="a"}
        values: 1 0 1x8 0x10
      - series: broker_worker_redis_up{instance="b"}
        values: 1x20
    alert_rule_test:
      - {alertname: BrokerRedisUnreachable, eval_time: 2m}
      - alertname: BrokerRedisUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The worker a cannot read Redis.
              description: Pods run on. Its log gives the cause.

  - name: once for all workers, and not if drained
    interval: 1m
    input_series:
      - series: broker_context_ready{context="east",instance="a"}
        values: 1x9 0x20
      - series: broker_context_ready{context="east",instance="b"}
        values: 1x9 0x20
      - series: broker_context_drained{context="east",instance="a"}
        values: 0x30
      - series: broker_context_ready{context="west",instance="a"}
        values: 0x30
      - series: broker_context_drained{context="west",instance="a"}
        values: 1x30
    alert_rule_test:
      - {alertname: BrokerContextNotReady, eval_time: 12m}
      - alertname: BrokerContextNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, context: east}
            exp_annotations:
              summary: The context east has no worker that can see its cluster.
              description: Run `broker contexts` for the cause. Drain it to silence this.

  - name: a quiet watch is not stale
    interval: 1m
    input_series:
      - series: broker_worker_watch_age_seconds{context="east",watch="nodes",instance="a"}
        values: 40x9 60+60x20
      - series: broker_worker_watch_age_seconds{context="east",watch="nodes",instance="b"}
        values: 40x30
    alert_rule_test:
      - {alertname: BrokerWatchStale, eval_time: 10m}
      - alertname: BrokerWatchStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, context: east}
            exp_annotations:
              summary: The worker a hears nothing from east.
              description: If it is a standby, it could not take over. Run `broker check` beside it.

  - name: quotas do not count
    interval: 1m
    input_series:
      - series: broker_worker_api_requests_total{context="east",instance="a"}
        values: 0+100x60
      - series: broker_worker_api_errors_total{context="east",kind="server",instance="a"}
        values: 0x20 0+30x40
      - series: broker_worker_api_errors_total{context="east",kind="forbidden",instance="a"}
        values: 0+50x60
    alert_rule_test:
      - {alertname: BrokerApiErrors, eval_time: 25m}
      - alertname: BrokerApiErrors
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, context: east}
            exp_annotations:
              summary: Over a tenth of the calls to east fail.
              description: The label `kind` of broker_worker_api_errors_total says how.

  - name: a burst passes
    interval: 1m
    input_series:
      - series: broker_command_backlog{instance="a"}
        values: 900x9 0 2x30
      - series: broker_command_backlog{instance="b"}
        values: 900x9 0 2x30
    alert_rule_test:
      - {alertname: BrokerCommandBacklog, eval_time: 20m}
      - alertname: BrokerCommandBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Commands have been waiting for 15 minutes.
              description: The workers cannot keep up, or a client is newer than they are.

  - name: only where a worker could take them
    interval: 1m
    input_series:
      - series: broker_context_command_backlog{context="east",instance="a"}
        values: 0x9 1x30
      - series: broker_context_ready{context="east",instance="a"}
        values: 1x40
      - series: broker_context_command_backlog{context="west",instance="a"}
        values: 1x40
      - series: broker_context_ready{context="west",instance="a"}
        values: 0x40
    alert_rule_test:
      - {alertname: BrokerContextCommandBacklog, eval_time: 20m}
      - alertname: BrokerContextCommandBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, context: east}
            exp_annotations:
              summary: Commands for east have been waiting for 15 minutes.
              description: No job starts there while a secret waits. See its worker's log.

  - name: workers' ages are not added
    interval: 1m
    input_series:
      - series: broker_queue_age_seconds{instance="a"}
        values: 84000+60x90
      - series: broker_queue_age_seconds{instance="b"}
        values: 84000+60x90
    alert_rule_test:
      - {alertname: BrokerQueueOld, eval_time: 45m}
      - alertname: BrokerQueueOld
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: A job that was accepted over a day ago is queued.
              description: Find it with `broker jobs --state queued`. `broker status` says why it waits.

  - name: quick ones, then slow ones
    interval: 1m
    input_series:
      - series: broker_launch_seconds_bucket{context="east",le="1024.0",instance="a"}
        values: 0+1x60 60x60
      - series: broker_launch_seconds_bucket{context="east",le="2048.0",instance="a"}
        values: 0+1x121
      - series: broker_launch_seconds_bucket{context="east",le="+Inf",instance="a"}
        values: 0+1x121
    alert_rule_test:
      - {alertname: BrokerSlowLaunches, eval_time: 60m}
      - alertname: BrokerSlowLaunches
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning, context: east}
            exp_annotations:
              summary: Over a tenth of the pods in east take 17 minutes to start.
              description: Look at image pulls, bucket copies and the autoscaler.

  - name: six seen by two workers are not twelve
    interval: 1m
    input_series:
      - series: broker_attempts_ended_total{context="east",outcome="interrupted",reason="Evicted",instance="a"}
        values: 0x4 6x35
      - series: broker_attempts_ended_total{context="east",outcome="interrupted",reason="Evicted",instance="b"}
        values: 0x4 6x35
      - series: broker_attempts_ended_total{context="east",outcome="interrupted",reason="NodeLost",instance="a"}
        values: 0x19 6x20
      - series: broker_attempts_ended_total{context="east",outcome="interrupted",reason="NodeLost",instance="b"}
        values: 0x19 6x20
    alert_rule_test:
      - {alertname: BrokerAttemptsInterrupted, eval_time: 19m}
      - alertname: BrokerAttemptsInterrupted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, context: east}
            exp_annotations:
              summary: The cluster of east keeps interrupting jobs.
              description: The label `reason` says how. `broker gpus --nodes` shows avoided nodes.

  - name: one refusal is not enough
    interval: 1m
    input_series:
      - series: broker_worker_pods_forbidden_total{context="east",instance="a"}
        values: 0 1x29 2+30x30
    alert_rule_test:
      - {alertname: BrokerPodsForbidden, eval_time: 25m}
      - alertname: BrokerPodsForbidden
        eval_time: 58m
        exp_alerts:
          - exp_labels: {severity: warning, context: east}
            exp_annotations:
              summary: The cluster of east does not let the worker create pods.
              description: Run `broker check`.

  - name: a stall that only one scrape shows is enough, and short stalls are not
    interval: 1m
    input_series:
      - series: broker_worker_loop_lag_seconds{context="east",instance="a"}
        values: 0.01x9 3 0.01x9
      - series: broker_worker_loop_lag_seconds{context="east",instance="b"}
        values: 0.9x20
    alert_rule_test:
      - {alertname: BrokerLoopStalled, eval_time: 9m}
      - alertname: BrokerLoopStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, context: east, instance: a}
            exp_annotations:
              summary: The worker a stalled east for over a second.
              description: No job starts during a stall, and a long one costs the lease. Check its CPU.
      - {alertname: BrokerLoopStalled, eval_time: 12m}
