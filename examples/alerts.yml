# Prometheus rules for what `shmctl metrics` writes. Set the times and limits to suit your runs.
groups:
  - name: shmbroker
    rules:
      - alert: ShmbrokerDown
        expr: shmbroker_up == 0
        for: 1m
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer. Run `shmctl doctor` there."
      - alert: ShmbrokerConfigRefused
        expr: shmbroker_config_refused == 1
        annotations:
          summary: "The daemon on {{ $labels.instance }} has refused its configuration. `shmctl doctor` says why."
      - alert: ShmbrokerQuotaIsShort
        expr: shmbroker_user_committed_bytes / shmbroker_user_limit_bytes > 0.9
        for: 5m
        annotations:
          summary: "User {{ $labels.uid }} has nearly used up the quota on {{ $labels.instance }}."
      - alert: ShmbrokerChannelStalled
        expr: shmbroker_channel_stalled == 1
        for: 1m
        annotations:
          summary: "Nothing moves on {{ $labels.channel }} of {{ $labels.session }}. `shmctl top` names the stage."
      - alert: ShmbrokerBacklogIsOld
        expr: shmbroker_channel_oldest_queued_seconds > 30 and shmbroker_channel_stalled == 0
        for: 2m
        annotations:
          summary: "The receivers of {{ $labels.channel }} are {{ $value | humanizeDuration }} behind. Add workers."
      - alert: ShmbrokerLatencyIsHigh
        expr: shmbroker_channel_latency_p99_seconds > 1 and rate(shmbroker_channel_received_messages_total[2m]) > 0
        for: 5m
        annotations:
          summary: "One in 100 messages on {{ $labels.channel }} takes {{ $value | humanizeDuration }} or more."
      - alert: ShmbrokerMessagesLost
        expr: increase(shmbroker_session_lost_messages_total[5m]) > 0
        annotations:
          summary: "A receiver in {{ $labels.session }} died with messages. The daemon's log names it."
      - alert: ShmbrokerMemoryIsShort
        expr: shmbroker_session_free_bytes < 0.05 * shmbroker_session_size_bytes
        for: 5m
        annotations:
          summary: "The session {{ $labels.session }} is nearly full. `shmctl show` tells who holds its memory."
