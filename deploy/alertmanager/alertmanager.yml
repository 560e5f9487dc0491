route:
  receiver: operators
  group_by: [alertname, topic]

receivers:
  # Until this receiver has email_configs, slack_configs or the like, alerts show only on Alertmanager's page.
  - name: operators
