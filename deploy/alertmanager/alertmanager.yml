route:
  receiver: operators
  group_by: [alertname, topic]
  routes:
    # Worth a look, but it wakes no one.
    - matchers: [severity="info"]
      receiver: nobody

receivers:
  # Until this receiver has email_configs, slack_configs or the like, alerts show only on Alertmanager's page.
  - name: operators
  - name: nobody
