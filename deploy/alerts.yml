# Prometheus alert rules for esb. They expect its admin listener to be scraped as the job "esb".
groups:
  - name: esb
    rules:
      - alert: ESBDown
        expr: up{job="esb"} == 0 or absent(up{job="esb"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: esb cannot be scraped, so no other esb alert can fire.

      - alert: ESBProcessorDeactivated
        expr: esb_processor_state{state="deactivated"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'Processor {{ $labels.processor }} is deactivated. "esb processor ls" says why.'

      - alert: ESBStoreDown
        expr: esb_store_up == 0 unless esb_store_unconfigured == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'Store {{ $labels.store }} does not answer. "esb store ls" says why.'

      - alert: ESBEndpointDown
        expr: esb_processor_waiting{cause="endpoint"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The endpoint of processor {{ $labels.processor }} is down. Its messages wait, and delivery resumes by itself.'

      - alert: ESBKeysStuck
        expr: esb_processor_waiting{cause="keys"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Ordering keys that fail hold up all others in processor {{ $labels.processor }}. "esb processor ls" says why.'

      # A deferred message is old on purpose. What counts is whether it is tried when it is due.
      - alert: ESBRetryOverdue
        expr: >
          time() - (esb_processor_next_attempt_timestamp_seconds > 0) > 15 * 60
          unless ignoring (cause) esb_processor_waiting{cause="endpoint"} == 1
          unless ignoring (state) esb_processor_state{state="deactivated"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A retry of processor {{ $labels.processor }} has been due for over 15 minutes. "esb processor ls" says why.'

      - alert: ESBOldestMessageTooOld
        expr: esb_store_oldest_age_seconds > 15 * 60 unless esb_store_parking == 1 unless esb_store_unconfigured == 1 unless esb_store_deferred > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A message has waited in {{ $labels.store }} for over 15 minutes.'

      # On depth, not on a counter, so that it lasts until someone has dealt with the messages.
      - alert: ESBMessagesParked
        expr: esb_store_depth > 0 and esb_store_parking == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'Messages are parked in {{ $labels.store }}: {{ $value }}. Replay or remove them.'

      - alert: ESBStoreNotConfigured
        expr: esb_store_unconfigured == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Store {{ $labels.store }} is no longer configured, so nothing delivers its messages. Move them, or configure it again.'

      - alert: ESBBacklogGrowing
        expr: esb_store_depth > 1000 and deriv(esb_store_depth[10m]) > 0 unless esb_store_parking == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Store {{ $labels.store }} has been filling faster than it drains for 15 minutes.'

      # The floor of 5 keeps one failure of a quiet service from being a large share. The kind "none"
      # is left out, since any caller can earn a 501 or a 505 there.
      - alert: ESBServiceFailing
        expr: >
          (sum without (status) (increase(esb_service_requests_total{status=~"5..", kind!="none"}[5m])) >= 5)
          / sum without (status) (increase(esb_service_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Service {{ $labels.service }} answers {{ $value | humanizePercentage }} of its requests with 5xx.'

      # This is how a key that was rotated on one side only shows.
      - alert: ESBCallersRefused
        expr: >
          (sum without (status) (increase(esb_service_requests_total{status=~"401|403|429"}[5m])) >= 5)
          / sum without (status) (increase(esb_service_requests_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Service {{ $labels.service }} answers {{ $value | humanizePercentage }} of its requests with 401, 403 or 429.'

      - alert: ESBShortOfMemory
        expr: increase(esb_memory_refused_total{reason="busy"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'For 15 minutes, callers have got 503 or deliveries have waited for lack of memory. Raise --max-memory.'

      - alert: ESBPluginRestarting
        expr: increase(esb_plugin_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Plugin {{ $labels.plugin }} died and was restarted. The log has the cause.'

      - alert: ESBFlowFailedAfterAnswer
        expr: increase(esb_flow_failed_after_answer_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'A branch failed after its caller had been answered. The log has the cause under "request failed".'

      - alert: ESBCertificateExpiring
        expr: esb_certificates_expiring > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A certificate has expired or soon will. The log names it. Replace its file, and reload.'

      - alert: ESBReloadRefused
        expr: esb_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The last reload was refused, and the next start may fail too. "esb reload" says why.'

      - alert: ESBStoreRefusing
        expr: increase(esb_store_refused_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Store {{ $labels.store }} has refused messages, for being {{ $labels.reason }}.'
