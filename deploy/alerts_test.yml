# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: esb is down
    interval: 1m
    input_series:
      - {series: 'up{job="esb", instance="a"}', values: 1 1 0 0 0}
      - {series: 'up{job="esb", instance="b"}', values: 1x4}
      - {series: 'up{job="other"}', values: 0x4}
    alert_rule_test:
      - {alertname: ESBDown, eval_time: 2m}
      - alertname: ESBDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: esb, instance: a}
            exp_annotations: &down {summary: 'esb cannot be scraped, so no other esb alert can fire.'}

  - name: nothing scrapes esb
    interval: 1m
    alert_rule_test:
      - alertname: ESBDown
        eval_time: 2m
        exp_alerts:
          - {exp_labels: {severity: critical, job: esb}, exp_annotations: *down}

  - name: a deactivated processor alerts, and a paused one does not
    interval: 1m
    input_series:
      - {series: 'esb_processor_state{processor="deliver", state="deactivated"}', values: 0 1 1 0}
      - {series: 'esb_processor_state{processor="bill", state="deactivated"}', values: 0x3}
      - {series: 'esb_processor_state{processor="bill", state="paused"}', values: 1x3}
    alert_rule_test:
      - alertname: ESBProcessorDeactivated
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, processor: deliver, state: deactivated}
            exp_annotations: {summary: 'Processor deliver is deactivated. "esb processor ls" says why.'}
      - {alertname: ESBProcessorDeactivated, eval_time: 3m}

  - name: a store that stays away alerts, and one that blinks does not
    interval: 1m
    input_series:
      - {series: 'esb_store_up{store="orders"}', values: 1 0 0}
      - {series: 'esb_store_up{store="bills"}', values: 0 1 0}
    alert_rule_test:
      - alertname: ESBStoreDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, store: orders}
            exp_annotations: {summary: 'Store orders does not answer. "esb store ls" says why.'}

  - name: a fail store alerts for what it holds, and not for age or growth
    interval: 1m
    input_series:
      - {series: 'esb_store_parking{store="orders"}', values: 0x30}
      - {series: 'esb_store_depth{store="orders"}', values: 2000+100x30}
      - {series: 'esb_store_oldest_age_seconds{store="orders"}', values: 0+60x30}
      - {series: 'esb_store_parking{store="orders.failed"}', values: 1x30}
      - {series: 'esb_store_depth{store="orders.failed"}', values: 2000+1x30}
      - {series: 'esb_store_oldest_age_seconds{store="orders.failed"}', values: 9000+60x30}
      - {series: 'esb_store_parking{store="empty.failed"}', values: 1x30}
      - {series: 'esb_store_depth{store="empty.failed"}', values: 0x30}
      - {series: 'esb_store_depth{store="draining"}', values: 9000-100x30}
      - {series: 'esb_store_depth{store="small"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: ESBOldestMessageTooOld, eval_time: 15m}
      - alertname: ESBOldestMessageTooOld
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, store: orders}
            exp_annotations: {summary: A message has waited in orders for over 15 minutes.}
      - alertname: ESBMessagesParked
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, store: orders.failed}
            exp_annotations: {summary: 'Messages are parked in orders.failed: 2025. Replay or remove them.'}
      - {alertname: ESBBacklogGrowing, eval_time: 10m}
      - alertname: ESBBacklogGrowing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, store: orders}
            exp_annotations: {summary: Store orders has been filling faster than it drains for 15 minutes.}

  - name: a store that is no longer configured alerts once, and not for its age or its being away
    interval: 1m
    input_series:
      - {series: 'esb_store_unconfigured{store="old"}', values: 1x10}
      - {series: 'esb_store_up{store="old"}', values: 0x10}
      - {series: 'esb_store_oldest_age_seconds{store="old"}', values: 9000+60x10}
      - {series: 'esb_store_unconfigured{store="orders"}', values: 0x10}
    alert_rule_test:
      - {alertname: ESBStoreNotConfigured, eval_time: 4m}
      - alertname: ESBStoreNotConfigured
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, store: old}
            exp_annotations: {summary: 'Store old is no longer configured, so nothing delivers its messages. Move them, or configure it again.'}
      - {alertname: ESBStoreDown, eval_time: 10m}
      - {alertname: ESBOldestMessageTooOld, eval_time: 10m}

  - name: an endpoint that stays down and keys that stay stuck alert, and other waits do not
    interval: 1m
    input_series:
      - {series: 'esb_processor_waiting{cause="endpoint", processor="deliver"}', values: 1x6 0}
      - {series: 'esb_processor_waiting{cause="keys", processor="bill"}', values: 1x6 0}
      - {series: 'esb_processor_waiting{cause="retry", processor="notify"}', values: 1x7}
    alert_rule_test:
      - {alertname: ESBEndpointDown, eval_time: 4m}
      - {alertname: ESBKeysStuck, eval_time: 4m}
      - alertname: ESBEndpointDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, processor: deliver, cause: endpoint}
            exp_annotations: {summary: 'The endpoint of processor deliver is down. Its messages wait, and delivery resumes by itself.'}
      - alertname: ESBKeysStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, processor: bill, cause: keys}
            exp_annotations: {summary: 'Ordering keys that fail hold up all others in processor bill. "esb processor ls" says why.'}
      - {alertname: ESBEndpointDown, eval_time: 7m}
      - {alertname: ESBKeysStuck, eval_time: 7m}

  - name: a deferred message alerts once it is overdue, and not for its age
    interval: 1m
    input_series:
      - {series: 'esb_store_oldest_age_seconds{store="hooks"}', values: 9000+60x30}
      - {series: 'esb_store_deferred{store="hooks"}', values: 3x30}
      - {series: 'esb_store_oldest_age_seconds{store="orders"}', values: 9000+60x30}
      - {series: 'esb_store_deferred{store="orders"}', values: 0x30}
      - {series: 'esb_processor_next_attempt_timestamp_seconds{processor="late"}', values: 60x30}
      - {series: 'esb_processor_waiting{cause="endpoint", processor="late"}', values: 0x30}
      - {series: 'esb_processor_next_attempt_timestamp_seconds{processor="early"}', values: 7200x30}
      - {series: 'esb_processor_next_attempt_timestamp_seconds{processor="idle"}', values: 0x30}
      - {series: 'esb_processor_next_attempt_timestamp_seconds{processor="probing"}', values: 60x30}
      - {series: 'esb_processor_waiting{cause="endpoint", processor="probing"}', values: 1x30}
      - {series: 'esb_processor_next_attempt_timestamp_seconds{processor="stopped"}', values: 60x30}
      - {series: 'esb_processor_state{processor="stopped", state="deactivated"}', values: 1x30}
    alert_rule_test:
      - alertname: ESBOldestMessageTooOld
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, store: orders}
            exp_annotations: {summary: A message has waited in orders for over 15 minutes.}
      - {alertname: ESBRetryOverdue, eval_time: 15m}
      - alertname: ESBRetryOverdue
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, processor: late}
            exp_annotations: {summary: 'A retry of processor late has been due for over 15 minutes. "esb processor ls" says why.'}

  - name: a lasting lack of memory alerts, and a burst does not
    interval: 1m
    input_series:
      - {series: 'esb_memory_refused_total{reason="busy"}', values: 0 0 50x28 51+1x30}
    alert_rule_test:
      - {alertname: ESBShortOfMemory, eval_time: 20m}
      - alertname: ESBShortOfMemory
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, reason: busy}
            exp_annotations: {summary: 'For 15 minutes, callers have got 503 or deliveries have waited for lack of memory. Raise --max-memory.'}

  - name: a plugin's restart alerts for a while, and a restart of esb does not
    interval: 1m
    input_series:
      - {series: 'esb_plugin_restarts_total{plugin="badger"}', values: 0 0 1x20}
      - {series: 'esb_plugin_restarts_total{plugin="kafka"}', values: 3 3 0x20}
    alert_rule_test:
      - alertname: ESBPluginRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, plugin: badger}
            exp_annotations: {summary: Plugin badger died and was restarted. The log has the cause.}
      - {alertname: ESBPluginRestarting, eval_time: 20m}

  - name: a branch that fails after the answer alerts for a while
    interval: 1m
    input_series:
      - {series: 'esb_flow_failed_after_answer_total', values: 0 0 1x20}
    alert_rule_test:
      - alertname: ESBFlowFailedAfterAnswer
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'A branch failed after its caller had been answered. The log has the cause under "request failed".'}
      - {alertname: ESBFlowFailedAfterAnswer, eval_time: 20m}

  - name: an expiring certificate alerts until it is renewed
    interval: 1m
    input_series:
      - {series: 'esb_certificates_expiring', values: 0 1x9 0}
    alert_rule_test:
      - {alertname: ESBCertificateExpiring, eval_time: 0m}
      - alertname: ESBCertificateExpiring
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'A certificate has expired or soon will. The log names it. Replace its file, and reload.'}
      - {alertname: ESBCertificateExpiring, eval_time: 11m}

  - name: a refused reload alerts until one succeeds
    interval: 1m
    input_series:
      - {series: 'esb_config_last_reload_successful', values: 1 0x7 1}
    alert_rule_test:
      - {alertname: ESBReloadRefused, eval_time: 3m}
      - alertname: ESBReloadRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'The last reload was refused, and the next start may fail too. "esb reload" says why.'}
      - {alertname: ESBReloadRefused, eval_time: 9m}

  - name: a store that refuses writes alerts for a while
    interval: 1m
    input_series:
      - {series: 'esb_store_refused_total{reason="full", store="orders"}', values: 0 0 9x10}
      - {series: 'esb_store_refused_total{reason="away", store="orders"}', values: 0x12}
    alert_rule_test:
      - alertname: ESBStoreRefusing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, store: orders, reason: full}
            exp_annotations: {summary: 'Store orders has refused messages, for being full.'}
      - {alertname: ESBStoreRefusing, eval_time: 10m}

  - name: a service that keeps answering 5xx alerts, and a few failures do not
    interval: 1m
    input_series:
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="202"}', values: 0+80x15}
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="500"}', values: 0+10x15}
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="503"}', values: 0+10x15}
      - {series: 'esb_service_requests_total{kind="api", service="Busy", status="200"}', values: 0+1000x15}
      - {series: 'esb_service_requests_total{kind="api", service="Busy", status="499"}', values: 0+500x15}
      - {series: 'esb_service_requests_total{kind="api", service="Busy", status="502"}', values: 0+10x15}
      - {series: 'esb_service_requests_total{kind="api", service="Quiet", status="500"}', values: 0+0.5x15}
      - {series: 'esb_service_requests_total{kind="none", service="none", status="505"}', values: 0+100x15}
    alert_rule_test:
      - {alertname: ESBServiceFailing, eval_time: 4m}
      - alertname: ESBServiceFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, kind: proxy, service: Orders}
            exp_annotations: {summary: 'Service Orders answers 20% of its requests with 5xx.'}

  - name: a service that refuses most callers alerts, and one that refuses some does not
    interval: 1m
    input_series:
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="202"}', values: 0+10x20}
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="401"}', values: 0+20x20}
      - {series: 'esb_service_requests_total{kind="proxy", service="Orders", status="429"}', values: 0+10x20}
      - {series: 'esb_service_requests_total{kind="api", service="Open", status="200"}', values: 0+100x20}
      - {series: 'esb_service_requests_total{kind="api", service="Open", status="403"}', values: 0+50x20}
      - {series: 'esb_service_requests_total{kind="api", service="Quiet", status="401"}', values: 0+0.5x20}
      - {series: 'esb_service_requests_total{kind="none", service="none", status="404"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: ESBCallersRefused, eval_time: 9m}
      - alertname: ESBCallersRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, kind: proxy, service: Orders}
            exp_annotations: {summary: 'Service Orders answers 75% of its requests with 401, 403 or 429.'}
