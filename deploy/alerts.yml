# Prometheus alert rules. docs/monitoring.md says what to do about each.
# SchedulerDown expects the scrape job to be named nsq-scheduler.
groups:
  - name: nsq-scheduler
    rules:
      - alert: SchedulerDown
        expr: up{job="nsq-scheduler"} == 0 or absent(up{job="nsq-scheduler"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A scheduler node cannot be scraped.

      - alert: SchedulerNotReady
        expr: nsq_scheduler_ready == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The node cannot use its database or NSQ. /ready gives the cause.

      - alert: SchedulerTimersOverdue
        # Every node reports the same store, so one alert is enough.
        expr: max by (job) (nsq_scheduler_oldest_overdue_seconds) > 60
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A timer is over a minute past due and has not fired.

      - alert: SchedulerIntakeBehind
        expr: nsq_scheduler_intake_lag_seconds > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Commands wait over 30 s, and timers wait for them.

      - alert: SchedulerCatchUpLimitPassed
        expr: increase(nsq_scheduler_catch_up_limit_passes_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Timers fired ahead of waiting commands, so a cancel may have lost.

      - alert: SchedulerNsqdPassedOver
        expr: increase(nsq_scheduler_passed_over_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Timers stopped waiting for an nsqd, so a cancel in it may come too late.

      - alert: SchedulerFiresLate
        expr: >-
          histogram_quantile(0.99,
            sum by (job, le) (rate(nsq_scheduler_lateness_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of fires are more than a second late.

      - alert: SchedulerConnectionDown
        expr: nsq_scheduler_connection_up == 0 and on (job, instance) nsq_scheduler_ready == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The node works, but one of its servers is out of reach.

      - alert: SchedulerRunsFailing
        expr: sum by (job) (increase(nsq_scheduler_attempts_total{outcome="failed"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A run has used up its attempts.

      - alert: SchedulerRunsRetrying
        expr: max by (job) (avg_over_time(nsq_scheduler_runs{state="retrying"}[2m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Runs have been failing and being retried for 15 minutes.

      - alert: SchedulerRunsHeld
        expr: max by (job) (max_over_time(nsq_scheduler_holds[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A receiver keeps asking for a wait, so the runs with its key are on hold.

      - alert: SchedulerRunWaitsForNode
        expr: max by (job) (nsq_scheduler_run_node_wait_seconds) > 300
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A run needs a role, a script, a task or a node that no live node has or is.

      - alert: SchedulerJobFailing
        expr: max by (job, id) (nsq_scheduler_timer_consecutive_failures) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The timer {{ $labels.id }} has stopped succeeding.

      - alert: SchedulerTooManyMonitored
        expr: max by (job) (nsq_scheduler_monitored_overflow) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 1,000 timers are tagged monitored, so some have no metrics.

      - alert: SchedulerRunsPilingUp
        expr: max by (job) (nsq_scheduler_runs{state="waiting"}) > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Over 1,000 runs wait for a retry, a free slot or a node.

      - alert: SchedulerCommandsRejected
        expr: sum by (job) (increase(nsq_scheduler_commands_total{status="rejected"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A service sends commands that are refused.

      - alert: SchedulerClockSkew
        expr: abs(nsq_scheduler_clock_skew_seconds) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The host's clock, the database's or an nsqd's differs from the others.
