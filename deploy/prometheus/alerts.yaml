# Alerts for one kube-broker installation. docs/operate/monitoring.md describes the metrics.
# Every worker reports the same value for a metric that does not start with broker_worker_,
# so these rules take the `max` of those before any `sum`.
groups:
  - name: kube-broker
    rules:
      - alert: BrokerNoWorker
        expr: absent(broker_worker_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers scrapes.
          description: If none is running, no job starts and no outcome is recorded.

      - alert: BrokerRedisUnreachable
        expr: broker_worker_redis_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The worker {{ $labels.instance }} cannot read Redis.
          description: Pods run on. Its log gives the cause.

      - alert: BrokerContextNotReady
        expr: >-
          max by (context) (broker_context_ready) == 0
          unless max by (context) (broker_context_drained) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The context {{ $labels.context }} has no worker that can see its cluster.
          description: Run `broker contexts` for the cause. Drain it to silence this.

      - alert: BrokerWatchStale
        expr: max by (instance, context) (broker_worker_watch_age_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker {{ $labels.instance }} hears nothing from {{ $labels.context }}.
          description: If it is a standby, it could not take over. Run `broker check` beside it.

      # One stall is enough. With no `for`, so is one scrape that shows it.
      - alert: BrokerLoopStalled
        expr: max by (instance, context) (broker_worker_loop_lag_seconds) > 1
        labels: {severity: warning}
        annotations:
          summary: The worker {{ $labels.instance }} stalled {{ $labels.context }} for over a second.
          description: No job starts during a stall, and a long one costs the lease. Check its CPU.

      # Not `forbidden` or `refused`: quotas, narrow rights and jobs' own mistakes cause those.
      - alert: BrokerApiErrors
        expr: >-
          sum by (context) (rate(broker_worker_api_errors_total{kind!~"forbidden|refused"}[10m]))
          / sum by (context) (rate(broker_worker_api_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the calls to {{ $labels.context }} fail.
          description: The label `kind` of broker_worker_api_errors_total says how.

      - alert: BrokerCommandBacklog
        expr: max(broker_command_backlog) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Commands have been waiting for 15 minutes.
          description: The workers cannot keep up, or a client is newer than they are.

      - alert: BrokerContextCommandBacklog
        expr: >-
          max by (context) (broker_context_command_backlog) > 0
          and max by (context) (broker_context_ready) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Commands for {{ $labels.context }} have been waiting for 15 minutes.
          description: No job starts there while a secret waits. See its worker's log.

      - alert: BrokerQueueOld
        expr: max(broker_queue_age_seconds) > 24 * 3600
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A job that was accepted over a day ago is queued.
          description: Find it with `broker jobs --state queued`. `broker status` says why it waits.

      - alert: BrokerSlowLaunches
        expr: >-
          histogram_quantile(0.9, max by (context, le) (rate(broker_launch_seconds_bucket[1h])))
          > 1024
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the pods in {{ $labels.context }} take 17 minutes to start.
          description: Look at image pulls, bucket copies and the autoscaler.

      - alert: BrokerAttemptsInterrupted
        expr: >-
          sum by (context) (max by (context, reason) (
            increase(broker_attempts_ended_total{outcome="interrupted"}[30m])
          )) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The cluster of {{ $labels.context }} keeps interrupting jobs.
          description: The label `reason` says how. `broker gpus --nodes` shows avoided nodes.

      # A line makes one attempt and then only dry runs, so its attempts would not show this.
      - alert: BrokerPodsForbidden
        expr: sum by (context) (increase(broker_worker_pods_forbidden_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The cluster of {{ $labels.context }} does not let the worker create pods.
          description: Run `broker check`.
